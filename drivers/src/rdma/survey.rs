//! Reports on each RDMA port. It really opens each one, so a lack of privilege or locked memory shows too.

use super::search::{self, Port};
use super::{Options, Transport, open};
use crate::Finding;
use flitwire_core::link::CopyWay;
use flitwire_hugepages::Policy;
use std::io;

/// What there is for the `verbs` device.
pub fn survey_verbs() -> Vec<Finding> {
    survey(Transport::Verbs)
}

/// What there is for the `efa` device.
pub fn survey_efa() -> Vec<Finding> {
    survey(Transport::Efa)
}

fn survey(transport: Transport) -> Vec<Finding> {
    let finding = |(name, port): (String, io::Result<Port>)| Finding {
        name,
        outcome: port.and_then(limits).map_err(|error| error.to_string()),
    };
    let ports = search::ports(&Options { transport, device: None, address: None, pages: Policy::Off });
    ports.unwrap_or_else(|error| vec![(String::new(), Err(error))]).into_iter().map(finding).collect()
}

fn limits(port: Port) -> io::Result<Vec<(&'static str, String)>> {
    let (place, shape, gid, locked) = (port.place(0), port.shape, port.gid, open::locked_bytes(&port));
    let device = open::on_port(port, Policy::Off, 1)?.remove(0);
    let mut limits = vec![
        ("network", place.network().into()),
        ("address", format!("{place}, GID {}", gid.index)),
        ("frame", format!("{} bytes", shape.frame)),
        ("inline", format!("{} bytes", device.pair.inline)),
        ("queues", format!("{} sends, {} receives", shape.sends, shape.receives)),
        ("locked memory", format!("{} KiB for each context", locked.div_ceil(1024))),
        ("wake-up", if device.pair.completions.signal().is_some() { "by interrupt" } else { "by timer" }.into()),
    ];
    if shape.transport == Transport::Efa {
        let longest = |way| match shape.longest_copy(way) {
            0 => "emulated".into(),
            bytes => format!("{} KiB at a time", bytes / 1024),
        };
        limits.extend([("RDMA read", longest(CopyWay::Read)), ("RDMA write", longest(CopyWay::Write))]);
        let fork = if device.port.adapter.is_fork_safe() { "safe" } else { "may corrupt long transfers" };
        limits.push(("fork", fork.into()));
    }
    Ok(limits)
}
