//! One send, receive or access in flight, and the stages that it goes through.

use crate::matching::{Envelope, Pattern, Posting};
use crate::memory::prefetch;
use crate::{Buffer, Counter, Direction, Label, Level, PeerId, Token, layout};

/// Where an operation is. Each stage has its list, named here by the field of `Session` that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// A send or an access that has not begun: `sends`, `asking.queued`.
    Queued,
    /// One of which a part is written: first in the same list.
    Writing,
    /// An access ahead of one of its requests: likewise.
    Stepping,
    /// An exposed access that has been answered: likewise.
    Concealing,
    /// A send that waits for its receiver: `waiting`.
    Offered,
    /// A send whose receiver has asked for its bytes: `streams`.
    Streaming,
    /// A send that waits for its receipt: `unconfirmed`.
    Unconfirmed,
    /// An access whose request is all written: `asking.unanswered`.
    Unanswered,
    /// A receive that waits for a match: in `Posted`.
    Posted,
    /// A receive that is matched, and whose bytes are on their way: `waiting`.
    Filling,
    /// A receive that reads from the sender's memory: `pulls`.
    Pulling,
    /// A receive that owes its sender an `ACCEPT` or, if it has all it wants, a `DONE`: `replies`.
    Replying,
    /// A receive whose `ACCEPT` is written: `waiting`.
    Accepted,
    /// In the queue of completions.
    Ended,
    /// In the queue of completions, with a failure.
    Failed,
}

/// When an operation has a completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Report {
    Always,
    Failure,
    /// It is not counted either.
    Never,
}

impl Report {
    #[inline(always)]
    pub fn unless(is_silent: bool) -> Self {
        if is_silent { Self::Failure } else { Self::Always }
    }
}

/// An operation's part in a multi-receive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    None,
    /// It is the one that was posted. Until its last message comes, its `length` is the least that it must have left.
    Whole,
    Piece,
}

/// Only plain words, which are written and read one by one. A copy of several at once would have to wait for every
/// store before it, those to a ring included.
pub(super) struct Operation<B> {
    pub buffer: B,
    pub token: Token,
    /// The message's; for a posted receive, the one that it wants.
    pub envelope: Envelope,
    /// For a posted receive, the bits of the envelope that have to match.
    pub mask: Envelope,
    pub peer: PeerId,
    /// The length of the whole message.
    pub length: usize,
    /// How much of it has been written, or has arrived.
    pub moved: usize,
    pub direction: Direction,
    pub stage: Stage,
    /// For a send, how far it has to get.
    pub level: Level,
    /// Its [details](super::operation_table::Details) hold completion data.
    pub has_data: bool,
    /// Its [details](super::operation_table::Details) say how a peer can reach its buffer, which has yet to be concealed.
    pub is_exposed: bool,
    pub report: Report,
    pub counter: Counter,
    pub role: Role,
}

impl<B: Buffer> Operation<B> {
    /// An operation on the whole buffer that has not begun, and that counts as a send.
    #[inline(always)]
    pub fn new(direction: Direction, peer: PeerId, label: Label, buffer: B, token: Token) -> Self {
        let envelope = Envelope::new(peer.slot, label);
        Self {
            length: buffer.size(),
            buffer,
            token,
            envelope,
            mask: envelope,
            peer,
            moved: 0,
            direction,
            stage: Stage::Queued,
            level: Level::default(),
            has_data: false,
            is_exposed: false,
            report: Report::Always,
            counter: Counter::Send,
            role: Role::None,
        }
    }

    /// How much of the message fits the buffer.
    #[inline(always)]
    pub fn wanted(&self) -> usize {
        self.length.min(self.buffer.size())
    }

    #[inline(always)]
    pub fn is_truncated(&self) -> bool {
        self.direction == Direction::Receive && self.wanted() < self.length
    }

    /// Takes the message's next bytes, dropping what does not fit.
    #[inline(always)]
    pub fn fill(&mut self, bytes: &[u8]) {
        if let Some(room) = self.buffer.size().checked_sub(self.moved) {
            if self.length >= prefetch::LIKELY_COLD {
                prefetch::ahead(self.buffer.get(self.moved..).unwrap_or_default(), bytes.len());
            }
            layout::unpack(&mut self.buffer, self.moved, &bytes[..bytes.len().min(room)]);
        }
        self.moved += bytes.len();
    }
}

impl<B> Posting for Operation<B> {
    #[inline(always)]
    fn pattern(&self) -> Pattern {
        Pattern { wanted: self.envelope, mask: self.mask }
    }
}
