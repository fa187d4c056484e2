//! Packs a run of short sends into one record, so that several share each cache line that has to cross between cores.
//!
//! The first sends after a poll go at once. Those that follow, to the same peer, wait until the batch is full or the
//! next poll, which their completions have to wait for anyway.

use flitwire_core::link::{Handler, Slot, UNCUT};
use flitwire_pkt::record::Head;

/// The longest batch.
pub(super) const CAPACITY: usize = 512;
/// How many sends of a run go on their own.
const UNBATCHED: u32 = 2;

pub(super) struct Batch {
    /// Who the run of sends is to, and how many it has had.
    pub peer: Slot,
    run: u32,
    len: usize,
    bytes: [u8; CAPACITY],
}

impl Batch {
    pub fn new() -> Self {
        Self { peer: Slot(0), run: 0, len: 0, bytes: [0; CAPACITY] }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Counts a send while the batch is empty, and gives whether it should start one.
    #[inline(always)]
    pub fn continues_run(&mut self, peer: Slot) -> bool {
        self.run = if self.peer == peer { self.run.saturating_add(1) } else { 1 };
        self.peer = peer;
        self.run > UNBATCHED
    }

    #[inline(always)]
    pub fn end_run(&mut self) {
        self.run = 0;
    }

    /// Adds a record with a body of at most `UNCUT` bytes, and gives whether there is room for another.
    #[inline(always)]
    pub fn push(&mut self, head: Head, body: &[u8]) -> bool {
        self.len += flitwire_core::link::write_record(&mut self.bytes[self.len..], head, body);
        self.len + Head::SIZE + UNCUT <= CAPACITY
    }

    pub fn take(&mut self) -> &[u8] {
        &self.bytes[..std::mem::take(&mut self.len)]
    }
}

/// Hands over the records in a batch of at most `CAPACITY` bytes.
#[inline(never)]
pub(super) fn unpack(batch: &[u8], peer: Slot, handler: &mut impl Handler) {
    // A private copy, so that the peer cannot change a length after it is checked, and all lines are fetched at once.
    let mut copy = [0; CAPACITY];
    let copy = &mut copy[..batch.len()];
    copy.copy_from_slice(batch);
    handler.records(peer, copy);
}
