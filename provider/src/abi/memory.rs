//! The program's memory, as slices, strings and the engine's buffers.

use crate::context::Mark;
use crate::errno::{Errno, Result, invalid, refusal};
use crate::offer::MOST_PARTS;
use flitwire::{Address, Buffer, Loan};
use flitwire_fabric_sys::{FI_ETOOSMALL, iovec};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};

/// `count` items at `start`, which may be null if there are none.
#[inline(always)]
pub(super) fn span<T>(start: *const T, count: usize) -> Result<NonNull<[T]>> {
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(refusal(libc::EMSGSIZE, "the length is past what memory can hold"));
    }
    match NonNull::new(start.cast_mut()) {
        Some(start) => Ok(NonNull::slice_from_raw_parts(start, count)),
        None if count == 0 => Ok(NonNull::slice_from_raw_parts(NonNull::dangling(), 0)),
        None => Err(invalid("a pointer is null, and its length is not zero")),
    }
}

/// # Safety
/// This and all below: the pointers keep the [contract](super), for as long as the result is used.
#[inline(always)]
pub(super) unsafe fn slice<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    // SAFETY: the caller's promise.
    span(start, count).map(|items| unsafe { items.as_ref() })
}

#[inline(always)]
pub(super) unsafe fn given<'a, T>(pointer: *const T) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| invalid("an argument that is needed is null"))
}

/// Sets an argument that is for output.
pub(super) unsafe fn put<T>(place: *mut T, value: T) -> Result {
    // SAFETY: the caller's promise.
    NonNull::new(place)
        .map(|place| unsafe { place.write(value) })
        .ok_or_else(|| invalid("the place for a result is null"))
}

/// Copies as much of `bytes` as `*length` has room for, sets that to their length, and gives whether all fitted.
pub(super) unsafe fn put_bytes(place: *mut c_void, length: *mut usize, bytes: &[u8]) -> Result<bool> {
    // SAFETY: the caller's promise.
    unsafe {
        let room = if place.is_null() { 0 } else { bytes.len().min(*given(length)?) };
        ptr::copy(bytes.as_ptr(), span(place.cast::<u8>(), room)?.as_ptr().cast(), room);
        put(length, bytes.len()).map(|()| room == bytes.len())
    }
}

/// The same, but it is `FI_ETOOSMALL` unless all fitted.
pub(super) unsafe fn put_whole(place: *mut c_void, length: *mut usize, bytes: &[u8]) -> Result {
    // SAFETY: the caller's promise.
    unsafe { put_bytes(place, length, bytes) }?.then_some(()).ok_or(Errno(FI_ETOOSMALL))
}

/// Copies as much of `text` as fits in `room` bytes with its terminator.
pub(super) unsafe fn put_text(place: *mut c_char, room: usize, text: &[u8]) {
    if let Some(length) = room.checked_sub(1).filter(|_| !place.is_null()).map(|most| most.min(text.len())) {
        // SAFETY: the caller's promise, and both are within the room.
        unsafe {
            ptr::copy(text.as_ptr(), place.cast(), length);
            place.add(length).write(0);
        }
    }
}

pub(super) unsafe fn text(start: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy().into())
}

pub(super) fn address(bytes: &[u8]) -> Result<Address> {
    let bytes = bytes.try_into().map_err(|_| invalid(format_args!("an address is {} bytes long", Address::SIZE)))?;
    Address::from_bytes(bytes).map_err(invalid)
}

#[inline(always)]
pub(super) unsafe fn buffer(start: *const c_void, length: usize, mark: Mark) -> Result<Buffer> {
    // SAFETY: the contract leaves the bytes to the operation until it has ended, or its endpoint is closed.
    Ok(unsafe { Buffer::borrowed(Loan { bytes: span(start.cast(), length)?, mark: mark as u8 }) })
}

/// A buffer for each of a vector's parts.
pub(super) unsafe fn parts(parts: impl ExactSizeIterator<Item = iovec>, mark: Mark) -> Result<Vec<Buffer>> {
    if parts.len() > MOST_PARTS {
        return Err(invalid(format_args!("a vector has at most {MOST_PARTS} parts")));
    }
    // SAFETY: the caller's promise.
    parts.map(|part| unsafe { buffer(part.iov_base, part.iov_len, mark) }).collect()
}

/// One buffer for them all.
pub(super) unsafe fn joined(mut vector: impl ExactSizeIterator<Item = iovec>, mark: Mark) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    unsafe {
        match vector.len() {
            0 | 1 => {
                vector.next().map_or(buffer(ptr::null(), 0, mark), |part| buffer(part.iov_base, part.iov_len, mark))
            }
            _ => parts(vector, mark).map(Buffer::vector),
        }
    }
}

pub(super) unsafe fn vector(start: *const iovec, count: usize, mark: Mark) -> Result<Buffer> {
    // SAFETY: the caller's promise.
    unsafe { joined(slice(start, count)?.iter().copied(), mark) }
}

/// When a timeout in milliseconds ends. A negative one never does.
pub(super) fn deadline(timeout: c_int) -> Option<Instant> {
    timeout.try_into().ok().map(|milliseconds| Instant::now() + Duration::from_millis(milliseconds))
}

/// The bytes of a region, of which each engine of the domain gets a buffer.
#[derive(Clone, Copy)]
pub struct Exposed(NonNull<[u8]>);

// SAFETY: it is only an address, and the bytes are any thread's while the region is open.
unsafe impl Send for Exposed {}

impl Exposed {
    /// # Safety
    /// The bytes stay valid until the region is closed, and every engine drops its buffer before it next runs.
    pub(super) unsafe fn new(start: *const c_void, length: usize) -> Result<Self> {
        span(start.cast(), length).map(Self)
    }

    pub fn address(self) -> u64 {
        self.0.addr().get() as u64
    }
}

impl From<Exposed> for Buffer {
    fn from(Exposed(bytes): Exposed) -> Self {
        // SAFETY: as `new` was promised.
        unsafe { Self::borrowed(Loan { bytes, mark: Mark::Plain as u8 }) }
    }
}
