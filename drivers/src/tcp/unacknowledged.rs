//! Asks the kernel how much of what it has taken from this side the peer's kernel does not have yet.
#![allow(unsafe_code)]

use rustix::io::Result;
use rustix::ioctl::{Getter, Opcode, ioctl};
use std::os::fd::BorrowedFd;

/// `linux/sockios.h` gives it the number of `TIOCOUTQ`.
const SIOCOUTQ: Opcode = libc::TIOCOUTQ as Opcode;

/// The bytes that are unsent or unacknowledged.
pub(super) fn bytes(socket: BorrowedFd) -> Result<libc::c_int> {
    // SAFETY: this request writes one `int`, and has no other effect.
    unsafe { ioctl(socket, Getter::<SIOCOUTQ, libc::c_int>::new()) }
}
