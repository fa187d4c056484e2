//! The bytes that a send or a receive owns while it is in flight.
#![allow(unsafe_code)]

mod borrowed;
mod conversions;
mod owner;
mod pieces;
mod scattered;

pub use borrowed::Loan;

use crate::Layout;
use flitwire_hugepages::{Policy, SharedRegion};
use owner::{Owner, Pool};
use scattered::Scattered;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io, slice};

/// Engine buffers start on cache lines of their own.
const ALIGNMENT: usize = 128;

/// A message's bytes, or the room for them. It derefs to `[u8]`.
///
/// Make one from a `Vec<u8>`, which costs no copy, or with [`Endpoint::alloc`](crate::Endpoint::alloc). A send takes
/// its whole length, and a receive fills up to its length.
pub struct Buffer {
    start: NonNull<u8>,
    /// This many bytes are initialised.
    len: usize,
    /// Who frees them, in one word, because a buffer is moved several times for each message: an [`Owner`], packed.
    owner: *const Pool,
}

// SAFETY: a buffer is the only owner of its bytes, as a `Vec` is.
unsafe impl Send for Buffer {}
// SAFETY: likewise; a shared reference only reads, and never reaches a layout.
unsafe impl Sync for Buffer {}
// SAFETY: the bytes are on the heap or in a region, and only `drop` frees either; or `borrowed` was promised them.
unsafe impl flitwire_core::Buffer for Buffer {
    #[inline(always)]
    fn layout(&mut self) -> Option<&mut dyn Layout> {
        Some(&mut *self.scattered()?.layout)
    }

    #[inline(always)]
    fn size(&self) -> usize {
        self.size()
    }

    fn split_front(&mut self, length: usize) -> Option<Self> {
        self.cut_piece(length)
    }
}

impl Buffer {
    /// `len` zero bytes on the heap.
    pub fn zeroed(len: usize) -> Self {
        vec![0; len].into()
    }

    /// Cuts `count` buffers from one new region, which lasts as long as any of them.
    pub(crate) fn in_region(count: usize, len: usize, pages: Policy) -> io::Result<(Arc<SharedRegion>, Vec<Self>)> {
        let stride = len.max(1).checked_next_multiple_of(ALIGNMENT).ok_or(io::ErrorKind::OutOfMemory)?;
        let size = stride.checked_mul(count.max(1)).ok_or(io::ErrorKind::OutOfMemory)?;
        let region = Arc::new(SharedRegion::create(size, pages)?);
        let pool = Arc::new(Pool::Region { _region: Arc::clone(&region), capacity: len });
        let cut = |index| {
            // SAFETY: the region holds `count` strides, and each buffer has its own.
            let start = unsafe { region.as_ptr().add(index * stride) };
            Self { start, len, owner: Owner::Pool(Arc::into_raw(Arc::clone(&pool))).pack() }
        };
        let buffers = (0..count).map(cut).collect();
        Ok((region, buffers))
    }

    /// The length of the message that it holds or can take: its `len`, unless it has a layout.
    #[inline(always)]
    pub fn size(&self) -> usize {
        match Owner::unpack(self.owner) {
            // SAFETY: the box is this buffer's.
            Owner::Scattered(scattered) => unsafe { (*scattered).size },
            _ => self.len,
        }
    }

    /// The pool that it was cut from, without a count of its own.
    fn pool(&self) -> Option<ManuallyDrop<Arc<Pool>>> {
        let Owner::Pool(pool) = Owner::unpack(self.owner) else { return None };
        // SAFETY: the pointer came from `Arc::into_raw`, and the callers use this only while the buffer has its count.
        Some(ManuallyDrop::new(unsafe { Arc::from_raw(pool) }))
    }

    #[inline(always)]
    fn scattered(&mut self) -> Option<&mut Scattered> {
        let Owner::Scattered(scattered) = Owner::unpack(self.owner) else { return None };
        // SAFETY: the box is this buffer's alone.
        Some(unsafe { &mut *scattered })
    }

