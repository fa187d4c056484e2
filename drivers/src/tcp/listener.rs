//! The port that peers call.

use super::socket::{self, Socket};
use super::watcher::Watcher;
use crate::unshared::Unshared;
use crate::{interfaces, udp};
use flitwire_pkt::Locator;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, Shutdown};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};

/// A listening socket, from which a [`Tcp`](super::Tcp) is made once the endpoint's address is known.
pub struct Listener {
    socket: Unshared<TcpListener>,
    address: SocketAddr,
}

impl Listener {
    /// Listens at `address`.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let file = socket::new_file(address)?;
        net::bind(&file, &address)?;
        // The kernel caps the queue at `net.core.somaxconn`.
        net::listen(&file, i32::MAX)?;
        let socket = Unshared::new(TcpListener::from(file));
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Where it is.
    pub fn locator(&self) -> Locator {
        self.address.into()
    }

    /// What peers are told of where it is.
    pub fn advertised(&self) -> Locator {
        interfaces::to_advertise(self.locator())
    }

    /// Fails, with the reason, if no call from its interface could get to `to`.
    pub fn check_route(&self, to: &Locator) -> io::Result<()> {
        udp::path_to(self.address, (*to).into()).map(drop)
    }

    pub(super) fn accept(&self, watcher: &Watcher) -> rustix::io::Result<Socket> {
        Ok(Socket::new(net::accept_with(self, socket::FLAGS)?, watcher))
    }

    /// Whether a call is waiting to be accepted.
    pub(super) fn has_call(&self) -> bool {
        poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }

    pub(super) fn dial(&self, to: Locator, watcher: &Watcher) -> rustix::io::Result<Socket> {
        Socket::dial(self.address, to.into(), watcher)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    /// Another process's copy would otherwise go on taking calls that nobody answers.
    fn drop(&mut self) {
        _ = net::shutdown(&self.socket, Shutdown::Read);
    }
}
