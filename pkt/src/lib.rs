//! Flitwire's wire formats: checked views over bytes, with no state. `docs/protocol.md` gives their meaning.
//!
//! A [`record`] is what one engine says to another. Shared memory carries records as they are; a network carries
//! them in [`frame`]s. Both start with the [`handshake`]. Integers are little-endian.
#![no_std]

mod address;
pub mod frame;
pub mod handshake;
mod locator;
pub mod record;
mod secret;
pub mod stream;

pub use address::{Address, AddressError, HostId, Instance};
pub use locator::{Locator, Medium};
pub use secret::Secret;
