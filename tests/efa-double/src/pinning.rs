//! Stands in for pinned pages.
//!
//! A real device keeps the pages that were registered, whatever is mapped at their address later. This one reaches
//! memory by address, so it has to notice instead. It marks a registered mapping with a NUMA policy that changes
//! nothing, and a new mapping at that address lacks the mark.

use std::ffi::c_int;
use std::ops::Range;

pub fn pages_of(bytes: &Range<usize>) -> Range<usize> {
    let page = rustix::param::page_size();
    bytes.start / page * page..bytes.end.next_multiple_of(page)
}

/// Faults the pages in, and gives whether they are mapped with that right.
pub fn populate(pages: &Range<usize>, is_writable: bool) -> bool {
    let advice = if is_writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: It changes no byte.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), advice) == 0 }
}

/// Gives false where the kernel has no NUMA policies, or a sandbox denies them.
pub fn mark(pages: &Range<usize>) -> bool {
    // SAFETY: It changes no byte, and this policy takes no set of nodes.
    unsafe { libc::syscall(libc::SYS_mbind, pages.start, pages.len(), libc::MPOL_LOCAL, 0usize, 0usize, 0usize) == 0 }
}

pub fn has_mark(address: usize) -> bool {
    const OF_ADDRESS: usize = 2;
    let mut policy: c_int = libc::MPOL_DEFAULT;
    // SAFETY: It writes only the policy.
    unsafe { libc::syscall(libc::SYS_get_mempolicy, &raw mut policy, 0usize, 0usize, address, OF_ADDRESS) };
    policy != libc::MPOL_DEFAULT
}
