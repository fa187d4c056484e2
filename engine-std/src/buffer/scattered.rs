//! Buffers whose bytes are not in one piece.

use super::Buffer;
use crate::error::refused;
use crate::{Layout, Refused, Stride};
use flitwire_core::layout::{Packed, Strided, Vector};
use std::any::{Any, TypeId};
use std::slice;

/// A layout that can be taken apart again.
pub(super) trait Owned: Layout + Any + Send {}

impl<L: Layout + Any + Send> Owned for L {}

pub(super) struct Scattered {
    /// A copy, so that a shared reference never reaches the layout, which need not be `Sync`.
    pub size: usize,
    pub layout: Box<dyn Owned>,
}

/// Buffers with a layout. They are sent, received, read and written like any other, a part at a time and with no copy
/// of the whole. They deref to no bytes: reach those with [`parts_mut`](Self::parts_mut), or take them apart with [`into_parts`](Self::into_parts).
impl Buffer {
    /// `parts`, end to end.
    pub fn vector(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::from_layout(Vector::new(parts.into_iter().map(Into::into).collect::<Vec<_>>()))
    }

    /// The blocks of `buffer` that `stride` picks, end to end.
    ///
    /// # Errors
    /// If they overlap or reach past its end.
    pub fn strided(buffer: impl Into<Self>, stride: Stride) -> Result<Self, Refused> {
        Strided::new(buffer.into(), stride).map(Self::from_layout).map_err(refused)
    }

    /// A message of `size` bytes that `pack` makes while it is sent. It is given an offset in the message and some
    /// room, and gives how many bytes it has put there: see [`Layout::pack`].
    pub fn packed(size: usize, pack: impl FnMut(usize, &mut [u8]) -> usize + Send + 'static) -> Self {
        Self::from_layout(Packed { size, pack })
    }

    /// A buffer with a layout of your own.
    pub fn from_layout(layout: impl Layout + Send + 'static) -> Self {
        Self::from_scattered(Scattered { size: layout.size(), layout: Box::new(layout) })
    }

    /// Gives back what [`from_layout`](Self::from_layout) was given, or else this buffer.
    pub fn into_layout<L: Layout + 'static>(mut self) -> Result<L, Self> {
        if !self.any_layout().is_some_and(|layout| layout.is::<L>()) {
            return Err(self);
        }
        Ok(*(self.into_scattered()?.layout as Box<dyn Any>).downcast().expect("its type has been checked"))
    }

    /// The bytes of each of [`into_parts`](Self::into_parts), which stay together. This is the way to use one layout for
    /// message after message. A part that has a layout of its own shows no bytes.
    pub fn parts_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut [u8]> {
        let parts = match self.any_layout().map(|layout| (*layout).type_id()) {
            Some(id) if id == TypeId::of::<Vector<Vec<Self>>>() => self.layout_of::<Vector<Vec<Self>>>().parts_mut(),
            Some(id) if id == TypeId::of::<Strided<Self>>() => {
                slice::from_mut(self.layout_of::<Strided<Self>>().buffer_mut())
            }
            _ => slice::from_mut(self),
        };
        parts.iter_mut().map(|part| &mut **part)
    }

    fn any_layout(&mut self) -> Option<&mut dyn Any> {
        Some(&mut *self.scattered()?.layout)
    }

    fn layout_of<L: Any>(&mut self) -> &mut L {
        self.any_layout().and_then(|layout| layout.downcast_mut()).expect("its type has been checked")
    }

    /// The parts of a vector, or the buffer under a stride. Any other buffer is its own one part.
    pub fn into_parts(self) -> Vec<Self> {
        self.into_layout().map(Vector::<Vec<Self>>::into_parts).unwrap_or_else(|other| {
            vec![other.into_layout().map(Strided::<Self>::into_buffer).unwrap_or_else(|other| other)]
        })
    }
}

impl Scattered {
    /// A copy of the message, as far as it can be packed now.
    pub fn gather(mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.size];
        let length = flitwire_core::layout::pack_all(&mut *self.layout, 0, &mut bytes);
        bytes.truncate(length);
        bytes
    }
}
