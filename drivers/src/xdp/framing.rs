//! Ethernet, IP and UDP headers: built once for each peer, and checked on each packet.

use super::checksum::{Sum, unrolled, write_for_nic};
use super::socket::Descriptor;
use etherparse::{Ethernet2Header, IpNumber, Ipv4Header, Ipv6Header, PacketBuilder, UdpHeader, UdpHeaderSlice};
use flitwire_pkt::Locator;
use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use zerocopy::IntoBytes;

pub(super) type Mac = [u8; 6];

pub(super) const LONGEST_HEADER: usize = Layout::V6.frames;
/// Ethernet's least, without its check sequence. Not every driver pads what it gets from AF_XDP.
const SHORTEST_PACKET: usize = 60;
/// The prefix that an IPv4 address has in a locator. Adding it as a number keeps the address in one register.
const MAPPED_IPV4: u128 = 0xffff << 32;
const HOP_LIMIT: u8 = 64;
/// A chunk holds the stamp of its header, then these words with the header at their end, and then the frame, aligned.
const HEADER_WORDS: usize = 8;
const HEADER_BYTES: usize = HEADER_WORDS * size_of::<u64>();
const FRAME_START: usize = size_of::<u64>() + HEADER_BYTES;

/// How many headers this process has made.
static HEADERS: AtomicU64 = AtomicU64::new(0);

/// Where things are in a packet with no IP options or extension headers.
pub(super) struct Layout {
    /// IP's length field, and what that counts beside the frames.
    pub length: usize,
    pub counted_headers: usize,
    /// The source address. The destination and the UDP header follow it, so one run of bytes is checksummed.
    pub source: usize,
    pub udp: usize,
    frames: usize,
}

impl Layout {
    pub const IP: usize = Ethernet2Header::LEN;
    pub const V4: Self = Self::new(Ipv4Header::MIN_LEN, 2, Ipv4Header::MIN_LEN, 12);
    pub const V6: Self = Self::new(Ipv6Header::LEN, 4, 0, 8);
    const V4_CHECKSUM: usize = Self::IP + 10;

    const fn new(ip_header: usize, length: usize, counted: usize, source: usize) -> Self {
        let (udp, counted_headers) = (Self::IP + ip_header, counted + UdpHeader::LEN);
        Self {
            length: Self::IP + length,
            counted_headers,
            source: Self::IP + source,
            udp,
            frames: udp + UdpHeader::LEN,
        }
    }
}

/// The part of UDP's pseudo-header that is not in the packet.
#[inline(always)]
fn protocol_and_length(udp_length: u16) -> Sum {
    Sum(u64::from(u16::from(IpNumber::UDP.0).to_be()) + u64::from(udp_length.to_be()))
}

/// All that goes before a frame of one length to one peer, but for the UDP checksum.
#[derive(Clone)]
pub(super) struct Header {
    words: [u64; HEADER_WORDS],
    /// No other words have the same: it is the header's number, from 1, above 16 bits of frame length.
    stamp: u64,
    frame_length: usize,
    /// Frames are shorter than this.
    frame_bound: usize,
    /// Where the packet is, from the start of its chunk.
    place: Descriptor,
    /// The sum of all that the UDP checksum covers before the frame.
    sum: Sum,
    is_ipv4: bool,
}

impl Header {
    /// One that admits no frame.
    pub const NONE: Self = Self {
        words: [0; HEADER_WORDS],
        stamp: 0,
        frame_length: usize::MAX,
        frame_bound: 0,
        place: Descriptor::new(0, 0),
        sum: Sum(0),
        is_ipv4: false,
    };

    /// `None` if the addresses are of different families.
    pub fn new(from: (Mac, SocketAddr), to: (Mac, SocketAddr), frame_limit: usize) -> Option<Self> {
        let ethernet = PacketBuilder::ethernet2(from.0, to.0);
        let ip = match (from.1, to.1) {
            (SocketAddr::V4(from), SocketAddr::V4(to)) => {
                ethernet.ipv4(from.ip().octets(), to.ip().octets(), HOP_LIMIT)
            }
            (SocketAddr::V6(from), SocketAddr::V6(to)) => {
                ethernet.ipv6(from.ip().octets(), to.ip().octets(), HOP_LIMIT)
            }
            _ => return None,
        };
        let (udp, mut words) = (ip.udp(from.1.port(), to.1.port()), [0; HEADER_WORDS]);
        let start = HEADER_BYTES - udp.size(0);
        udp.write_to_slice(&mut words.as_mut_bytes()[start..], &[]).ok()?;
        let stamp = (HEADERS.fetch_add(1, Relaxed) + 1) << u16::BITS;
        Some(Self { words, stamp, frame_bound: frame_limit + 1, is_ipv4: to.1.is_ipv4(), ..Self::NONE })
    }

