//! Carves the caller's block into vectors of fixed capacity.
#![allow(unsafe_code)]

use core::mem::{self, MaybeUninit};
use core::ops::{Deref, DerefMut};
use core::{ptr, slice};

/// A block of memory that the engine's parts take their tables from.
pub struct Arena<'m> {
    free: &'m mut [MaybeUninit<u8>],
    /// The size of a block that would have been enough for all that was asked, wherever it started.
    needed: usize,
    is_short: bool,
}

impl<'m> Arena<'m> {
    /// An arena over `block`, which need not be initialised or aligned.
    pub fn new(block: &'m mut [MaybeUninit<u8>]) -> Self {
        Self { free: block, needed: 0, is_short: false }
    }

    /// The size of block that `build` needs, found by running it on an empty one.
    pub fn measure(build: impl FnOnce(&mut Arena<'m>)) -> usize {
        let mut arena = Self::new(&mut []);
        build(&mut arena);
        arena.needed
    }

    /// Fails if anything so far did not fit.
    pub(crate) fn check(&self) -> Result<(), crate::Error> {
        if self.is_short { Err(crate::Error::BlockTooSmall) } else { Ok(()) }
    }

    /// An arena of `size` bytes from this one, to be carved later. It starts on a cache line.
    pub(crate) fn part(&mut self, size: usize) -> Self {
        Self::new(mem::take(&mut self.vec::<u8>(size).items))
    }

    /// A vector with room for `capacity` items, or with none if the block has run out.
    pub(crate) fn vec<T>(&mut self, capacity: usize) -> FixedVec<'m, T> {
        let alignment = align_of::<T>().max(64);
        let size = size_of::<T>().saturating_mul(capacity);
        self.needed = self.needed.saturating_add(size).saturating_add(alignment);
        let padding = self.free.as_ptr().addr().wrapping_neg() % alignment;
        let Some((taken, free)) = mem::take(&mut self.free).split_at_mut_checked(size.saturating_add(padding)) else {
            self.is_short = true;
            return FixedVec { items: &mut [], len: 0 };
        };
        self.free = free;
        // SAFETY: the bytes after the padding are aligned for `T`, hold `capacity` of them and are ours for `'m`.
        let items = unsafe { slice::from_raw_parts_mut(taken[padding..].as_mut_ptr().cast(), capacity) };
        FixedVec { items, len: 0 }
    }
}

/// A vector that cannot grow past the capacity it was made with.
pub(crate) struct FixedVec<'m, T> {
    /// The first `len` are initialised.
    items: &'m mut [MaybeUninit<T>],
    len: usize,
}

impl<T> FixedVec<'_, T> {
    pub fn capacity(&self) -> usize {
        self.items.len()
    }

    /// Panics if the vector is full: callers size it for the most that they can hold.
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items[self.len].write(item);
        self.len += 1;
    }

    pub fn truncate(&mut self, len: usize) {
        if let Some(tail) = self.get_mut(len..).map(ptr::from_mut) {
            self.len = len;
            // SAFETY: the tail was initialised and is now outside `len`, so it is dropped once.
            unsafe { tail.drop_in_place() };
        }
    }

    /// Makes the vector at least `len` long.
    #[inline]
    pub fn grow_to(&mut self, len: usize, mut fill: impl FnMut() -> T) {
        if len > self.len {
            for item in &mut self.items[self.len..len] {
                item.write(fill());
            }
            self.len = len;
        }
    }
}

impl<T> Deref for FixedVec<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { slice::from_raw_parts(self.items.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for FixedVec<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` items are initialised.
        unsafe { slice::from_raw_parts_mut(self.items.as_mut_ptr().cast(), self.len) }
    }
}

impl<T> Drop for FixedVec<'_, T> {
    fn drop(&mut self) {
        self.truncate(0);
    }
}
