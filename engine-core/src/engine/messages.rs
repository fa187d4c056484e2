//! An engine's sends and receives.

use super::Engine;
use crate::link::{Link, Wait};
use crate::transfer::{InPlace, Injected, SHORT};
use crate::{Arrival, Buffer, Claim, Error, Filter, InjectOptions, Label, PeerId, ReceiveOptions, Refused};
use crate::{Queue, Route, SendOptions, Token};

impl<L: Link, R: Link, B: Buffer> Engine<'_, L, R, B> {
    #[inline(always)]
    pub(super) fn is_express(&self, peer: PeerId, route: Route) -> bool {
        self.express_route(peer) == Some(route)
    }

    #[inline(always)]
    fn express_route(&self, peer: PeerId) -> Option<Route> {
        self.transfers.peers.get(peer).ok()?.express
    }

    /// Sends a copy of a short message now or not at all. It has no completion.
    #[inline(always)]
    pub fn inject(&mut self, peer: PeerId, label: Label, message: &[u8]) -> Result<(), Error> {
        self.inject_with(peer, label, message, InjectOptions::default())
    }

    /// [`inject`](Self::inject), with options.
    #[inline(always)]
    pub fn inject_with(
        &mut self,
        peer: PeerId,
        label: Label,
        message: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        let is_short = !options.has_more && message.len() <= SHORT;
        if let (true, Some(local)) = (is_short && self.is_express(peer, Route::Local), &mut self.links.local)
            && self.transfers.inject_express(local, peer.slot, label, message, options.data).is_some()
        {
            return Ok(());
        }
        self.inject_anyhow(peer, label, message, options.data, options.has_more)
    }

    /// Takes the options in parts, as [`receive_anyhow`](Self::receive_anyhow) does a filter.
    #[inline(never)]
    fn inject_anyhow(
        &mut self,
        peer: PeerId,
        label: Label,
        message: &[u8],
        data: Option<u64>,
        has_more: bool,
    ) -> Result<(), Error> {
        if let Some(route) = self.express_route(peer).filter(|_| !has_more)
            && on_link!(self, route, |link| self.transfers.inject_express(link, peer.slot, label, message, data))
                .is_some()
        {
            return Ok(());
        }
        self.inject_generally(peer, label, message, InjectOptions { data, has_more })
    }

    #[inline(never)]
    fn inject_generally(
        &mut self,
        peer: PeerId,
        label: Label,
        message: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        self.inject_any(peer, label, message, options)
    }

    /// Reserves `room` bytes in the link's own memory, has `fill` write a message at their start and give its length,
    /// and sends that. `fill` is not called if the inject is refused.
    ///
    /// # Panics
    /// If `fill` gives a length of more than `room`.
    #[inline]
    pub fn inject_in_place(
        &mut self,
        peer: PeerId,
        label: Label,
        room: usize,
        options: InjectOptions,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Error> {
        self.inject_any(peer, label, InPlace { room, fill }, options)
    }

    #[inline(always)]
    fn inject_any(
        &mut self,
        peer: PeerId,
        label: Label,
        message: impl Injected,
        options: InjectOptions,
    ) -> Result<(), Error> {
        on_link!(self, self.route(peer)?, |link| self.transfers.inject(link, peer.slot, label, message, options))
    }

    /// The longest datagram that can go to a peer; 8 bytes less with completion data. It may shrink when the
    /// connection, which this starts, has been made.
    pub fn datagram_limit(&mut self, peer: PeerId) -> Result<usize, Error> {
        on_link!(self, self.route(peer)?, |link| self.transfers.datagram_limit(link, peer.slot))
    }

    /// Sends a message of any length, after all that were sent to that peer before it.
    #[inline(always)]
    pub fn send(&mut self, peer: PeerId, label: Label, buffer: B, token: Token) -> Result<(), Refused<B>> {
        let Err(buffer) = self.send_express(peer, label, buffer, token, None) else { return Ok(()) };
        self.send_by_default(peer, label, buffer, token)
    }

    /// [`send`](Self::send), with options in place of the defaults.
    #[inline(always)]
    pub fn send_with(
        &mut self,
        peer: PeerId,
        label: Label,
        buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        let outcome = if options.is_express() {
            self.send_express(peer, label, buffer, token, options.data)
        } else {
            Err(buffer)
        };
        outcome.or_else(|buffer| self.send_generally(peer, label, buffer, token, options))
    }

    /// The buffer stays in the caller's registers. Passed to a call, it would be copied by way of the stack, and that
    /// copy would wait for the last message's stores to the ring.
    #[inline(always)]
    fn send_express(
        &mut self,
        peer: PeerId,
        label: Label,
        mut buffer: B,
        token: Token,
        data: Option<u64>,
    ) -> Result<(), B> {
        if !self.transfers.suits_express(&mut buffer) {
            return Err(buffer);
        }
        let written = match (self.is_express(peer, Route::Local), &mut self.links.local) {
            (true, Some(local)) if buffer.len() <= SHORT => {
                self.transfers.write_express(local, peer.slot, label, &buffer, data)
            }
            _ => self.write_express(peer.to_bits(), label, &buffer, data),
        };
        if written.is_none() {
            return Err(buffer);
        }
        self.transfers.complete_send(peer, label, buffer, token, data);
        Ok(())
    }

    /// For any link and length. Only the shortest local messages are worth inlining.
    #[inline(never)]
    fn write_express(&mut self, peer: u64, label: Label, message: &[u8], data: Option<u64>) -> Option<()> {
        let peer = PeerId::from_bits(peer);
        on_link!(self, self.express_route(peer)?, |link| self
            .transfers
            .write_express(link, peer.slot, label, message, data))
    }

    #[inline(never)]
    fn send_by_default(&mut self, peer: PeerId, label: Label, buffer: B, token: Token) -> Result<(), Refused<B>> {
        self.send_generally(peer, label, buffer, token, self.transfers.defaults)
    }

    #[inline(never)]
    fn send_generally(
        &mut self,
        peer: PeerId,
        label: Label,
        buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        let (route, length) = match self.route(peer) {
            Ok(route) => (route, buffer.size()),
            Err(error) => return Err(Refused { error, buffer }),
        };
        on_link!(self, route, |link| self.transfers.send(link, peer, label, buffer, token, options))?;
        if let (Route::Remote, Some(remote)) = (route, &self.links.remote)
            && length > remote.eager_limit()
            && remote.polls_after_offer()
        {
            self.poll_remote();
        }
        Ok(())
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
        self.receive_with(filter, buffer, token, ReceiveOptions::default())
    }

    /// [`receive`](Self::receive), with options.
    #[inline]
    pub fn receive_with(
        &mut self,
        filter: Filter,
        buffer: B,
        token: Token,
        options: ReceiveOptions,
    ) -> Result<(), Refused<B>> {
        match self.check_source(filter) {
            Ok(()) => self.transfers.receive(filter, buffer, token, options),
            Err(error) => Err(Refused { error, buffer }),
        }
    }

    /// Has the source watched, so that its death shows. A failure to connect shows once no message is found.
    pub(super) fn check_source(&mut self, filter: Filter) -> Result<(), Error> {
        if let Some(source) = filter.source {
            match self.route(source)? {
                Route::Local => _ = self.connect(source),
                _ => self.transfers.peers[source.slot].state.note_wait(Wait::Message),
            }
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

    /// Ends every unmatched receive.
    pub fn cancel_all(&mut self) {
        self.transfers.cancel_all();
    }

    /// The peer of each operation in `queue` that is under way. It looks through the whole table.
    pub fn busy_peers(&self, queue: Queue) -> impl Iterator<Item = PeerId> {
        self.transfers.busy_peers(queue)
    }
}
