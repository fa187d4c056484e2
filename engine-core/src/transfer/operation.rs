//! Sends and receives in flight, and the queue of those that have ended.

use crate::link::Ticket;
use crate::matching::{Envelope, Pattern, Posting};
use crate::memory::{Arena, FixedVec, Index, List, Slab, copy, prefetch};
use crate::{Buffer, Completion, Direction, Failure, Label, Level, PeerId, Token};
use flitwire_pkt::record::Exposure;

/// Where an operation is. Each stage has its list, named here by the field of `Session` that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// A send or an access that has not begun: `sends`, `asking.queued`.
    Queued,
    /// One of which a part is written: first in the same list.
    Writing,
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
    /// Its [`Details`] hold completion data.
    pub has_data: bool,
    /// It ends with no completion.
    pub is_silent: bool,
}

impl<B: Buffer> Operation<B> {
    /// A send or an access of the whole buffer, about to be queued.
    #[inline(always)]
    pub fn outgoing(direction: Direction, peer: PeerId, label: Label, buffer: B, token: Token) -> Self {
        let envelope = Envelope::new(peer.slot, label);
        Self {
            length: buffer.len(),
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
            is_silent: false,
        }
    }

    /// How much of the message fits the buffer.
    #[inline(always)]
    pub fn wanted(&self) -> usize {
        self.length.min(self.buffer.len())
    }

    /// Takes the message's next bytes, dropping what does not fit.
    #[inline(always)]
    pub fn fill(&mut self, bytes: &[u8]) {
        if let Some(room) = self.buffer.get_mut(self.moved..) {
            if self.length >= prefetch::LIKELY_COLD {
                prefetch::ahead(room, bytes.len());
            }
            copy(room, &bytes[..bytes.len().min(room.len())]);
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

/// What only some operations need, kept apart so that the others need not write it.
#[derive(Clone, Copy, Default)]
pub(super) struct Details {
    /// The peer's name for its side of a rendezvous.
    pub ticket: Ticket,
    /// Where a pulling receive reads from.
    pub source: Exposure,
    /// How many bytes a streaming send was asked for.
    pub requested: usize,
    /// What an access asks.
    pub request: Option<super::access::Request>,
    /// Why it failed.
    failure: Option<Failure>,
    data: u64,
}

pub(super) struct Operations<'m, B> {
    pub all: Slab<'m, Operation<B>>,
    /// How many more may be accepted, counting those that are outside the table.
    pub room: usize,
    ended: List,
    details: FixedVec<'m, Details>,
}

impl<'m, B: Buffer> Operations<'m, B> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        Self { all: Slab::new(arena, capacity), room: capacity, ended: List::default(), details: arena.vec(capacity) }
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    #[inline]
    pub fn details(&mut self, index: Index) -> &mut Details {
        self.details.grow_to(index as usize + 1, Details::default);
        &mut self.details[index as usize]
    }

    /// Gives an operation that is in no list its next stage, and puts it in that stage's list.
    #[inline(always)]
    pub fn advance(&mut self, index: Index, stage: Stage, list: &mut List) {
        self.all[index].stage = stage;
        list.push(&mut self.all, index);
    }

    /// Queues the completion of an operation that is in no list.
    #[inline(always)]
    pub fn end(&mut self, index: Index) {
        self.conclude(index, Stage::Ended);
    }

    #[inline(always)]
    fn conclude(&mut self, index: Index, stage: Stage) {
        let operation = &mut self.all[index];
        operation.stage = stage;
        if operation.is_silent { self.forget(index) } else { self.ended.push(&mut self.all, index) }
    }

    #[cold]
    fn forget(&mut self, index: Index) {
        self.all.remove(index);
        self.room += 1;
    }

    /// Likewise, with a failure.
    pub fn fail(&mut self, index: Index, failure: Failure) {
        self.details(index).failure = Some(failure);
        self.conclude(index, Stage::Failed);
    }

    #[inline(always)]
    pub fn data(&self, index: Index) -> Option<u64> {
        self.all[index].has_data.then(|| self.details[index as usize].data)
    }

    #[inline(always)]
    pub fn set_data(&mut self, index: Index, data: Option<u64>) {
        if let Some(data) = data {
            self.all[index].has_data = true;
            self.details(index).data = data;
        }
    }

    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<Completion<B>> {
        let index = self.ended.pop(&mut self.all)?;
        let (operation, data) = (&self.all[index], self.data(index));
        let failure = if operation.stage == Stage::Failed { self.details[index as usize].failure } else { None };
        let (length, result) = match (failure, operation.wanted()) {
            (Some(failure), _) => (0, Err(failure)),
            (_, wanted) if wanted < operation.length => (wanted, Err(Failure::Truncated { sent: operation.length })),
            (_, wanted) => (wanted, Ok(())),
        };
        let Operation { token, envelope, peer, direction, .. } = *operation;
        let buffer = self.all.remove(index).buffer;
        Some(Completion { token, buffer, direction, peer, label: envelope.label(), data, length, result })
    }
}
