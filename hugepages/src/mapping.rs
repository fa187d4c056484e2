//! An owned range of address space. All of this crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::{io, slice};

use rustix::fs::MemfdFlags;
use rustix::mm::{self, MapFlags, ProtFlags};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Bounds the retries when other threads keep taking the gap that was found for an aligned mapping.
const ALIGNMENT_ATTEMPTS: usize = 16;

/// The `madvise` requests in use. None changes the contents of this process's memory.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Advice {
    HugePages = libc::MADV_HUGEPAGE,
    BasePages = libc::MADV_NOHUGEPAGE,
    Populate = libc::MADV_POPULATE_WRITE,
    NotInChild = libc::MADV_DONTFORK,
    WipeOnFork = libc::MADV_WIPEONFORK,
    /// `MADV_COLLAPSE`, which the `libc` crate does not define for every C library.
    Collapse = 25,
}

/// Readable and writable memory, unmapped on drop.
#[derive(Debug)]
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
    /// Set if `hugepage_rs` made the mapping and so must free it.
    hugetlb_layout: Option<Layout>,
}

// SAFETY: a mapping belongs to the process, so any thread may use or remove it.
unsafe impl Send for Mapping {}
// SAFETY: no method of `Mapping` reads or writes the memory.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps the first `len` bytes of `file`, shared, at a multiple of `alignment`.
    pub(crate) fn shared(file: BorrowedFd<'_>, len: usize, alignment: usize) -> io::Result<Self> {
        Self::aligned(len, alignment, |hint| {
            // SAFETY: without MAP_FIXED the kernel replaces no existing mapping.
            let start = unsafe { mm::mmap(hint, len, READ_WRITE, MapFlags::SHARED, file, 0) }?;
            Self::own(start.cast(), len, None)
        })
    }

    /// Private zeroes for which no memory is set aside.
    pub(crate) fn unreserved(len: usize) -> io::Result<Self> {
        Self::anonymous(ptr::null_mut(), len, MapFlags::NORESERVE)
    }

    fn anonymous(hint: *mut c_void, len: usize, flags: MapFlags) -> io::Result<Self> {
        // SAFETY: no caller passes MAP_FIXED, so the kernel replaces no existing mapping.
        let start = unsafe { mm::mmap_anonymous(hint, len, READ_WRITE, MapFlags::PRIVATE | flags) }?;
        Self::own(start.cast(), len, None)
    }

    /// Finds a gap and offers it to `map` as a hint. MAP_FIXED over a placeholder would need no retries, but when it
    /// fails the placeholder may or may not be gone, and unmapping it then could remove another thread's memory.
    fn aligned(len: usize, alignment: usize, map: impl Fn(*mut c_void) -> io::Result<Self>) -> io::Result<Self> {
        if alignment <= rustix::param::page_size() {
            return map(ptr::null_mut());
        }
        for _ in 0..ALIGNMENT_ATTEMPTS {
            let gap = Self::unreserved(len.saturating_add(alignment))?.address();
            let mapping = map(ptr::without_provenance_mut(gap.next_multiple_of(alignment)))?;
            if mapping.address().is_multiple_of(alignment) {
                return Ok(mapping);
            }
        }
        Err(io::Error::other("found no free address aligned for huge pages"))
    }

    fn own(start: *mut u8, len: usize, hugetlb_layout: Option<Layout>) -> io::Result<Self> {
        let start = NonNull::new(start).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, len, hugetlb_layout })
    }

    #[inline]
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn address(&self) -> usize {
        self.start.addr().get()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn advise(&self, advice: Advice) -> io::Result<()> {
        self.advise_part(advice, 0, self.len)
    }

    pub(crate) fn advise_part(&self, advice: Advice, offset: usize, len: usize) -> io::Result<()> {
        assert!(offset <= self.len && len <= self.len - offset);
        // SAFETY: the range lies within this mapping, and no `Advice` changes its contents or its protection.
        let status = unsafe { libc::madvise(self.start.add(offset).as_ptr().cast(), len, advice as c_int) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Like [`advise`](Self::advise), but a kernel that lacks the request is no error: [`Advice::Populate`] came in
    /// Linux 5.14, and transparent huge pages can be configured out.
    pub(crate) fn advise_if_known(&self, advice: Advice) -> io::Result<()> {
        unless_unknown(self.advise(advice))
    }
}

pub(crate) fn unless_unknown(advised: io::Result<()>) -> io::Result<()> {
    match advised {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
        result => result,
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        match self.hugetlb_layout {
            // SAFETY: `hugepage_rs::alloc` returned this pointer for this layout, and no borrow outlives `self`.
            Some(layout) => unsafe { hugepage_rs::dealloc(self.start.as_ptr(), layout) },
            // SAFETY: this is the range that `mmap` returned, and no borrow outlives `self`.
            None => _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) },
        }
    }
}

/// A mapping that nothing else can write, and that can therefore be lent as a slice.
#[derive(Debug)]
pub(crate) struct PrivateMapping(Mapping);

impl PrivateMapping {
    pub(crate) fn ordinary(len: usize, alignment: usize) -> io::Result<Self> {
        Mapping::aligned(len, alignment, |hint| Mapping::anonymous(hint, len, MapFlags::empty())).map(Self)
    }

    /// Call this only once `/proc/meminfo` is known to give a huge page size: `hugepage_rs` panics without one.
    pub(crate) fn hugetlb(len: usize) -> io::Result<Self> {
        assert_ne!(len, 0);
        let layout = Layout::array::<u8>(len).map_err(io::Error::other)?;
        // SAFETY: the layout is not empty.
        let start = unsafe { hugepage_rs::alloc(layout) };
        Mapping::own(start, len, Some(layout)).map(Self)
    }

    /// The file that comes with it must only be read.
    pub(crate) fn of_new_file(len: usize, alignment: usize) -> io::Result<(Self, OwnedFd)> {
        let file = crate::shared::sealed_file("flitwire-sendable", MemfdFlags::empty(), len)?;
        let mapping = Mapping::shared(file.as_fd(), len, alignment)?;
        Ok((Self(mapping), file))
    }

    pub(crate) fn mapping(&self) -> &Mapping {
        &self.0
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: each constructor maps fresh memory, which the kernel zeroes; writing needs `&mut self`.
        unsafe { slice::from_raw_parts(self.0.start.as_ptr(), self.0.len) }
    }

    #[inline]
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the memory is initialised as in `bytes`, and `&mut self` excludes every other borrow.
        unsafe { slice::from_raw_parts_mut(self.0.start.as_ptr(), self.0.len) }
    }
}
