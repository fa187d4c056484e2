//! Safe types over libibverbs and libefa. Every call into those libraries is made here.
#![allow(unsafe_code)]

mod adapter;
mod completions;
mod domain;
mod forks;
mod library;
mod owned;
mod pool;
mod queue_pair;
mod receives;
mod sends;

pub use adapter::{Adapter, Gid};
pub use completions::{Batch, Completion, Outcome, Work};
pub use domain::{Access, AddressHandle, Domain, Registration};
pub use forks::forks;
pub use pool::Pool;
pub use queue_pair::{Idle, QueuePair, RemoteCopy, State};
pub use receives::{Packet, ReceiveRing};
pub use sends::{Destination, Frame, SendRing, Train};
