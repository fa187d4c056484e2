//! The interfaces that the same rounds run through. Any failure is a panic, which ends the contender's turns.

mod api;
mod libfabric;
mod libfabric_objects;
mod mpi;
mod shared;

pub use api::Api;
pub use libfabric::Libfabric;
pub use mpi::Mpi;
pub use shared::{Thread, Tokio};

use crate::cell::{Cell, Operation};
use crate::slots::Slots;
use std::path::Path;

/// Every receive but a wildcard ignores this bit, as an MPI's do.
const IGNORED: u64 = 1 << 32;

/// What it takes to open an endpoint.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub cell: Cell,
    pub side: usize,
    /// Where the peers are installed.
    pub peers: &'a Path,
}

#[derive(Clone, Copy)]
pub struct Message {
    pub operation: Operation,
    pub peer: usize,
    pub tag: u64,
    pub slot: usize,
}

/// A region's key, and the address of its first byte.
pub type Region = (u64, u64);

/// One endpoint. Its peers are numbered as they are inserted, and a slot is not touched until `finish` has returned.
pub trait Via {
    fn open(setting: Setting) -> Self;
    fn address(&self) -> Vec<u8>;
    fn insert(&mut self, address: &[u8]);

    /// Sends it with no completion if the interface can, and else as `send` does.
    fn inject(&mut self, slots: &mut Slots, message: Message) {
        self.send(slots, message);
    }
    fn send(&mut self, slots: &mut Slots, message: Message);
    fn receive(&mut self, slots: &mut Slots, message: Message);
    /// Waits for all that has been started.
    async fn finish(&mut self, slots: &mut Slots);
    /// The same, asleep.
    async fn sleep_until_finished(&mut self, slots: &mut Slots) {
        self.finish(slots).await;
    }
    /// Serves peers for a moment, with nothing of its own under way.
    async fn progress(&mut self);

    /// Opens `bytes` to peers.
    fn expose(&mut self, _bytes: Vec<u8>) -> Region {
        unimplemented!("remote memory through this interface");
    }
    /// What the region holds now.
    fn exposed(&mut self) -> Vec<u8> {
        unimplemented!("remote memory through this interface");
    }
    /// Starts the cell's access between a slot and its part of the first peer's region.
    fn access(&mut self, _slots: &mut Slots, _slot: usize, _region: Region) {
        unimplemented!("remote memory through this interface");
    }
}
