//! Several buffers that make one message.

use super::Layout;
use crate::Buffer;
use core::ops::DerefMut;

/// The buffers in `P`, end to end.
pub struct Vector<P> {
    parts: P,
    size: usize,
    can_unpack: bool,
    /// The part that was used last and its offset in the message, since offsets seldom go back.
    cursor: (usize, usize),
}

impl<B: Buffer, P: DerefMut<Target = [B]>> Vector<P> {
    /// Joins `parts`, which may have layouts of their own.
    pub fn new(mut parts: P) -> Self {
        let size = parts.iter().map(B::size).fold(0, usize::saturating_add);
        Self { size, can_unpack: parts.iter_mut().all(super::can_unpack), parts, cursor: (0, 0) }
    }

    /// The parts, whose sizes must not change.
    pub fn parts_mut(&mut self) -> &mut [B] {
        &mut self.parts
    }

    /// Gives the parts back.
    pub fn into_parts(self) -> P {
        self.parts
    }

    /// The part that holds `offset`, and where in it that is.
    fn locate(&mut self, offset: usize) -> (&mut B, usize) {
        let (mut index, mut start) = if offset < self.cursor.1 { (0, 0) } else { self.cursor };
        while offset - start >= self.parts[index].size() {
            (index, start) = (index + 1, start + self.parts[index].size());
        }
        self.cursor = (index, start);
        (&mut self.parts[index], offset - start)
    }
}

impl<B: Buffer + 'static, P: DerefMut<Target = [B]>> Layout for Vector<P> {
    fn size(&self) -> usize {
        self.size
    }

    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize {
        let (part, offset) = self.locate(offset);
        let length = room.len().min(part.size() - offset);
        super::pack(part, offset, &mut room[..length])
    }

    fn can_unpack(&self) -> bool {
        self.can_unpack
    }

    fn unpack(&mut self, mut offset: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (part, within) = self.locate(offset);
            let (front, rest) = bytes.split_at(bytes.len().min(part.size() - within));
            super::unpack(part, within, front);
            (offset, bytes) = (offset + front.len(), rest);
        }
    }

    fn run(&mut self, offset: usize) -> &[u8] {
        let (part, offset) = self.locate(offset);
        part.get(offset..).unwrap_or_default()
    }
}
