//! Frames from when they are written until they are acknowledged.
//!
//! A peer's frames lie end to end in large blocks, already in wire format. So a device sends a whole train of them
//! from one slice, and a frame that is sent again is not built again.

use super::Nanos;
use super::frame_blocks::BLOCK;
use super::frame_pool::{Fate, Frame, FramePool};
use super::lent_train::Train;
use crate::link::{Fill, Portion, UNCUT, fill_record, write_record};
use crate::memory::{Index, List, copy, prefetch};
use core::ops::RangeInclusive;
use flitwire_pkt::frame::{self, Header, Sequence};
use flitwire_pkt::record::{self, Head};

/// One peer's frames, oldest first.
pub(super) struct Outbox {
    pub frames: List,
    /// The oldest frame that has never been sent. Those after it have not either, and the last can still be added to.
    pub unsent: Option<Index>,
    /// The number of the oldest frame.
    pub oldest: Sequence,
    /// The number of the next frame to be started.
    pub next: Sequence,
    /// The longest that a new frame may be. Older ones are longer if the path has since been found to be narrow.
    pub frame_size: usize,
    /// The record that more of a body would belong to.
    last_record: record::Kind,
}

impl Outbox {
    pub fn new(first: Sequence, frame_size: usize) -> Self {
        Self {
            frames: List::default(),
            unsent: None,
            oldest: first,
            next: first,
            frame_size,
            last_record: record::Kind::MORE,
        }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.next.since(self.oldest)
    }

    /// Whether the frames that have not been sent fill their block, so that waiting would add none to their train. Its
    /// last frame is then padded like the others.
    #[inline]
    pub fn end_whole_train(&self, pool: &mut FramePool) -> bool {
        let (Some(first), Some(last)) = (self.unsent, self.frames.last()) else { return false };
        let is_full = self.free_in(&pool.frames[last]) < Head::SIZE + UNCUT && self.is_block_full(pool);
        if is_full {
            self.pad(pool, last);
        }
        is_full || pool.frames[first].block != pool.frames[last].block
    }

    /// Whether the newest block has no room for another frame.
    #[inline]
    fn is_block_full(&self, pool: &FramePool) -> bool {
        self.frames.last().is_some_and(|last| pool.frames[last].end() + self.frame_size > BLOCK)
    }

    /// Whether a record can be added, while the windows have `room` for this many more frames.
    #[inline]
    pub fn may_write(&self, pool: &FramePool, room: u32) -> bool {
        room > 0 && (pool.has_spare() || self.frames.is_empty())
    }

    /// The longest body that one frame holds.
    pub fn longest_body(&self) -> usize {
        self.frame_size - Header::SIZE - Head::SIZE
    }

    /// Adds a record that `fill` makes in one frame, when one [may be written](Self::may_write) or
    /// [appended](Self::can_append).
    pub fn write_in_place(
        &mut self,
        pool: &mut FramePool,
        room: RangeInclusive<usize>,
        fill: impl Fill,
    ) -> Option<usize> {
        let open = self.open_frame().filter(|&open| self.free_in(&pool.frames[open]) >= Head::SIZE + room.start());
        let (block, start, free) = match open.map(|open| &pool.frames[open]) {
            Some(frame) => (frame.block, frame.end(), self.free_in(frame)),
            None => {
                let (block, start) = self.next_place(pool).unwrap_or_else(|| (pool.blocks.numbers.upcoming(), 0));
                (block, usize::from(start) + Header::SIZE, self.frame_size - Header::SIZE)
            }
        };
        let place = pool.blocks.bytes(block, start, free.min(room.end().saturating_add(Head::SIZE)));
        let length = fill_record(place, fill)?;
        self.note(Head::split(place)?.0);
        let index = open.unwrap_or_else(|| self.start_frame(pool));
        pool.frames[index].length += (Head::SIZE + length) as u16;
        Some(length)
    }

    /// Whether the open frame takes a body of this length whatever the windows say, as it does a short one that leaves it
    /// room for another. So a `NOTE` that has started a frame is followed by its request.
    #[inline]
    pub fn can_append(&self, pool: &FramePool, length: usize) -> bool {
        self.open_frame().is_some_and(|open| self.takes_short(&pool.frames[open], length))
    }

    #[inline(always)]
    fn takes_short(&self, frame: &Frame, length: usize) -> bool {
        length <= UNCUT && self.free_in(frame) >= 2 * (Head::SIZE + UNCUT)
    }

    /// Adds a record to the open frame, if it [can](Self::can_append).
    #[inline(always)]
    pub fn append(&mut self, pool: &mut FramePool, head: Head, body: &[u8]) -> Option<()> {
        let frame = &mut pool.frames[self.open_frame()?];
        self.takes_short(frame, body.len()).then_some(())?;
        write_record(frame.extend(&mut pool.blocks, Head::SIZE + body.len()), head, body);
        self.note(head);
        Some(())
    }

