//! The receiving side of a shared region.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{self, SealFlags};

use crate::host;
use crate::mapping::{Advice, Mapping};

/// A writable mapping of a [`SharedRegion`](crate::SharedRegion), usually one that another process made.
///
/// It holds no descriptor, and stays valid after the creator has exited.
#[derive(Debug)]
pub struct MappedRegion {
    mapping: Mapping,
}

impl MappedRegion {
    /// Maps the whole of `file` on the pages that its creator got, fills in the page tables, and closes it.
    ///
    /// # Errors
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) if the file is empty, or is not sealed against shrinking, which
    /// would let its sender raise `SIGBUS` here. Other errors if it cannot be mapped for writing.
    pub fn open(file: OwnedFd) -> io::Result<Self> {
        // The size can be trusted only if it is read after the seal was seen.
        if !fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK)) {
            let message = "a shared region must be a memfd that is sealed against shrinking";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let len = usize::try_from(fs::fstat(&file)?.st_size).map_err(io::Error::other)?;
        host::check_region_len(len)?;

        // The kernel aligns hugetlb mappings itself; transparent huge pages are mapped whole only if we do.
        let largest = host::transparent_pages().filter(|pages| len >= pages.size()).unwrap_or_else(host::base_pages);
        let mapping = Mapping::shared(file.as_fd(), len, largest.size())?;
        mapping.advise_if_known(Advice::Populate)?;
        Ok(Self { mapping })
    }

    /// The first byte, page-aligned. The pointer is valid until the region is dropped.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.mapping.start()
    }

    /// The length in bytes, as the kernel gave it.
    #[inline]
    pub fn len(&self) -> usize {
        self.mapping.len()
    }
}
