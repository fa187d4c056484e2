//! The receiving half of a connection: puts frames in order, drops duplicates, and knows when to acknowledge.

use super::{ACK_DELAY, Nanos};
use crate::link::Statistics;
use crate::memory::{Arena, Blocks, Index, Linked, List, Slab, copy};
use flitwire_pkt::frame::{Header, Kind, Sequence};

/// How far ahead of the next frame another may be and still be held.
pub(super) const REACH: u32 = 1024;

struct Held {
    sequence: Sequence,
    kind: Kind,
    length: usize,
    block: Index,
}

/// The frames, from all peers, that wait for an earlier one.
pub(super) struct HoldingPool<'m> {
    frames: Slab<'m, Held>,
    blocks: Blocks<'m>,
    largest_frame: usize,
}

impl<'m> HoldingPool<'m> {
    pub fn new(arena: &mut Arena<'m>, count: usize, largest_frame: usize) -> Self {
        Self { frames: Slab::new(arena, count), blocks: Blocks::new(arena, count, largest_frame), largest_frame }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.in_use() == 0
    }
}

pub(super) struct Receiver {
    /// All frames before this have been delivered.
    pub expected: Sequence,
    /// In order of sequence.
    held: List,
    /// When an acknowledgement has to go, if no frame has carried one by then.
    pub ack_at: Option<Nanos>,
    /// The peer has asked for an `ACK`, and no other frame will do.
    is_pinged: bool,
    pub latest_ping: Sequence,
}

impl Receiver {
    pub fn new(first: Sequence) -> Self {
        Self { expected: first, held: List::default(), ack_at: None, is_pinged: false, latest_ping: Sequence(0) }
    }

    pub fn on_ping(&mut self, number: Sequence, now: Nanos) {
        if self.latest_ping.is_before(number) {
            self.latest_ping = number;
        }
        (self.ack_at, self.is_pinged) = (Some(now), true);
    }

    /// Whether the next frame in order would change nothing here but `expected`.
    #[inline]
    pub fn is_in_step(&self) -> bool {
        self.held.is_empty() && self.ack_at.is_some()
    }

    /// Whether a frame is the next, with no other held and no hurry to acknowledge it.
    #[inline(always)]
    pub fn is_usual(&self, header: &Header) -> bool {
        header.sequence == self.expected && !header.wants_ack && self.held.is_empty()
    }

    /// Counts such a frame, and gives when it has to be acknowledged.
    #[inline(always)]
    pub fn pass_usual(&mut self, now: Nanos) -> Nanos {
        self.expected = self.expected.plus(1);
        *self.ack_at.get_or_insert(now + ACK_DELAY)
    }

    /// Takes a frame, and hands `deliver` the kind and body of each that is now in order.
    #[inline]
    pub fn on_frame(
        &mut self,
        pool: &mut HoldingPool,
        (header, body): (&Header, &[u8]),
        now: Nanos,
        statistics: &mut Statistics,
        mut deliver: impl FnMut(Kind, &[u8]),
    ) {
        if self.is_usual(header) {
            self.pass_usual(now);
            return deliver(header.kind, body);
        }
        // A frame that only lengthens the run behind a gap is no news that the sender could act on.
        let is_routine = self.held.last().is_some_and(|last| pool.frames[last].sequence.plus(1) == header.sequence);
        self.ack_at = if is_routine && !header.wants_ack { self.ack_at.or(Some(now + ACK_DELAY)) } else { Some(now) };
        if header.sequence != self.expected {
            return self.hold(pool, header, body, statistics);
        }
        self.expected = self.expected.plus(1);
        deliver(header.kind, body);
        while self.held.first().is_some_and(|first| pool.frames[first].sequence == self.expected) {
            self.expected = self.expected.plus(1);
            self.release_first(pool, &mut deliver);
        }
    }

    /// A frame that there is no room for is dropped, and its sender repeats it.
    #[cold]
    fn hold(&mut self, pool: &mut HoldingPool, header: &Header, body: &[u8], statistics: &mut Statistics) {
        let Header { sequence, kind, .. } = *header;
        // Frames mostly come in order even after a gap, so the search starts at the newest.
        let (mut later, mut candidate) = (None, self.held.last());
        while let Some(index) = candidate.filter(|&index| !pool.frames[index].sequence.is_before(sequence)) {
            later = candidate;
            candidate = (candidate != self.held.first()).then(|| pool.frames.links(index).previous);
        }
        if sequence.is_before(self.expected) || later.is_some_and(|index| pool.frames[index].sequence == sequence) {
            statistics.duplicates += 1;
        } else if sequence.since(self.expected) >= REACH || body.len() > pool.largest_frame {
            statistics.malformed += 1;
        } else if !pool.blocks.is_full() {
            statistics.reordered += 1;
            let block = pool.blocks.take();
            copy(pool.blocks.bytes(block), body);
            let index = pool.frames.insert(Held { sequence, kind, length: body.len(), block });
            match later {
                Some(later) => self.held.insert_before(&mut pool.frames, later, index),
                None => self.held.push(&mut pool.frames, index),
            }
        }
    }

    #[cold]
    fn release_first(&mut self, pool: &mut HoldingPool, deliver: &mut impl FnMut(Kind, &[u8])) {
        if let Some(index) = self.held.pop(&mut pool.frames) {
            let Held { kind, length, block, .. } = pool.frames.remove(index);
            deliver(kind, &pool.blocks.bytes(block)[..length]);
            pool.blocks.release(block);
        }
    }

    /// Notes that a frame has carried `expected` to the peer. Only an `ACK` can tell it about held frames.
    #[inline]
    pub fn on_ack_carried(&mut self) {
        if self.held.is_empty() && !self.is_pinged {
            self.ack_at = None;
        }
    }

    /// Marks the held frames in `bitmap`, which is [`REACH`] zero bits, and gives the part that is needed.
    pub fn take_ack<'a>(&mut self, pool: &HoldingPool, bitmap: &'a mut [u8]) -> &'a [u8] {
        (self.ack_at, self.is_pinged) = (None, false);
        let mut length = 0;
        for index in pool.frames.iter(&self.held) {
            let bit = pool.frames[index].sequence.since(self.expected) as usize;
            bitmap[bit / 8] |= 1 << (bit % 8);
            length = bit / 8 + 1;
        }
        &bitmap[..length]
    }

    pub fn clear(&mut self, pool: &mut HoldingPool) {
        while !self.held.is_empty() {
            self.release_first(pool, &mut |_, _| {});
        }
    }
}
