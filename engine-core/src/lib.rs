//! Flitwire's protocol engine: a state machine with no operating system, no allocator and no threads.
//!
//! An [`Engine`] matches messages to receives and moves their bytes over [`Link`](link::Link)s, which are reliable,
//! ordered streams of records. [`Network`](network::Network) makes a link out of any device that carries frames, and
//! the [`ring`]s are what a shared-memory link is built from. All tables are carved from an [`Arena`].
//!
//! Programs that have `std` use the `flitwire` crate instead.
#![no_std]

#[cfg(loom)]
extern crate std;

mod atomic;
mod buffer;
mod completion;
mod counter;
mod engine;
mod error;
pub mod format;
pub mod inspect;
mod label;
pub mod layout;
mod limits;
pub mod link;
mod loopback;
mod matching;
mod memory;
pub mod network;
mod options;
mod peers;
mod regions;
pub mod ring;
pub mod sync;
mod transfer;
mod window;

pub use atomic::{ATOMIC_LIMIT, Atomic, Element, Update};
pub use buffer::Buffer;
pub use completion::{Completion, Direction, Queue, Token};
pub use counter::{Count, Counter};
pub use engine::Engine;
pub use error::{Cause, Denial, Error, Failure, Limit, Mistake, Refused};
pub use label::{Filter, Label, Tag};
pub use limits::{INJECT_LIMIT, Limits};
pub use link::Statistics;
pub use memory::Arena;
pub use options::{InjectOptions, Level, ReceiveOptions, SendOptions, Service};
pub use peers::{PeerId, Route};
pub use regions::{Keying, Place, REGION_LIMIT, RegionOptions, RemoteKey, Rights, Sharing};
pub use transfer::{Arrival, Body, Claim, Page, Paging, PeerEvent, Scope, Verb};
