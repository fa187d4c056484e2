//! The bytes that an operation owns.
#![allow(unsafe_code)]

use crate::layout::Layout;
use core::ops::DerefMut;

/// Bytes that an operation owns while it is in flight. The default is an empty buffer.
///
/// # Safety
/// A peer may copy to or from the bytes that it derefs to while the engine holds the value. So they must stay where
/// they are when the value moves, and stay valid for good if it is forgotten.
pub unsafe trait Buffer: DerefMut<Target = [u8]> + Default {
    /// The way to its bytes, if they are not in one piece. Such a buffer derefs to none.
    #[inline(always)]
    fn layout(&mut self) -> Option<&mut dyn Layout> {
        None
    }

    /// How many bytes it has, in one piece or not.
    #[inline(always)]
    fn size(&self) -> usize {
        self.len()
    }

    /// Makes its first `length` bytes a buffer of their own. One that cannot takes one message in a multi-receive.
    fn split_front(&mut self, _length: usize) -> Option<Self> {
        None
    }
}

// SAFETY: the bytes are elsewhere, and are borrowed for ever.
unsafe impl Buffer for &'static mut [u8] {
    fn split_front(&mut self, length: usize) -> Option<Self> {
        self.split_off_mut(..length)
    }
}
