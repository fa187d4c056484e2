//! The link from an engine to itself: a queue of records, so that such messages need no protocol of their own.

use crate::Cause;
use crate::link::{Activity, Handler, Link, Portion, PullTarget, Slot, UNCUT, write_record};
use crate::memory::{Arena, FixedVec};
use flitwire_pkt::Address;
use flitwire_pkt::record::Head;

const CAPACITY: usize = 32 << 10;

pub(crate) struct Loopback<'m> {
    records: FixedVec<'m, u8>,
    own: Slot,
}

impl<'m> Loopback<'m> {
    pub fn new(arena: &mut Arena<'m>) -> Self {
        Self { records: arena.vec(CAPACITY), own: Slot(0) }
    }
}

impl Link for Loopback<'_> {
    fn connect(&mut self, peer: Slot, _: &Address) -> Result<(), Cause> {
        self.own = peer;
        Ok(())
    }

    fn disconnect(&mut self, _: Slot) -> PullTarget {
        self.records.truncate(0);
        PullTarget::Free
    }

    #[inline(never)]
    fn write(&mut self, _: Slot, head: Head, body: &[u8], portion: Portion) -> Option<usize> {
        let start = self.records.len();
        let length = body.len().min((CAPACITY - start).checked_sub(Head::SIZE + UNCUT)? + UNCUT);
        if portion != Portion::Prefix && length < body.len() {
            return None;
        }
        self.records.grow_to(start + Head::SIZE + length, || 0);
        write_record(&mut self.records[start..], head, &body[..length]);
        Some(length)
    }

    #[inline(never)]
    fn poll(&mut self, handler: &mut impl Handler) {
        handler.records(self.own, &self.records);
        self.records.truncate(0);
    }

    #[inline]
    fn activity(&self) -> Activity {
        if self.records.is_empty() { Activity::Quiet } else { Activity::Busy }
    }

    fn prefers_offer(&self, _: Slot, message: &[u8]) -> bool {
        message.len() > 64 << 10
    }
}
