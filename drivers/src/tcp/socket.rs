//! One TCP connection. No call on it blocks or raises a signal.

use super::watcher::{Source, Watcher};
use crate::unshared::Unshared;
use flitwire_core::Cause;
use flitwire_core::network::Nanos;
use nix::sys::socket::{setsockopt, sockopt::IpBindAddressNoPort};
use rustix::event::epoll::EventFlags;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, Shutdown, SocketFlags, SocketType, sockopt};
use std::io::{IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

pub(super) const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The least that the kernel takes for the time between keepalive probes.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// The most probes that it lets go unanswered, where no timeout takes the place of that count.
const MOST_PROBES: u32 = 127;

/// A socket that is neither bound nor connected.
pub(super) fn new_file(like: SocketAddr) -> Result<OwnedFd> {
    let family = if like.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let file = net::socket_with(family, SocketType::STREAM, FLAGS, None)?;
    // A connection that has ended would otherwise keep a listener from its port for a minute.
    sockopt::set_socket_reuseaddr(&file, true)?;
    Ok(file)
}

/// Whether an error is this host's want of descriptors, memory or ports.
pub(super) fn is_shortage(error: Errno) -> bool {
    matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS | Errno::NOSPC | Errno::ADDRNOTAVAIL)
}

/// Whether closing a socket would cure an error.
pub(super) fn is_want_of_descriptors(error: Errno) -> bool {
    matches!(error, Errno::MFILE | Errno::NFILE)
}

/// Whether an error is the network's word that the peer's host cannot be reached.
pub(super) fn is_unreachable(error: Errno) -> bool {
    matches!(error, Errno::HOSTUNREACH | Errno::NETUNREACH | Errno::HOSTDOWN)
}

/// What an error on a connection says of its peer.
pub(super) fn cause_of(error: Errno) -> Cause {
    match error {
        // A timeout is reported as the last ICMP error, if there was one.
        _ if error == Errno::TIMEDOUT || is_unreachable(error) => Cause::Silent,
        _ if is_shortage(error) => Cause::System(error.raw_os_error()),
        _ => Cause::Gone,
    }
}

/// A call that would have blocked has moved nothing.
fn moved(outcome: Result<usize>) -> Result<usize> {
    match outcome {
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        outcome => outcome,
    }
}

pub(super) struct Socket {
    file: Unshared<OwnedFd>,
    watcher: Watcher,
    watched: (Source, EventFlags),
}

impl Socket {
    pub fn new(file: OwnedFd, watcher: &Watcher) -> Self {
        Self { file: Unshared::new(file), watcher: watcher.clone(), watched: (Source::Listener, EventFlags::empty()) }
    }

    /// Starts to connect to `to`, from the interface that is bound at `from`.
    pub fn dial(mut from: SocketAddr, to: SocketAddr, watcher: &Watcher) -> Result<Self> {
        let file = new_file(to)?;
        if !from.ip().is_unspecified() {
            // Without this, no two connections could share a port.
            _ = setsockopt(&file, IpBindAddressNoPort, &true);
            from.set_port(0);
            net::bind(&file, &from)?;
        }
        match net::connect(&file, &to) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(Self::new(file, watcher)),
            Err(error) => Err(error),
        }
    }

    /// Has the kernel send without delay, and give up on bytes that the peer has not taken within `timeout`. With
    /// none, its own limits apply: they spare a peer that has no room, but end a connection whose packets all vanish.
    pub fn prepare(&self, timeout: Nanos) -> Result<()> {
        sockopt::set_tcp_nodelay(self, true)?;
        sockopt::set_socket_keepalive(self, false)?;
        sockopt::set_tcp_keepidle(self, PROBE_INTERVAL)?;
        sockopt::set_tcp_keepintvl(self, PROBE_INTERVAL)?;
        sockopt::set_tcp_keepcnt(self, MOST_PROBES)?;
        sockopt::set_tcp_user_timeout(self, i32::try_from(timeout.div_ceil(1_000_000).max(1)).unwrap_or(0) as u32)
    }

    /// Has `events` on it reported as `source`.
    pub fn watch(&mut self, source: Source, events: EventFlags) -> Result<()> {
        if self.watched != (source, events) {
            self.watcher.change(self.as_fd(), source, self.watched.1, events)?;
            self.watched = (source, events);
        }
        Ok(())
    }

    /// Gives how many bytes the kernel took.
    pub fn send(&self, parts: &[IoSlice]) -> Result<usize> {
        moved(match parts {
            [only] => net::send(self, only, SendFlags::NOSIGNAL),
            _ => net::sendmsg(self, parts, &mut Default::default(), SendFlags::NOSIGNAL),
        })
    }

    /// Fills `first` and then `second`, which is not empty, and gives how many bytes had come. The end of the stream
    /// is an error.
    pub fn receive(&self, first: &mut [u8], second: &mut [u8]) -> Result<usize> {
        let outcome = if first.is_empty() {
            net::recv(self, second, RecvFlags::empty()).map(|(count, _)| count)
        } else {
            let parts = &mut [IoSliceMut::new(first), IoSliceMut::new(second)];
            net::recvmsg(self, parts, &mut Default::default(), RecvFlags::empty()).map(|received| received.bytes)
        };
        moved(outcome.and_then(|count| if count == 0 { Err(Errno::PIPE) } else { Ok(count) }))
    }

    /// Whether there is neither a byte nor an end to be read.
    pub fn is_silent(&self) -> bool {
        matches!(net::recv(self, &mut [0; 1], RecvFlags::PEEK), Err(Errno::AGAIN))
    }

    /// How many bytes have come and not been read.
    pub fn unread(&self) -> usize {
        rustix::io::ioctl_fionread(self).unwrap_or(0) as usize
    }

    /// Drops what has come. To close with any of it unread would reset the connection, and drop what has yet to leave.
    pub fn discard_input(&self, room: &mut [u8]) {
        for _ in 0..self.unread().div_ceil(room.len()) {
            _ = net::recv(self, &mut *room, RecvFlags::TRUNC);
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Socket {
    /// Closing would do neither of these while another process has the socket too.
    fn drop(&mut self) {
        _ = self.watch(self.watched.0, EventFlags::empty());
        _ = net::shutdown(&self.file, Shutdown::Write);
    }
}
