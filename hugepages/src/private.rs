//! Memory for this process alone.

use std::io;
use std::ops::{Deref, DerefMut};

use crate::mapping::PrivateMapping;
use crate::{Pages, Policy, backing};

/// Zeroed, resident, page-aligned memory that dereferences to `[u8]`.
#[derive(Debug)]
pub struct PrivateRegion {
    memory: PrivateMapping,
    pages: Pages,
}

impl PrivateRegion {
    /// Allocates `len` bytes, rounded up to whole pages: hugetlb, else transparent huge, else base, as `policy` allows.
    ///
    /// # Errors
    /// If `len` is zero, memory is short, or the policy is [`Policy::Require`] and there are no huge pages.
    pub fn new(len: usize, policy: Policy) -> io::Result<Self> {
        backing::best_pages(len, policy, |pages, len| {
            let memory = match pages {
                Pages::Hugetlb(_) => PrivateMapping::hugetlb(len)?,
                Pages::Transparent(size) | Pages::Base(size) => PrivateMapping::ordinary(len, size)?,
            };
            backing::back(memory.mapping(), pages)?;
            Ok(Self { memory, pages })
        })
    }

    /// The pages that the region really got.
    pub fn pages(&self) -> Pages {
        self.pages
    }
}

impl Deref for PrivateRegion {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.memory.bytes()
    }
}

impl DerefMut for PrivateRegion {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.memory.bytes_mut()
    }
}
