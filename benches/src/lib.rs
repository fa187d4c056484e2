//! Micro-benchmarks of Flitwire's parts.
