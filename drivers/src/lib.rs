//! Flitwire's devices. They move records and frames; the protocols are in `flitwire-core`.

mod driver;
mod finding;
pub mod interfaces;
pub mod machine;
pub mod rdma;
pub mod shm;
mod stall;
pub mod tcp;
pub mod udp;
mod unshared;
pub mod xdp;

pub use driver::{AnyDriver, Driver, Lease, Signals};
pub use finding::Finding;
pub use unshared::Unshared;
