//! This host's IP interfaces.

use crate::Finding;
use flitwire_pkt::Locator;
use nix::net::if_::InterfaceFlags;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// The address that peers are given for a socket. One bound to every interface gives its first outward one.
pub(crate) fn to_advertise(locator: Locator) -> Locator {
    let bound = SocketAddr::from(locator);
    if !bound.ip().is_unspecified() {
        return locator;
    }
    let is_outward = |address: &SocketAddr| match address.ip() {
        IpAddr::V4(ip) => bound.is_ipv4() && !ip.is_loopback(),
        IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_loopback() && !ip.is_unicast_link_local(),
    };
    let loopback: IpAddr = if bound.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
    let outward = interfaces().into_iter().map(|(_, address)| address).find(is_outward);
    SocketAddr::new(outward.map_or(loopback, |address| address.ip()), bound.port()).into()
}

/// The addresses of the interfaces that are up, IPv4 first.
pub fn interfaces() -> Vec<(String, SocketAddr)> {
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let mut found: Vec<_> = all
        .filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP))
        .filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|&v4| SocketAddr::from(v4));
            Some((interface.interface_name, v4.or(address.as_sockaddr_in6().map(|&v6| v6.into()))?))
        })
        .collect();
    found.sort_by_key(|(_, address)| address.is_ipv6());
    found
}

/// What `limits` makes of each interface, at the address that binding it by name would give.
pub(crate) fn survey(
    protocol: &str,
    limits: impl Fn(SocketAddr) -> io::Result<Vec<(&'static str, String)>>,
) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (name, address) in interfaces() {
        if findings.iter().all(|finding| finding.name != name) {
            let cure = format!("bind another interface, or let this process use {protocol}");
            let outcome = limits(address).map_err(|error| format!("cannot bind {}: {error}; {cure}", address.ip()));
            findings.push(Finding { name, outcome });
        }
    }
    if findings.is_empty() {
        let reason = "no interface is up with an IP address; `ip link set lo up` gives loopback";
        findings.push(Finding { name: String::new(), outcome: Err(reason.into()) });
    }
    findings
}
