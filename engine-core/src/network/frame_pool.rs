//! What is kept about each frame until it is acknowledged, in memory that all peers share.

use super::Nanos;
use super::frame_blocks::{BLOCK, FrameBlocks};
use super::loans::Loans;
use crate::memory::{Arena, Index, Slab};
use flitwire_pkt::frame::{self, Header, Sequence};
use flitwire_pkt::record::{self, Head};

/// The most frames that one whole body can take.
const FRAMES_PER_WHOLE: usize = crate::INJECT_LIMIT.div_ceil(frame::SMALLEST - Header::SIZE - Head::SIZE) + 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Waiting to be sent, for the first time or again.
    Due,
    InFlight,
    /// The peer holds it, but lacks an earlier one.
    Held,
}

pub(super) struct Frame {
    pub sequence: Sequence,
    pub kind: frame::Kind,
    pub fate: Fate,
    pub transmissions: u8,
    /// The record that it carries on, if it starts with more of a body.
    pub continues: record::Kind,
    pub sent_at: Nanos,
    pub block: Index,
    pub start: u16,
    pub length: u16,
}

impl Frame {
    pub fn end(&self) -> usize {
        usize::from(self.start) + usize::from(self.length)
    }

    #[inline(always)]
    pub fn bytes<'a>(&self, blocks: &'a mut FrameBlocks) -> &'a mut [u8] {
        blocks.bytes(self.block, self.start.into(), self.length.into())
    }

    /// Makes it longer, and gives the new part.
    #[inline(always)]
    pub fn extend<'a>(&mut self, blocks: &'a mut FrameBlocks, length: usize) -> &'a mut [u8] {
        let start = self.end();
        self.length += length as u16;
        blocks.bytes(self.block, start, length)
    }
}

/// The memory that all peers' outboxes share.
pub(super) struct FramePool<'m> {
    pub frames: Slab<'m, Frame>,
    pub blocks: FrameBlocks<'m>,
    pub loans: Loans,
    pub frames_in_use: usize,
    shared_blocks: usize,
}

impl<'m> FramePool<'m> {
    const FRAMES_PER_BLOCK: usize = 128;

    /// Beyond the shared part, each peer has room for one whole body: those that stall cannot stop the others.
    pub fn new(arena: &mut Arena<'m>, peers: usize, shared_bytes: usize) -> Self {
        let shared_blocks = shared_bytes / BLOCK;
        Self {
            frames: Slab::new(arena, shared_blocks * Self::FRAMES_PER_BLOCK + (peers + 1) * FRAMES_PER_WHOLE),
            blocks: FrameBlocks::new(arena, shared_blocks + peers + 1),
            loans: Loans::default(),
            frames_in_use: 0,
            shared_blocks,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.frames_in_use == 0 && self.blocks.numbers.in_use() == 0
    }

    #[inline]
    pub fn has_spare(&self) -> bool {
        self.blocks.numbers.in_use() < self.shared_blocks && self.spare_frames() > 0
    }

    #[inline]
    pub fn has_spare_train(&self, frames: usize) -> bool {
        self.has_spare() && self.spare_frames() >= frames
    }

    #[inline]
    pub fn spare_frames(&self) -> usize {
        (self.shared_blocks * Self::FRAMES_PER_BLOCK).saturating_sub(self.frames_in_use)
    }
}
