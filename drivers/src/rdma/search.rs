//! Finds the ports that a transport can use, and says why it cannot use the others.

use super::place::{Link, Place};
use super::raw::{Adapter, Gid};
use super::shape::Shape;
use super::{Options, Transport, advice};
use flitwire_pkt::frame;
use flitwire_verbs_sys::*;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

/// Amazon's PCI vendor id.
const EFA_VENDOR: u32 = 0x1d0f;

/// A port that can be used, with the address chosen for it.
pub struct Port {
    pub adapter: Arc<Adapter>,
    /// Such as `mlx5_0:1`.
    pub name: String,
    pub number: u8,
    pub gid: Gid,
    pub lid: u16,
    pub link: Link,
    pub shape: Shape,
}

impl Port {
    pub fn place(&self, queue: u32) -> Place {
        Place { gid: self.gid.bytes, lid: self.lid, link: self.link, queue }
    }
}

/// Each port, or each device that has none to show, by name. It fails rather than be empty.
pub fn ports(options: &Options) -> io::Result<Vec<(String, io::Result<Port>)>> {
    let (wanted, wanted_port) = options.device.map(parse_name).transpose()?.unzip();
    let devices = Adapter::open_all(|name| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(name)));
    let devices = devices.map_err(advice::on_listing)?;
    if devices.iter().all(|(_, adapter)| adapter.is_none()) {
        return Err(advice::no_device(wanted, devices.iter().map(|(name, _)| name.as_str())));
    }
    let mut ports = Vec::new();
    for (name, adapter) in devices.into_iter().filter_map(|(name, adapter)| Some((name, adapter?))) {
        match adapter.map_err(advice::on_opening).and_then(|adapter| Device::new(adapter, options.transport)) {
            Ok(device) => {
                let all = 1..=device.attributes.phys_port_cnt.max(1);
                for number in wanted_port.flatten().map_or(all, |port| port..=port) {
                    let name = format!("{name}:{number}");
                    ports.push((name.clone(), device.port(name, number, options)));
                }
            }
            Err(error) => ports.push((name, Err(error))),
        }
    }
    Ok(ports)
}

fn parse_name(text: &str) -> io::Result<(&str, Option<u8>)> {
    let Some((name, port)) = text.split_once(':') else { return Ok((text, None)) };
    let wrong = |_| io::Error::new(io::ErrorKind::InvalidInput, format!("use a name such as mlx5_0:1, not {text:?}"));
    Ok((name.trim(), Some(port.trim().parse().map_err(wrong)?)))
}

fn unusable<T>(reason: impl Into<String>) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::NotFound, reason.into()))
}

/// A device of the right kind.
struct Device {
    adapter: Arc<Adapter>,
    attributes: ibv_device_attr,
    efa: Option<efadv_device_attr>,
}

impl Device {
    fn new(adapter: Adapter, transport: Transport) -> io::Result<Self> {
        let attributes = adapter.attributes()?;
        let efa = match (transport, attributes.vendor_id == EFA_VENDOR) {
            _ if adapter.is_iwarp => return unusable("iWARP has no datagram queue pairs; use `tcp` or `udp`"),
            (Transport::Verbs, true) => return unusable("it is an EFA device; use `efa`"),
            (Transport::Verbs, false) => None,
            (_, true) => Some(adapter.efa_attributes()?),
            (_, false) => return unusable("it is not an EFA device; use `verbs`"),
        };
        Ok(Self { adapter: Arc::new(adapter), attributes, efa })
    }

    fn port(&self, name: String, number: u8, options: &Options) -> io::Result<Port> {
        if !(1..=self.attributes.phys_port_cnt).contains(&number) {
            return unusable(format!("the device's ports are 1 to {}", self.attributes.phys_port_cnt));
        }
        let port = self.adapter.port(number)?;
        match port.state {
            IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => {}
            IBV_PORT_INIT | IBV_PORT_ARMED => return unusable("the port is not active; start a subnet manager"),
            _ => return unusable("the port is down; check its cable, and that its interface is up"),
        }
        let shape = match &self.efa {
            Some(efa) => Shape::efa(options.transport, &self.attributes, &port, efa),
            None => Shape::verbs(&self.attributes, &port),
        };
        if shape.frame < frame::SMALLEST {
            return unusable(format!("its MTU is {}; raise it to {} or more", shape.frame, frame::SMALLEST));
        }
        let is_roce = self.efa.is_none() && u32::from(port.link_layer) == IBV_LINK_LAYER_ETHERNET;
        let gids = if is_roce { self.adapter.gids(number)? } else { vec![self.adapter.first_gid(number)?] };
        let Some(gid) = choose(&gids, options.address) else {
            return unusable(match options.address {
                Some(address) if is_roce => format!("it does not have the address {address} that `bind` names"),
                Some(_) => "it has no IP address for `bind` to name; choose it with `rdma_device` alone".into(),
                None => "it has no address; give its interface one".into(),
            });
        };
        let (link, lid) = match gid.kind {
            _ if self.efa.is_some() => (Link::Efa, 0),
            IBV_GID_TYPE_ROCE_V2 => (Link::RoceV2, 0),
            _ if is_roce => (Link::RoceV1, 0),
            _ if u32::from(port.flags) & IB_UVERBS_QPF_GRH_REQUIRED != 0 => (Link::InfiniBandGlobal, port.lid),
            _ => (Link::InfiniBand, port.lid),
        };
        Ok(Port { adapter: self.adapter.clone(), name, number, gid, lid, link, shape })
    }
}

/// The entry that is most likely to be routed, among those that have the address.
fn choose(gids: &[Gid], address: Option<IpAddr>) -> Option<Gid> {
    let ip = |gid: &Gid| Ipv6Addr::from(gid.bytes);
    let fits = |gid: &&Gid| match address {
        Some(any) if any.is_unspecified() => true,
        Some(address) => ip(gid).to_canonical() == address.to_canonical(),
        None => true,
    };
    let rank = |gid: &&Gid| {
        (gid.kind != IBV_GID_TYPE_ROCE_V2, ip(gid).to_ipv4_mapped().is_none(), ip(gid).is_unicast_link_local())
    };
    gids.iter().filter(|gid| !ip(gid).is_unspecified()).filter(fits).min_by_key(rank).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gid_is_chosen_by_type_and_address() {
        let addresses = ["fe80::1", "2001:db8::1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"];
        let entries = addresses.iter().flat_map(|text| [(text, IBV_GID_TYPE_ROCE_V1), (text, IBV_GID_TYPE_ROCE_V2)]);
        let gid = |(index, (text, kind)): (u8, (&&str, _))| Gid {
            bytes: text.parse::<Ipv6Addr>().unwrap().octets(),
            index,
            kind,
        };
        let table: Vec<_> = (0..).zip(entries).map(gid).collect();
        let chosen = |length, address: &str| choose(&table[..length], address.parse().ok()).map(|gid| gid.index);
        assert_eq!([0, 1, 2, 4, 8].map(|length| chosen(length, "")), [None, Some(0), Some(1), Some(3), Some(5)]);
        let named = ["192.0.2.2", "fe80::1", "0.0.0.0", "192.0.2.3"].map(|address| chosen(8, address));
        assert_eq!(named, [Some(7), Some(1), Some(5), None]);
    }
}
