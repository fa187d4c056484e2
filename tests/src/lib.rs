//! Flitwire's simulator and multi-process tests.

pub mod simulator;
