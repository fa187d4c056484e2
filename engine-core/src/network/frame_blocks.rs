//! The blocks that frames are written in. Each takes memory only as far as it has been filled, so a short message to
//! each of many peers costs a page apiece.

use crate::memory::{Arena, Blocks, FixedVec, Index};

/// The most that one UDP send can carry.
pub(super) const BLOCK: usize = 65_507;
const STRIDE: usize = BLOCK.next_multiple_of(64);

pub(super) struct FrameBlocks<'m> {
    /// Says which are free, and has no bytes itself.
    pub numbers: Blocks<'m>,
    bytes: FixedVec<'m, FixedVec<'m, u8>>,
    untouched: Arena<'m>,
}

impl<'m> FrameBlocks<'m> {
    pub fn new(arena: &mut Arena<'m>, count: usize) -> Self {
        let untouched = arena.part(count.saturating_mul(STRIDE));
        Self { numbers: Blocks::new(arena, count, 0), bytes: arena.vec(count), untouched }
    }

    /// Some bytes of a block, which may go beyond any that have been used.
    #[inline(always)]
    pub fn bytes(&mut self, block: Index, start: usize, length: usize) -> &mut [u8] {
        let (block, end) = (block as usize, start + length);
        if self.bytes.get(block).is_none_or(|bytes| bytes.len() < end) {
            self.extend(block, end);
        }
        &mut self.bytes[block][start..end]
    }

    #[cold]
    fn extend(&mut self, block: usize, end: usize) {
        self.bytes.grow_to(block + 1, || self.untouched.vec(STRIDE));
        self.bytes[block].grow_to(end, || 0);
    }
}
