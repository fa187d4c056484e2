//! The trains that lie in a device's [`ZeroCopy`] memory.
//!
//! A train's room is used again only once the train has been acknowledged without a repeat, which shows that the device
//! has sent it. A repeat recalls all the trains to their blocks, and gives the memory up.
//!
//! Still, a host may duplicate a packet and hold one copy back, and that then shows what its room holds by the time it is
//! read. So the memory serves one connection with one length of frame, and a header goes in after its body: such a copy,
//! if it is read from its start, is either a frame that has arrived already or a true one that is early.

use super::frame_blocks::FrameBlocks;
use super::lent_train::{Shape, Timings, Train, stream_copy};
use super::zero_copy::{ZERO_COPY_MEMORY, ZeroCopy};
use super::{Clock, Nanos};
use crate::link::Slot;
use crate::memory::Index;
use core::ops::Range;

const ROOM: usize = 64 << 10;
const ROOMS: usize = ZERO_COPY_MEMORY / ROOM;
const MOST_SETBACKS: u32 = 6;

/// The connection that the memory serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner {
    pub peer: Slot,
    pub stride: usize,
}

#[derive(Default)]
pub(super) struct Loans {
    /// The block that is kept for each train, oldest first. Their rooms follow each other round the memory. One with no
    /// shape was copied from its block.
    blocks: heapless::Deque<(Index, Option<Shape>), ROOMS>,
    first_room: usize,
    owner: Option<Owner>,
    is_orphaned: bool,
    /// How many trains have gone by copy, for want of memory that serves them, since one was last lent.
    passed_over: u32,
    /// How many have been lent from this memory.
    lent: u32,
    /// How many memories in a row have not lasted. Each doubles the wait for the next.
    setbacks: u32,
    timings: Timings,
}

impl Loans {
    /// Whether a train of this connection's can be [lent](Self::lend). If not, it goes by copy.
    pub fn admit(&mut self, device: &mut dyn ZeroCopy, owner: Owner) -> bool {
        if self.owner != Some(owner) {
            self.passed_over = self.passed_over.saturating_add(1);
            if self.passed_over >> self.setbacks < device.patience() || !self.blocks.is_empty() {
                return false;
            }
            device.give_up();
            self.owner = device.memory().map(|_| owner);
            (self.lent, self.setbacks) = (0, MOST_SETBACKS.min(self.setbacks + 1));
        }
        (self.passed_over, self.lent) = (0, self.lent.saturating_add(1));
        if self.lent > device.patience() {
            self.setbacks = 0;
        }
        self.owner.is_some() && !self.blocks.is_full()
    }

    /// Writes a train that belongs in `block`, and gives where it is in the device's memory.
    pub fn lend(
        &mut self,
        device: &mut dyn ZeroCopy,
        block: Index,
        train: &Train,
        clock: &impl Clock,
    ) -> Option<Range<usize>> {
        let room = self.room(self.blocks.len(), train.shape.length());
        let place = &mut device.memory()?[room.clone()];
        self.blocks.push_back((block, Some(train.shape))).ok()?;
        let (stores, start) = (self.timings.choose(), clock.now());
        train.write(place, stores);
        self.timings.add(stores, (clock.now() - start) / train.shape.count as Nanos);
        Some(room)
    }

    /// The same for a train that is in its block already.
    pub fn lend_copy(
        &mut self,
        device: &mut dyn ZeroCopy,
        block: Index,
        train: &[u8],
        stride: usize,
    ) -> Option<Range<usize>> {
        let room = self.room(self.blocks.len(), train.len());
        let place = &mut device.memory()?[room.clone()];
        self.blocks.push_back((block, None)).ok()?;
        stream_copy(place, train, stride);
        Some(room)
    }

    fn room(&self, position: usize, length: usize) -> Range<usize> {
        let start = (self.first_room + position) % ROOMS * ROOM;
        start..start + length
    }

    /// Whether a train of this block's is in the device's memory.
    pub fn holds(&self, block: Index) -> bool {
        self.blocks.iter().any(|&(lent, _)| lent == block)
    }

    /// Whether it is only there.
    pub fn holds_only_copy(&self, block: Index) -> bool {
        self.blocks.iter().any(|&(lent, shape)| lent == block && shape.is_some())
    }

    /// The last frame in `block` has been freed.
    #[inline(always)]
    pub fn on_release(&mut self, block: Index) {
        if self.blocks.front().is_some_and(|&(lent, _)| lent == block) {
            self.blocks.pop_front();
            self.first_room = (self.first_room + 1) % ROOMS;
        }
    }

    /// Copies each train to its block.
    #[cold]
    pub fn recall(&mut self, device: &mut dyn ZeroCopy, blocks: &mut FrameBlocks) {
        if let Some(memory) = device.memory() {
            for (position, &(block, shape)) in self.blocks.iter().enumerate() {
                let Some(shape) = shape else { continue };
                let room = self.room(position, shape.length());
                blocks.bytes(block, shape.start(), shape.length()).copy_from_slice(&memory[room]);
            }
        }
        self.blocks.clear();
        self.owner = None;
        device.give_up();
    }

    pub fn serves(&self, peer: Slot) -> bool {
        self.owner.is_some_and(|owner| owner.peer == peer)
    }

    /// The next connection in this slot must not get the same memory.
    pub fn forget(&mut self, peer: Slot) {
        self.is_orphaned |= self.owner.take_if(|owner| owner.peer == peer).is_some();
    }

    /// Gives up memory whose connection has ended.
    pub fn tidy(&mut self, device: &mut dyn ZeroCopy) {
        if core::mem::take(&mut self.is_orphaned) && self.owner.is_none() {
            device.give_up();
        }
    }
}
