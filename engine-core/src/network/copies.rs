//! Long transfers that the device does by itself, a piece at a time.
#![allow(unsafe_code)]

use super::{CopyError, CopyId, Device, Network};
use crate::link::{Activity, CopyWay, PullTarget, Pulled, Slot};
use core::ptr::NonNull;
use flitwire_pkt::record::Exposure;

/// A peer's message and its access can each have one copy under way.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Message,
    Access,
}

/// The copy in each lane, and its length. They outlive a lost connection, until the engine has decided their buffers'
/// fate.
pub(super) type Copies = [Option<(CopyId, usize)>; 2];

impl<D: Device, C> Network<'_, D, C> {
    /// Copies the start of `local`.
    ///
    /// # Safety
    /// As for [`Link::copy`](crate::link::Link::copy).
    pub(super) unsafe fn copy_in(
        &mut self,
        peer: Slot,
        lane: Lane,
        way: CopyWay,
        remote: Exposure,
        local: &mut [u8],
    ) -> Pulled {
        let Some(copier) = self.device.copier().filter(|copier| remote.key != 0 && copier.longest(way) > 0) else {
            return Pulled::Unavailable;
        };
        self.activity = Activity::Busy;
        self.copies.grow_to(peer.index() + 1, Copies::default);
        let copy = &mut self.copies[peer.index()][lane as usize];
        let outcome = match (*copy, self.connections.get(peer)) {
            (Some((id, length)), _) => copier.finish(id).map(|()| length),
            (None, Some(connection)) => {
                let length = local.len().min(copier.longest(way));
                // SAFETY: the caller keeps the bytes until this gives something other than `Pending`, or they are freed
                // by `abandon_copies`.
                let started =
                    unsafe { copier.start(&connection.locator, way, remote, NonNull::from(&mut local[..length])) };
                *copy = started.ok().map(|id| (id, length));
                started.and(Err(CopyError::NotYet))
            }
            (None, None) => Err(CopyError::Failed),
        };
        if outcome == Err(CopyError::NotYet) {
            return Pulled::Pending;
        }
        *copy = None;
        outcome.map_or(Pulled::Unavailable, Pulled::Bytes)
    }

    pub(super) fn abandon_copies(&mut self, peer: Slot) -> PullTarget {
        let mut target = PullTarget::Free;
        for (id, _) in self.copies.get_mut(peer.index()).map(core::mem::take).into_iter().flatten().flatten() {
            if self.device.copier().is_some_and(|copier| copier.abandon(id) == PullTarget::Busy) {
                target = PullTarget::Busy;
            }
        }
        target
    }
}
