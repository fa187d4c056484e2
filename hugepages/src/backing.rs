//! Chooses the pages for a region and backs it with them.

use std::io;

use crate::mapping::{Advice, Mapping};
use crate::{Pages, Policy, host, transparent};

/// The system's own error stays within reach, as the source.
#[derive(Debug, thiserror::Error)]
#[error("a region of {len} bytes cannot be had: {source}")]
struct Shortage {
    len: usize,
    source: io::Error,
}

/// Tries each kind of page that `policy` allows, best first. `allocate` is given `len` rounded up to whole pages.
pub(crate) fn best_pages<T>(
    len: usize,
    policy: Policy,
    allocate: impl Fn(Pages, usize) -> io::Result<T>,
) -> io::Result<T> {
    best_of([host::hugetlb_pages(), host::transparent_pages()].into_iter().flatten(), len, policy, allocate)
}

/// The same, with only these kinds of `huge` page.
pub(crate) fn best_of<T>(
    huge: impl IntoIterator<Item = Pages>,
    len: usize,
    policy: Policy,
    allocate: impl Fn(Pages, usize) -> io::Result<T>,
) -> io::Result<T> {
    host::check_region_len(len)?;
    let attempt = |pages: Pages| allocate(pages, len.next_multiple_of(pages.size()));
    let worth_trying = |pages: &Pages| match policy {
        Policy::Prefer => len >= pages.size() / 2,
        Policy::Require => true,
        Policy::Off => false,
    };

    let mut failures = String::new();
    for pages in huge.into_iter().filter(worth_trying) {
        match attempt(pages) {
            Ok(region) => return Ok(region),
            Err(error) => failures += &format!("; {pages}: {error}"),
        }
    }
    if policy == Policy::Require {
        let message = format!(
            "huge pages are required, but there are none for {len} bytes: \
             raise the sysctl vm.nr_hugepages, or use the policy \"prefer\"{failures}"
        );
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
    }
    if !failures.is_empty() {
        tracing::warn!(len, "a region gets base pages for want of huge ones{failures}");
    }
    attempt(host::base_pages()).map_err(|source| io::Error::new(source.kind(), Shortage { len, source }))
}

/// Fills a fresh mapping with `pages`, so that a shortage is an error now rather than a signal later.
pub(crate) fn back(mapping: &Mapping, pages: Pages) -> io::Result<()> {
    match pages {
        Pages::Hugetlb(_) => {}
        Pages::Transparent(size) => return transparent::back(mapping, size),
        // Without this, a system set to "always" would use huge pages and the report would be wrong.
        Pages::Base(_) => mapping.advise_if_known(Advice::BasePages)?,
    }
    mapping.advise_if_known(Advice::Populate)
}
