//! Datagrams that came back from a closed port or an unreachable host, which is how a dead peer shows.

use flitwire_core::network::Bounce;
use flitwire_pkt::frame::Kind;
use nix::sys::socket::sockopt::{Ipv4RecvErr, Ipv6RecvErr};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt};
use std::io::{self, IoSliceMut};
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

/// Past this many at once, the core has to ask again.
const MOST: usize = 4096;

/// Those that wait to be handed over.
#[derive(Default)]
pub(super) struct Bounced(Vec<(Vec<u8>, Bounce)>);

impl Bounced {
    #[cold]
    pub fn add(&mut self, frame: &[u8], why: Bounce) {
        if self.0.len() < MOST && Kind::of(frame).is_some_and(|kind| !kind.is_traffic()) {
            self.0.push((frame.into(), why));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hand_over(&mut self, take: &mut dyn FnMut(&[u8], Bounce)) {
        self.0.drain(..).for_each(|(frame, why)| take(&frame, why));
    }
}

/// Has the kernel queue such errors, with the datagrams that caused them. An IPv6 socket may have IPv4 peers too.
pub(super) fn enable(socket: &UdpSocket) -> io::Result<()> {
    if socket.local_addr()?.is_ipv6() {
        setsockopt(socket, Ipv6RecvErr, &true)?;
    }
    Ok(setsockopt(socket, Ipv4RecvErr, &true)?)
}

/// What an error says of the peer, if anything.
pub(super) fn meaning_of(code: i32) -> Option<Bounce> {
    match code {
        libc::ECONNREFUSED => Some(Bounce::Nobody),
        libc::EHOSTUNREACH | libc::ENETUNREACH | libc::EHOSTDOWN | libc::ENETDOWN => Some(Bounce::Unreachable),
        _ => None,
    }
}

/// Empties the socket's error queue, and hands over the datagrams whose errors have a meaning.
pub(super) fn drain(socket: &UdpSocket, scratch: &mut [u8], mut take: impl FnMut(&[u8], Bounce)) {
    let mut control = nix::cmsg_space!(libc::sock_extended_err, libc::sockaddr_in6, [u8; 64]);
    loop {
        let mut parts = [IoSliceMut::new(scratch)];
        let outcome = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::MSG_ERRQUEUE);
        let Ok(message) = outcome else { return };
        let meaning = |item| match item {
            ControlMessageOwned::Ipv4RecvErr(error, _) | ControlMessageOwned::Ipv6RecvErr(error, _) => {
                meaning_of(error.ee_errno as i32)
            }
            _ => None,
        };
        let (length, why) = (message.bytes, message.cmsgs().ok().and_then(|mut items| items.find_map(meaning)));
        if let Some(why) = why {
            take(&scratch[..length], why);
        }
    }
}
