//! The endpoint: what a program sends, receives and polls with.

use crate::clock::Ticker;
use crate::error::refused;
use crate::placed::Placed;
use crate::settings::Settings;
use crate::{Address, Buffer, Builder, Completion, Error, Filter, Label, Pages, PeerId, Refused, Route};
use crate::{Arrival, Claim, InjectOptions, PeerEvent, SendOptions};
use crate::{Statistics, Token, builder, interface};
use flitwire_drivers::udp;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// A wait polls this many times between looks at the clock.
const POLLS_PER_LOOK: u32 = 64;
/// After this long, a wait lets other threads have the core between polls.
const SPIN_FOR: Duration = Duration::from_micros(50);

/// One party to an exchange of messages. It can be moved to another thread, and needs no lock because it has one
/// owner.
///
/// Messages from one sender are matched in the order sent, each to the earliest receive that accepts it. One that
/// arrives early waits for its receive. Dropping the endpoint [`close`](Self::close)s it.
pub struct Endpoint {
    pub(crate) engine: Placed,
    ticker: Ticker,
    settings: Settings,
    /// The address of the network device.
    bound: Option<SocketAddr>,
}

/// Meeting peers.
impl Endpoint {
    /// The longest message that can be [`inject`](Self::inject)ed.
    pub const INJECT_LIMIT: usize = flitwire_core::INJECT_LIMIT;

    pub(crate) fn new(engine: Placed, settings: Settings, bound: Option<SocketAddr>) -> Self {
        Self { engine, ticker: Ticker::default(), settings, bound }
    }

    /// Opens an endpoint with the default settings, which reaches peers on this host only.
    pub fn open() -> Result<Self, Error> {
        Self::builder().open()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// What a peer needs to [`insert`](Self::insert) this endpoint. Whoever has it can send here.
    pub fn address(&self) -> Address {
        *self.engine.address()
    }

    /// Where the network device is bound, with the port that it really got.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        self.bound
    }

    /// Makes `address` a peer, which may be this endpoint itself. Inserting it again gives the same id, unless the
    /// peer has been lost. The other side need not insert this one, and nothing is sent until the peer is used.
    pub fn insert(&mut self, address: &Address) -> Result<PeerId, Error> {
        if let (Some(Route::Remote), Some(locator)) = (Route::between(self.engine.address(), address), address.locator)
        {
            self.check_route(locator.into())?;
        }
        Ok(self.engine.insert(address)?)
    }

    /// Finds the endpoint that [listens](Builder::listen) at `host_port` with `secret`, and makes it a peer. It polls
    /// until that answers or `connect_timeout` has passed, and then uses shared memory if the two can.
    pub fn connect(&mut self, host_port: &str, secret: &str) -> Result<PeerId, Error> {
        let secret = builder::secret_from(secret)?;
        let routed =
            interface::resolve("the listener", host_port)?.into_iter().map(|to| self.check_route(to).map(|()| to));
        let listener =
            routed.reduce(Result::or).unwrap_or(Err(Error::invalid("the listener", host_port, "no address")))?;
        let timeout = self.settings.connect_timeout;
        let found = self.poll_until(timeout, |endpoint| {
            thread::sleep(Duration::from_micros(100));
            endpoint.engine.look_up(&listener.into(), &secret)
        });
        let reason = format!("nothing at {listener} answered within {timeout:?}; check the listener and its secret");
        let peer = self.insert(&found.map_err(|_| Error::NoRoute(reason.into()))?)?;
        self.engine.connect(peer)?;
        Ok(peer)
    }

    fn check_route(&self, to: SocketAddr) -> Result<(), Error> {
        let bound = self.bound.ok_or(flitwire_core::Error::NoRoute)?;
        udp::path_to(bound, to).map(drop).map_err(|error| {
            let cure = "`bind` or FLITWIRE_BIND chooses the interface";
            Error::NoRoute(format!("{to} cannot be reached from {} ({error}); {cure}", bound.ip()).into())
        })
    }

    /// Forgets a peer, and the messages from it that no receive has taken. What was injected, or sent and completed,
    /// is still delivered as this endpoint polls; all other operations with the peer fail.
    pub fn remove(&mut self, peer: PeerId) -> Result<(), Error> {
        Ok(self.engine.remove(peer)?)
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
        Ok(self.engine.peer_status(peer)?)
    }

    /// The oldest news of a peer that polling has brought. Each peer's comes in order, and its loss comes only once
    /// its operations have ended. Nothing piles up in a program that never asks.
    pub fn next_event(&mut self) -> Option<PeerEvent> {
        self.engine.next_event()
    }
}

/// Exchanging messages.
impl Endpoint {
    /// Sends a copy of a message of at most [`INJECT_LIMIT`](Self::INJECT_LIMIT) bytes. It is the quickest way, and
    /// has no completion.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if it cannot go at once, as while a network connection is being made: poll and try again.
    #[inline(always)]
    pub fn inject(&mut self, peer: PeerId, label: impl Into<Label>, message: &[u8]) -> Result<(), Error> {
        Ok(self.engine.inject(peer, label.into(), message)?)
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
        self.engine.send(peer, label.into(), buffer.into(), token).map_err(refused)
    }

    /// Posts a receive for one message that `filter` accepts. A longer message fills the buffer and completes with
    /// [`Failure::Truncated`](crate::Failure::Truncated).
    #[inline(always)]
    pub fn receive(&mut self, filter: Filter, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        self.engine.receive(filter, buffer.into(), token).map_err(refused)
    }