    #[inline(always)]
    pub fn admits(&self, frame_length: usize) -> bool {
        frame_length < self.frame_bound
    }

    #[inline(always)]
    pub fn is_sized_for(&self, frame_length: usize) -> bool {
        frame_length == self.frame_length
    }

    /// Makes it the header for frames of a length that it [`admits`](Self::admits).
    #[inline(always)]
    pub fn resize(&mut self, frame_length: usize) {
        match self.is_ipv4 {
            _ if self.is_sized_for(frame_length) => {}
            true => self.set_lengths(&Layout::V4, frame_length),
            false => self.set_lengths(&Layout::V6, frame_length),
        }
    }

    #[inline(always)]
    fn set_lengths(&mut self, layout: &Layout, frame_length: usize) {
        let start = HEADER_BYTES - layout.frames;
        let (bytes, udp_length) = (&mut self.words.as_mut_bytes()[start..], (UdpHeader::LEN + frame_length) as u16);
        let set = |bytes: &mut [u8], at: usize, field: [u8; 2]| bytes[at..at + 2].copy_from_slice(&field);
        set(bytes, layout.length, ((layout.counted_headers + frame_length) as u16).to_be_bytes());
        if self.is_ipv4 {
            set(bytes, Layout::V4_CHECKSUM, [0; 2]);
            set(bytes, Layout::V4_CHECKSUM, Sum::default().plus(&bytes[Layout::IP..layout.udp]).complement());
        }
        set(bytes, layout.udp + 4, udp_length.to_be_bytes());
        set(bytes, layout.udp + 6, [0; 2]);
        self.sum = protocol_and_length(udp_length).plus(&bytes[layout.source..]);
        self.place = Descriptor::new(FRAME_START - layout.frames, (layout.frames + frame_length).max(SHORTEST_PACKET));
        self.stamp = self.stamp & !u64::from(u16::MAX) | frame_length as u64;
        self.frame_length = frame_length;
    }

    /// Makes a packet of the frame that it is sized for, summing it as it is copied. A chunk is mostly used again at
    /// once for the same peer, and then needs only the header's last word, which ends in the checksum.
    #[inline(always)]
    pub fn write(&self, chunk: &mut [u64], frame: &[u8]) -> Descriptor {
        let (head, body) = chunk.split_at_mut(1 + HEADER_WORDS);
        if head[0] != self.stamp {
            head[0] = self.stamp;
            head[1..].iter_mut().zip(&self.words).for_each(|(target, &word)| write_for_nic(target, word));
        }
        let [high, low] = unrolled(
            frame,
            #[inline(always)]
            |frame| self.sum.plus_copied(frame, body),
        )
        .complement();
        let checksum = u64::from_ne_bytes([0, 0, 0, 0, 0, 0, high, low]);
        write_for_nic(&mut head[HEADER_WORDS], self.words[HEADER_WORDS - 1] | checksum);
        self.place
    }
}

/// Reads packets that the redirect program has found to be plain UDP for this endpoint.
pub(super) struct Parser {
    is_ipv4: bool,
    /// The scope of link-local senders.
    interface: u32,
}

impl Parser {
    pub fn new(own: SocketAddr, interface: u32) -> Self {
        Self { is_ipv4: own.is_ipv4(), interface }
    }

    /// Hands `take` the sender and the frames, unless the packet is damaged.
    #[inline(always)]
    pub fn parse(&self, packet: &[u8], take: impl FnOnce(&Locator, &[u8])) {
        if self.is_ipv4 {
            if let Some((ip, port, frames)) = split(packet, &Layout::V4) {
                let ip = Ipv6Addr::from_bits(MAPPED_IPV4 | u128::from(u32::from_be_bytes(ip)));
                take(&SocketAddr::from((ip, port)).into(), frames);
            }
        } else if let Some((ip, port, frames)) = split(packet, &Layout::V6) {
            let ip = Ipv6Addr::from_bits(u128::from_be_bytes(ip));
            let scope = if ip.is_unicast_link_local() { self.interface } else { 0 };
            take(&SocketAddr::V6(SocketAddrV6::new(ip, port, 0, scope)).into(), frames);
        }
    }
}

/// The source address and port, and the frames. UDP's checksum covers all that is used of the IP header.
#[inline(always)]
fn split<'a, const ADDRESS: usize>(packet: &'a [u8], layout: &Layout) -> Option<([u8; ADDRESS], u16, &'a [u8])> {
    let udp = UdpHeaderSlice::from_slice(packet.get(layout.udp..layout.frames)?).ok()?;
    let (headers, frames) = packet.get(..layout.udp + usize::from(udp.length()))?.split_at_checked(layout.frames)?;
    let sum = protocol_and_length(udp.length()).plus(&headers[layout.source..]);
    let is_sound = unrolled(
        frames,
        #[inline(always)]
        |frames| sum.plus(frames),
    )
    .is_complete()
        || is_unsummed(&headers[layout.source..layout.udp], &udp);
    is_sound.then_some((*headers[layout.source..].first_chunk()?, udp.source_port(), frames))
}

