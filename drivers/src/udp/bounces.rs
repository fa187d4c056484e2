//! Datagrams that came back because nothing listens at their port, which is how a dead peer shows.

use nix::sys::socket::sockopt::{Ipv4RecvErr, Ipv6RecvErr};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt};
use std::io::{self, IoSliceMut};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

/// Has the kernel queue such errors, with the datagrams that caused them. An IPv6 socket may have IPv4 peers too.
pub(super) fn enable(socket: &UdpSocket) -> io::Result<()> {
    if socket.local_addr()?.is_ipv6() {
        setsockopt(socket, Ipv6RecvErr, &true)?;
    }
    Ok(setsockopt(socket, Ipv4RecvErr, &true)?)
}

/// Empties the socket's error queue, and hands over the datagrams that met a closed port.
pub(super) fn drain(socket: &UdpSocket, scratch: &mut [u8], mut take: impl FnMut(&[u8])) {
    let mut control = nix::cmsg_space!(libc::sock_extended_err, libc::sockaddr_in6, [u8; 64]);
    loop {
        let mut parts = [IoSliceMut::new(scratch)];
        let outcome = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::MSG_ERRQUEUE);
        let Ok(message) = outcome else { return };
        let is_refusal = |item| match item {
            ControlMessageOwned::Ipv4RecvErr(error, _) | ControlMessageOwned::Ipv6RecvErr(error, _) => {
                error.ee_errno == libc::ECONNREFUSED as u32
            }
            _ => false,
        };
        let (length, is_refused) = (message.bytes, message.cmsgs().is_ok_and(|mut items| items.any(is_refusal)));
        if is_refused {
            take(&scratch[..length]);
        }
    }
}
