//! The descriptors that tie this endpoint to one local peer, and that show when it is gone.

use super::socket::Socket;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

#[derive(Default)]
pub(super) struct Contact {
    /// The socket that this side writes to, once there is one.
    pub socket: Option<Socket>,
    /// The socket that the peer writes to, if both sides dialled at once.
    pub second: Option<Socket>,
    /// The peer's pidfd. A socket does not show a death while a forked child holds it open.
    pub process: Option<OwnedFd>,
}

impl Contact {
    /// The socket that the peer writes to.
    pub fn inbound(&self) -> Option<&Socket> {
        self.second.as_ref().or(self.socket.as_ref())
    }

    /// The peer's process id, if it can be told apart from a later process with the same one.
    pub fn pid(&self) -> Option<i32> {
        self.process.as_ref().and(self.inbound()).map(|socket| socket.pid).filter(|&pid| pid > 0)
    }

    pub fn files(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.sockets().map(Socket::as_fd).chain(self.process.as_ref().map(OwnedFd::as_fd))
    }

    pub fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.socket.iter().chain(&self.second)
    }

    /// Whether the peer has hung up or exited. From then on it touches none of this side's memory.
    pub fn has_ended(&self) -> bool {
        let Some(inbound) = self.inbound() else { return false };
        let hung_up = |socket| PollFd::new(socket, PollFlags::RDHUP);
        let exited = self.process.as_ref().map_or(hung_up(inbound), |process| PollFd::new(process, PollFlags::IN));
        let mut files = [hung_up(inbound), hung_up(self.socket.as_ref().unwrap_or(inbound)), exited];
        rustix::io::retry_on_intr(|| poll(&mut files, Some(&Timespec::default()))).is_ok_and(|ready| ready > 0)
    }
}
