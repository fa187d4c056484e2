//! Addresses that are only a host and a port: where to bind, or where a peer listens.
//!
//! A real address holds its endpoint's secret, which a host and port cannot give. So programs that meet in that way
//! need a phrase in common, with which the listener is asked for its address.

use crate::errno::{Result, invalid};
use crate::settings::Settings;
use flitwire::{Address, Local};
use flitwire_pkt::{Instance, Medium, Secret};
use std::net::SocketAddr;

const NOBODY: Instance = Instance(0);

pub fn address_of(socket: SocketAddr) -> Address {
    let locator = Some(socket.into());
    Address { instance: NOBODY, context: 0, secret: Secret([0; 16]), host: None, locator, medium: Medium::Udp }
}

/// Reads that back, or the same from any address on an IP network.
pub fn socket_of(address: &Address) -> Option<SocketAddr> {
    address.locator.filter(|_| address.medium.is_ip()).map(SocketAddr::from)
}

/// A real address as it is, or else that of the endpoint which listens there, once it has answered.
pub fn resolve(settings: &Settings, address: Address) -> Result<Address> {
    let Some(socket) = socket_of(&address).filter(|_| address.instance == NOBODY) else { return Ok(address) };
    let Some(secret) = &settings.secret else {
        let cure = "set FI_FLITWIRE_SECRET to the same phrase on both sides, or insert the address from its fi_getname";
        return Err(invalid(format_args!("to reach the peer at {socket}, {cure}")));
    };
    let asker = settings.builder.clone().local(Local::Off).max_peers(1).max_operations(1);
    let (asker, listener) = asker.connect(&socket.to_string(), secret)?;
    Ok(asker.peer_address(listener)?)
}