    #[inline(always)]
    fn note(&mut self, head: Head) {
        if head.kind() != record::Kind::MORE {
            self.last_record = head.kind();
        }
    }

    /// Makes a frame of one short record while none is unsent, and keeps it if `transmit` takes it.
    #[inline(always)]
    pub fn send_alone(
        &mut self,
        pool: &mut FramePool,
        (header, head, body): (Header, Head, &[u8]),
        now: Nanos,
        transmit: impl FnOnce(&[u8]) -> bool,
    ) -> Option<()> {
        let (block, start) = self.place_after_last(pool).unwrap_or_else(|| (pool.blocks.numbers.take(), 0));
        let length = Header::SIZE + Head::SIZE + body.len();
        let bytes = pool.blocks.bytes(block, start.into(), length);
        Header { sequence: self.next, ..header }.write(bytes);
        write_record(&mut bytes[Header::SIZE..], head, body);
        if !transmit(bytes) {
            if start == 0 {
                pool.blocks.numbers.release(block);
            }
            return None;
        }
        let (sequence, kind, continues, length) = (self.next, header.kind, head.kind(), length as u16);
        self.push(
            pool,
            Frame {
                sequence,
                kind,
                fate: Fate::InFlight,
                transmissions: 1,
                continues,
                sent_at: now,
                block,
                start,
                length,
            },
        );
        Some(())
    }

    /// Adds the frames of a train that has been lent. Unless they have been sent, they are due as repeats are.
    pub fn push_lent(&mut self, pool: &mut FramePool, train: &Train, sent_at: Option<Nanos>) {
        train.head.inspect(|&head| self.note(head));
        let shape = train.shape;
        let (block, continues, length) = (pool.blocks.numbers.take(), self.last_record, shape.stride as u16);
        let (fate, sent_at) = sent_at.map_or((Fate::Due, 0), |now| (Fate::InFlight, now));
        for number in 0..shape.count as u16 {
            let Header { sequence, kind, .. } = train.header_of(number.into());
            let start = shape.start() as u16 + number * length;
            self.push(pool, Frame { sequence, kind, fate, transmissions: 1, continues, sent_at, block, start, length });
        }
    }

    /// The frame that can still be added to.
    #[inline]
    fn open_frame(&self) -> Option<Index> {
        self.unsent.and(self.frames.last())
    }

    /// Adds a record if there is `room` for another frame, and gives how much of its body was taken. A prefix stops
    /// at the end of a block, so that the train there can leave while it is still in cache.
    #[inline]
    pub fn write(
        &mut self,
        pool: &mut FramePool,
        head: Head,
        body: &[u8],
        portion: Portion,
        room: u32,
    ) -> Option<usize> {
        if !self.may_write(pool, room) {
            return None;
        }
        let limit = self.next.plus(room);
        let is_likely_cold = body.len() >= prefetch::LIKELY_COLD || !self.frames.is_empty();
        self.note(head);
        let mut taken = self.start_record(pool, head, body);
        while taken < body.len() {
            let may_go_on = self.next.is_before(limit) && pool.has_spare() && !self.is_block_full(pool);
            if portion == Portion::Prefix && !may_go_on {
                break;
            }
            let most = if may_go_on { pool.spare_frames().min(limit.since(self.next) as usize) } else { 1 };
            taken += self.continue_record(pool, &body[taken..], most, is_likely_cold);
        }
        Some(taken)
    }

    /// Puts a head and the start of its body in the open frame, or else in a new one.
    #[inline]
    fn start_record(&mut self, pool: &mut FramePool, head: Head, body: &[u8]) -> usize {
        let least = Head::SIZE + body.len().min(UNCUT);
        let index = match self.open_frame() {
            Some(open) if self.free_in(&pool.frames[open]) >= least => open,
            _ if head.kind() == record::Kind::MORE => return self.continue_record(pool, body, 1, false),
            _ => self.start_frame(pool),
        };
        let frame = &mut pool.frames[index];
        let part = &body[..body.len().min(self.free_in(frame) - Head::SIZE)];
        write_record(frame.extend(&mut pool.blocks, Head::SIZE + part.len()), head, part);
        part.len()
    }

