//! A link whose peers say whatever a test wants.

use super::{Bytes, Hosted};
use flitwire_core::link::{Activity, Fill, Handler, Link, Portion, PullTarget, Slot};
use flitwire_core::{Cause, Engine, INJECT_LIMIT, Limits};
use flitwire_pkt::Address;
use flitwire_pkt::record::{Head, Kind};
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;

type Records = Rc<RefCell<Vec<(Slot, Head, Vec<u8>)>>>;

/// A link that delivers the records put in it and keeps those written to it. Clones share both.
#[derive(Clone, Default)]
pub struct Script {
    /// What the next poll delivers.
    pub incoming: Records,
    /// What the engine has written.
    pub written: Records,
}

impl Script {
    /// An engine whose network link is this script.
    pub fn engine(&self, limits: &Limits, address: &Address) -> Hosted<Engine<'static, Self, Self, Bytes>> {
        let size = Engine::<Self, Self, Bytes>::memory_needed(limits, address).expect("the limits are valid");
        Hosted::new(size, |arena| Engine::new(arena, limits, address, None, Some(self.clone())).expect("it fits"))
    }
}

impl Link for Script {
    fn connect(&mut self, _: Slot, _: &Address) -> Result<(), Cause> {
        Ok(())
    }

    fn disconnect(&mut self, _: Slot) -> PullTarget {
        PullTarget::Free
    }

    fn write(&mut self, peer: Slot, head: Head, body: &[u8], _: Portion) -> Option<usize> {
        self.written.borrow_mut().push((peer, head, body.to_vec()));
        Some(body.len())
    }

    fn write_in_place(&mut self, peer: Slot, room: RangeInclusive<usize>, fill: impl Fill) -> Option<usize> {
        let mut body = vec![0; INJECT_LIMIT.min(*room.end())];
        let (head, length) = fill(&mut body)?;
        self.write(peer, head, &body[..length], Portion::Whole)
    }

    fn poll(&mut self, handler: &mut impl Handler) {
        for (peer, head, body) in self.incoming.take() {
            if head.kind() == Kind::BATCH { handler.records(peer, &body) } else { handler.record(peer, head, &body) }
        }
    }

    fn activity(&self) -> Activity {
        Activity::Busy
    }

    fn eager_limit(&self) -> usize {
        1024
    }
}
