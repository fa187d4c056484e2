//! The memory that a simulated engine is given: its block and its buffers.
#![allow(unsafe_code)]

use flitwire_core::{Arena, Buffer};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};

/// A buffer on the heap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

// SAFETY: a vector's bytes stay put when it moves, and are never freed if it is forgotten.
unsafe impl Buffer for Bytes {
    fn split_front(&mut self, length: usize) -> Option<Self> {
        Some(Self(self.0.drain(..length).collect()))
    }
}

impl Bytes {
    /// What a receive's buffer holds until a message overwrites it.
    pub const BLANK: u8 = 0xee;

    /// A buffer to receive into.
    pub fn blank(length: usize) -> Self {
        Self(vec![Self::BLANK; length])
    }

    /// The first `length` bytes of the endless message that `number` names. None is [`BLANK`](Self::BLANK).
    pub fn message(number: u64, length: usize) -> Self {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(number), vec![0; length.next_multiple_of(8)]);
        for word in bytes.as_chunks_mut().0 {
            *word = (random.u64(..) | u64::from_le_bytes([1; 8])).to_le_bytes();
        }
        bytes.truncate(length);
        Self(bytes)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// A value together with the block that its tables are in.
pub struct Hosted<T> {
    value: ManuallyDrop<T>,
    block: *mut [MaybeUninit<u8>],
}

impl<T> Hosted<T> {
    /// Builds the value in a new block of `size` bytes. Nothing made from the arena may leave the value.
    pub(super) fn new(size: usize, build: impl FnOnce(&mut Arena<'static>) -> T) -> Self {
        let block = Box::into_raw(Box::new_uninit_slice(size));
        // SAFETY: only the value refers to the block, which is freed after it.
        let value = build(&mut Arena::new(unsafe { &mut *block }));
        Self { value: ManuallyDrop::new(value), block }
    }
}

impl<T> Deref for Hosted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Hosted<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for Hosted<T> {
    fn drop(&mut self) {
        // An engine that has panicked may panic again in its drop, and the abort would hide the first message.
        if !std::thread::panicking() {
            // SAFETY: neither is used again, and the block came from a box.
            unsafe {
                ManuallyDrop::drop(&mut self.value);
                drop(Box::from_raw(self.block));
            }
        }
    }
}
