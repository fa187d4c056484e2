//! Which network peers are being waited for. With nothing left to acknowledge, one that had gone would otherwise be
//! waited for for ever.

use super::{Session, Transfers};
use crate::link::{Link, Slot, Wait};
use crate::memory::List;
use crate::network::CHECK_EVERY;
use crate::peers::Status;
use crate::{Buffer, Error, Route};

/// For how many turns callers are checked on once the table has been found full. To show that a host is out of reach
/// takes a whole `peer_timeout`, and this is twice the usual one.
const CROWDED_TURNS: u64 = 60_000_000_000 / CHECK_EVERY;

impl Session {
    fn wait(&self) -> Option<Wait> {
        let has_any = |lists: &[List]| lists.iter().any(|list| !list.is_empty());
        if has_any(&[self.sends, self.streams, self.asking.queued]) {
            Some(Wait::Send)
        } else if self.is_waiting() || has_any(&[self.pulls, self.replies]) || self.answering.is_owed() {
            Some(Wait::Transfer)
        } else {
            (self.has_backlog() || has_any(&[self.directed, self.stored])).then_some(Wait::Message)
        }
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
        self.peers[peer].state.note_wait(Wait::Send);
        Error::WouldBlock
    }

    /// Nothing waits for a caller that is idle, so one that has died would keep its place for good.
    pub(super) fn suspect_callers(&mut self) {
        self.crowded_turns = CROWDED_TURNS * self.peers.slots().len() as u64;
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
            self.crowded_turns = self.crowded_turns.saturating_sub(1);
            let peer = &mut self.peers[slot];
            if self.crowded_turns > 0 && peer.status == Status::Connected && !peer.is_inserted {
                peer.state.note_wait(Wait::Message);
            }
            match (peer.route, peer.status) {
                (Route::Remote, Status::Unconnected | Status::Connected) => {
                    if let Some(wait) = peer.state.noted_wait.take().max(peer.state.wait())
                        && self.connect(link, slot).is_ok()
                    {
                        link.check_on(self, slot, wait);
                    }
                }
                // It holds its place until it has acknowledged everything, even replies.
                (Route::Remote, Status::Leaving) => link.check_on(self, slot, Wait::Send),
                _ => {}
            }
        }
    }
}
