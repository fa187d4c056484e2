//! Opens the endpoint and brings the two sides together, in each of the four ways.

use anyhow::{Context, Result};
use flitwire::{Builder, Endpoint, Local};

use super::args::Args;
use super::child::{self, Child};
use super::cores::Cores;
use super::link::Link;
use super::plan::Device;
use crate::note;

pub fn start_child(args: &Args, cores: Cores) -> Result<Link> {
    // Opening first reports a bad setting once, rather than from both processes.
    let mut endpoint = builder(args).open().context("cannot open an endpoint")?;
    let mut arguments = vec!["perf".into(), args.test.to_string(), "--child".into(), format!("--cores={cores}")];
    arguments.extend(args.device.map(|device| format!("--device={device}")));
    let mut child = Child::spawn(&arguments)?;
    let address = child.trade(endpoint.address())?;
    let peer = endpoint.insert(&address).context("cannot reach the other side")?;
    Ok(Link::new(endpoint, peer, Some(child)))
}

pub fn join_parent(args: &Args) -> Result<Endpoint> {
    let mut endpoint = builder(args).open().context("cannot open an endpoint")?;
    let address = child::trade_with_parent(endpoint.address())?;
    endpoint.insert(&address).context("cannot reach the other side")?;
    Ok(endpoint)
}

pub fn connect(args: &Args, host_port: &str) -> Result<Link> {
    let connected = builder(args).connect(host_port, secret(args)?);
    let (endpoint, peer) = connected.with_context(|| format!("cannot connect to {host_port}"))?;
    Ok(Link::new(endpoint, peer, None))
}

pub fn listen(args: &Args, host_port: &str) -> Result<Endpoint> {
    let listening = builder(args).listen(host_port, secret(args)?);
    let endpoint = listening.with_context(|| format!("cannot listen on {host_port}"))?;
    note(format_args!("listening on {host_port}; the side that connects prints the results"));
    Ok(endpoint)
}

/// Changes no more than the arguments require, so that the figures are those of the default settings.
fn builder(args: &Args) -> Builder {
    match args.device.map(Device::remote) {
        None => Endpoint::builder(),
        Some(None) => Endpoint::builder().local(Local::Shm),
        Some(Some(remote)) => Endpoint::builder().local(Local::Off).remote(remote),
    }
}

fn secret(args: &Args) -> Result<&str> {
    let secret = args.secret.as_deref().filter(|secret| !secret.is_empty());
    secret.context("both sides need the same secret, not an empty one: give --secret or set FLITWIRE_SECRET")
}
