//! How an endpoint finds its peers, lets them go, and hears what has become of them.

use crate::{Address, Endpoint, Error, PeerEvent, PeerId, Route, interface, secrets};
use flitwire_pkt::Locator;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

/// How often `connect` looks for the listener's answer.
const LOOKUP_PACE: Duration = Duration::from_micros(200);
/// A listener that is there has this long to answer, however short the timeout.
const LEAST_LOOKUP: Duration = Duration::from_millis(10);

/// Meeting peers.
impl Endpoint {
    /// Makes `address` a peer, which may be this endpoint itself. Inserting it again gives the same id, unless the
    /// peer has been lost. The other side need not insert this one, and nothing is sent until the peer is used.
    pub fn insert(&mut self, address: &Address) -> Result<PeerId, Error> {
        if let (Some(Route::Remote), Some(locator)) = (Route::between(self.engine.address(), address), address.locator)
        {
            self.check_route(locator)?;
        }
        Ok(self.engine.own()?.insert(address)?)
    }

    /// Finds the endpoint that [listens](crate::Builder::listen) at `host_port` with `secret`, and makes it a peer. It polls
    /// until that answers or `connect_timeout` has passed, and then uses shared memory if the two can.
    pub fn connect(&mut self, host_port: &str, secret: &str) -> Result<PeerId, Error> {
        let secret = secrets::from_phrase(secret)?;
        let routed = interface::resolve("the listener", host_port)?
            .into_iter()
            .map(|to| self.check_route(to.into()).map(|()| to));
        let listener =
            routed.reduce(Result::or).unwrap_or(Err(Error::invalid("the listener", host_port, "no address")))?;
        let (start, timeout) = (Instant::now(), self.settings.connect_timeout);
        let found = loop {
            if let Some(address) = self.engine.look_up(&listener.into(), &secret) {
                break address;
            }
            if start.elapsed() > timeout.max(LEAST_LOOKUP) {
                let cure = "check the listener and its secret";
                return Err(Error::NoRoute(
                    format!("nothing at {listener} answered within {timeout:?}; {cure}").into(),
                ));
            }
            thread::sleep(LOOKUP_PACE);
            self.progress();
        };
        let peer = self.insert(&found)?;
        self.engine.own()?.connect(peer)?;
        Ok(peer)
    }

    fn check_route(&self, to: Locator) -> Result<(), Error> {
        self.engine.check()?;
        let link = self.engine.remote().ok_or(flitwire_core::Error::NoRoute)?;
        link.check_route(&to).map_err(|error| {
            if !self.engine.address().medium.is_ip() {
                return Error::NoRoute(format!("the peer cannot be reached: {error}").into());
            }
            let (from, to) = (SocketAddr::from(link.locator()).ip(), SocketAddr::from(to));
            let cure = "`bind` or FLITWIRE_BIND chooses the interface";
            Error::NoRoute(format!("{to} cannot be reached from {from} ({error}); {cure}").into())
        })
    }

    /// Forgets a peer, and the messages from it that no receive has taken. What was injected, or sent and completed,
    /// is still delivered as this endpoint polls; all other operations with the peer fail.
    pub fn remove(&mut self, peer: PeerId) -> Result<(), Error> {
        Ok(self.engine.own()?.remove(peer)?)
    }

    /// Undoes [`insert`](Self::insert), and unlike [`remove`](Self::remove) leaves any connection as it is. The peer is
    /// then like one that called in: its place in the table is free for another once it has gone.
    pub fn release(&mut self, peer: PeerId) -> Result<(), Error> {
        Ok(self.engine.own()?.release(peer)?)
    }

    /// How a peer is reached.
    pub fn route(&self, peer: PeerId) -> Result<Route, Error> {
        Ok(self.engine.route(peer)?)
    }

    /// A peer's address.
    pub fn peer_address(&self, peer: PeerId) -> Result<Address, Error> {
        Ok(*self.engine.peer_address(peer)?)
    }

    /// [`Error::PeerLost`] once polling has shown that a peer is gone. Messages that it sent can still be received.
    pub fn peer_status(&self, peer: PeerId) -> Result<(), Error> {
        self.engine.check()?;
        Ok(self.engine.peer_status(peer)?)
    }

    /// The oldest news of a peer that polling has brought. Each peer's comes in order, and its loss comes only once
    /// its operations have ended. Nothing piles up in a program that never asks.
    pub fn next_event(&mut self) -> Option<PeerEvent> {
        self.engine.own().ok()?.next_event()
    }
}
