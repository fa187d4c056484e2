//! A copy of the kernel's neighbour table for one interface. Asking for an entry could wait on its configuration lock.

use super::framing::Mac;
use super::netlink::{self, Message, Netlink, Request};
use foldhash::HashMap;
use rustix::io::Result;
use std::mem;
use std::net::IpAddr;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// `ndmsg`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct NeighbourMessage {
    family: u8,
    padding: [u8; 3],
    interface: u32,
    state: u16,
    flags_and_kind: [u8; 2],
}

struct Neighbour {
    mac: Mac,
    /// The kernel checks that the address is still right only once it has itself sent something there.
    is_stale: bool,
}

pub(super) enum Resolution {
    Known(Mac),
    /// The kernel should send the next packet, and then it is known.
    Stale,
    Unknown,
}

pub(super) struct Neighbours {
    interface: u32,
    known: HashMap<IpAddr, Neighbour>,
}

impl Neighbours {
    pub fn new(interface: u32) -> Self {
        Self { interface, known: HashMap::default() }
    }

    pub fn reload(&mut self, kernel: &Netlink) -> Result<()> {
        self.known.clear();
        kernel.ask(&Request::all(libc::RTM_GETNEIGH, &NeighbourMessage::default()), |message| _ = self.note(message))
    }

    /// Takes in a neighbour message, and gives the address that it is about if that is on this interface.
    pub fn note(&mut self, message: Message) -> Option<IpAddr> {
        let (neighbour, attributes) = message.parts::<NeighbourMessage>()?;
        let is_ours =
            neighbour.interface == self.interface && matches!(neighbour.family.into(), libc::AF_INET | libc::AF_INET6);
        let address = netlink::address_from(attributes.bytes(libc::NDA_DST).filter(|_| is_ours)?)?;
        // The kernel gives a link address only while it would use it.
        match attributes.get(libc::NDA_LLADDR).filter(|_| message.kind == libc::RTM_NEWNEIGH) {
            Some(mac) => self.known.insert(address, Neighbour { mac, is_stale: neighbour.state == libc::NUD_STALE }),
            None => self.known.remove(&address),
        };
        Some(address)
    }

    pub fn resolve(&mut self, address: IpAddr) -> Resolution {
        let Some(neighbour) = self.known.get_mut(&address) else { return Resolution::Unknown };
        if mem::take(&mut neighbour.is_stale) { Resolution::Stale } else { Resolution::Known(neighbour.mac) }
    }
}
