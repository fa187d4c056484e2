//! Messages whose bytes are not in one piece. They are copied straight to and from the link, a part at a time.

mod strided;
mod vector;

pub use strided::{Stride, Strided};
pub use vector::Vector;

use crate::Buffer;
use crate::memory::copy;

/// [`Layout::pack`] is offered at least this much room before the engine moves on, or else all that is left.
pub const LEAST_PACK_ROOM: usize = 256;

/// Where a message's bytes are. An `offset` counts from the start of the message, and is within its size.
pub trait Layout {
    /// The length of the message. It must not change.
    fn size(&self) -> usize;

    /// Copies bytes from `offset` on to the start of `room`, which does not reach past the message, and gives how
    /// many. After fewer than fit it is asked for more, and after none it is asked again later.
    ///
    /// Each byte is asked for once, in order. Only a datagram is packed from its start again, if it did not come
    /// whole or could not leave.
    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize;

    /// Whether it has an [`unpack`](Self::unpack). If not, it is refused for a receive or a read.
    fn can_unpack(&self) -> bool {
        false
    }

    /// Puts `bytes` at `offset`. They do not reach past the message.
    fn unpack(&mut self, _offset: usize, _bytes: &[u8]) {}

    /// The bytes from `offset` on that lie together, if it knows of any. A long run is sent from where it is.
    fn run(&mut self, _offset: usize) -> &[u8] {
        &[]
    }
}

/// A message that a function makes as it is sent. The function is called as [`Layout::pack`] is.
pub struct Packed<F> {
    /// The length of the message.
    pub size: usize,
    /// The function.
    pub pack: F,
}

impl<F: FnMut(usize, &mut [u8]) -> usize> Layout for Packed<F> {
    fn size(&self) -> usize {
        self.size
    }

    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize {
        (self.pack)(offset, room)
    }
}

/// Fills `room` from `offset` on, as far as the buffer will go for now, and gives how far that was.
#[inline(always)]
pub(crate) fn pack(buffer: &mut impl Buffer, offset: usize, room: &mut [u8]) -> usize {
    let Some(layout) = buffer.layout() else {
        copy(room, &buffer[offset..][..room.len()]);
        return room.len();
    };
    pack_all(layout, offset, room)
}

/// Asks a layout again and again until `room` is full or it has no more for now, and gives how much it packed.
pub fn pack_all(layout: &mut dyn Layout, offset: usize, room: &mut [u8]) -> usize {
    let mut packed = 0;
    while packed < room.len() {
        match layout.pack(offset + packed, &mut room[packed..]) {
            0 => break,
            count => packed += count,
        }
    }
    assert!(packed <= room.len(), "a layout has packed more than it had room for");
    packed
}

/// Puts `bytes`, which fit, at `offset`.
#[inline(always)]
pub fn unpack(buffer: &mut impl Buffer, offset: usize, bytes: &[u8]) {
    match buffer.layout() {
        None => copy(&mut buffer[offset..], bytes),
        Some(_) if bytes.is_empty() => {}
        Some(layout) => layout.unpack(offset, bytes),
    }
}

/// Whether bytes can be put in `buffer`.
#[inline(always)]
pub fn can_unpack(buffer: &mut impl Buffer) -> bool {
    buffer.layout().is_none_or(|layout| layout.can_unpack())
}
