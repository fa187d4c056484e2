//! Flitwire's simulator and multi-process tests.
