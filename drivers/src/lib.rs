//! Flitwire's devices. They move records and frames; the protocols are in `flitwire-core`.

mod driver;
mod finding;
pub mod interfaces;
pub mod shm;
pub mod udp;

pub use driver::{AnyDriver, Driver, Signals};
pub use finding::Finding;
