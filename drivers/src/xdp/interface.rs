//! What the kernel says of a network interface.

use super::framing::Mac;
use super::netlink::{Attributes, Message, Netlink, Request};
use crate::interfaces::interfaces;
use flitwire_pkt::Locator;
use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use zerocopy::{FromBytes, Immutable, IntoBytes};

// From `linux/if_link.h`.
const IFLA_XDP_DRV_PROG_ID: u16 = 5;
const IFLA_XDP_SKB_PROG_ID: u16 = 6;
// From `linux/ethtool_netlink.h`.
const CHANNELS_GET: (&CStr, u8) = (c"ethtool", 17);
const CHANNELS_HEADER: u16 = 1;
const HEADER_DEV_INDEX: u16 = 1;
const CHANNELS_RX_COUNT: u16 = 6;
const CHANNELS_COMBINED_COUNT: u16 = 9;
// From `linux/netdev.h`.
const DEV_GET: (&CStr, u8) = (c"netdev", 1);
const DEV_IFINDEX: u16 = 1;
const DEV_XDP_FEATURES: u16 = 3;
const XDP_ACT_REDIRECT: u64 = 1 << 1;
const XDP_ACT_XSK_ZEROCOPY: u64 = 1 << 3;

/// Where an XDP program runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hook {
    /// In the driver, before the kernel has done anything for the packet.
    Driver,
    /// At the foot of the kernel's stack, which works with any driver.
    Generic,
}

/// The XDP program on an interface.
#[derive(Clone, Copy)]
pub(super) struct Attached {
    pub program: u32,
    pub hook: Hook,
}

/// The best that an interface can do.
pub(super) enum Support {
    ZeroCopy,
    Copy(Hook),
}

/// `ifinfomsg`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct LinkMessage {
    family: [u8; 2],
    hardware: u16,
    index: u32,
    flags: u32,
    changed_flags: u32,
}

/// What goes into the headers of an interface's packets.
#[derive(Clone, Copy)]
pub(super) struct Wire {
    pub mac: Mac,
    pub mtu: usize,
}

impl Wire {
    /// The index of the interface that a link message is about, and its wire unless it is down or gone.
    pub fn from_news(message: Message) -> Option<(u32, Option<Self>)> {
        let (link, attributes) = message.parts::<LinkMessage>()?;
        // A bridge tells of its ports in messages of its own family.
        let is_there = (link.family[0] == 0).then_some(message.kind == libc::RTM_NEWLINK)?;
        let wire = attributes.get(libc::IFLA_ADDRESS).zip(attributes.get::<u32>(libc::IFLA_MTU));
        let wire = wire.filter(|_| is_there && link.flags & libc::IFF_UP as u32 != 0);
        Some((link.index, wire.map(|(mac, mtu)| Self { mac, mtu: mtu as usize })))
    }
}

pub(super) fn request(index: u32) -> Request {
    Request::one(libc::RTM_GETLINK, &LinkMessage { index, ..LinkMessage::default() })
}

pub(super) struct Interface {
    pub index: u32,
    pub name: String,
    pub mtu: usize,
    pub is_ethernet: bool,
    is_up: bool,
    /// It is a bond, even if it has no members yet.
    is_master: bool,
    /// The interface that it is a member of.
    master: Option<u32>,
    /// How many receive queues it can be set to have.
    pub most_queues: u32,
    pub attached: Option<Attached>,
}

impl Interface {
    pub fn all() -> io::Result<Vec<Self>> {
        let (request, mut all) = (Request::all(libc::RTM_GETLINK, &LinkMessage::default()), Vec::new());
        Netlink::routing(0)?.ask(&request, |message| all.extend(Self::parse(message)))?;
        Ok(all)
    }

    pub fn with_address(mut address: SocketAddr) -> io::Result<Self> {
        address.set_port(0);
        let found = interfaces().into_iter().find(|&(_, known)| Locator::from(known) == address.into());
        let (name, _) = found.ok_or_else(|| {
            let text = format!("no interface that is up has the address {}; see `ip address`", address.ip());
            io::Error::new(ErrorKind::AddrNotAvailable, text)
        })?;
        Self::numbered(nix::net::if_::if_nametoindex(name.as_str())?)
    }

