//! Carries requests and answers between processes, over Unix sockets that never block.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::SystemTime;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A process. It is the low half of each of its devices' GIDs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Host([u8; 8]);

impl Host {
    fn socket(self) -> SocketAddr {
        SocketAddr::from_abstract_name(format!("flitwire-efa-double-{:x}", u64::from_be_bytes(self.0))).unwrap()
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Gid {
    prefix: [u8; 8],
    pub host: Host,
}

impl Gid {
    pub fn new(host: Host, device: u8) -> Self {
        Self { prefix: [0xfe, 0x80, 0, 0, 0, 0, 0, device], host }
    }
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Header {
    pub number: u64,
    pub remote_address: u64,
    pub source: Gid,
    pub target: Gid,
    pub source_queue: u32,
    pub target_queue: u32,
    pub qkey: u32,
    pub remote_key: u32,
    /// How many bytes a read asks for.
    pub wanted: u32,
    pub operation: u8,
    pub is_reliable: u8,
    pub is_answer: u8,
    pub outcome: u8,
}

pub struct Packet {
    pub header: Header,
    pub payload: Vec<u8>,
}

struct Connection {
    stream: UnixStream,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    written: usize,
}

impl Connection {
    fn new(stream: UnixStream) -> Self {
        stream.set_nonblocking(true).unwrap();
        Self { stream, incoming: Vec::new(), outgoing: Vec::new(), written: 0 }
    }

    /// Gives whether it is still open.
    fn read(&mut self, packets: &mut Vec<Packet>) -> bool {
        let is_open = self.stream.read_to_end(&mut self.incoming).is_err_and(|end| end.kind() == ErrorKind::WouldBlock);
        let mut rest = &self.incoming[..];
        while let Ok((length, after)) = usize::read_from_prefix(rest)
            && let Ok((header, after)) = Header::read_from_prefix(after)
            && let Some((payload, after)) = after.split_at_checked(length)
        {
            packets.push(Packet { header, payload: payload.into() });
            rest = after;
        }
        self.incoming.drain(..self.incoming.len() - rest.len());
        is_open
    }

    fn flush(&mut self) {
        while let rest @ [_, ..] = &self.outgoing[self.written..] {
            // SAFETY: The pointer and the length are a slice's.
            let sent =
                unsafe { libc::send(self.stream.as_raw_fd(), rest.as_ptr().cast(), rest.len(), libc::MSG_NOSIGNAL) };
            // If it has closed, the next read tells.
            let Ok(sent) = usize::try_from(sent) else { return };
            self.written += sent;
        }
        self.outgoing.clear();
        self.written = 0;
    }
}

/// Each host writes to the others over connections that it made, and only reads those that it accepted.
pub struct Wire {
    pub host: Host,
    listener: UnixListener,
    made: BTreeMap<Host, Connection>,
    accepted: Vec<Connection>,
    pub next_number: u64,
}

impl Wire {
    pub fn new() -> Self {
        // With the time, so that a process id that is used again makes another host.
        let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap().subsec_nanos();
        let host = Host((u64::from(nanos) << 32 | u64::from(std::process::id())).to_be_bytes());
        let listener = UnixListener::bind_addr(&host.socket()).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { host, listener, made: BTreeMap::new(), accepted: Vec::new(), next_number: 0 }
    }

    pub fn accept(&mut self) {
        while let Ok((stream, _)) = self.listener.accept() {
            self.accepted.push(Connection::new(stream));
        }
    }

    pub fn send(&mut self, to: Host, packet: &Packet) -> io::Result<()> {
        let connection = match self.made.get_mut(&to) {
            Some(connection) => connection,
            None => self.made.entry(to).or_insert(Connection::new(UnixStream::connect_addr(&to.socket())?)),
        };
        for part in [packet.payload.len().as_bytes(), packet.header.as_bytes(), &packet.payload] {
            connection.outgoing.extend_from_slice(part);
        }
        Ok(())
    }

    pub fn flush(&mut self) {
        self.made.values_mut().for_each(Connection::flush);
    }

    /// What has arrived, and the hosts that have ended since they sent it.
    pub fn receive(&mut self) -> (Vec<Packet>, Vec<Host>) {
        let (mut packets, mut ended) = (Vec::new(), Vec::new());
        self.made.retain(|&host, connection| {
            let is_open = connection.read(&mut packets);
            ended.extend((!is_open).then_some(host));
            is_open
        });
        if !ended.is_empty() {
            self.accept();
        }
        self.accepted.retain_mut(|connection| connection.read(&mut packets));
        (packets, ended)
    }

    pub fn watched(&self) -> Vec<libc::pollfd> {
        let watch = |fd, events| libc::pollfd { fd, events, revents: 0 };
        let connections = self.made.values().chain(&self.accepted).map(|connection| {
            let room = if connection.outgoing.is_empty() { 0 } else { libc::POLLOUT };
            watch(connection.stream.as_raw_fd(), libc::POLLIN | room)
        });
        connections.chain([watch(self.listener.as_raw_fd(), libc::POLLIN)]).collect()
    }
}