    /// [`inject`](Self::inject), with completion data or the promise of more.
    pub fn inject_with(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        message: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        Ok(self.engine.inject_with(peer, label.into(), message, options)?)
    }

    /// [`send`](Self::send), with completion data or a later [`Level`](crate::Level) of completion.
    pub fn send_with(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        buffer: impl Into<Buffer>,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused> {
        self.engine.send_with(peer, label.into(), buffer.into(), token, options).map_err(refused)
    }

    /// Polls, and describes the earliest waiting message that `filter` accepts. The message stays where it is.
    ///
    /// # Errors
    /// [`Error::PeerLost`] if there is none and the filter names a peer that is lost.
    pub fn peek(&mut self, filter: Filter) -> Result<Option<Arrival>, Error> {
        self.progress();
        Ok(self.engine.peek(filter)?)
    }

    /// As [`peek`](Self::peek), but sets the message aside so that no receive can match it. Pass the claim to
    /// [`receive_claimed`](Self::receive_claimed) or [`discard`](Self::discard).
    pub fn claim(&mut self, filter: Filter) -> Result<Option<Claim>, Error> {
        self.progress();
        Ok(self.engine.claim(filter)?)
    }

    /// Receives a claimed message. If this is refused, the claim still stands.
    ///
    /// # Errors
    /// [`Error::PeerLost`] if the sender was lost before the whole message had come.
    pub fn receive_claimed(&mut self, claim: Claim, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        self.engine.receive_claimed(claim, buffer.into(), token).map_err(refused)
    }

    /// Drops a claimed message, with no completion. To its sender it is as if it had been received.
    pub fn discard(&mut self, claim: Claim) -> Result<(), Error> {
        Ok(self.engine.discard(claim)?)
    }

    /// Cancels one unmatched receive that has `token`, and gives whether there was one. It then completes with
    /// [`Failure::Cancelled`](crate::Failure::Cancelled). A receive that has been matched, or a send, goes on.
    pub fn cancel(&mut self, token: Token) -> bool {
        self.engine.cancel(token)
    }

    /// Does all the work that is due, without waiting, and hands each completion to `take`.
    #[inline(always)]
    pub fn poll(&mut self, mut take: impl FnMut(Completion)) {
        self.progress();
        while let Some(completion) = self.engine.next_completion() {
            take(completion);
        }
    }

    /// Does all the work that is due, without waiting, and keeps the completions for a later call.
    #[inline(always)]
    pub fn progress(&mut self) {
        if self.ticker.has_ticked() {
            self.engine.tend();
        }
        self.engine.poll();
    }

    /// Polls until there is a completion, and gives it whether its operation succeeded or not.
    pub fn wait(&mut self, timeout: Duration) -> Result<Completion, Error> {
        self.poll_until(timeout, |endpoint| endpoint.engine.next_completion())
    }

    #[inline]
    fn poll_until<T>(
        &mut self,
        timeout: Duration,
        mut outcome: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, Error> {
        let mut start = None;
        loop {
            for _ in 0..POLLS_PER_LOOK {
                self.progress();
                if let Some(outcome) = outcome(self) {
                    return Ok(outcome);
                }
            }
            match start.get_or_insert_with(Instant::now).elapsed() {
                waited if waited >= timeout => return Err(Error::TimedOut),
                waited if waited >= SPIN_FOR => thread::yield_now(),
                _ => {}
            }
        }
    }

    /// One engine buffer of `len` zero bytes. See [`alloc_many`](Self::alloc_many).
    pub fn alloc(&mut self, len: usize) -> Result<Buffer, Error> {
        self.alloc_many(1, len).map(|mut buffers| buffers.remove(0))
    }

    /// `count` engine buffers of `len` zero bytes each. A local peer maps them, so a message of 4 KiB or more is
    /// copied from one to another just once, with no system call.
    ///
    /// Each call takes whole pages and a descriptor, until all of its buffers are dropped: allocate a pool at the start
    /// and reuse it. A peer that has been sent one of the buffers can read and write them all.
    pub fn alloc_many(&mut self, count: usize, len: usize) -> Result<Vec<Buffer>, Error> {
        self.engine.free_unused_regions();
        let (region, buffers) = Buffer::in_region(count, len, self.settings.huge_pages)
            .map_err(Error::cannot(format_args!("allocate {count} engine buffers of {len} bytes")))?;
        self.engine.share(region);
        Ok(buffers)
    }

    /// The pages that the shared-memory rings are really on; `None` if `local` is off.
    pub fn ring_pages(&self) -> Option<Pages> {
        self.engine.local()?.pages()
    }

    /// Counts of the unusual, such as malformed datagrams and repeated frames.
    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }

    /// Polls until all that was sent has been delivered, for at most `linger`, and leaves every peer.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if a transfer was still under way.
    pub fn close(mut self) -> Result<(), Error> {
        let outcome = self.settle();
        self.settings.linger = Duration::ZERO;
        outcome
    }

    fn settle(&mut self) -> Result<(), Error> {
        if self.engine.is_inherited() || self.engine.settle() {
            return Ok(());
        }
        self.poll_until(self.settings.linger, |endpoint| endpoint.engine.settle().then_some(()))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        _ = self.settle();
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("address", self.engine.address()).finish_non_exhaustive()
    }
}
