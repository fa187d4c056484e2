//! Speaks to a local endpoint's Unix socket as another program might.

use flitwire::Address;
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use nix::sys::socket::{self, AddressFamily, Backlog, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr};
use std::io::IoSlice;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use zerocopy::IntoBytes;

/// Anyone can read it in `/proc/net/unix`.
pub fn listening_name(address: &Address) -> UnixAddr {
    let hash = address.secret.derive("socket", format!("{} {}", address.instance.0, address.context).as_bytes());
    UnixAddr::new_abstract(format!("flitwire-{hash:016x}").as_bytes()).unwrap()
}

fn new_socket() -> OwnedFd {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags, None).unwrap()
}

/// `None` if the listener's queue is full.
pub fn try_dial(name: &UnixAddr) -> Option<OwnedFd> {
    let socket = new_socket();
    match socket::connect(socket.as_raw_fd(), name) {
        Err(nix::Error::EAGAIN) => None,
        outcome => outcome.map(|()| Some(socket)).unwrap(),
    }
}

pub fn dial(name: &UnixAddr) -> OwnedFd {
    try_dial(name).unwrap()
}

pub fn listen(name: &UnixAddr) -> UnixListener {
    let socket = new_socket();
    socket::bind(socket.as_raw_fd(), name).unwrap();
    socket::listen(&socket, Backlog::MAXCONN).unwrap();
    socket.into()
}

/// Sends a greeting that names the ring at the start of the first of `files`.
pub fn greet(socket: &impl AsRawFd, terms: Terms, from: &Address, to: &Address, files: &[i32]) {
    let proposal = Proposal { terms, channel: 0.into(), attempt: 0.into(), first_sequence: 0.into() };
    let (greeting, rights) = (Greeting::new(proposal, from, to), [ControlMessage::ScmRights(files)]);
    let bytes = [IoSlice::new(greeting.as_bytes())];
    socket::sendmsg::<()>(socket.as_raw_fd(), &bytes, &rights, MsgFlags::empty(), None).unwrap();
}

/// What has come on the socket: nothing yet, or a message, which is empty once the other side has hung up.
pub fn answer(socket: &impl AsRawFd) -> Option<Vec<u8>> {
    let mut bytes = [0; 256];
    match socket::recv(socket.as_raw_fd(), &mut bytes, MsgFlags::MSG_DONTWAIT) {
        Err(nix::Error::EAGAIN | nix::Error::ECONNRESET) => None,
        length => Some(bytes[..length.unwrap()].to_vec()),
    }
}
