//! The endpoint's port: one socket for everyone, and a second that is connected to the peer it talks to most.
//!
//! A connected socket keeps its route, which takes about a tenth off the time of a short message. The kernel also
//! gives it that peer's datagrams, so both sockets are read: each as often as its traffic deserves.

use super::Offload;
use crate::Signals;
use crate::unshared::Unshared;
use flitwire_core::network::Nanos;
use flitwire_pkt::Locator;
use nix::sys::socket::{
    setsockopt,
    sockopt::{UdpGroSegment, UdpGsoSegment},
};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;

/// What is asked for; the kernel caps it at `net.core.rmem_max` and `wmem_max`.
const SOCKET_BUFFER: usize = 8 << 20;
/// A peer gets the connected socket after this many transmits in a row.
const STREAK: u32 = 256;
/// A socket is read in every poll for this long after a datagram, and from then on at this interval.
const LIVELY_FOR: Nanos = 1_000_000;
const QUIET_INTERVAL: Nanos = 5_000;

pub(super) struct Socket {
    pub socket: Unshared<UdpSocket>,
    pub heard_at: Nanos,
    pub read_at: Nanos,
    /// A read has found it empty since its errors were last read.
    pub is_emptied: bool,
    /// It cuts all that it sends to this length, unless that is zero.
    stride: u16,
}

impl Socket {
    fn new(socket: UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        super::bounces::enable(&socket)?;
        sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER)?;
        sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER)?;
        Ok(Self { socket: Unshared::new(socket), heard_at: 0, read_at: 0, is_emptied: false, stride: 0 })
    }

    #[inline]
    fn cutting_to(&mut self, stride: u16) -> Option<&UdpSocket> {
        if self.stride != stride {
            setsockopt(&*self.socket, UdpGsoSegment, &stride.into()).ok()?;
            self.stride = stride;
        }
        Some(&self.socket)
    }

    fn merge_trains(&self, offload: Offload) {
        if offload == Offload::On {
            // A kernel that cannot merge hands over single datagrams, which need no other handling.
            _ = setsockopt(&*self.socket, UdpGroSegment, &true);
        }
    }
}

pub(super) struct Sockets {
    pub main: Socket,
    /// It is never closed, since a sleeping endpoint waits on it.
    second: Option<Socket>,
    second_is_allowed: bool,
    favourite: Option<Locator>,
    /// The peer of the last transmit, and how many in a row have gone to it.
    streak: (Locator, u32),
    /// What was asked for.
    pub offload: Offload,
}

impl Sockets {
    pub fn bind(address: SocketAddr, offload: Offload) -> io::Result<Self> {
        let main = Socket::new(UdpSocket::bind(address)?)?;
        Ok(Self { main, second: None, second_is_allowed: true, favourite: None, streak: Default::default(), offload })
    }

    /// The first socket on a host to merge datagrams has the kernel patch its own code, which an endpoint with only local
    /// peers need not wait for.
    pub fn expect_peer(&self) {
        self.main.merge_trains(self.offload);
    }

    pub fn keep_to_one(&mut self) {
        (self.second, self.second_is_allowed, self.favourite) = (None, false, None);
    }

    /// The socket to send to `to` on, and the address that it needs to be told.
    #[inline]
    pub fn for_sending(&mut self, to: &Locator) -> (&UdpSocket, Option<SocketAddr>) {
        self.streak = (*to, if self.streak.0 == *to { self.streak.1.saturating_add(1) } else { 1 });
        if self.streak.1 == STREAK && self.second_is_allowed && self.favourite != Some(*to) {
            self.favourite = self.connect_second((*to).into()).ok().map(|()| *to);
        }
        match self.second.as_mut().filter(|_| self.favourite == Some(*to)).and_then(|second| second.cutting_to(0)) {
            Some(second) => (second, None),
            None => (&self.main.socket, Some((*to).into())),
        }
    }

    pub fn is_favourite(&self, to: &Locator) -> bool {
        self.favourite == Some(*to)
    }

    /// The socket for a call that can name neither the peer nor the `stride`, if there is one.
    pub fn for_pages(&mut self, to: &Locator, stride: u16) -> Option<&UdpSocket> {
        self.streak = (*to, 0);
        self.second.as_mut().filter(|_| self.favourite == Some(*to))?.cutting_to(stride)
    }

    #[cold]
    fn connect_second(&mut self, to: SocketAddr) -> io::Result<()> {
        let second = match &mut self.second {
            Some(second) => second,
            none => none.insert(Socket::new(share_port(&self.main.socket)?)?),
        };
        second.merge_trains(self.offload);
        // This lets a socket that is bound to every interface choose its source address again.
        net::connect_unspec(&second.socket)?;
        second.socket.connect(to)
    }

    /// The sockets that are worth a system call now.
    #[inline]
    pub fn for_reading(&mut self, now: Nanos) -> impl Iterator<Item = &mut Socket> {
        let latest = self.second.as_ref().map_or(0, |second| second.heard_at).max(self.main.heard_at);
        let is_due = move |socket: &&mut Socket| {
            socket.heard_at == latest || now < socket.heard_at + LIVELY_FOR || now >= socket.read_at + QUIET_INTERVAL
        };
        self.all().filter(is_due)
    }

    pub fn descriptors(&self) -> Signals<'_> {
        [Some(self.main.socket.as_fd()), self.second.as_ref().map(|second| second.socket.as_fd())]
    }

    #[inline]
    pub fn all(&mut self) -> impl Iterator<Item = &mut Socket> {
        std::iter::once(&mut self.main).chain(&mut self.second)
    }
}

/// Binds another socket to the same port. The port is open to sharing only meanwhile, and only by this user.
fn share_port(first: &UdpSocket) -> io::Result<UdpSocket> {
    let address = first.local_addr()?;
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let second = UdpSocket::from(net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?);
    let allow = |is_allowed| {
        [first, &second].into_iter().try_for_each(|socket| sockopt::set_socket_reuseport(socket, is_allowed))
    };
    let bound = allow(true).and_then(|()| net::bind(&second, &address));
    allow(false).and(bound)?;
    Ok(second)
}
