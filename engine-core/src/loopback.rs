//! The link from an engine to itself: a queue of records, so that such messages need no protocol of their own.

use crate::Cause;
use crate::link::{Activity, Fill, Handler, Link, Portion, PullTarget, Slot, UNCUT, fill_record, write_record};
use crate::memory::{Arena, FixedVec};
use core::ops::RangeInclusive;
use core::time::Duration;
use flitwire_pkt::Address;
use flitwire_pkt::record::Head;

const CAPACITY: usize = 32 << 10;

pub(crate) struct Loopback<'m> {
    /// The first `len` bytes are records.
    bytes: FixedVec<'m, u8>,
    len: usize,
    own: Slot,
}

impl<'m> Loopback<'m> {
    pub fn new(arena: &mut Arena<'m>) -> Self {
        Self { bytes: arena.vec(CAPACITY), len: 0, own: Slot(0) }
    }

    /// Room for the next record, with a body of this length.
    fn place(&mut self, length: usize) -> &mut [u8] {
        let end = self.len + Head::SIZE + length;
        self.bytes.grow_to(end, || 0);
        &mut self.bytes[self.len..end]
    }
}

impl Link for Loopback<'_> {
    fn connect(&mut self, peer: Slot, _: &Address) -> Result<(), Cause> {
        self.own = peer;
        Ok(())
    }

    fn disconnect(&mut self, _: Slot) -> PullTarget {
        self.len = 0;
        PullTarget::Free
    }

    #[inline(never)]
    fn write(&mut self, _: Slot, head: Head, body: &[u8], portion: Portion) -> Option<usize> {
        let length = body.len().min((CAPACITY - self.len).checked_sub(Head::SIZE + UNCUT)? + UNCUT);
        if portion != Portion::Prefix && length < body.len() {
            return None;
        }
        self.len += write_record(self.place(length), head, &body[..length]);
        Some(length)
    }

    fn write_in_place(&mut self, _: Slot, room: RangeInclusive<usize>, fill: impl Fill) -> Option<usize> {
        let free = (CAPACITY - self.len).checked_sub(Head::SIZE).filter(|free| free >= room.start())?;
        let length = fill_record(self.place(free.min(*room.end())), fill)?;
        self.len += Head::SIZE + length;
        Some(length)
    }

    #[inline(never)]
    fn poll(&mut self, handler: &mut impl Handler) {
        handler.records(self.own, &self.bytes[..self.len]);
        self.len = 0;
    }

    #[inline]
    fn activity(&self) -> Activity {
        if self.len == 0 { Activity::Quiet } else { Activity::Busy }
    }

    fn arm(&mut self) -> Duration {
        if self.len == 0 { Duration::MAX } else { Duration::ZERO }
    }

    fn eager_limit(&self) -> usize {
        64 << 10
    }
}
