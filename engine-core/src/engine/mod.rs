//! Wires the transfer protocols to the links.

use crate::link::{Link, Statistics};
use crate::loopback::Loopback;
use crate::memory::Arena;
use crate::network::{Clock, Device, Network};
use crate::peers::Status;
use crate::transfer::Transfers;
use crate::{Buffer, Error, Limits, PeerEvent, PeerId, Route, SendOptions, Service};
use flitwire_pkt::{Address, Locator, Secret};

/// Runs `$body` with `$link` bound to the link for `$route`. It is a macro so that each link's code is inlined.
macro_rules! on_link {
    ($engine:expr, $route:expr, |$link:ident| $body:expr) => {
        match ($route, &mut $engine.links.local, &mut $engine.links.remote) {
            (Route::Local, Some($link), _) => $body,
            (Route::Remote, _, Some($link)) => $body,
            _ => {
                let $link = &mut $engine.links.loopback;
                $body
            }
        }
    };
}

mod inspect;
mod messages;
mod progress;
mod remote_memory;

/// One context of an endpoint: its peers, its queues and its links. `L` reaches peers on this host and `R` the rest.
///
/// Nothing moves unless [`poll`](Self::poll) is called, and [`tend`](Self::tend) every few milliseconds.
pub struct Engine<'m, L: Link, R: Link, B: Buffer> {
    transfers: Transfers<'m, B>,
    links: Links<'m, L, R>,
}

struct Links<'m, L, R> {
    local: Option<L>,
    remote: Option<R>,
    loopback: Loopback<'m>,
    /// How many polls have found the network quiet.
    quiet_polls: u32,
}

impl<'m, L: Link, R: Link, B: Buffer> Engine<'m, L, R, B> {
    /// An engine that is known to its peers as `address`.
    ///
    /// # Panics
    /// Unless the address has a host just when there is a `local` link, and a locator just when there is a `remote`.
    pub fn new(
        arena: &mut Arena<'m>,
        limits: &Limits,
        address: &Address,
        local: Option<L>,
        remote: Option<R>,
    ) -> Result<Self, Error> {
        assert_eq!((address.host.is_some(), address.locator.is_some()), (local.is_some(), remote.is_some()));
        limits.check()?;
        let (transfers, loopback) = (Transfers::new(arena, limits, address), Loopback::new(arena));
        arena.check()?;
        Ok(Self { transfers, links: Links { local, remote, loopback, quiet_polls: 0 } })
    }

    /// How much of an arena [`new`](Self::new) takes.
    pub fn memory_needed(limits: &Limits, address: &Address) -> Result<usize, Error> {
        limits.check()?;
        Ok(Arena::measure(|arena| drop((Transfers::<B>::new(arena, limits, address), Loopback::new(arena)))))
    }

    /// Sets what is promised for the messages that this engine sends, and the options of operations that are given
    /// none. Call it before the first send.
    pub fn configure(&mut self, service: Service, defaults: SendOptions) {
        self.transfers.configure(service, defaults);
    }

    /// What peers need to reach this engine.
    pub fn address(&self) -> &Address {
        self.transfers.address()
    }

    /// Adds a peer, or finds it if it is there. The connection is made on first use.
    pub fn insert(&mut self, address: &Address) -> Result<PeerId, Error> {
        self.transfers.insert(address)
    }

    /// Starts to connect to a peer ahead of its first use.
    pub fn connect(&mut self, peer: PeerId) -> Result<(), Error> {
        on_link!(self, self.route(peer)?, |link| self.transfers.connect(link, peer.slot))
    }

    /// Forgets a peer and the messages from it that no receive has taken. What was injected, or sent and completed,
    /// is still delivered; all other operations with the peer fail.
    pub fn remove(&mut self, peer: PeerId) -> Result<(), Error> {
        on_link!(self, self.route(peer)?, |link| self.transfers.remove(link, peer.slot));
        Ok(())
    }

    /// Undoes [`insert`](Self::insert) and leaves any connection as it is. The peer is then like one that called in:
    /// its slot is free for another once it has gone.
    pub fn release(&mut self, peer: PeerId) -> Result<(), Error> {
        if self.transfers.peers.get(peer)?.status == Status::Unconnected {
            return self.remove(peer);
        }
        self.transfers.peers[peer.slot].is_inserted = false;
        Ok(())
    }

    /// How a peer is reached.
    #[inline(always)]
    pub fn route(&self, peer: PeerId) -> Result<Route, Error> {
        self.transfers.peers.get(peer).map(|peer| peer.route)
    }

    /// A peer's address.
    pub fn peer_address(&self, peer: PeerId) -> Result<&Address, Error> {
        self.transfers.peers.get(peer).map(|peer| &peer.address)
    }

    /// An error once a peer is known to be lost.
    pub fn peer_status(&self, peer: PeerId) -> Result<(), Error> {
        self.transfers.peers.get(peer)?.check()
    }

    /// The oldest news of a peer that has not been read.
    pub fn next_event(&mut self) -> Option<PeerEvent> {
        self.transfers.next_event()
    }

    /// Whether dropping the engine now would cut no transfer short. If not, polling gets it there.
    pub fn settle(&mut self) -> bool {
        let mut is_settled = true;
        for slot in self.transfers.peers.slots() {
            is_settled &= on_link!(self, self.transfers.peers[slot].route, |link| self.transfers.settle(link, slot));
        }
        is_settled
    }

    /// Counts of the unusual.
    pub fn statistics(&self) -> Statistics {
        let links = [self.links.local.as_ref().map(L::statistics), self.links.remote.as_ref().map(R::statistics)];
        links.into_iter().flatten().fold(self.transfers.statistics, |sum, link| sum + link)
    }

    /// The link to peers on other hosts.
    pub fn remote(&self) -> Option<&R> {
        self.links.remote.as_ref()
    }

    /// The link to peers on this host.
    pub fn local(&self) -> Option<&L> {
        self.links.local.as_ref()
    }

    /// The same, for what the link offers beyond [`Link`].
    ///
    /// # Safety
    /// The link must not be replaced or disconnected through this. The engine learns from its own call of
    /// [`Link::disconnect`] whether a peer may still be writing to a buffer.
    #[allow(unsafe_code)]
    pub unsafe fn local_mut(&mut self) -> Option<&mut L> {
        self.links.local.as_mut()
    }

    /// Likewise for the link to other hosts.
    ///
    /// # Safety
    /// As for [`local_mut`](Self::local_mut).
    #[allow(unsafe_code)]
    pub unsafe fn remote_mut(&mut self) -> Option<&mut R> {
        self.links.remote.as_mut()
    }
}

impl<L: Link, D: Device, C: Clock, B: Buffer> Engine<'_, L, Network<'_, D, C>, B> {
    /// Asks the endpoint at `locator` for its address, and gives it once that endpoint has shown that it knows
    /// `secret` too. Call it between polls until it does; it repeats the question at its own pace.
    pub fn look_up(&mut self, locator: &Locator, secret: &Secret) -> Option<Address> {
        self.links.remote.as_mut()?.look_up(locator, secret)
    }
}

impl<L: Link, R: Link, B: Buffer> Drop for Engine<'_, L, R, B> {
    /// The links have to let go of the operations' buffers before those are freed.
    fn drop(&mut self) {
        for slot in self.transfers.peers.slots() {
            on_link!(self, self.transfers.peers[slot].route, |link| self.transfers.abandon(link, slot));
        }
    }
}
