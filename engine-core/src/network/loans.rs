//! The trains that lie in a device's [`ZeroCopy`] memory, and not in their own blocks.
//!
//! A train's room is used again only once the train has been acknowledged without a repeat, which shows that the device
//! has sent it. A repeat recalls all the trains to their blocks, and gives the memory up.
//!
//! Still, a host may duplicate a packet and hold one copy back, and that then shows what its room holds by the time it is
//! read. So the memory serves one connection with one length of frame, and a header goes in after its body: such a copy
//! is either a frame that has arrived already, or a true one that is early.

use super::frame_blocks::{BLOCK, FrameBlocks};
use super::zero_copy::{ZERO_COPY_MEMORY, ZeroCopy};
use crate::link::Slot;
use crate::memory::Index;
use crate::memory::streaming::{LINE, Line, stream};
use core::ops::Range;
use flitwire_pkt::frame::{Header, Kind};
use flitwire_pkt::record::Head;

const ROOM: usize = 64 << 10;
const ROOMS: usize = ZERO_COPY_MEMORY / ROOM;
const MOST_FRAMES: usize = 64;

/// How a train is cut: into frames of whole cache lines, as many as leave no room for another in a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    pub stride: usize,
    pub count: usize,
}

impl Shape {
    /// `None` if a block would have too many frames.
    pub fn within(frame_size: usize) -> Option<Self> {
        let stride = frame_size / LINE * LINE;
        Some(Self { stride, count: BLOCK / stride }).filter(|shape| shape.count <= MOST_FRAMES)
    }

    fn length(self) -> usize {
        self.count * self.stride
    }

    /// Writes a train that starts with `head`, if there is one, and gives how much of `body` it took.
    fn fill(self, train: &mut [u8], header: impl Fn(usize) -> Header, head: Option<Head>, body: &[u8]) -> usize {
        let (payload, skipped) = (self.stride - Header::SIZE, head.map_or(0, |_| Head::SIZE));
        // Where in the body each frame's second line starts.
        let second = |number: usize| number * payload + LINE - Header::SIZE - skipped;
        let frames = train.chunks_exact_mut(self.stride).enumerate();
        stream(frames.map(|(number, frame)| (&mut frame[LINE..], &body[second(number)..][..self.stride - LINE])));
        stream(train.chunks_exact_mut(self.stride).enumerate().map(|(number, frame)| {
            let (mut line, end): (Line, _) = ([0; LINE], second(number));
            header(number).write_for(&mut line, self.stride);
            match head.filter(|_| number == 0) {
                Some(head) => {
                    crate::link::write_head(&mut line[Header::SIZE..], head, payload - Head::SIZE);
                    line[Header::SIZE + Head::SIZE..].copy_from_slice(&body[..end]);
                }
                None => line[Header::SIZE..].copy_from_slice(&body[end - (LINE - Header::SIZE)..end]),
            }
            (&mut frame[..LINE], line)
        }));
        self.count * payload - skipped
    }
}

/// The connection that the memory serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Owner {
    pub peer: Slot,
    pub shape: Shape,
}

#[derive(Default)]
pub(super) struct Loans {
    /// The block that is kept for each train, oldest first. Their rooms follow each other round the memory.
    blocks: heapless::Deque<Index, ROOMS>,
    first_room: usize,
    owner: Option<Owner>,
    /// How many trains of others have gone by copy since the owner's last.
    passed_over: u32,
}

impl Loans {
    /// Whether a train of this connection's can be [lent](Self::lend). If not, it goes by copy.
    pub fn admit(&mut self, device: &mut dyn ZeroCopy, owner: Owner) -> bool {
        if self.owner != Some(owner) {
            self.passed_over = self.passed_over.saturating_add(1);
            if self.passed_over < device.patience() || !self.blocks.is_empty() {
                return false;
            }
            device.give_up();
            self.owner = device.memory().map(|_| owner);
        }
        self.passed_over = 0;
        self.owner.is_some() && !self.blocks.is_full()
    }

    /// Makes a train that belongs in `block`. Gives where it is in the device's memory, and how much of `body` it took.
    pub fn lend(
        &mut self,
        device: &mut dyn ZeroCopy,
        block: Index,
        (first, wants_ack): (Header, bool),
        head: Option<Head>,
        body: &[u8],
    ) -> Option<(Range<usize>, usize)> {
        let shape = self.owner?.shape;
        let room = self.room(self.blocks.len(), shape);
        let train = &mut device.memory()?[room.clone()];
        self.blocks.push_back(block).ok()?;
        let header = |number| Header {
            kind: if number == 0 { first.kind } else { Kind::MORE },
            sequence: first.sequence.plus(number as u32),
            wants_ack: wants_ack && number + 1 == shape.count,
            ..first
        };
        Some((room, shape.fill(train, header, head, body)))
    }

    fn room(&self, position: usize, shape: Shape) -> Range<usize> {
        let start = (self.first_room + position) % ROOMS * ROOM;
        start..start + shape.length()
    }

    /// Whether the bytes of this block are in the device's memory.
    pub fn holds(&self, block: Index) -> bool {
        self.blocks.iter().any(|&lent| lent == block)
    }

    /// The last frame in `block` has been freed.
    #[inline(always)]
    pub fn on_release(&mut self, block: Index) {
        if self.blocks.front() == Some(&block) {
            self.blocks.pop_front();
            self.first_room = (self.first_room + 1) % ROOMS;
        }
    }

    /// Copies each train to its block.
    #[cold]
    pub fn recall(&mut self, device: &mut dyn ZeroCopy, blocks: &mut FrameBlocks) {
        if let (Some(Owner { shape, .. }), Some(memory)) = (self.owner.take(), device.memory()) {
            for (position, &block) in self.blocks.iter().enumerate() {
                blocks.bytes(block, 0, shape.length()).copy_from_slice(&memory[self.room(position, shape)]);
            }
        }
        self.blocks.clear();
        device.give_up();
    }

    /// The next connection in this slot must not get the same memory.
    pub fn forget(&mut self, peer: Slot) {
        self.owner.take_if(|owner| owner.peer == peer);
    }
}
