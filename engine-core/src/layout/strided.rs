//! Equal blocks at equal distances in one buffer, such as a column of a matrix.

use super::Layout;
use crate::memory::copy;
use crate::{Buffer, Error, Mistake, Refused};
use core::ops::Range;

/// Which bytes of a buffer make the message. All but `count` are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    /// Where the first block starts.
    pub start: usize,
    /// The length of each block.
    pub block: usize,
    /// From the start of one block to the start of the next.
    pub step: usize,
    /// How many blocks there are.
    pub count: usize,
}

impl Stride {
    fn fits(self, length: usize) -> bool {
        let end = || self.step.checked_mul(self.count - 1)?.checked_add(self.start)?.checked_add(self.block);
        self.block <= self.step && (self.count == 0 || end().is_some_and(|end| end <= length))
    }

    /// The rest of the block that holds the message's `offset`, as a range of the buffer.
    #[inline(always)]
    fn run(self, offset: usize) -> Range<usize> {
        let start = self.start + offset / self.block * self.step;
        start + offset % self.block..start + self.block
    }

    /// Calls `visit` with each range of the buffer that holds some of the `length` bytes at `offset`, and with how
    /// many of them come before it.
    #[inline(always)]
    fn for_each_run(self, offset: usize, length: usize, mut visit: impl FnMut(Range<usize>, usize)) {
        let first = self.run(offset);
        let mut done = first.len().min(length);
        visit(first.start..first.start + done, 0);
        let mut start = first.end - self.block;
        let mut whole_blocks = |block: usize| {
            while length - done >= block {
                start += self.step;
                visit(start..start + block, done);
                done += block;
            }
        };
        // A length that is known here makes each copy one instruction.
        match self.block {
            4 => whole_blocks(4),
            8 => whole_blocks(8),
            16 => whole_blocks(16),
            block => whole_blocks(block),
        }
        if done < length {
            visit(start + self.step..start + self.step + length - done, done);
        }
    }
}

/// A [`Stride`] over a buffer.
pub struct Strided<B> {
    buffer: B,
    stride: Stride,
}

impl<B: Buffer> Strided<B> {
    /// Refuses blocks that overlap, or that reach past the buffer.
    pub fn new(buffer: B, stride: Stride) -> Result<Self, Refused<B>> {
        if stride.fits(buffer.len()) {
            Ok(Self { buffer, stride })
        } else {
            Err(Refused { error: Error::Invalid(Mistake::Stride), buffer })
        }
    }

    /// The buffer, whose length must not change.
    pub fn buffer_mut(&mut self) -> &mut B {
        &mut self.buffer
    }

    /// Gives the buffer back.
    pub fn into_buffer(self) -> B {
        self.buffer
    }
}

impl<B: Buffer> Layout for Strided<B> {
    fn size(&self) -> usize {
        self.stride.block * self.stride.count
    }

    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize {
        let source = &*self.buffer;
        self.stride.for_each_run(
            offset,
            room.len(),
            #[inline(always)]
            |run, done| copy(&mut room[done..], &source[run]),
        );
        room.len()
    }

    fn can_unpack(&self) -> bool {
        true
    }

    fn unpack(&mut self, offset: usize, bytes: &[u8]) {
        let target = &mut *self.buffer;
        self.stride.for_each_run(
            offset,
            bytes.len(),
            #[inline(always)]
            |run, done| copy(&mut target[run.start..], &bytes[done..][..run.len()]),
        );
    }

    fn run(&mut self, offset: usize) -> &[u8] {
        &self.buffer[self.stride.run(offset)]
    }
}
