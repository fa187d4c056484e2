//! Sends a train of datagrams in one system call. The safe wrappers allocate for the control message, so this is raw.
#![allow(unsafe_code)]

use rustix::io::Errno;
use rustix::net::addr::SocketAddrArg;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{io, mem};

/// A control message, laid out as `CMSG_DATA` and `CMSG_SPACE` would have it.
#[repr(C, align(8))]
struct SegmentSize {
    header: libc::cmsghdr,
    size: u16,
}

/// Has the kernel cut `train` into datagrams of `stride` bytes. A connected socket needs no `to`.
#[inline]
pub(super) fn send(socket: &UdpSocket, to: Option<&SocketAddr>, train: &[u8], stride: u16) -> Result<(), Errno> {
    // SAFETY: both are plain C structures, for which all zeros is a valid value.
    let (mut message, mut control): (libc::msghdr, SegmentSize) = unsafe { mem::zeroed() };
    control.header.cmsg_len = (mem::offset_of!(SegmentSize, size) + size_of::<u16>()) as _;
    (control.header.cmsg_level, control.header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
    control.size = stride;
    let to = to.map(SocketAddr::as_any);
    let mut bytes = libc::iovec { iov_base: train.as_ptr().cast_mut().cast(), iov_len: train.len() };
    if let Some(to) = &to {
        (message.msg_name, message.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.addr_len());
    }
    (message.msg_iov, message.msg_iovlen) = (&raw mut bytes, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut control).cast(), size_of::<SegmentSize>() as _);
    // SAFETY: the message points at values that outlive the call, with their true lengths, and the call only reads.
    match unsafe { libc::sendmsg(socket.as_raw_fd(), &raw const message, 0) } {
        0.. => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
    }
}
