//! What this machine offers TCP endpoints.

use super::socket;
use crate::Finding;
use crate::interfaces::interfaces;
use rustix::net::{self, sockopt};
use rustix::process::{Resource, getrlimit};
use std::net::SocketAddr;

/// One finding for each interface that is up, at the address that binding it by name would give.
pub fn survey() -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (name, address) in interfaces() {
        if findings.iter().all(|finding| finding.name != name) {
            let cure = "bind another interface, or let this process use TCP";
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

/// The socket never listens, so nothing can reach it.
fn limits(address: SocketAddr) -> rustix::io::Result<Vec<(&'static str, String)>> {
    let file = socket::new_file(address)?;
    net::bind(&file, &address)?;
    let descriptors = getrlimit(Resource::Nofile).current.map_or("unlimited".into(), |most| most.to_string());
    let limits = [
        ("address", Some(address.ip().to_string())),
        ("congestion control", sockopt::tcp_congestion(&file).ok()),
        ("largest send buffer", last_number("ipv4/tcp_wmem")),
        ("largest receive buffer", last_number("ipv4/tcp_rmem")),
        ("queue of callers", last_number("core/somaxconn")),
        ("descriptors, one for each peer", Some(descriptors)),
    ];
    Ok(limits.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

fn last_number(setting: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/sys/net/{setting}")).ok()?.split_whitespace().last().map(String::from)
}
