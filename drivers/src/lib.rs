//! Flitwire's devices.
