//! Questions to the kernel over netlink, and its news. Nothing here allocates, or waits for a message: the kernel
//! makes each answer within the call that asks for it.

use rustix::io::{Errno, Result};
use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};
use std::iter;
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const ALIGNMENT: usize = 4;
const LONGEST_REQUEST: usize = 128;
/// The kernel fits the parts of a dump to the reader's buffer, from 8 KiB up.
const LONGEST_DATAGRAM: usize = 16 << 10;

/// `nlmsghdr`.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct MessageHeader {
    length: u32,
    kind: u16,
    flags: u16,
    sequence_and_port: [u32; 2],
}

pub(super) struct Request {
    kind: u16,
    flags: u16,
    bytes: [u8; LONGEST_REQUEST],
    length: usize,
}

impl Request {
    /// Asks about one thing. `fixed` is the structure that such a message starts with.
    pub fn one(kind: u16, fixed: &(impl IntoBytes + Immutable)) -> Self {
        Self::new(kind, libc::NLM_F_REQUEST, fixed.as_bytes())
    }

    /// Asks about all of a kind.
    pub fn all(kind: u16, fixed: &(impl IntoBytes + Immutable)) -> Self {
        Self::new(kind, libc::NLM_F_REQUEST | libc::NLM_F_DUMP, fixed.as_bytes())
    }

    fn new(kind: u16, flags: libc::c_int, fixed: &[u8]) -> Self {
        let mut request =
            Self { kind, flags: flags as u16, bytes: [0; LONGEST_REQUEST], length: size_of::<MessageHeader>() };
        request.append(fixed);
        request
    }

    pub fn with(mut self, attribute: u16, value: &(impl IntoBytes + Immutable + ?Sized)) -> Self {
        self.append([(ALIGNMENT + size_of_val(value)) as u16, attribute].as_bytes());
        self.append(value.as_bytes());
        self
    }

    pub fn with_address(self, attribute: u16, address: IpAddr) -> Self {
        match address {
            IpAddr::V4(ip) => self.with(attribute, &ip.octets()),
            IpAddr::V6(ip) => self.with(attribute, &ip.octets()),
        }
    }

    /// Adds an attribute that holds one other, a number.
    pub fn with_nested(self, outer: u16, inner: u16, value: u32) -> Self {
        let header: u32 = zerocopy::transmute!([(ALIGNMENT + size_of_val(&value)) as u16, inner]);
        self.with(outer | libc::NLA_F_NESTED as u16, &[header, value])
    }

    fn append(&mut self, bytes: &[u8]) {
        self.bytes[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len().next_multiple_of(ALIGNMENT);
        let header =
            MessageHeader { length: self.length as u32, kind: self.kind, flags: self.flags, sequence_and_port: [0; 2] };
        self.bytes[..size_of_val(&header)].copy_from_slice(header.as_bytes());
    }
}

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    pub kind: u16,
    body: &'a [u8],
}

impl<'a> Message<'a> {
    /// The structure that it starts with, and the rest.
    pub fn parts<Fixed: FromBytes>(self) -> Option<(Fixed, Attributes<'a>)> {
        Fixed::read_from_prefix(self.body).ok().map(|(fixed, rest)| (fixed, Attributes(rest)))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    pub fn bytes(self, wanted: u16) -> Option<&'a [u8]> {
        let mut rest = self.0;
        loop {
            let ([length, kind], _) = <[u16; 2]>::read_from_prefix(rest).ok()?;
            let value = take_item(&mut rest, ALIGNMENT, length.into())?;
            if kind & libc::NLA_TYPE_MASK as u16 == wanted {
                return Some(value);
            }
        }
    }

    pub fn get<T: FromBytes>(self, wanted: u16) -> Option<T> {
        T::read_from_bytes(self.bytes(wanted)?).ok()
    }

    pub fn nested(self, wanted: u16) -> Self {
        Self(self.bytes(wanted).unwrap_or_default())
    }
}

pub(super) fn address_from(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

/// Cuts a message or an attribute off `rest`, and gives what follows its header.
fn take_item<'a>(rest: &mut &'a [u8], header: usize, length: usize) -> Option<&'a [u8]> {
    let body = rest.get(header..length)?;
    *rest = rest.get(length.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
    Some(body)
}

/// It stays with the network namespace that it was opened in.
pub(super) struct Netlink(OwnedFd);

impl Netlink {
    /// For interfaces, routes and neighbours, with news from the `RTMGRP` `groups`.
    pub fn routing(groups: libc::c_int) -> Result<Self> {
        Self::open(None, groups as u32)
    }

    /// For families that are found by name.
    pub fn generic() -> Result<Self> {
        Self::open(Some(netlink::GENERIC), 0)
    }

    fn open(protocol: Option<Protocol>, groups: u32) -> Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?;
        net::bind(&socket, &SocketAddrNetlink::new(0, groups))?;
        Ok(Self(socket))
    }

    /// Hands over the messages of one datagram.
    pub fn read(&self, take: impl FnMut(Message)) -> Result<()> {
        let mut buffer = [MaybeUninit::uninit(); LONGEST_DATAGRAM];
        let ((datagram, _), _) = net::recv(&self.0, &mut buffer, RecvFlags::empty())?;
        let mut rest = &*datagram;
        let next = || {
            let (MessageHeader { length, kind, .. }, _) = MessageHeader::read_from_prefix(rest).ok()?;
            Some(Message { kind, body: take_item(&mut rest, size_of::<MessageHeader>(), length as usize)? })
        };
        iter::from_fn(next).for_each(take);
        Ok(())
    }

    /// Hands over each message of the answer.
    pub fn ask(&self, request: &Request, mut take: impl FnMut(Message)) -> Result<()> {
        net::send(&self.0, &request.bytes[..request.length], SendFlags::empty())?;
        let (mut has_more, mut status) = (request.flags & libc::NLM_F_DUMP as u16 != 0, 0);
        loop {
            self.read(|message| match message.kind.into() {
                libc::NLMSG_DONE | libc::NLMSG_ERROR => {
                    (has_more, status) = (false, message.parts::<i32>().map_or(0, |(status, _)| status));
                }
                _ => take(message),
            })?;
            if !has_more {
                return if status < 0 { Err(Errno::from_raw_os_error(-status)) } else { Ok(()) };
            }
        }
    }

    /// What `parse` makes of an answer of one message.
    pub fn ask_one<T>(&self, request: &Request, parse: impl Fn(Message) -> Option<T>) -> Result<T> {
        let mut answer = None;
        self.ask(request, |message| answer = parse(message))?;
        answer.ok_or(Errno::PROTO)
    }

    /// Gives a generic `family` the `command` that `complete` adds attributes to, and has `parse` read the answer's.
    pub fn ask_family<T>(
        &self,
        (family, command): (&std::ffi::CStr, u8),
        complete: impl FnOnce(Request) -> Request,
        parse: impl Fn(Attributes) -> Option<T>,
    ) -> Result<T> {
        // `genlmsghdr`: the command, a version, and padding.
        let request = |family, command| Request::one(family, &[command, 1, 0, 0]);
        let find = request(libc::GENL_ID_CTRL as u16, libc::CTRL_CMD_GETFAMILY as u8)
            .with(libc::CTRL_ATTR_FAMILY_NAME as u16, family.to_bytes_with_nul());
        let id = self.ask_one(&find, |found| found.parts::<[u8; 4]>()?.1.get(libc::CTRL_ATTR_FAMILY_ID as u16))?;
        self.ask_one(&complete(request(id, command)), |answer| parse(answer.parts::<[u8; 4]>()?.1))
    }
}
