//! Flitwire's simulator, fuzz targets and multi-process tests.

pub mod fuzzing;
pub mod simulator;
