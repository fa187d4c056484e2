//! Wires the transfer protocols to the links.

use crate::link::{Activity, Link, Portion, Slot, Statistics};
use crate::loopback::Loopback;
use crate::memory::{Arena, WorkList};
use crate::network::{Clock, Device, Network};
use crate::transfer::{SHORT, Transfers, message_head};
use crate::{Arrival, Buffer, Claim, Completion, Error, Filter, InjectOptions, Label, Limits, PeerEvent, PeerId};
use crate::{Limit, Place, Refused, RemoteKey, Rights, Route, SendOptions, Token, Verb};
use flitwire_pkt::{Address, Locator, Secret};

/// While shared memory is busy and the network quiet, the network gets one poll in this many.
const QUIET_STRIDE: u32 = 1024;

/// Runs `$body` with `$link` bound to the link for `$route`. It is a macro so that each link's code is inlined.
macro_rules! on_link {
    ($engine:expr, $route:expr, |$link:ident| $body:expr) => {
        match ($route, &mut $engine.local, &mut $engine.remote) {
            (Route::Local, Some($link), _) => $body,
            (Route::Remote, _, Some($link)) => $body,
            _ => {
                let $link = &mut $engine.loopback;
                $body
            }
        }
    };
}

/// One context of an endpoint: its peers, its queues and its links. `L` reaches peers on this host and `R` the rest.
///
/// Nothing moves unless [`poll`](Self::poll) is called, and [`tend`](Self::tend) every few milliseconds.
pub struct Engine<'m, L: Link, R: Link, B: Buffer> {
    transfers: Transfers<'m, B>,
    local: Option<L>,
    remote: Option<R>,
    loopback: Loopback<'m>,
    polls: u32,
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
        Ok(Self { transfers, local, remote, loopback, polls: 0 })
    }

    /// How much of an arena [`new`](Self::new) takes.
    pub fn memory_needed(limits: &Limits, address: &Address) -> Result<usize, Error> {
        limits.check()?;
        Ok(Arena::measure(|arena| drop((Transfers::<B>::new(arena, limits, address), Loopback::new(arena)))))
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

    /// Sends a copy of a short message now or not at all. It has no completion.
    #[inline(always)]
    pub fn inject(&mut self, peer: PeerId, label: Label, message: &[u8]) -> Result<(), Error> {
        if let (Ok(Route::Local), Some(local)) = (self.route(peer), &mut self.local)
            && message.len() <= SHORT
            && self
                .transfers
                .write_now(local, peer.slot, message_head(label, message), message, Portion::Whole)
                .is_some()
        {
            local.flush(peer.slot);
            return Ok(());
        }
        self.inject_anyhow(peer, label, message)
    }

    #[inline(never)]
    fn inject_anyhow(&mut self, peer: PeerId, label: Label, message: &[u8]) -> Result<(), Error> {
        self.inject_with(peer, label, message, InjectOptions::default())
    }

    /// [`inject`](Self::inject), with options.
    #[inline]
    pub fn inject_with(
        &mut self,
        peer: PeerId,
        label: Label,
        message: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        on_link!(self, self.route(peer)?, |link| self.transfers.inject(link, peer.slot, label, message, options))
    }

    /// Sends a message of any length, after all that were sent to that peer before it.
    #[inline(always)]
    pub fn send(&mut self, peer: PeerId, label: Label, buffer: B, token: Token) -> Result<(), Refused<B>> {
        let outcome = match (self.route(peer), &mut self.local) {
            (Ok(Route::Local), Some(local)) if buffer.len() <= SHORT => {
                self.transfers.send_express(local, peer, label, buffer, token)
            }
            _ => Err(buffer),
        };
        outcome.or_else(|buffer| self.send_anyhow(peer, label, buffer, token))
    }

    #[inline(never)]
    fn send_anyhow(&mut self, peer: PeerId, label: Label, buffer: B, token: Token) -> Result<(), Refused<B>> {
        self.send_with(peer, label, buffer, token, SendOptions::default())
    }

    /// [`send`](Self::send), with options.
    #[inline]
    pub fn send_with(
        &mut self,
        peer: PeerId,
        label: Label,
        buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        match self.route(peer) {
            Ok(route) => on_link!(self, route, |link| self.transfers.send(link, peer, label, buffer, token, options)),
            Err(error) => Err(Refused { error, buffer }),
        }
    }

    /// Posts a receive for the earliest message that `filter` accepts.
    #[inline(always)]
    pub fn receive(&mut self, filter: Filter, buffer: B, token: Token) -> Result<(), Refused<B>> {
        let Err(buffer) = self.transfers.receive_express(filter, buffer, token) else { return Ok(()) };
        self.receive_anyhow(filter.label, filter.ignored, filter.source.map(PeerId::to_bits), buffer, token)
    }

    /// Takes the filter in parts that fit registers. Whole, it would be written to the stack on the fast path too.
    #[inline(never)]
    fn receive_anyhow(
        &mut self,
        label: Label,
        ignored: u64,
        source: Option<u64>,
        buffer: B,
        token: Token,
    ) -> Result<(), Refused<B>> {
        let filter = Filter { label, ignored, source: source.map(PeerId::from_bits) };
        match self.check_source(filter) {
            Ok(()) => self.transfers.receive(filter, buffer, token),
            Err(error) => Err(Refused { error, buffer }),
        }
    }

    /// Connects to a local source, which shows its death. A failure to connect shows once no message is found.
    fn check_source(&mut self, filter: Filter) -> Result<(), Error> {
        if let Some(source) = filter.source
            && self.route(source)? == Route::Local
        {
            _ = self.connect(source);
        }
        Ok(())
    }

    /// The earliest waiting message that `filter` accepts, which stays where it is.
    pub fn peek(&mut self, filter: Filter) -> Result<Option<Arrival>, Error> {
        self.check_source(filter)?;
        self.transfers.peek(filter)
    }

    /// Sets aside the earliest waiting message that `filter` accepts, so that no receive can match it.
    pub fn claim(&mut self, filter: Filter) -> Result<Option<Claim>, Error> {
        self.check_source(filter)?;
        self.transfers.claim(filter)
    }

    /// Receives a claimed message.
    pub fn receive_claimed(&mut self, claim: Claim, buffer: B, token: Token) -> Result<(), Refused<B>> {
        self.transfers.receive_claimed(claim, buffer, token)
    }

    /// Drops a claimed message, with no completion. To its sender it is as if it had been received.
    pub fn discard(&mut self, claim: Claim) -> Result<(), Error> {
        self.transfers.discard(claim)
    }

    /// Ends one unmatched receive that has `token`, and gives whether there was one.
    pub fn cancel(&mut self, token: Token) -> bool {
        self.transfers.cancel(token)
    }

    /// Makes `buffer` a region for peers to use. Its key is made from `random`, which they must not be able to guess.
    pub fn register(&mut self, buffer: B, rights: Rights, random: u64) -> Result<RemoteKey, Refused<B>> {
        let outcome = self.transfers.regions.add(buffer, rights, random);
        outcome.map_err(|buffer| Refused { error: Error::LimitReached(Limit::Regions), buffer })
    }

    /// Closes a region. No peer's operation touches it after this.
    pub fn deregister(&mut self, key: RemoteKey) -> Result<B, Error> {
        self.transfers.regions.remove(key).map_err(Error::Denied)
    }

    /// `length` bytes of one of this engine's regions.
    pub fn region(&mut self, place: Place, length: usize) -> Result<&mut [u8], Error> {
        self.transfers.regions.bytes(place, length, None).map_err(Error::Denied)
    }

    /// Reads, writes or updates a peer's region, after all accesses that were asked of that peer before.
    pub fn access(
        &mut self,
        peer: PeerId,
        verb: Verb,
        place: Place,
        buffer: B,
        token: Token,
    ) -> Result<(), Refused<B>> {
        match self.route(peer) {
            Ok(route) => on_link!(self, route, |link| self.transfers.access(link, peer, verb, place, buffer, token)),
            Err(error) => Err(Refused { error, buffer }),
        }
    }

    /// The oldest news of a peer that has not been read.
    pub fn next_event(&mut self) -> Option<PeerEvent> {
        self.transfers.next_event()
    }

    /// Takes in what has arrived and sends what is due.
    #[inline(always)]
    pub fn poll(&mut self) {
        let mut local_activity = Activity::Unused;
        if let Some(local) = &mut self.local {
            local.poll(&mut self.transfers);
            local_activity = local.activity();
        }
        if let Some(remote) = &mut self.remote {
            let is_due = match remote.activity() {
                Activity::Unused => local_activity == Activity::Unused,
                Activity::Quiet => {
                    self.polls = self.polls.wrapping_add(1);
                    local_activity != Activity::Busy || self.polls.is_multiple_of(QUIET_STRIDE)
                }
                Activity::Busy => true,
            };
            if is_due {
                remote.poll(&mut self.transfers);
            }
        }
        if self.loopback.activity() == Activity::Busy {
            self.loopback.poll(&mut self.transfers);
        }
        if !self.transfers.needy.is_empty() {
            self.serve();
        }
    }

    /// Looks for new and dead peers, which is too costly to do in every poll.
    #[cold]
    pub fn tend(&mut self) {
        if let Some(local) = &mut self.local {
            local.tend(&mut self.transfers);
        }
        if let Some(remote) = &mut self.remote {
            remote.tend(&mut self.transfers);
            self.transfers.check_on_peers(remote);
        }
    }

    #[inline(never)]
    fn serve(&mut self) {
        let serve = |engine: &mut Self, slot: Slot| {
            on_link!(engine, engine.transfers.peers[slot].route, |link| engine.transfers.serve(link, slot))
        };
        WorkList::retain(self, |engine| &mut engine.transfers.needy, serve);
    }

    /// The oldest operation that has ended.
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<Completion<B>> {
        self.transfers.next_completion()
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
        let links = [self.local.as_ref().map(L::statistics), self.remote.as_ref().map(R::statistics)];
        links.into_iter().flatten().fold(self.transfers.statistics, |sum, link| sum + link)
    }

    /// The link to peers on this host.
    pub fn local(&self) -> Option<&L> {
        self.local.as_ref()
    }

    /// The same, for what the link offers beyond [`Link`].
    ///
    /// # Safety
    /// The link must not be replaced or disconnected through this. The engine learns from its own call of
    /// [`Link::disconnect`] whether a peer may still be writing to a buffer.
    #[allow(unsafe_code)]
    pub unsafe fn local_mut(&mut self) -> Option<&mut L> {
        self.local.as_mut()
    }
}

impl<L: Link, D: Device, C: Clock, B: Buffer> Engine<'_, L, Network<'_, D, C>, B> {
    /// Asks the endpoint at `locator` for its address, and gives it once that endpoint has shown that it knows
    /// `secret` too. Call it between polls until it does; it repeats the question at its own pace.
    pub fn look_up(&mut self, locator: &Locator, secret: &Secret) -> Option<Address> {
        self.remote.as_mut()?.look_up(locator, secret)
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