    /// Starts up to `most` frames in one block with more of a body. A full one needs no head; a last part has one, so
    /// that records can follow.
    fn continue_record(&mut self, pool: &mut FramePool, rest: &[u8], most: usize, is_likely_cold: bool) -> usize {
        let (size, payload) = (self.frame_size, self.frame_size - Header::SIZE);
        if rest.len() < payload {
            self.start_frame(pool);
            return self.start_record(pool, Head::MORE, rest);
        }
        let (block, start) = self.take_next_place(pool);
        let count = most.min(rest.len() / payload).min((BLOCK - usize::from(start)) / size);
        // All the copies come first: the lists' loads would each wait for a copy's stores.
        for (number, frame) in pool.blocks.bytes(block, start.into(), count * size).chunks_exact_mut(size).enumerate() {
            let rest = &rest[number * payload..];
            if is_likely_cold {
                prefetch::ahead(rest, payload);
            }
            copy(&mut frame[Header::SIZE..], &rest[..payload]);
        }
        for number in 0..count {
            self.push_due(pool, frame::Kind::MORE, (block, start + (number * size) as u16), size);
        }
        count * payload
    }

    #[inline]
    fn free_in(&self, frame: &Frame) -> usize {
        self.frame_size.saturating_sub(frame.length.into())
    }

    /// Ends the open frame, and gives where the next one goes unless that is in a new block.
    #[inline]
    fn next_place(&mut self, pool: &mut FramePool) -> Option<(Index, u16)> {
        if let Some(open) = self.open_frame() {
            self.pad(pool, open);
        }
        self.place_after_last(pool)
    }

    #[inline(always)]
    fn place_after_last(&self, pool: &FramePool) -> Option<(Index, u16)> {
        let last = &pool.frames[self.frames.last().filter(|_| !self.is_block_full(pool))?];
        Some((last.block, last.end() as u16))
    }

    #[inline]
    fn take_next_place(&mut self, pool: &mut FramePool) -> (Index, u16) {
        self.next_place(pool).unwrap_or_else(|| (pool.blocks.numbers.take(), 0))
    }

    /// Starts a frame for records.
    #[inline]
    fn start_frame(&mut self, pool: &mut FramePool) -> Index {
        let place = self.take_next_place(pool);
        self.push_due(pool, frame::Kind::RECORDS, place, Header::SIZE)
    }

    #[inline(always)]
    fn push_due(
        &mut self,
        pool: &mut FramePool,
        kind: frame::Kind,
        (block, start): (Index, u16),
        length: usize,
    ) -> Index {
        let (sequence, continues, length) = (self.next, self.last_record, length as u16);
        let frame =
            Frame { sequence, kind, fate: Fate::Due, transmissions: 0, continues, sent_at: 0, block, start, length };
        let index = self.push(pool, frame);
        self.unsent.get_or_insert(index);
        index
    }

    #[inline(always)]
    fn push(&mut self, pool: &mut FramePool, frame: Frame) -> Index {
        let index = pool.frames.insert(frame);
        pool.frames_in_use += 1;
        self.frames.push(&mut pool.frames, index);
        self.next = self.next.plus(1);
        index
    }

    /// All frames of a train but the last have to be the same size.
    #[inline]
    fn pad(&self, pool: &mut FramePool, index: Index) {
        let frame = &mut pool.frames[index];
        let free = self.free_in(frame);
        if free > 0 {
            frame.extend(&mut pool.blocks, free).fill(record::Kind::PADDING.0);
        }
    }

    /// Whether it holds any record but replies to the peer's own, which a peer that is busy need not acknowledge.
    #[cold]
    pub fn has_data(&self, pool: &mut FramePool) -> bool {
        use record::Kind;
        const REPLIES: [Kind; 6] = [Kind::CREDIT, Kind::RECEIPT, Kind::ACCEPT, Kind::DONE, Kind::FETCHED, Kind::ANSWER];
        pool.frames.iter(&self.frames).map(|index| &pool.frames[index]).any(|frame| {
            if frame.kind == frame::Kind::MORE || pool.loans.holds_only_copy(frame.block) {
                return !REPLIES.contains(&frame.continues);
            }
            let mut records = &frame.bytes(&mut pool.blocks)[Header::SIZE..];
            let mut kind = frame.continues;
            while let Some((head, _, rest)) = Head::split(records).filter(|(head, ..)| head.kind() != Kind::PADDING) {
                (kind, records) = (if head.kind() == Kind::MORE { kind } else { head.kind() }, rest);
                if !REPLIES.contains(&kind) {
                    return true;
                }
            }
            false
        })
    }

    /// Frees the oldest frame.
    #[inline(always)]
    pub fn pop(&mut self, pool: &mut FramePool) -> Option<Frame> {
        let index = self.frames.pop(&mut pool.frames)?;
        let frame = pool.frames.remove(index);
        pool.frames_in_use -= 1;
        if self.frames.first().is_none_or(|next| pool.frames[next].block != frame.block) {
            pool.blocks.numbers.release(frame.block);
            pool.loans.on_release(frame.block);
        }
        self.oldest = self.oldest.plus(1);
        Some(frame)
    }
}
