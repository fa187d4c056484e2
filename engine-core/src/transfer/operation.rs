//! Sends and receives in flight, and the queue of those that have ended.

use crate::link::Ticket;
use crate::matching::{Envelope, Pattern, Posting};
use crate::memory::{Arena, Index, List, Slab, copy};
use crate::{Buffer, Cause, Completion, Direction, Failure, PeerId, Token};
use flitwire_pkt::record::Exposure;

/// Where an operation is. Each stage has its list, named here by the field of `Session` that holds it.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// A send that has not begun: `sends`.
    Queued,
    /// A send of which a part is written: first in `sends`.
    Writing,
    /// A send that waits for its receiver: `waiting`.
    Offered,
    /// A send whose receiver has asked for `wanted` bytes: `streams`.
    Streaming { ticket: Ticket, wanted: usize },
    /// A receive that waits for a match: in `Posted`.
    Posted { mask: Envelope },
    /// A receive that is matched, and whose bytes are on their way: `waiting`.
    Filling,
    /// A receive that reads from the sender's memory: `pulls`.
    Pulling { ticket: Ticket, source: Exposure },
    /// A receive that owes its sender an `ACCEPT` or, if it has all it wants, a `DONE`: `replies`.
    Replying { ticket: Ticket },
    /// A receive whose `ACCEPT` is written: `waiting`.
    Accepted,
    /// In the queue of completions.
    Ended(Option<Cause>),
}

pub(super) struct Operation<B> {
    pub buffer: B,
    pub token: Token,
    /// The message's; for a posted receive, the one that it wants.
    pub envelope: Envelope,
    pub peer: PeerId,
    /// The length of the whole message.
    pub length: usize,
    /// How much of it has been written, or has arrived.
    pub moved: usize,
    pub direction: Direction,
    pub stage: Stage,
}

impl<B: Buffer> Operation<B> {
    /// How much of the message fits the buffer.
    #[inline(always)]
    pub fn wanted(&self) -> usize {
        self.length.min(self.buffer.len())
    }

    /// Takes the message's next bytes, dropping what does not fit.
    #[inline(always)]
    pub fn fill(&mut self, bytes: &[u8]) {
        if let Some(room) = self.buffer.get_mut(self.moved..) {
            copy(room, &bytes[..bytes.len().min(room.len())]);
        }
        self.moved += bytes.len();
    }
}

impl<B> Posting for Operation<B> {
    #[inline(always)]
    fn pattern(&self) -> Pattern {
        let Stage::Posted { mask } = self.stage else { unreachable!("only posted receives are matched") };
        Pattern { wanted: self.envelope, mask }
    }
}

pub(super) struct Operations<'m, B> {
    pub all: Slab<'m, Operation<B>>,
    ended: List,
}

impl<'m, B: Buffer> Operations<'m, B> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        Self { all: Slab::new(arena, capacity), ended: List::default() }
    }

    /// Gives an operation that is in no list its next stage, and puts it in that stage's list.
    #[inline(always)]
    pub fn advance(&mut self, index: Index, stage: Stage, list: &mut List) {
        self.all[index].stage = stage;
        list.push(&mut self.all, index);
    }

    /// Queues the completion of an operation that is in no list.
    #[inline(always)]
    pub fn end(&mut self, index: Index, cause: Option<Cause>) {
        self.all[index].stage = Stage::Ended(cause);
        self.ended.push(&mut self.all, index);
    }

    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<Completion<B>> {
        let index = self.ended.pop(&mut self.all)?;
        let operation = self.all.remove(index);
        let (length, result) = match (operation.stage, operation.wanted()) {
            (Stage::Ended(Some(cause)), _) => (0, Err(Failure::PeerLost(cause))),
            (_, wanted) if wanted < operation.length => (wanted, Err(Failure::Truncated { sent: operation.length })),
            (_, wanted) => (wanted, Ok(())),
        };
        let Operation { buffer, token, envelope, peer, direction, .. } = operation;
        Some(Completion { token, buffer, direction, peer, label: envelope.label(), length, result })
    }
}
