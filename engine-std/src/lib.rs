//! Tagged messages of any size between processes, over shared memory and UDP.
//!
//! An [`Endpoint`] sends to and receives from its peers, and picks the fastest way to each. Sends and receives are
//! posted with a [`Buffer`], which they own until [`poll`](Endpoint::poll) or [`wait`](Endpoint::wait) gives it back
//! in a [`Completion`]. There is no hidden thread: an endpoint moves only while it is polled.
//!
//! ```
#![doc = include_str!("../examples/hello.rs")]
//! ```
//!
//! Peers meet by exchanging their [`Address`]es, or from a host, a port and a shared secret: see [`Builder::listen`]
//! and [`Builder::connect`].

mod buffer;
mod builder;
mod clock;
mod endpoint;
mod error;
mod interface;
mod placed;
mod remote_memory;
mod settings;

pub use buffer::Buffer;
pub use builder::Builder;
pub use endpoint::Endpoint;
pub use error::{Error, Refused};
pub use flitwire_core::{ATOMIC_LIMIT, Atomic, Denial, Element, Place, RemoteKey, Rights, Update};
pub use flitwire_core::{Arrival, Claim, InjectOptions, Level, PeerEvent, SendOptions};
pub use flitwire_core::{Cause, Direction, Failure, Filter, Label, Limit, PeerId, Route, Statistics, Tag, Token};
pub use flitwire_drivers::shm::CrossMemory;
pub use flitwire_drivers::udp::Offload;
pub use flitwire_hugepages::{Pages, Policy as HugePages};
pub use flitwire_pkt::{Address, AddressError};
pub use settings::{Local, Remote};

/// The end of one operation, with its buffer.
pub type Completion = flitwire_core::Completion<Buffer>;
