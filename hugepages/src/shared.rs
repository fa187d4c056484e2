//! Memory that other processes can be given.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};

use crate::mapping::Mapping;
use crate::{Pages, Policy, backing, host};

/// On many kernels any signal ends an `fallocate`, so a long one might never get past a frequent timer.
const ALLOCATION_STEP: usize = 2 << 20;

/// A `memfd` that stays `len` bytes long, and closes on `exec`.
pub(crate) fn sealed_file(name: &str, flags: MemfdFlags, len: usize) -> io::Result<OwnedFd> {
    host::check_file_len(len)?;
    let file = fs::memfd_create(name, flags | MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Takes all the memory for a new file and its mapping.
pub(crate) fn back_file(file: BorrowedFd<'_>, mapping: &Mapping, pages: Pages) -> io::Result<()> {
    backing::back(mapping, pages)?;
    // This takes the memory on kernels too old to populate a mapping. It comes last because it picks page sizes
    // without regard to the mapping's advice.
    for offset in (0..mapping.len()).step_by(ALLOCATION_STEP) {
        let step = ALLOCATION_STEP.min(mapping.len() - offset) as u64;
        rustix::io::retry_on_intr(|| fs::fallocate(file, FallocateFlags::empty(), offset as u64, step))?;
    }
    Ok(())
}

/// A zeroed `memfd` of fixed size, mapped into this process.
///
/// Send [`fd`](Self::fd) over a Unix socket and open it there as a [`MappedRegion`](crate::MappedRegion). The memory
/// lasts until every descriptor and mapping is gone, and has no name that could be left behind. Other processes may
/// write at any time, so a region lends a pointer and never a slice.
#[derive(Debug)]
pub struct SharedRegion {
    file: OwnedFd,
    mapping: Mapping,
    pages: Pages,
}

impl SharedRegion {
    /// Allocates `len` bytes, rounded up to whole pages: hugetlb, else transparent huge, else base, as `policy` allows.
    ///
    /// All the memory is taken now and the size is sealed, so a later access does not raise `SIGBUS`.
    ///
    /// # Errors
    /// If `len` is zero, memory or descriptors are short, it is past `ulimit -f`, or the policy is [`Policy::Require`]
    /// and there are no huge pages. The error gives the bytes needed.
    pub fn create(len: usize, policy: Policy) -> io::Result<Self> {
        backing::best_pages(len, policy, Self::create_on)
    }

    fn create_on(pages: Pages, len: usize) -> io::Result<Self> {
        let flags = if matches!(pages, Pages::Hugetlb(_)) { MemfdFlags::HUGETLB } else { MemfdFlags::empty() };
        let file = sealed_file("flitwire", flags, len)?;
        let mapping = Mapping::shared(file.as_fd(), len, pages.size())?;
        back_file(file.as_fd(), &mapping, pages)?;
        Ok(Self { file, mapping, pages })
    }

    /// The descriptor to send to a peer. It closes on `exec`.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// The first byte, aligned to the page size. The pointer is valid until the region is dropped.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.mapping.start()
    }

    /// The length in bytes: a whole number of pages, and at least what was asked for.
    #[inline]
    pub fn len(&self) -> usize {
        self.mapping.len()
    }

    /// The pages that the region really got.
    pub fn pages(&self) -> Pages {
        self.pages
    }
}
