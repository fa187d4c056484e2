//! The bytes that a send or a receive owns while it is in flight.
#![allow(unsafe_code)]

use flitwire_hugepages::{Policy, SharedRegion};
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

/// What all the buffers that were cut from one region have in common.
struct Pool {
    _region: Arc<SharedRegion>,
    capacity: usize,
}

enum Owner {
    /// The bytes are the parts of a `Vec` with this capacity.
    Heap(usize),
    /// The buffer holds one count of this `Arc`.
    Region(*const Pool),
}

impl Owner {
    /// A capacity is at most `isize::MAX`, so it can be doubled; an aligned pointer is even, so it can be marked.
    #[inline(always)]
    fn pack(self) -> *const Pool {
        match self {
            Self::Heap(capacity) => std::ptr::without_provenance(capacity << 1),
            Self::Region(pool) => pool.map_addr(|address| address | 1),
        }
    }

    fn unpack(word: *const Pool) -> Self {
        if word.addr() & 1 == 0 {
            Self::Heap(word.addr() >> 1)
        } else {
            Self::Region(word.map_addr(|address| address & !1))
        }
    }
}

// SAFETY: a buffer is the only owner of its bytes, as a `Vec` is.
unsafe impl Send for Buffer {}
// SAFETY: likewise; a shared reference only reads.
unsafe impl Sync for Buffer {}
// SAFETY: the bytes are on the heap or in a region, and only `drop` frees either.
unsafe impl flitwire_core::Buffer for Buffer {}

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
        let pool = Arc::new(Pool { _region: Arc::clone(&region), capacity: len });
        let cut = |index| {
            // SAFETY: the region holds `count` strides, and each buffer has its own.
            let start = unsafe { region.as_ptr().add(index * stride) };
            Self { start, len, owner: Owner::Region(Arc::into_raw(Arc::clone(&pool))).pack() }
        };
        let buffers = (0..count).map(cut).collect();
        Ok((region, buffers))
    }

    /// Changes the length, with zeros for any new bytes. An engine buffer that grows past the length that it was
    /// allocated with moves to the heap.
    pub fn resize(&mut self, len: usize) {
        let capacity = match Owner::unpack(self.owner) {
            Owner::Heap(capacity) => capacity,
            // SAFETY: this buffer's count keeps the pool alive.
            Owner::Region(pool) => unsafe { (*pool).capacity },
        };
        if len > capacity {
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

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<Box<[u8]>> for Buffer {
    fn from(bytes: Box<[u8]>) -> Self {
        bytes.into_vec().into()
    }
}

impl<const N: usize> From<[u8; N]> for Buffer {
    fn from(bytes: [u8; N]) -> Self {
        bytes.to_vec().into()
    }
}

impl<const N: usize> From<&[u8; N]> for Buffer {
    fn from(bytes: &[u8; N]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<&str> for Buffer {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Buffer {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

/// Gives back the vector that a buffer was made from, or a copy of an engine buffer.
impl From<Buffer> for Vec<u8> {
    fn from(buffer: Buffer) -> Self {
        let Owner::Heap(capacity) = Owner::unpack(buffer.owner) else { return buffer.to_vec() };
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
                Owner::Region(pool) => drop(unsafe { Arc::from_raw(pool) }),
                // SAFETY: these are the parts of a vector.
                Owner::Heap(capacity) => drop(unsafe { Vec::from_raw_parts(start.as_ptr(), 0, capacity) }),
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
        write!(
            f,
            "Buffer({} bytes, {})",
            self.len,
            if let Owner::Heap(_) = Owner::unpack(self.owner) { "heap" } else { "engine" }
        )
    }
}