    fn from_scattered(scattered: Scattered) -> Self {
        Self { start: NonNull::dangling(), len: 0, owner: Owner::Scattered(Box::into_raw(Box::new(scattered))).pack() }
    }

    fn into_scattered(self) -> Result<Scattered, Self> {
        let Owner::Scattered(scattered) = Owner::unpack(self.owner) else { return Err(self) };
        mem::forget(self);
        // SAFETY: the pointer came from `Box::into_raw`, and the buffer will not free it too.
        Ok(*unsafe { Box::from_raw(scattered) })
    }

    /// Changes the length, with zeros for any new bytes. An engine buffer that grows past the length that it was
    /// allocated with moves to the heap, as do a piece or borrowed bytes that grow and a buffer with a layout.
    pub fn resize(&mut self, len: usize) {
        self.leave_pool();
        let capacity = match (Owner::unpack(self.owner), self.pool().as_deref().map(Arc::as_ref)) {
            (Owner::Heap(capacity), _) | (_, Some(&Pool::Region { capacity, .. })) => Some(capacity),
            (Owner::Pool(_) | Owner::Caller(_), _) => Some(self.len),
            (Owner::Scattered(_), _) => None,
        };
        if capacity.is_none_or(|capacity| len > capacity) {
            let mut bytes = Vec::from(mem::take(self));
            bytes.resize(len, 0);
            *self = bytes.into();
            return;
        }
        // SAFETY: both lengths are within the capacity, which this buffer owns.
        unsafe { self.start.add(self.len).write_bytes(0, len.saturating_sub(self.len)) };
        self.len = len;
    }
}

impl From<Vec<u8>> for Buffer {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        let mut bytes = ManuallyDrop::new(bytes);
        let start = NonNull::new(bytes.as_mut_ptr()).expect("a vector's pointer is never null");
        Self { start, len: bytes.len(), owner: Owner::Heap(bytes.capacity()).pack() }
    }
}

/// Gives back the vector that a buffer was made from, or else a copy of its message.
impl From<Buffer> for Vec<u8> {
    fn from(mut buffer: Buffer) -> Self {
        buffer.leave_pool();
        let Owner::Heap(capacity) = Owner::unpack(buffer.owner) else {
            return buffer.into_scattered().map_or_else(|buffer| buffer.to_vec(), Scattered::gather);
        };
        let buffer = ManuallyDrop::new(buffer);
        // SAFETY: these are the parts of a vector, and the buffer will not free them too.
        unsafe { Self::from_raw_parts(buffer.start.as_ptr(), buffer.len, capacity) }
    }
}

impl Default for Buffer {
    #[inline(always)]
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, owner: Owner::Heap(0).pack() }
    }
}

impl Drop for Buffer {
    /// Passes the parts on by value, so that a buffer which might be dropped can still live in registers.
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn free(start: NonNull<u8>, owner: *const Pool) {
            match Owner::unpack(owner) {
                // SAFETY: the pointer came from `Arc::into_raw`, and stands for this buffer's reference.
                Owner::Pool(pool) => drop(unsafe { Arc::from_raw(pool) }),
                // SAFETY: the pointer came from `Box::into_raw`.
                Owner::Scattered(scattered) => drop(unsafe { Box::from_raw(scattered) }),
                // SAFETY: these are the parts of a vector.
                Owner::Heap(capacity) => drop(unsafe { Vec::from_raw_parts(start.as_ptr(), 0, capacity) }),
                Owner::Caller(_) => {}
            }
        }
        // SAFETY: the parts are this buffer's own, and are not used again.
        unsafe { free(self.start, self.owner) };
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and this buffer's alone; a peer writes only while an operation owns it.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match (Owner::unpack(self.owner), self.pool().as_deref().map(Arc::as_ref)) {
            (Owner::Heap(_), _) => "heap",
            (Owner::Scattered(_), _) => "layout",
            (Owner::Caller(_), _) => "borrowed",
            (_, Some(Pool::Whole(_))) => "piece",
            _ => "engine",
        };
        write!(f, "Buffer({} bytes, {kind})", self.size())
    }
}
