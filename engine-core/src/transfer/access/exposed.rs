//! Long reads and writes whose bytes the target's device copies, from or to a buffer that the initiator has exposed.
//!
//! The target still checks and orders each one, and its regions are never exposed. It may answer that it could not do
//! the copy, and the initiator then asks again in the usual way. So that this changes no order, nothing is asked after
//! such a request until it has been answered.

use super::target::Answer;
use super::{Part, Verb};
use crate::link::{CopyWay, Ending, Link, Pulled, Slot};
use crate::memory::Index;
use crate::regions::Regions;
use crate::transfer::Transfers;
use crate::transfer::operation::Stage;
use crate::{Buffer, Failure};
use flitwire_pkt::record::Exposure;
use zerocopy::FromBytes;

impl Verb {
    /// What the target does to the initiator's memory.
    fn copy_way(self) -> Option<CopyWay> {
        match self {
            Self::Read => Some(CopyWay::Write),
            Self::Write => Some(CopyWay::Read),
            Self::Atomic(_) => None,
        }
    }
}

/// The initiator's side.
impl<B: Buffer> Transfers<'_, B> {
    /// Exposes the buffer of an access that has not begun, if that is worth it.
    pub(super) fn try_exposing<L: Link>(&mut self, link: &mut L, peer: Slot, index: Index) {
        let request = self.operations.access(index).request;
        if let Some(way) = request.verb.copy_way().filter(|_| L::CONCEALS && request.part == Part::Only)
            && self.operations.expose(link, peer, index, way).key != 0
        {
            self.operations.access(index).request.part = Part::Exposed;
            self.operations.all[index].stage = Stage::Stepping;
        }
    }

    /// Puts an exposed access that has been answered back at the front of the queue, where it is concealed.
    pub(super) fn return_to_queue(&mut self, peer: Slot, index: Index) {
        let queued = &mut self.peers[peer].state.asking.queued;
        match queued.first() {
            Some(first) => queued.insert_before(&mut self.operations.all, first, index),
            None => queued.push(&mut self.operations.all, index),
        }
        self.operations.all[index].stage = Stage::Concealing;
        self.needy.add(peer);
    }

    /// Conceals such an access, and ends it unless it has to be asked again.
    #[cold]
    pub(super) fn conceal_access(&mut self, link: &mut impl Link, peer: Slot, index: Index) {
        let outcome = self.operations.access(index).outcome();
        // A copy that the target gave up on may still be in its device.
        self.operations.conceal(link, index, outcome.map_or(Ending::Abandoned, |_| Ending::Finished));
        self.operations.all[index].stage = Stage::Stepping;
        if let Some(outcome) = outcome {
            self.peers[peer].state.asking.queued.pop(&mut self.operations.all);
            self.end_access(index, outcome.map_err(Failure::Denied));
        }
    }
}

/// The target's side.
impl Answer {
    /// Copies the bytes of an exposed request, which is then only to be summed up; `None` while that is under way.
    /// Gives how many were copied.
    #[cold]
    pub(super) fn copy<B: Buffer>(
        &mut self,
        link: &mut impl Link,
        peer: Slot,
        regions: &mut Regions<B>,
    ) -> Option<usize> {
        let (request, way) = (self.request, self.request.verb.copy_way()?);
        let (exposure, _) = Exposure::read_from_prefix(&self.bytes).ok()?;
        if !self.is_pinning {
            self.outcome = self.outcome.and_then(|()| regions.bytes(request.place, request.length, None).map(drop));
            self.is_pinning = self.outcome.map(|()| regions.pin(request.place.key)).is_ok();
        }
        while self.is_pinning && self.moved < request.length && !self.is_undone {
            let rest = &mut regions.pinned(request.place, request.length)[self.moved..];
            #[allow(unsafe_code)]
            // SAFETY: the region stays pinned until the link gives something other than `Pending`, or `disconnect` has
            // decided its fate. Its bytes are only ever copied, so a device that changes them meanwhile does no harm.
            match unsafe { link.copy(peer, way, exposure.plus(self.moved), rest) } {
                Pulled::Pending => return None,
                Pulled::Bytes(count) => self.moved += count,
                Pulled::Unavailable => self.is_undone = true,
            }
        }
        if core::mem::take(&mut self.is_pinning) {
            regions.unpin(request.place.key);
        }
        self.request.part = Part::Summary;
        Some(core::mem::take(&mut self.moved))
    }
}
