//! Tagged messages of any size between processes, over shared memory and the network.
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
//!
//! Threads share an endpoint through a [`poll_thread`], and tasks through the module `tokio`, which the feature of
//! that name adds. [`inspect`] shows what an endpoint is doing, from inside its process or from another.

mod buffer;
mod builder;
mod clock;
mod devices;
mod endpoint;
mod error;
mod fork;
mod history;
pub mod inspect;
mod interface;
mod placed;
pub mod poll_thread;
mod remote_link;
mod request;
mod secrets;
mod settings;
mod sharing;
mod sleep;
mod survey;
mod sync;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use buffer::{Buffer, Loan};
pub use builder::Builder;
pub use endpoint::Endpoint;
pub use error::{Error, NotStarted, Refused};
pub use flitwire_core::layout::{LEAST_PACK_ROOM, Layout, Stride};
pub use flitwire_core::{ATOMIC_LIMIT, Atomic, Denial, Element, Place, RemoteKey, Rights, Update};
pub use flitwire_core::{Arrival, Claim, InjectOptions, Level, PeerEvent, SendOptions};
pub use flitwire_core::{Body, Count, Counter, Page, Paging, Queue, ReceiveOptions, Scope, Service, Verb};
pub use flitwire_core::{Cause, Direction, Failure, Filter, Label, Limit, PeerId, Route, Statistics, Tag, Token};
pub use flitwire_drivers::shm::CrossMemory;
pub use flitwire_drivers::udp::Offload;
pub use flitwire_drivers::{Driver, Finding};
pub use flitwire_hugepages::{Pages, Policy as HugePages};
pub use flitwire_pkt::{Address, AddressError};
pub use interface::address_to_bind;
pub use request::Request;
pub use settings::{Local, Remote, Variable};
pub use sharing::Outcome;
pub use sleep::Waker;
pub use survey::Survey;

/// The end of one operation, with its buffer.
pub type Completion = flitwire_core::Completion<Buffer>;

/// Shorter forms of a [`Completion`], for [`Endpoint::wait_many`]. The tagged format is the completion itself.
pub mod format {
    use flitwire_core::format;

    /// Which operation ended, and how.
    pub type ContextEntry = format::ContextEntry<crate::Buffer>;
    /// The same, with its kind, its peer and its length.
    pub type MessageEntry = format::MessageEntry<crate::Buffer>;
    /// The same, with its completion data and its place in a multi-receive.
    pub type DataEntry = format::DataEntry<crate::Buffer>;
}