/// Whether the sender made no checksum, as IPv4 allows; or left it for a NIC to finish, which a virtual link never does.
/// The field then holds the sum of the pseudo-header alone.
#[inline(always)]
fn is_unsummed(addresses: &[u8], udp: &UdpHeaderSlice) -> bool {
    match udp.checksum() {
        0 => addresses.len() == 2 * size_of::<u32>(),
        field => protocol_and_length(udp.length()).plus(addresses).plus(&(!field).to_be_bytes()).is_complete(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MACS: [Mac; 2] = [[2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]];
    const PAIRS: [[&str; 2]; 3] =
        [["192.0.2.1:7", "192.0.2.254:65535"], ["[fd00::1]:7", "[fd00::2]:8"], ["[fe80::1%3]:7", "[fe80::2%3]:8"]];

    fn pairs() -> [[SocketAddr; 2]; 3] {
        PAIRS.map(|pair| pair.map(|text| text.parse().unwrap()))
    }

    /// The packet as the library makes it from nothing.
    fn reference([from, to]: [SocketAddr; 2], frame: &[u8]) -> Vec<u8> {
        let ethernet = PacketBuilder::ethernet2(MACS[0], MACS[1]);
        let ip = match (from, to) {
            (SocketAddr::V4(from), SocketAddr::V4(to)) => ethernet.ipv4(from.ip().octets(), to.ip().octets(), 64),
            (SocketAddr::V6(from), SocketAddr::V6(to)) => ethernet.ipv6(from.ip().octets(), to.ip().octets(), 64),
            _ => unreachable!(),
        };
        let udp = ip.udp(from.port(), to.port());
        let mut packet = vec![0; udp.size(frame.len()).max(60)];
        udp.write_to_slice(&mut packet, frame).unwrap();
        packet
    }

    fn written(header: &mut Header, chunk: &mut [u64], frame: &[u8]) -> Vec<u8> {
        header.resize(frame.len());
        let place = header.write(chunk, frame);
        chunk.as_bytes()[place.offset as usize..][..place.length()].into()
    }

    fn parsed(own: SocketAddr, packet: &[u8]) -> Option<(SocketAddr, Vec<u8>)> {
        let mut found = None;
        Parser::new(own, 3).parse(packet, |&from, frames| found = Some((from.into(), frames.into())));
        found
    }

    #[test]
    fn packets_of_every_length_are_the_librarys_and_are_read_back() {
        let mut chunk = [u64::MAX; 256];
        let mut headers = pairs().map(|[from, to]| Header::new((MACS[0], from), (MACS[1], to), 1472).unwrap());
        for length in (16..=1472).chain([16]) {
            // The chunk has last held the same header at another length, the same at this, and another.
            for (seed, peer) in [0, 0, 1, 2, 0].into_iter().enumerate() {
                let frame: Vec<_> = (0..length).map(|index| (255 - index % 7 * (length % 31) - seed) as u8).collect();
                let (packet, pair @ [from, to]) = (written(&mut headers[peer], &mut chunk, &frame), pairs()[peer]);
                assert_eq!(packet, reference(pair, &frame));
                assert_eq!(parsed(to, &packet), Some((from, frame)));
            }
        }
    }

    #[test]
    fn every_checksum_is_the_librarys() {
        let pair @ [from, to] = pairs()[0];
        let mut header = Header::new((MACS[0], from), (MACS[1], to), 1472).unwrap();
        for word in 0..=u128::from(u16::MAX) {
            assert_eq!(written(&mut header, &mut [0; 16], &word.to_le_bytes()), reference(pair, &word.to_le_bytes()));
        }
    }

    #[test]
    fn a_packet_that_is_damaged_or_cut_short_is_dropped() {
        for (pair, layout) in pairs().into_iter().zip([Layout::V4, Layout::V6]) {
            let packet = reference(pair, &[0x5a; 41]);
            for bit in 8 * layout.source..8 * packet.len() {
                let mut damaged = packet.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(parsed(pair[1], &damaged), None, "bit {bit}");
            }
            (0..packet.len()).for_each(|length| assert_eq!(parsed(pair[1], &packet[..length]), None));
        }
    }

    #[test]
    fn only_ipv4_may_do_without_a_checksum() {
        for (pair, layout) in pairs().into_iter().zip([Layout::V4, Layout::V6]) {
            let mut packet = reference(pair, &[1; 16]);
            packet[layout.frames - 2..layout.frames].fill(0);
            assert_eq!(parsed(pair[1], &packet).is_some(), pair[1].is_ipv4());
        }
    }
}
