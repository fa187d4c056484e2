//! Flitwire's devices. They move records and frames; the protocols are in `flitwire-core`.

pub mod shm;
pub mod udp;
