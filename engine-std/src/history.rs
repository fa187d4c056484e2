//! The latest records that crossed the network. A ring in shared memory keeps its own, but a device forgets them.

use flitwire_core::Cause;
use flitwire_core::inspect::{Packet, Way};
use flitwire_core::link::{Handler, Slot, Ticket};
use flitwire_pkt::Address;
use flitwire_pkt::record::{Head, Kind};

/// For all peers together. It is few enough to stay in the nearest cache.
const KEPT: usize = 64;
/// Marks an entry as received. No slot has this bit.
const RECEIVED: u32 = 1 << 31;
const NOBODY: u32 = u32::MAX;

pub(crate) struct History {
    /// The peer's slot, and the way.
    peers: [u32; KEPT],
    heads: [Head; KEPT],
    next: usize,
}

impl History {
    pub fn new() -> Self {
        Self { peers: [NOBODY; KEPT], heads: [Head::MORE; KEPT], next: 0 }
    }

    /// The rest of a long message is left out, or it would push out all else.
    #[inline(always)]
    fn note(&mut self, peer: u32, head: Head) {
        if head.kind() != Kind::MORE {
            let place = self.next % KEPT;
            (self.peers[place], self.heads[place], self.next) = (peer, head, place + 1);
        }
    }

    #[inline(always)]
    pub fn note_sent(&mut self, peer: Slot, head: Head) {
        self.note(peer.0, head);
    }

    /// Its slot may go to another peer.
    pub fn forget(&mut self, peer: Slot) {
        self.peers.iter_mut().filter(|noted| **noted & !RECEIVED == peer.0).for_each(|noted| *noted = NOBODY);
    }

    /// Oldest first.
    pub fn packets(&self) -> impl Iterator<Item = Packet> {
        let entries = (self.next..self.next + KEPT).map(|place| (self.peers[place % KEPT], self.heads[place % KEPT]));
        entries.filter(|&(peer, _)| peer != NOBODY).map(|(peer, head)| {
            let way = if peer & RECEIVED == 0 { Way::Sent } else { Way::Received };
            Packet::new(Slot(peer & !RECEIVED), way, head)
        })
    }
}

/// Notes what arrives, on its way to the engine.
pub(crate) struct Noting<'a, H> {
    pub history: &'a mut History,
    pub engine: &'a mut H,
}

/// A method that was left to its default here would never reach the engine.
#[deny(clippy::missing_trait_methods)]
impl<H: Handler> Handler for Noting<'_, H> {
    #[inline(always)]
    fn record(&mut self, peer: Slot, head: Head, body: &[u8]) {
        self.history.note(peer.0 | RECEIVED, head);
        self.engine.record(peer, head, body);
    }

    /// Only the first is noted, so that the cost is for each packet and not each message.
    #[inline(always)]
    fn records(&mut self, peer: Slot, records: &[u8]) {
        if let Some((head, ..)) = Head::split(records) {
            self.history.note(peer.0 | RECEIVED, head);
        }
        self.engine.records(peer, records);
    }

    fn landing(&mut self, peer: Slot) -> Option<&mut [u8]> {
        self.engine.landing(peer)
    }

    fn landed(&mut self, peer: Slot, count: usize) {
        self.engine.landed(peer, count);
    }

    fn admit(&mut self, address: &Address) -> Option<Slot> {
        self.engine.admit(address)
    }

    fn lost(&mut self, peer: Slot, cause: Cause) {
        self.engine.lost(peer, cause);
    }

    fn narrowed(&mut self, peer: Slot, frame_size: usize) {
        self.engine.narrowed(peer, frame_size);
    }

    fn offered(&self, peer: Slot, ticket: Ticket) -> Option<&[u8]> {
        self.engine.offered(peer, ticket)
    }
}
