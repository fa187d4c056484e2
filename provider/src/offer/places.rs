//! Where an endpoint can be opened: the interfaces or RDMA devices that the settings and the hints allow.

use super::Info;
use crate::abi::log;
use crate::errno::{Result, invalid, refusal};
use crate::meeting::{address_of, socket_of};
use crate::settings::Settings;
use flitwire::{Address, Remote, address_to_bind};
use flitwire_drivers::interfaces::interfaces;
use flitwire_drivers::{Finding, rdma, udp, xdp};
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
    /// A peer that is to be reached.
    Towards {
        node: &'a str,
        service: Option<&'a str>,
    },
}

pub(super) struct Place {
    pub name: String,
    pub socket: Option<SocketAddr>,
}

impl<'a> Wanted<'a> {
    /// A service with no node is on this host, as it is for `getaddrinfo`.
    pub fn towards(node: Option<&'a str>, service: Option<&'a str>) -> Self {
        node.or(service.and(Some("127.0.0.1"))).map_or(Self::Anywhere, |node| Self::Towards { node, service })
    }

    /// The peer that is named, by its address as text or by a host and port.
    pub fn destination(self) -> Result<Option<Address>> {
        let Self::Towards { node, service } = self else { return Ok(None) };
        if node.trim().to_lowercase().starts_with("flitwire:") {
            return node.parse().map(Some).map_err(invalid);
        }
        let mut socket = address_to_bind("the node", node)?;
        socket.set_port(service.map_or(Ok(socket.port()), parse_port)?);
        Ok(Some(address_of(socket)))
    }
}

fn parse_port(service: &str) -> Result<u16> {
    service.trim().parse().map_err(|_| invalid(format_args!("the service is {service:?}: use a port from 0 to 65535")))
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
    let named = match (wanted, hints.source.as_ref().and_then(socket_of), &settings.bind) {
        (Wanted::At { node: Some(node), .. }, ..) => Some(address_to_bind("the node", node)?),
        (_, Some(socket), _) => Some(socket),
        (_, _, Some(bind)) => Some(address_to_bind(&bind.name, &bind.value)?),
        _ => None,
    };
    let port = match wanted {
        Wanted::At { service: Some(service), .. } => parse_port(service)?,
        _ => named.map_or(0, |named| named.port()),
    };
    let peer = hints.destination.as_ref().and_then(socket_of);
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
