//! Buffers over memory that is the caller's, for runtimes that have only a pointer.

use super::{Buffer, Owner};
use std::mem;
use std::ptr::NonNull;

/// What a [borrowed](Buffer::borrowed) buffer, or a piece of one, was made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loan {
    /// Its bytes.
    pub bytes: NonNull<[u8]>,
    /// The caller's own note of what it is for.
    pub mark: u8,
}

/// Borrowed memory.
impl Buffer {
    /// A buffer that neither copies nor frees its bytes.
    ///
    /// # Safety
    /// The bytes stay valid, and nothing else changes them, until this buffer and its pieces have come back in a
    /// completion or a refusal, or have been dropped. Unless it is only sent or written from, nothing else reads them
    /// and they are writable. Those of a region may be used in any way that is safe beside its peers' accesses.
    ///
    /// If a failed receive or read gives back an empty buffer in its place, a peer that was stopped in mid-copy may
    /// still write to the bytes, and they must never be used again.
    #[inline(always)]
    pub unsafe fn borrowed(Loan { bytes, mark }: Loan) -> Self {
        Self { start: bytes.cast(), len: bytes.len(), owner: Owner::Caller(mark).pack() }
    }

    /// Whether it is borrowed, and has this mark.
    #[inline(always)]
    pub fn is_borrowed_with(&self, mark: u8) -> bool {
        self.owner == Owner::Caller(mark).pack()
    }

    /// Gives back what [`borrowed`](Self::borrowed) was given, or else this buffer.
    #[inline(always)]
    pub fn into_loan(self) -> Result<Loan, Self> {
        let Owner::Caller(mark) = Owner::unpack(self.owner) else { return Err(self) };
        let bytes = NonNull::slice_from_raw_parts(self.start, self.len);
        mem::forget(self);
        Ok(Loan { bytes, mark })
    }
}
