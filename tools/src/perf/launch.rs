//! Opens the endpoint and brings the two sides together, in each of the four ways.

use std::time::Duration;

use anyhow::{Context, Result};
use flitwire::{Address, Builder, Endpoint, Error, Filter, Label, Local, PeerId, SendOptions, Token};

use super::args::Args;
use super::child::{self, Child};
use super::cores::Cores;
use super::link::{Link, PATIENCE};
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
    let own = open_if_portless(args)?;
    let connected = meeting_builder(args).connect(host_port, secret(args)?);
    let (mut endpoint, peer) = connected.with_context(|| format!("cannot connect to {host_port}"))?;
    let Some(mut own) = own else { return Ok(Link::new(endpoint, peer, None)) };
    say_address(&mut endpoint, peer, &own)?;
    let (_, address) = hear_address(&mut endpoint, PATIENCE)?;
    let peer = own.insert(&address).context("cannot reach the other side")?;
    Ok(Link::new(own, peer, None))
}

pub fn listen(args: &Args, host_port: &str) -> Result<Endpoint> {
    let own = open_if_portless(args)?;
    let listening = meeting_builder(args).listen(host_port, secret(args)?);
    let mut endpoint = listening.with_context(|| format!("cannot listen on {host_port}"))?;
    note(format_args!("listening on {host_port}; the side that connects prints the results"));
    let Some(mut own) = own else { return Ok(endpoint) };
    let (peer, address) = hear_address(&mut endpoint, Duration::MAX)?;
    say_address(&mut endpoint, peer, &own)?;
    own.insert(&address).context("cannot reach the other side")?;
    Ok(own)
}

/// Two sides on a device with no ports meet over UDP, and trade their addresses there.
fn is_portless(args: &Args) -> bool {
    args.device.and_then(Device::remote).is_some_and(|remote| !remote.has_ports())
}

fn open_if_portless(args: &Args) -> Result<Option<Endpoint>> {
    is_portless(args).then(|| builder(args).open()).transpose().context("cannot open an endpoint")
}

fn meeting_builder(args: &Args) -> Builder {
    if is_portless(args) { Endpoint::builder() } else { builder(args) }
}

fn say_address(meeting: &mut Endpoint, peer: PeerId, own: &Endpoint) -> Result<(), Error> {
    let options = SendOptions::default().silent();
    Ok(meeting.send_with(peer, Label::Untagged, own.address().to_string(), Token(0), options)?)
}

fn hear_address(meeting: &mut Endpoint, timeout: Duration) -> Result<(PeerId, Address)> {
    meeting.receive(Filter::untagged(), [0; 256], Token(0)).map_err(Error::from)?;
    let heard = meeting.wait(timeout).context("the other side gave no address; use the same --device on both")?;
    Ok((heard.peer, str::from_utf8(heard.message()?)?.parse()?))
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
