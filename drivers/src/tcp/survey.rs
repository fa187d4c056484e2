//! What this machine offers TCP endpoints.

use super::socket;
use crate::{Finding, interfaces, machine};
use rustix::net::{self, sockopt};
use std::net::SocketAddr;

/// One finding for each interface that is up.
pub fn survey() -> Vec<Finding> {
    interfaces::survey("TCP", limits)
}

/// The socket never listens, so nothing can reach it.
fn limits(address: SocketAddr) -> std::io::Result<Vec<(&'static str, String)>> {
    let file = socket::new_file(address)?;
    net::bind(&file, &address)?;
    let descriptors = machine::descriptors();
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
