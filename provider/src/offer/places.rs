//! Where an endpoint can be opened: the interfaces or RDMA devices that the settings and the hints allow.

use super::Info;
use crate::abi::log;
use crate::errno::{Result, refusal};
use crate::settings::Settings;
use flitwire::{Address, Remote, address_to_bind};
use flitwire_drivers::interfaces::interfaces;
use flitwire_drivers::{Finding, rdma, udp, xdp};
use flitwire_pkt::{Instance, Medium, Secret};
use std::net::SocketAddr;

/// The node and the service of `fi_getinfo`.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Anywhere,
    /// With `FI_SOURCE`: the place to be at.
    At {
        node: Option<&'a str>,
        service: Option<&'a str>,
    },
    /// A host that is to be reached.
    Towards(&'a str),
}

pub struct Place {
    pub name: String,
    socket: Option<SocketAddr>,
}

impl Place {
    /// An address that says only where to bind.
    pub(super) fn source(&self) -> Option<Address> {
        let (instance, secret, locator) = (Instance(0), Secret([0; 16]), Some(self.socket?.into()));
        Some(Address { instance, context: 0, secret, host: None, locator, medium: Medium::Udp })
    }

    /// Reads that back, or the same from any address on an IP network.
    pub fn socket_of(address: &Address) -> Option<SocketAddr> {
        address.locator.filter(|_| address.medium.is_ip()).map(SocketAddr::from)
    }
}

/// The best come first, and loopback last.
pub(super) fn find(settings: &Settings, hints: &Info, wanted: Wanted) -> Result<Vec<Place>> {
    let (source, port) = source(settings, hints, wanted)?;
    let mut interfaces = interfaces();
    interfaces.sort_by_key(|(_, socket)| socket.ip().is_loopback());
    if let Some(source) = source.filter(|source| !source.ip().is_unspecified()) {
        let has_source =
            |own: &SocketAddr| own.ip() == source.ip() || own.ip().is_loopback() && source.ip().is_loopback();
        let Some((name, _)) = interfaces.into_iter().find(|(_, own)| has_source(own)) else {
            return Err(refusal(
                libc::ENODATA,
                format_args!("no interface that is up has the address {}", source.ip()),
            ));
        };
        interfaces = vec![(name, source)];
    }
    let mut places: Vec<Place> = Vec::new();
    for (name, mut socket) in interfaces {
        socket.set_port(port);
        if places.iter().all(|place| place.name != name) {
            places.push(Place { name, socket: Some(socket) });
        }
    }
    Ok(match settings.remote {
        Remote::Off => vec![Place { name: "shm".into(), socket: None }],
        Remote::Xdp => {
            let usable = usable(xdp::survey());
            places.into_iter().filter(|place| usable.contains(&place.name)).collect()
        }
        Remote::Verbs | Remote::Efa => {
            let found = if settings.remote == Remote::Efa { rdma::survey_efa() } else { rdma::survey_verbs() };
            let is_chosen = |name: &String| {
                let forms = [name, name.split(':').next().unwrap_or(name)];
                settings
                    .rdma_device
                    .as_ref()
                    .is_none_or(|chosen| forms.iter().any(|form| form.eq_ignore_ascii_case(chosen)))
            };
            let socket = source.filter(|source| !source.ip().is_unspecified() && !source.ip().is_loopback());
            usable(found).into_iter().filter(is_chosen).map(|name| Place { name, socket }).collect()
        }
        _ => places,
    })
}

/// The address that has been chosen, if any has, and the port. The program's choice comes before the variable's.
fn source(settings: &Settings, hints: &Info, wanted: Wanted) -> Result<(Option<SocketAddr>, u16)> {
    let named = match (wanted, hints.source.as_ref().and_then(Place::socket_of), &settings.bind) {
        (Wanted::At { node: Some(node), .. }, ..) => Some(address_to_bind("the node", node)?),
        (_, Some(socket), _) => Some(socket),
        (_, _, Some(bind)) => Some(address_to_bind(&bind.name, &bind.value)?),
        _ => None,
    };
    let port = match wanted {
        Wanted::At { service: Some(service), .. } => (service.trim().parse()).map_err(|_| {
            refusal(libc::ENODATA, format_args!("the service is {service:?}: use a port from 0 to 65535"))
        })?,
        _ => named.map_or(0, |named| named.port()),
    };
    let peer = match wanted {
        Wanted::Towards(node) => Some(address_to_bind("the node", node)?),
        _ => hints.destination.as_ref().and_then(Place::socket_of),
    };
    let routed = peer.filter(|_| named.is_none()).map(|mut peer| {
        peer.set_port(peer.port().max(1));
        udp::source_for(peer)
    });
    Ok((named.or(routed.transpose()?), port))
}

fn usable(findings: Vec<Finding>) -> Vec<String> {
    let name =
        |Finding { name, outcome }| outcome.map_err(|why| log::info(format_args!("{name} {why}"))).ok().and(Some(name));
    findings.into_iter().filter_map(name).collect()
}
