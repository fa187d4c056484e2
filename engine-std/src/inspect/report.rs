//! A report, and how it is taken item by item so that an endpoint can write one without allocating.

use super::{Name, Packet, PeerFigures, PostedReceive, Totals, Transfer, Unmatched};
use crate::clock::Monotonic;
use crate::placed::Placed;
use crate::settings::Settings;
use crate::{Counter, Route, Statistics};
use flitwire_core::inspect::{Effort, Entry};
use flitwire_core::network::Clock;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

/// All that is known of one endpoint at one moment. Each context has its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The endpoint as a whole.
    pub endpoint: EndpointFigures,
    /// Its peers, by their numbers.
    pub peers: Vec<PeerFigures>,
    /// The first of the sends, accesses and matched receives that have not ended, peer by peer.
    pub transfers: Vec<Transfer>,
    /// The earliest receives that wait for a message.
    pub posted: Vec<PostedReceive>,
    /// The earliest messages that wait for a receive.
    pub unmatched: Vec<Unmatched>,
    /// The latest packets, oldest first for each peer and way.
    pub packets: Vec<Packet>,
}

/// The figures that are not for any one peer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EndpointFigures {
    /// What its peers' reports call it.
    pub name: Name,
    /// Its number among the contexts of a scalable endpoint.
    pub context: u16,
    /// When the report was taken, in nanoseconds on `CLOCK_MONOTONIC`.
    pub taken_at_ns: u64,
    /// The size of the smallest pages under its rings; `None` if `local` is off.
    pub ring_page_size: Option<u64>,
    /// Its network device as the setting `remote` names it, or `custom`.
    pub network: heapless::String<8>,
    /// Where that is bound, if it has ports.
    pub socket: Option<SocketAddr>,
    /// Why it is not working, if it has stalled or stopped.
    pub network_failure: Option<String>,
    /// How many peers it has, whether or not they are all in the report.
    pub peer_count: u64,
    /// The whole length of each list.
    pub totals: Totals,
    /// The successes of [`Counter::Read`] and [`Counter::Write`], which take in those on mapped regions.
    pub accesses: u64,
    /// Counts of the unusual.
    pub statistics: Statistics,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Item {
    Peer(PeerFigures),
    Entry(Entry),
}

impl Report {
    pub(super) fn new(endpoint: EndpointFigures) -> Self {
        let (peers, transfers, posted, unmatched, packets) = Default::default();
        Self { endpoint, peers, transfers, posted, unmatched, packets }
    }

    pub(super) fn add(&mut self, item: Item) {
        match item {
            Item::Peer(peer) => self.peers.push(peer),
            Item::Entry(Entry::Transfer(transfer)) => self.transfers.push(transfer),
            Item::Entry(Entry::Posted(receive)) => self.posted.push(receive),
            Item::Entry(Entry::Unmatched(message)) => self.unmatched.push(message),
            Item::Entry(Entry::Packet(packet)) => self.packets.push(packet),
        }
    }

    /// The name of the device by which a peer is reached: `shm`, the [network](EndpointFigures::network), or `self`.
    pub fn device_of(&self, peer: &PeerFigures) -> &str {
        match peer.route {
            Route::Own => "self",
            Route::Local => "shm",
            Route::Remote => &self.endpoint.network,
        }
    }
}

/// How much goes into a report.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub effort: Effort,
    pub peers: usize,
    /// The most entries of each list. With none there are no packets either.
    pub depth: usize,
}

impl Extent {
    pub fn all_peers(depth: usize) -> Self {
        Self { effort: Effort::Full, peers: usize::MAX, depth }
    }
}

/// The parts of an endpoint that a report is about.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub engine: &'a Placed,
    pub settings: &'a Settings,
}

impl Subject<'_> {
    pub fn report(self, depth: usize) -> Report {
        let mut report = Report::new(self.figures());
        self.items(Extent::all_peers(depth), &mut |item| report.add(item));
        report
    }

    pub(super) fn figures(self) -> EndpointFigures {
        let Self { engine, settings } = self;
        let network = if settings.has_own_device { "custom" } else { settings.remote.name() };
        let accesses = engine.count(Counter::Read) + engine.count(Counter::Write);
        EndpointFigures {
            name: Name::of(engine.address()),
            context: engine.address().context,
            taken_at_ns: Monotonic.now(),
            ring_page_size: engine.local().and_then(|shm| shm.pages()).map(|pages| pages.size() as u64),
            network: network.try_into().unwrap_or_default(),
            socket: engine.socket_address(),
            network_failure: engine.remote().and_then(|link| link.status().err()).map(|error| error.to_string()),
            peer_count: engine.peer_count() as u64,
            totals: engine.totals(),
            accesses: accesses.successes,
            statistics: engine.statistics(),
        }
    }

    pub(super) fn items(self, extent: Extent, take: &mut dyn FnMut(Item)) {
        self.engine.peer_figures(extent.effort).take(extent.peers).for_each(|peer| take(Item::Peer(peer)));
        if extent.depth > 0 {
            self.engine.entries(extent.depth, &mut |entry| take(Item::Entry(entry)));
        }
    }
}
