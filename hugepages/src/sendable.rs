//! Memory that a socket can send from without a copy.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::mapping::PrivateMapping;
use crate::{Pages, Policy, backing, host, shared};

/// A zeroed `memfd` that only this value writes to.
///
/// The kernel reads what is [sent](Self::send) at any later time, so it sends what the memory holds by then. When the
/// region is dropped, the kernel keeps the pages that it still needs.
#[derive(Debug)]
pub struct SendableRegion {
    file: OwnedFd,
    memory: PrivateMapping,
    pages: Pages,
}

impl SendableRegion {
    /// Allocates `len` bytes, rounded up to whole pages: transparent huge, else base, as `policy` allows.
    ///
    /// # Errors
    /// As for [`SharedRegion::create`](crate::SharedRegion::create).
    pub fn new(len: usize, policy: Policy) -> io::Result<Self> {
        // The kernel cannot send from hugetlb pages.
        backing::best_of(host::transparent_pages(), len, policy, |pages, len| {
            let (memory, file) = PrivateMapping::of_new_file(len, pages.size())?;
            shared::back_file(file.as_fd(), memory.mapping(), pages)?;
            Ok(Self { file, memory, pages })
        })
    }

    /// The pages that the region really got.
    pub fn pages(&self) -> Pages {
        self.pages
    }

    /// All of it.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        self.memory.bytes_mut()
    }

    /// Sends `part` on a connected socket, and gives how much of it went.
    ///
    /// # Errors
    /// Those of `sendfile`.
    #[inline]
    pub fn send(&self, socket: BorrowedFd<'_>, part: Range<usize>) -> rustix::io::Result<usize> {
        rustix::fs::sendfile(socket, &self.file, Some(&mut (part.start as u64)), part.len())
    }
}
