//! Asks the kernel which way it would send a datagram. It answers without taking its configuration lock.

use super::netlink::{self, Message, Netlink, Request};
use rustix::io::{Errno, Result};
use std::net::{IpAddr, SocketAddr};
use zerocopy::{FromBytes, Immutable, IntoBytes};

// From `linux/rtnetlink.h`.
const RTA_VIA: u16 = 18;
const RTA_ENCAP: u16 = 22;
const RTA_IP_PROTO: u16 = 27;
const RTA_SPORT: u16 = 28;
const RTA_DPORT: u16 = 29;
const RTAX_MTU: u16 = 2;

/// `rtmsg`.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct RouteMessage {
    family: u8,
    prefix_lengths: [u8; 2],
    service_table_origin_and_scope: [u8; 4],
    kind: u8,
    flags: u32,
}

pub(super) struct Route {
    /// The interface that it leaves by, unless it stays in this host or needs the kernel to wrap its packets.
    pub interface: Option<u32>,
    pub next_hop: IpAddr,
    /// The path's own MTU, if one has been set or learnt.
    pub mtu: Option<usize>,
}

/// The ports are given too, since rules and the choice among equal paths may depend on them.
pub(super) fn look_up(kernel: &Netlink, from: SocketAddr, to: SocketAddr) -> Result<Route> {
    let (family, bits, scope) = match (from, to) {
        (SocketAddr::V4(_), SocketAddr::V4(_)) => (libc::AF_INET, 32, 0),
        (SocketAddr::V6(from), SocketAddr::V6(to)) => match (from.scope_id(), to.scope_id()) {
            (0, scope) | (scope, 0) => (libc::AF_INET6, 128, scope),
            (own, scope) if own == scope => (libc::AF_INET6, 128, scope),
            // The kernel's socket would refuse another link, and could not find the next hop.
            _ => return Err(Errno::NETUNREACH),
        },
        _ => return Err(Errno::AFNOSUPPORT),
    };
    let fixed = RouteMessage { family: family as u8, prefix_lengths: [bits; 2], ..RouteMessage::default() };
    let request = Request::one(libc::RTM_GETROUTE, &fixed)
        .with_address(libc::RTA_SRC, from.ip())
        .with_address(libc::RTA_DST, to.ip())
        .with(libc::RTA_OIF, &scope)
        .with(RTA_IP_PROTO, &(libc::IPPROTO_UDP as u8))
        .with(RTA_SPORT, &from.port().to_be_bytes())
        .with(RTA_DPORT, &to.port().to_be_bytes());
    kernel.ask_one(&request, |message| parse(message, to.ip()))
}

fn parse(message: Message, to: IpAddr) -> Option<Route> {
    let (route, attributes) = message.parts::<RouteMessage>()?;
    let is_plain = route.kind == libc::RTN_UNICAST && attributes.bytes(RTA_ENCAP).is_none();
    // A gateway of the other family comes after that family's number.
    let gateway = attributes.bytes(libc::RTA_GATEWAY).or_else(|| attributes.bytes(RTA_VIA)?.get(2..));
    Some(Route {
        interface: attributes.get(libc::RTA_OIF).filter(|_| is_plain),
        next_hop: gateway.map_or(Some(to), netlink::address_from)?,
        mtu: attributes.nested(libc::RTA_METRICS).get::<u32>(RTAX_MTU).map(|mtu| mtu as usize),
    })
}
