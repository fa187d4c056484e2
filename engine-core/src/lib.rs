//! Flitwire's protocol engine: a state machine with no operating system, no allocator and no threads.
//!
//! An [`Engine`] matches messages to receives and moves their bytes over [`Link`](link::Link)s, which are reliable,
//! ordered streams of records. [`Network`](network::Network) makes a link out of any device that carries frames, and
//! the [`ring`]s are what a shared-memory link is built from. All tables are carved from an [`Arena`].
//!
//! Programs that have `std` use the `flitwire` crate instead.
#![no_std]

mod atomic;
mod completion;
mod engine;
mod error;
mod label;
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
mod transfer;

pub use atomic::{ATOMIC_LIMIT, Atomic, Element, Update};
pub use completion::{Buffer, Completion, Direction, Token};
pub use engine::Engine;
pub use error::{Cause, Denial, Error, Failure, Limit, Refused};
pub use label::{Filter, Label, Tag};
pub use limits::{INJECT_LIMIT, Limits};
pub use link::Statistics;
pub use memory::Arena;
pub use options::{InjectOptions, Level, SendOptions};
pub use peers::{PeerId, Route};
pub use regions::{Place, REGION_LIMIT, RemoteKey, Rights};
pub use transfer::{Arrival, Claim, PeerEvent, Verb};
