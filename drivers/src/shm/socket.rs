//! The Unix sockets over which local peers meet and pass descriptors. No message of the user's goes this way.

use flitwire_pkt::Address;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const MOST_FILES: usize = 3;
/// A listener's queue never holds more calls than this.
pub(super) const MOST_QUEUED: usize = 4096;

/// Abstract names leave no file behind. Anyone can list them, so this one gives nothing of the address away.
fn name_of(address: &Address) -> Result<SocketAddrUnix> {
    let hash = address.secret.derive("socket", format!("{} {}", address.instance.0, address.context).as_bytes());
    SocketAddrUnix::new_abstract_name(format!("flitwire-{hash:016x}").as_bytes())
}

fn new_socket() -> Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
}

pub(super) struct Listener(OwnedFd);

impl Listener {
    pub fn bind(own: &Address) -> Result<Self> {
        let socket = new_socket()?;
        net::bind(&socket, &name_of(own)?)?;
        net::listen(&socket, MOST_QUEUED as i32 - 1)?;
        Ok(Self(socket))
    }

    /// The next caller; `ACCESS` if it is another user.
    pub fn accept(&self) -> Result<Socket> {
        Socket::from_own_user(net::accept_with(&self.0, FLAGS)?)
    }
}

/// Closing is not enough while a forked child has the socket open: callers would wait in its queue for ever.
impl Drop for Listener {
    fn drop(&mut self) {
        if net::shutdown(&self.0, net::Shutdown::Both).is_ok() {
            while let Ok(_) | Err(Errno::ACCESS) = self.accept() {}
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// What a read of a socket gave.
pub(super) enum Read<'a> {
    Nothing,
    Message(&'a [u8], std::vec::IntoIter<OwnedFd>),
    /// The message's descriptors did not all come, because this process may open no more.
    OutOfFiles(&'a [u8]),
    Closed,
}

pub(super) struct Socket {
    socket: OwnedFd,
    /// The peer's process; zero if it is outside this PID namespace.
    pub pid: i32,
}

impl Socket {
    pub fn dial(address: &Address) -> Result<Self> {
        let socket = new_socket()?;
        net::connect(&socket, &name_of(address)?)?;
        Self::from_own_user(socket)
    }

    fn from_own_user(socket: OwnedFd) -> Result<Self> {
        let peer = nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials);
        let peer = peer.ok().filter(|peer| peer.uid() == rustix::process::geteuid().as_raw()).ok_or(Errno::ACCESS)?;
        Ok(Self { socket, pid: peer.pid() })
    }

    /// A pidfd for the process at the other end, where the kernel gives one; `SRCH` if it has ended.
    pub fn process(&self) -> Result<Option<OwnedFd>> {
        match Pid::from_raw(self.pid).map(|pid| pidfd_open(pid, PidfdFlags::empty())) {
            Some(Err(Errno::SRCH)) => Err(Errno::SRCH),
            other => Ok(other.and_then(Result::ok)),
        }
    }

    pub fn send(&self, bytes: &[u8], files: &[BorrowedFd]) -> Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(files));
        net::sendmsg(self, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL).map(drop)
    }

    pub fn read<'a>(&self, buffer: &'a mut [u8; 256]) -> Read<'a> {
        self.receive(buffer, RecvFlags::CMSG_CLOEXEC)
    }

    /// Reads a message and leaves it, with its descriptors, to be read again.
    pub fn peek<'a>(&self, buffer: &'a mut [u8; 256]) -> Read<'a> {
        self.receive(buffer, RecvFlags::CMSG_CLOEXEC | RecvFlags::PEEK)
    }

    /// Drops the message that was peeked at.
    pub fn skip(&self) {
        self.read(&mut [0; 256]);
    }

    fn receive<'a>(&self, buffer: &'a mut [u8; 256], flags: RecvFlags) -> Read<'a> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut read = || net::recvmsg(self, &mut [IoSliceMut::new(buffer)], &mut control, flags);
        // A peer that closed with something unread shows as one reset, ahead of the messages that it sent.
        let outcome = read().or_else(|error| if error == Errno::CONNRESET { read() } else { Err(error) });
        match outcome {
            Err(Errno::AGAIN | Errno::INTR) => Read::Nothing,
            Ok(message) if message.bytes > 0 => {
                let mut files = Vec::new();
                for item in control.drain() {
                    if let RecvAncillaryMessage::ScmRights(rights) = item {
                        files.extend(rights);
                    }
                }
                if message.flags.contains(ReturnFlags::CTRUNC) && files.len() < MOST_FILES {
                    return Read::OutOfFiles(&buffer[..message.bytes]);
                }
                Read::Message(&buffer[..message.bytes], files.into_iter())
            }
            _ => Read::Closed,
        }
    }

    /// Says that nothing more will come, even if a forked child holds the socket open.
    pub fn hang_up(&self) {
        _ = net::shutdown(self, net::Shutdown::Write);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.hang_up();
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
