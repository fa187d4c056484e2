//! Sends that complete only when the peer has them.
//!
//! A `CONFIRM` follows the message's last byte. Records arrive in order, so the receiver only has to count them and
//! answer with the count, and the sender ends that many of its oldest.

use super::Transfers;
use super::operation::Stage;
use crate::Buffer;
use crate::link::{Link, Portion, Slot};
use crate::memory::Index;
use flitwire_pkt::record::{Head, Kind};

impl<B: Buffer> Transfers<'_, B> {
    /// Ends a send whose last byte has just been written, or has it wait for its receipt.
    #[inline]
    pub(super) fn end_written(&mut self, link: &mut impl Link, peer: Slot, index: Index) {
        if !self.operations.all[index].level.awaits_receipt() {
            return self.operations.end(index);
        }
        self.operations.advance(index, Stage::Confirming, &mut self.peers[peer].state.confirms);
        if self.write_confirms(link, peer).is_none() {
            self.needy.add(peer);
        }
    }

    /// Asks for receipts; `None` if a question is left.
    pub(super) fn write_confirms(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let session = &mut self.peers[peer].state;
        while let Some(index) = session.confirms.first() {
            link.write(peer, Head::new(Kind::CONFIRM, 0, 0), &[], Portion::Whole)?;
            session.confirms.pop(&mut self.operations.all);
            self.operations.advance(index, Stage::Unconfirmed, &mut session.unconfirmed);
        }
        Some(())
    }

    /// A `CONFIRM` record.
    pub(super) fn confirm(&mut self, peer: Slot) -> Option<()> {
        let owed = &mut self.peers[peer].state.receipts_owed;
        *owed = owed.checked_add(1)?;
        self.needy.add(peer);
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
