//! The functions that callgrind counts inside. The script makes a line of each one that a case calls.
//!
//! Each shows a mark of its own to `black_box`, or the compiler would merge two that do the same work.

use std::hint::black_box;

/// How many operations each case counts. The script divides by this.
pub const OPERATIONS: usize = 1024;

#[inline(never)]
pub fn send(work: impl FnOnce()) {
    black_box(b's');
    work();
}

#[inline(never)]
pub fn receive(work: impl FnOnce()) {
    black_box(b'r');
    work();
}

/// For an operation that has no other side.
#[inline(never)]
pub fn whole(work: impl FnOnce()) {
    black_box(b'w');
    work();
}
