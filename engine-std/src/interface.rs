//! Turns what people type for a place on the network into socket addresses.

use crate::Error;
use flitwire_drivers::interfaces::interfaces;
use nix::net::if_::if_nametoindex;
use std::net::{SocketAddr, ToSocketAddrs};

/// The addresses of a listener at `host:port`.
pub(crate) fn resolve(name: &str, host_port: &str) -> Result<Vec<SocketAddr>, Error> {
    let addresses = look_up(name, host_port)?;
    if addresses.iter().any(|address| address.port() == 0) {
        return Err(Error::invalid(name, host_port, "nothing listens on port 0; use the port that the listener got"));
    }
    Ok(addresses)
}

/// Drops spaces, and gives the zone in `fe80::1%eth0` as the number that the standard parser wants.
fn tidy(text: &str) -> String {
    let text: String = text.split_whitespace().collect();
    let zone = text.split_once('%').and_then(|(_, rest)| rest.split(']').next());
    match zone.and_then(|zone| Some((zone, if_nametoindex(zone).ok()?))) {
        Some((zone, index)) => text.replacen(&format!("%{zone}"), &format!("%{index}"), 1),
        None => text,
    }
}

/// IPv4 comes first, so that a listener and its callers agree on `localhost`.
fn look_up(name: &str, host_port: &str) -> Result<Vec<SocketAddr>, Error> {
    let found = tidy(host_port).to_socket_addrs().map_err(|error| {
        Error::invalid(name, host_port, format_args!("{error}; use host:port, such as 192.0.2.7:7000 or [::1]:7000"))
    })?;
    let mut addresses: Vec<_> = found.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

/// The address to bind for an IP address, an interface or a host name, with or without a port. An error calls
/// the text by its `name`.
pub fn address_to_bind(name: &str, text: &str) -> Result<SocketAddr, Error> {
    let tidy = tidy(text);
    if let Ok(ipv6) = format!("[{}]:0", tidy.trim_matches(['[', ']'])).parse() {
        return Ok(ipv6);
    }
    let (host, port) = tidy.rsplit_once(':').unwrap_or((&tidy, "0"));
    let port = port.parse().map_err(|_| Error::invalid(name, text, "a port is a number from 0 to 65535"))?;
    let of_interface = interfaces().into_iter().find(|(interface, _)| interface.eq_ignore_ascii_case(host));
    let mut address = match of_interface {
        Some((_, address)) => Some(address),
        None => look_up(name, &format!("{host}:0")).unwrap_or_default().first().copied(),
    }
    .ok_or_else(|| Error::invalid(name, text, "it is not an IP address, a known host, or an interface that is up"))?;
    address.set_port(port);
    Ok(address)
}
