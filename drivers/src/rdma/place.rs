//! What the 24 bytes of a locator mean on an RDMA device.

use super::raw::Packet;
use flitwire_pkt::Locator;
use std::fmt;
use std::net::Ipv6Addr;

/// How many bytes at the start of a locator name a port. The rest are the number of a queue pair.
pub const PORT_BYTES: usize = 20;

/// How a port is addressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    InfiniBand = 1,
    /// A port that takes only packets with a routing header, as a virtual one does.
    InfiniBandGlobal,
    RoceV1,
    RoceV2,
    Efa,
}

impl Link {
    const ALL: [Self; 5] = [Self::InfiniBand, Self::InfiniBandGlobal, Self::RoceV1, Self::RoceV2, Self::Efa];
}

/// One queue pair on one port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub gid: [u8; 16],
    /// Zero except on InfiniBand.
    pub lid: u16,
    pub link: Link,
    pub queue: u32,
}

#[inline(always)]
pub fn split(locator: &Locator) -> (&[u8; PORT_BYTES], u32) {
    let [port @ .., q0, q1, q2, q3] = &locator.0;
    (port, u32::from_le_bytes([*q0, *q1, *q2, *q3]))
}

impl Place {
    pub fn of(locator: &Locator) -> Option<Self> {
        let (&[gid @ .., l0, l1, link, 0], queue) = split(locator) else { return None };
        let link = Link::ALL.into_iter().find(|&known| known as u8 == link)?;
        let lid = u16::from_le_bytes([l0, l1]);
        // A LID that nothing looks at would give one port many names, and each name its own address handle.
        (lid == 0 || matches!(link, Link::InfiniBand | Link::InfiniBandGlobal)).then_some(Self {
            gid,
            lid,
            link,
            queue,
        })
    }

    pub fn locator(&self) -> Locator {
        let mut bytes = [0; 24];
        bytes[..16].copy_from_slice(&self.gid);
        bytes[16..18].copy_from_slice(&self.lid.to_le_bytes());
        bytes[18] = self.link as u8;
        bytes[PORT_BYTES..].copy_from_slice(&self.queue.to_le_bytes());
        Locator(bytes)
    }

    /// Whether packets between the two have a routing header. Without one, only the LID says where they go.
    pub fn is_routed_from(&self, link: Link) -> bool {
        (self.link, link) != (Link::InfiniBand, Link::InfiniBand)
    }

    /// What tells its address handle from others, for a port with this link.
    pub fn handle_key(&self, from: Link) -> [u8; PORT_BYTES] {
        let gid = if self.is_routed_from(from) { self.gid } else { [0; 16] };
        *split(&Self { gid, ..*self }.locator()).0
    }

    fn is_ipv4(&self) -> bool {
        Ipv6Addr::from(self.gid).to_ipv4_mapped().is_some()
    }

    /// Only places on the same kind of network can reach each other.
    pub fn network(&self) -> &'static str {
        match self.link {
            Link::InfiniBand | Link::InfiniBandGlobal => "InfiniBand",
            Link::RoceV1 => "RoCE v1",
            Link::RoceV2 if self.is_ipv4() => "RoCE v2 over IPv4",
            Link::RoceV2 => "RoCE v2 over IPv6",
            Link::Efa => "EFA",
        }
    }

    /// Whether all that the device says about a packet's sender fits this place.
    pub fn may_have_sent(&self, packet: &Packet, to: Link) -> bool {
        let is_port = match self.link {
            Link::InfiniBand | Link::InfiniBandGlobal => {
                packet.source_lid() == self.lid
                    && (!self.is_routed_from(to) || packet.prefix().get(8..24) == Some(&self.gid))
            }
            // An IPv4 header takes the last 20 of the prefix's 40 bytes.
            Link::RoceV2 if self.is_ipv4() => packet.prefix().get(32..36) == Some(&self.gid[12..]),
            Link::RoceV1 | Link::RoceV2 => packet.prefix().get(8..24) == Some(&self.gid),
            Link::Efa => true,
        };
        is_port && packet.source_queue() == self.queue
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.gid).to_canonical().fmt(formatter)?;
        if self.lid == 0 { Ok(()) } else { write!(formatter, " (LID {})", self.lid) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: Place = Place { gid: [7; 16], lid: 0x102, link: Link::InfiniBand, queue: 0xff };

    #[test]
    fn the_next_locator_is_the_next_queue_pair() {
        assert_eq!(PLACE.locator().0[16..], [2, 1, 1, 0, 0xff, 0, 0, 0]);
        assert_eq!(Place::of(&PLACE.locator().plus(1)), Some(Place { queue: 0x100, ..PLACE }));
    }

    #[test]
    fn only_infiniband_has_a_lid() {
        let has_lid = Link::ALL.map(|link| Place::of(&Place { link, ..PLACE }.locator()).is_some());
        assert_eq!(has_lid, [true, true, false, false, false]);
    }

    #[test]
    fn a_gid_that_is_not_used_makes_no_other_handle() {
        let is_shared = |other: Place, from| other.handle_key(from) == PLACE.handle_key(from);
        assert!(is_shared(Place { gid: [8; 16], ..PLACE }, Link::InfiniBand));
        assert!(!is_shared(Place { gid: [8; 16], ..PLACE }, Link::InfiniBandGlobal));
        assert!(!is_shared(Place { lid: 3, ..PLACE }, Link::InfiniBand));
    }

    #[test]
    fn unknown_bytes_are_no_place() {
        for (at, value) in [(18, 0), (18, 6), (19, 1)] {
            let mut locator = PLACE.locator();
            locator.0[at] = value;
            assert_eq!(Place::of(&locator), None);
        }
    }
}