    pub fn reread(&self) -> io::Result<Self> {
        Self::numbered(self.index)
    }

    fn numbered(index: u32) -> io::Result<Self> {
        Ok(Netlink::routing(0)?.ask_one(&request(index), Self::parse)?)
    }

    fn parse(message: Message) -> Option<Self> {
        let (link, attributes) = message.parts::<LinkMessage>()?;
        let attached = |kind, hook| Some(Attached { program: attributes.nested(libc::IFLA_XDP).get(kind)?, hook });
        Some(Self {
            index: link.index,
            name: CStr::from_bytes_until_nul(attributes.bytes(libc::IFLA_IFNAME)?).ok()?.to_string_lossy().into(),
            mtu: attributes.get::<u32>(libc::IFLA_MTU)? as usize,
            is_ethernet: link.hardware == libc::ARPHRD_ETHER,
            is_up: link.flags & libc::IFF_UP as u32 != 0,
            is_master: link.flags & libc::IFF_MASTER as u32 != 0,
            master: attributes.get(libc::IFLA_MASTER),
            most_queues: attributes.get(libc::IFLA_NUM_RX_QUEUES).unwrap_or(1),
            attached: attached(IFLA_XDP_DRV_PROG_ID, Hook::Driver).or(attached(IFLA_XDP_SKB_PROG_ID, Hook::Generic)),
        })
    }

    pub fn check_usable(&self) -> io::Result<()> {
        let name = &self.name;
        let (kind, text) = match (self.is_ethernet, self.is_up) {
            (false, _) => (ErrorKind::Unsupported, format!("{name} is not Ethernet; use another interface, or udp")),
            (true, false) => (ErrorKind::NetworkDown, format!("{name} is down; run `ip link set {name} up`")),
            (true, true) => return Ok(()),
        };
        Err(io::Error::new(kind, text))
    }

    /// How many receive queues it has now.
    pub fn queues(&self) -> u32 {
        let about = |request: Request| request.with_nested(CHANNELS_HEADER, HEADER_DEV_INDEX, self.index);
        let count = |channels: Attributes| {
            let counts =
                [CHANNELS_RX_COUNT, CHANNELS_COMBINED_COUNT].map(|kind| channels.get::<u32>(kind).unwrap_or(0));
            Some(counts.iter().sum()).filter(|&count| count > 0)
        };
        Netlink::generic().and_then(|kernel| kernel.ask_family(CHANNELS_GET, about, count)).unwrap_or(self.most_queues)
    }

    pub fn check_queue(&self, queue: u32) -> io::Result<()> {
        let (name, count) = (&self.name, self.queues());
        if queue < count {
            return Ok(());
        }
        let text = format!(
            "{name} has no queue {queue}, since it has {count} and they count from 0; each context takes one from \
            `xdp_queue` or FLITWIRE_XDP_QUEUE on, and `ethtool -L {name}` adds more"
        );
        Err(io::Error::new(ErrorKind::InvalidInput, text))
    }

    fn has_lower_devices(&self) -> bool {
        self.is_master || Self::all().is_ok_and(|all| all.iter().any(|other| other.master == Some(self.index)))
    }

    /// `None` if it is up to the driver, and the kernel is older than 6.3, which is the first to tell of that.
    pub fn support(&self) -> Option<Support> {
        // A bond's driver runs the program on its members, whose packets a socket on the bond is not given.
        if self.attached.is_some_and(|attached| attached.hook == Hook::Generic) || self.has_lower_devices() {
            return Some(Support::Copy(Hook::Generic));
        }
        let about = |request: Request| request.with(DEV_IFINDEX, &self.index);
        let features = Netlink::generic().ok()?.ask_family(DEV_GET, about, |device| device.get(DEV_XDP_FEATURES));
        Some(match features.ok()? {
            features @ 0_u64.. if features & XDP_ACT_XSK_ZEROCOPY != 0 => Support::ZeroCopy,
            features if features & XDP_ACT_REDIRECT != 0 => Support::Copy(Hook::Driver),
            _ => Support::Copy(Hook::Generic),
        })
    }
}
