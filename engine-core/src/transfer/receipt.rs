//! Sends that complete only when the peer has them.
//!
//! The message's head asks for a receipt, and the receiver owes one from when its last byte arrives. Records arrive in
//! order, so a receipt is only a count, and the sender ends that many of its oldest.

use super::operation::Stage;
use super::{Inbound, Transfers};
use crate::link::{Link, Portion, Slot};
use crate::memory::Index;
use crate::{Buffer, Level};
use flitwire_pkt::record::{Head, Kind};

/// The head of a `MESSAGE` or a `DATA`, for a send at this level.
#[inline(always)]
pub(super) fn head_at(level: Level, head: Head) -> Head {
    if level.awaits_receipt() { head.with_receipt() } else { head }
}

impl<B: Buffer> Transfers<'_, B> {
    /// Ends a send whose last byte has just been written, or has it wait for its receipt.
    #[inline]
    pub(super) fn end_written(&mut self, peer: Slot, index: Index) {
        if self.operations.all[index].level.awaits_receipt() {
            self.operations.advance(index, Stage::Unconfirmed, &mut self.peers[peer].state.unconfirmed);
        } else {
            self.operations.end(index);
        }
    }

    /// Follows each record, in case it was the end of a message that asked for a receipt.
    #[inline(always)]
    pub(super) fn count_receipt(&mut self, peer: Slot) -> Option<()> {
        let session = &mut self.peers[peer].state;
        if session.wants_receipt && session.inbound == Inbound::Between {
            (session.wants_receipt, session.receipts_owed) = (false, session.receipts_owed.checked_add(1)?);
            self.needy.add(peer);
        }
        Some(())
    }

    pub(super) fn write_receipts(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let owed = &mut self.peers[peer].state.receipts_owed;
        if *owed > 0 {
            link.write(peer, Head::new(Kind::RECEIPT, *owed, 0), &[], Portion::Whole)?;
            *owed = 0;
        }
        Some(())
    }

    /// A `RECEIPT` record.
    pub(super) fn receipt(&mut self, peer: Slot, count: u32) -> Option<()> {
        for _ in 0..count {
            let index = self.peers[peer].state.unconfirmed.pop(&mut self.operations.all)?;
            self.operations.end(index);
        }
        Some(())
    }
}
