//! Which network peers are being waited for. With nothing left to acknowledge, one that had gone would otherwise be
//! waited for for ever.

use super::{Session, Transfers};
use crate::link::{Link, Slot, Wait};
use crate::network::CHECK_EVERY;
use crate::peers::Status;
use crate::{Buffer, Error, Route};

impl Session {
    fn wait(&self) -> Option<Wait> {
        let is_holding_up = self.is_waiting() || self.has_backlog();
        let is_named = !(self.directed.is_empty() && self.stored.is_empty());
        is_holding_up.then_some(Wait::Transfer).or(is_named.then_some(Wait::Message))
    }

    /// Notes a wait that leaves no operation behind, such as that of a program which retries an inject or a probe.
    #[inline]
    pub(crate) fn note_wait(&mut self, wait: Wait) {
        self.noted_wait = self.noted_wait.max(Some(wait));
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// The refusal of an inject, which the program will try again.
    #[cold]
    pub(super) fn would_block(&mut self, peer: Slot) -> Error {
        self.peers[peer].state.note_wait(Wait::Transfer);
        Error::WouldBlock
    }

    /// Has `link` check on the peers whose turn has come, if they are being waited for. Each has one turn in
    /// [`CHECK_EVERY`], so a busy endpoint takes a few at a time, and one that has slept takes them all.
    pub fn check_on_peers(&mut self, link: &mut impl Link) {
        let (count, now) = (self.peers.slots().len() as u64, link.time());
        let turn_at = |time: u64| time / CHECK_EVERY * count + time % CHECK_EVERY * count / CHECK_EVERY;
        let turns = turn_at(core::mem::replace(&mut self.checked_at, now))..turn_at(now);
        if turns.is_empty() {
            return;
        }
        for source in self.express.sources() {
            self.peers[source].state.note_wait(Wait::Message);
        }
        for slot in turns.take(count as usize).map(|turn| Slot((turn % count) as u32)) {
            let peer = &mut self.peers[slot];
            if peer.route == Route::Remote
                && matches!(peer.status, Status::Unconnected | Status::Connected)
                && let Some(wait) = peer.state.noted_wait.take().max(peer.state.wait())
                && self.connect(link, slot).is_ok()
            {
                link.check_on(self, slot, wait);
            }
        }
    }
}
