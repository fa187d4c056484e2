//! Asks the kernel about the route to a peer. Connecting a UDP socket looks the route up and sends nothing.

use rustix::net::sockopt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

const IPV4_AND_UDP_HEADERS: usize = 20 + 8;
const IPV6_AND_UDP_HEADERS: usize = 40 + 8;

fn probe(mut from: SocketAddr, to: SocketAddr) -> io::Result<UdpSocket> {
    from.set_port(0);
    let socket = UdpSocket::bind(from)?;
    socket.connect(to)?;
    Ok(socket)
}

/// The longest datagram that goes unfragmented from a socket bound to `from` to `to`, or why none can go.
pub fn path_to(from: SocketAddr, to: SocketAddr) -> io::Result<usize> {
    let socket = probe(from, to)?;
    let mtu = if from.is_ipv4() { sockopt::ip_mtu(&socket)? } else { sockopt::ipv6_mtu(&socket)? };
    Ok(payload_within(mtu as usize, to.ip()))
}

/// The longest datagram to `to` that fits an IP packet of `mtu` bytes.
pub fn payload_within(mtu: usize, to: IpAddr) -> usize {
    mtu.saturating_sub(if to.is_ipv4() { IPV4_AND_UDP_HEADERS } else { IPV6_AND_UDP_HEADERS })
}

/// The local address that the kernel would send to `to` from, with port zero.
pub fn source_for(to: SocketAddr) -> io::Result<SocketAddr> {
    let any: IpAddr = if to.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let mut source = probe((any, 0).into(), to)?.local_addr()?;
    source.set_port(0);
    Ok(source)
}
