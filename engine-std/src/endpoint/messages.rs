//! An endpoint's sends and receives.

use crate::error::refused;
use crate::{Arrival, Buffer, Claim, Endpoint, Error, Filter, InjectOptions, Label, PeerId, ReceiveOptions, Refused};
use crate::{Queue, SendOptions, Token};

/// Exchanging messages.
impl Endpoint {
    /// Sends a copy of a message of at most [`INJECT_LIMIT`](Self::INJECT_LIMIT) bytes. It is the quickest way, and
    /// has no completion.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if it cannot go at once, as while a network connection is being made: poll and try again.
    #[inline(always)]
    pub fn inject(&mut self, peer: PeerId, label: impl Into<Label>, message: &[u8]) -> Result<(), Error> {
        Ok(self.engine.own()?.inject(peer, label.into(), message)?)
    }

    /// Sends a message of any length, queueing it if it cannot go at once. Its completion means that the buffer can be
    /// used again; a long message, or one in an engine buffer, may not complete until it has been matched.
    #[inline(always)]
    pub fn send(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        buffer: impl Into<Buffer>,
        token: Token,
    ) -> Result<(), Refused> {
        let (engine, buffer) = self.engine.own_with(buffer)?;
        engine.send(peer, label.into(), buffer, token).map_err(refused)
    }

    /// Posts a receive for one message that `filter` accepts. A longer message fills the buffer and completes with
    /// [`Failure::Truncated`](crate::Failure::Truncated).
    #[inline(always)]
    pub fn receive(&mut self, filter: Filter, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        let (engine, buffer) = self.engine.own_with(buffer)?;
        engine.receive(filter, buffer, token).map_err(refused)
    }

    /// [`inject`](Self::inject), with completion data or the promise of more.
    #[inline(always)]
    pub fn inject_with(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        message: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        Ok(self.engine.own()?.inject_with(peer, label.into(), message, options)?)
    }

    /// Reserves `room` bytes in the ring or the frame that the message will travel in, and has `fill` write the message
    /// at their start and give its length, which commits it. The room holds old bytes. Otherwise it is as
    /// [`inject_with`](Self::inject_with), and `fill` is not called if a reliable endpoint refuses it.
    ///
    /// # Panics
    /// If `fill` gives a length of more than `room`.
    #[inline]
    pub fn inject_in_place(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        room: usize,
        options: InjectOptions,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Result<(), Error> {
        Ok(self.engine.own()?.inject_in_place(peer, label.into(), room, options, fill)?)
    }

    /// The longest message that a datagram endpoint can send to `peer`; 8 bytes less with completion data. This starts
    /// the connection, and may be less once that is made, if the peer's device takes less.
    pub fn datagram_limit(&mut self, peer: PeerId) -> Result<usize, Error> {
        Ok(self.engine.own()?.datagram_limit(peer)?)
    }

    /// [`receive`](Self::receive), with options.
    pub fn receive_with(
        &mut self,
        filter: Filter,
        buffer: impl Into<Buffer>,
        token: Token,
        options: ReceiveOptions,
    ) -> Result<(), Refused> {
        let (engine, buffer) = self.engine.own_with(buffer)?;
        engine.receive_with(filter, buffer, token, options).map_err(refused)
    }

    /// [`send`](Self::send), with options in place of the endpoint's [`defaults`](crate::Builder::defaults).
    #[inline(always)]
    pub fn send_with(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        buffer: impl Into<Buffer>,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused> {
        let (engine, buffer) = self.engine.own_with(buffer)?;
        engine.send_with(peer, label.into(), buffer, token, options).map_err(refused)
    }

    /// Polls, and describes the earliest waiting message that `filter` accepts. The message stays where it is.
    ///
    /// # Errors
    /// [`Error::PeerLost`] if there is none and the filter names a peer that is lost.
    pub fn peek(&mut self, filter: Filter) -> Result<Option<Arrival>, Error> {
        self.progress();
        Ok(self.engine.own()?.peek(filter)?)
    }

    /// As [`peek`](Self::peek), but sets the message aside so that no receive can match it. Pass the claim to
    /// [`receive_claimed`](Self::receive_claimed) or [`discard`](Self::discard).
    pub fn claim(&mut self, filter: Filter) -> Result<Option<Claim>, Error> {
        self.progress();
        Ok(self.engine.own()?.claim(filter)?)
    }

    /// Receives a claimed message. If this is refused, the claim still stands.
    ///
    /// # Errors
    /// [`Error::PeerLost`] if the sender was lost before the whole message had come.
    pub fn receive_claimed(&mut self, claim: Claim, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        let (engine, buffer) = self.engine.own_with(buffer)?;
        engine.receive_claimed(claim, buffer, token).map_err(refused)
    }

    /// Drops a claimed message, with no completion. To its sender it is as if it had been received.
    pub fn discard(&mut self, claim: Claim) -> Result<(), Error> {
        Ok(self.engine.own()?.discard(claim)?)
    }

    /// Cancels one unmatched receive that has `token`, and gives whether there was one. It then completes with
    /// [`Failure::Cancelled`](crate::Failure::Cancelled). A receive that has been matched, or a send, goes on.
    pub fn cancel(&mut self, token: Token) -> bool {
        self.engine.own().is_ok_and(|engine| engine.cancel(token))
    }

    /// Ends every operation of one queue, so that none has its buffer any longer. Unmatched receives are cancelled, and
    /// the rest get the linger to finish. Any peer that then still holds one up is [removed](Self::remove); it gives those.
    pub fn end_operations(&mut self, queue: Queue) -> Result<Vec<PeerId>, Error> {
        if queue == Queue::Receive {
            self.engine.own()?.cancel_all();
        }
        _ = self.poll_until(self.settings.linger, |endpoint| {
            endpoint.sleeper.take_wake();
            endpoint.engine.busy_peers(queue).next().is_none().then_some(())
        });
        let mut peers: Vec<_> = self.engine.busy_peers(queue).collect();
        peers.retain(|&peer| self.remove(peer).is_ok());
        Ok(peers)
    }
}
