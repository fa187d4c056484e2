//! What an endpoint does at a tick for those who watch it: a summary now and then, and an answer if one has asked.

use super::board::Board;
use super::events::DeviceWatch;
use super::format::{self, ANSWER, SUMMARY, SUMMARY_ROOM, Word};
use super::report::{Extent, Subject};
use super::{MOST_ENTRIES, Name};
use crate::Error;
use crate::clock::Monotonic;
use crate::fork::Marked;
use flitwire_core::inspect::Effort;
use flitwire_core::network::{Clock, Nanos};

/// A summary is all that is known of an endpoint that has stopped polling.
const SUMMARY_EXTENT: Extent = Extent { effort: Effort::Least, peers: 32, depth: 0 };
/// The pause after one is this much for the endpoint and for each peer in it, so its share of the time stays the same.
const PAUSE_FOR_EACH: Nanos = 5_000_000;

pub(crate) struct Publisher {
    board: Option<Marked<Board>>,
    answered: u64,
    summary_due_at: Nanos,
    device: DeviceWatch,
}

impl Publisher {
    /// An endpoint that cannot have a board does without.
    pub fn new(subject: Subject) -> Self {
        let board = Board::new(format::room_for(subject.settings.limits.peers, MOST_ENTRIES));
        let board = board.map_err(Error::System).and_then(Marked::new).inspect_err(|error| {
            let endpoint = Name::of(subject.engine.address());
            tracing::warn!(%endpoint, %error, "`flitwire stat` and `dump` will not find this endpoint");
        });
        let mut publisher = Self { board: board.ok(), answered: 0, summary_due_at: 0, device: DeviceWatch::default() };
        publisher.summarise(subject);
        publisher
    }

    /// `now` may be coarse. An endpoint has a tick whenever it wakes, so this is quick when there is nothing to do.
    #[inline]
    pub fn tend(&mut self, subject: Subject, now: Nanos) {
        if now >= self.summary_due_at {
            self.summarise(subject);
        }
        if self.board.as_ref().is_some_and(|board| board.read(Word::Question) != self.answered) {
            self.answer(subject);
        }
    }

    #[inline(never)]
    fn summarise(&mut self, subject: Subject) {
        let figures = subject.figures();
        self.device.watch(&figures);
        if let Some(Ok(board)) = self.board.as_mut().map(Marked::own) {
            board.write(&SUMMARY, SUMMARY_ROOM, |room| format::encode(subject, &figures, SUMMARY_EXTENT, room));
        }
        let peers = figures.peer_count.min(SUMMARY_EXTENT.peers as u64);
        self.summary_due_at = Monotonic.now() + (1 + peers) * PAUSE_FOR_EACH;
    }

    #[cold]
    fn answer(&mut self, subject: Subject) {
        let Some(Ok(board)) = self.board.as_mut().map(Marked::own) else { return };
        self.answered = board.read(Word::Question);
        let [depth, room] = [Word::Depth, Word::Room].map(|word| board.read(word) as usize);
        board.write(&ANSWER, room, |room| format::encode(subject, &subject.figures(), Extent::all_peers(depth), room));
    }
}
