//! A file in memory that has pages only where somebody has asked for them.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode};

use crate::mapping::{Advice, Mapping};
use crate::{host, shared};

/// The mapping of a sealed `memfd` on base pages, of which only the start is filled.
///
/// Any process that has the file can fill more with `fallocate`. Touching a part that nobody has filled can raise
/// `SIGBUS`. A forked child does not get the mapping, so it must neither use nor drop this.
#[derive(Debug)]
pub struct SparseRegion(Mapping);

impl SparseRegion {
    /// Makes a file of `len` zero bytes that only its user can open, and takes the memory for the first `filled`.
    /// `name` is what `/proc` calls it.
    ///
    /// # Errors
    /// If memory, address space or descriptors are short, or `len` is past `ulimit -f`.
    pub fn create(name: &str, len: usize, filled: usize) -> io::Result<(OwnedFd, Self)> {
        let file = shared::sealed_file(name, MemfdFlags::empty(), len)?;
        fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
        let mapping = Mapping::shared(file.as_fd(), len, host::base_pages().size())?;
        mapping.advise(Advice::NotInChild)?;
        mapping.advise_if_known(Advice::BasePages)?;
        rustix::io::retry_on_intr(|| fs::fallocate(&file, FallocateFlags::empty(), 0, filled as u64))?;
        Ok((file, Self(mapping)))
    }

    /// The first byte, page-aligned. The pointer is valid until the region is dropped.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.0.start()
    }

    /// The length in bytes, as asked for.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }
}
