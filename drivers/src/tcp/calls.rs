//! The connections that this side asks for.
//!
//! No record is written until the peer has answered. So a call can be dropped or made again at any time, and nothing
//! is lost with it.

use super::Tcp;
use super::opening::{Inquiry, Opening};
use super::socket::{self, Socket};
use super::watcher::Source;
use flitwire_core::link::{Handler, Slot, Wait};
use flitwire_core::network::{Nanos, Spent, UNREACHABLE_FOR};
use flitwire_core::{Cause, Route};
use flitwire_pkt::frame::Reason;
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::record::{Head, Kind};
use flitwire_pkt::{Address, stream};
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::sockopt;
use zerocopy::{FromBytes, IntoBytes};

/// Each step of an opening goes as far as it can, so it needs to hear only of changes.
pub(super) const CHANGES: EventFlags = EventFlags::IN.union(EventFlags::OUT).union(EventFlags::ET);

pub(super) struct Call {
    pub inquiry: Inquiry,
    /// The number in its greeting.
    pub attempt: u64,
    peer: Address,
    give_up_at: Nanos,
    /// Something is waiting to be sent.
    is_needed: bool,
    /// Until then there is reason to think that the peer's host has gone. Dropped packets alone may be a firewall's work.
    suspect_until: Option<Nanos>,
}

impl Call {
    /// The peer may have answered already, and would take a bare end for this side's death.
    pub fn withdraw(self) {
        if let Some(socket) = self.inquiry.asked_on() {
            _ = Opening::new(stream::reset(Reason::CLOSED), &[]).say(socket);
        }
    }

    /// The peer may take as long as it likes to answer, or to make a call of its own.
    fn is_resting(&self) -> bool {
        !self.is_needed && (self.inquiry.asked_on().is_some() || self.suspect_until.is_none())
    }

    /// Keeps the time in which it has been resting from counting against the peer.
    fn renew(&mut self, now: Nanos, timeout: Nanos) {
        self.suspect_until.take_if(|until| *until <= now);
        if self.inquiry.asked_on().is_some() {
            // A host that has been reached once has no excuse for dropping a later call.
            self.suspect_until = Some(Nanos::MAX);
        }
        if self.is_resting() {
            self.give_up_at = now.saturating_add(timeout);
        }
    }

    /// The engine is waiting for the peer, so the kernel is to notice if its host goes.
    pub fn check(&mut self, wait: Wait, now: Nanos, timeout: Nanos) {
        self.renew(now, timeout);
        self.is_needed |= wait >= Wait::Transfer;
        if let Some(socket) = self.inquiry.asked_on().filter(|socket| sockopt::socket_keepalive(socket) == Ok(false)) {
            _ = socket.prepare(timeout).and_then(|()| sockopt::set_socket_keepalive(socket, true));
        }
    }

    /// The peer's own call is waiting on this one's outcome, and can do so only until `latest`.
    pub fn hurry(&mut self, latest: Nanos) {
        (self.is_needed, self.give_up_at) = (true, self.give_up_at.min(latest));
    }

    /// When it needs looking at if nothing signals.
    pub fn deadline(&self) -> Nanos {
        let give_up_at = if self.is_resting() { Nanos::MAX } else { self.give_up_at };
        self.inquiry.redial_at().unwrap_or(Nanos::MAX).min(give_up_at)
    }
}

/// A greeting that has proved the secret.
#[derive(Clone, Copy)]
pub(super) struct Proof {
    pub sender: Address,
    pub attempt: u64,
}

/// What tells endpoints apart, in an order that both sides agree on.
pub(super) fn rank(address: &Address) -> (u64, u16) {
    (address.instance.0, address.context)
}

fn terms() -> Terms {
    Terms::new(0, 0, 0)
}

impl Tcp {
    /// A `HELLO` or a `WELCOME`.
    pub(super) fn greeting(&self, kind: Kind, attempt: u64, to: &Address) -> Opening {
        let proposal =
            Proposal { terms: terms(), channel: 0.into(), attempt: attempt.into(), first_sequence: 0.into() };
        Opening::new(Head::new(kind, 0, 0), Greeting::new(proposal, &self.own, to).as_bytes())
    }

    /// Checks the body of one.
    pub(super) fn verify(&self, body: &[u8]) -> Result<Proof, Reason> {
        let (greeting, _) = Greeting::read_from_prefix(body).map_err(|_| Reason::UNKNOWN)?;
        let sender =
            greeting.sender(&self.own).filter(|sender| Route::between(&self.own, sender) == Some(Route::Remote));
        let proof = Proof { sender: sender.ok_or(Reason::UNKNOWN)?, attempt: greeting.proposal.attempt.get() };
        terms().agree(&greeting.proposal.terms).map(|_| proof).ok_or(Reason::VERSION)
    }

    pub(super) fn call(&mut self, slot: Slot, peer: &Address) -> Result<(), Cause> {
        let (attempt, now) = (self.next_serial(), self.stopwatch.advance());
        let inquiry = Inquiry::new(peer.locator.ok_or(Cause::Gone)?, self.greeting(stream::HELLO, attempt, peer));
        let give_up_at = now.saturating_add(self.peer_timeout);
        let mut call = Call { inquiry, attempt, peer: *peer, give_up_at, is_needed: false, suspect_until: None };
        // A failure is left for a poll to find again and report, since the peer's own call may be waiting there.
        if self.ask(slot, &mut call.inquiry).is_err() {
            call.inquiry.back_off(now);
        }
        self.calls.insert(slot, call);
        Ok(())
    }

    fn ask(&self, slot: Slot, inquiry: &mut Inquiry) -> Result<(), Errno> {
        if let Some(socket) = inquiry.dial(&self.listener, &self.watcher, self.stopwatch.now())? {
            socket.watch(Source::Peer(slot), CHANGES)?;
        }
        inquiry.ask()
    }

    /// Takes the call to `slot`, if there is one, as far as it can go now.
    pub(super) fn pursue_call(&mut self, handler: &mut dyn Handler, slot: Slot) {
        let Some(mut call) = self.calls.remove(&slot) else { return };
        let now = self.stopwatch.now();
        call.renew(now, self.peer_timeout);
        let failure = match self.ask(slot, &mut call.inquiry).and_then(|()| call.inquiry.answer()) {
            Ok(Some((answer, _))) if self.outbid(&mut call, &answer).is_some() => {
                call.inquiry.back_off(now);
                None
            }
            Ok(Some((answer, socket))) => match self.take_answer(slot, &call.peer, &answer, socket) {
                Ok(()) => return,
                Err(cause) => Some(cause),
            },
            Ok(None) => None,
            Err(error) if socket::is_want_of_descriptors(error) && self.drop_unproved_caller().is_some() => {
                // Left for later, the descriptor could go to the next stranger.
                if self.ask(slot, &mut call.inquiry).is_err() {
                    call.inquiry.back_off(now);
                }
                None
            }
            Err(error) if socket::is_shortage(error) || matches!(error, Errno::CONNREFUSED | Errno::PROTO) => {
                Some(socket::cause_of(error))
            }
            // A peer hangs up on a caller that is slow to greet it, and a route may come back.
            Err(error) => {
                if socket::is_unreachable(error) {
                    call.suspect_until = call.suspect_until.max(Some(now + UNREACHABLE_FOR));
                }
                call.inquiry.back_off(now);
                None
            }
        };
        let Some(cause) = failure.or((call.give_up_at <= now && !call.is_resting()).then_some(Cause::Silent)) else {
            self.calls.insert(slot, call);
            return;
        };
        let (peer, attempt) = (call.peer, call.attempt);
        call.withdraw();
        if let Err(cause) = self.fall_back_on_caller(slot, &peer, attempt).unwrap_or(Err(cause)) {
            self.lose(handler, slot, cause);
        }
    }

    /// If the answer is `STALE`, gives the call a greeting that the peer will take.
    fn outbid(&mut self, call: &mut Call, answer: &Opening) -> Option<()> {
        let (_, body) = answer.record().filter(|(head, _)| head.kind() == stream::STALE)?;
        self.serial = self.serial.max(Spent::read_objection(&self.own, body)?.1);
        call.attempt = self.next_serial();
        call.inquiry.question = self.greeting(stream::HELLO, call.attempt, &call.peer);
        Some(())
    }

    fn take_answer(&mut self, slot: Slot, peer: &Address, answer: &Opening, socket: Socket) -> Result<(), Cause> {
        let proof = match answer.record() {
            Some((head, _)) if head.kind() == stream::RESET => return Err(stream::reason(head).into()),
            Some((head, body)) if head.kind() == stream::WELCOME => self.verify(body),
            _ => Err(Reason::UNKNOWN),
        };
        let proof = proof.and_then(|proof| (rank(&proof.sender) == rank(peer)).then_some(proof).ok_or(Reason::UNKNOWN));
        self.statistics.foreign += u64::from(proof.is_err());
        self.open_stream(slot, socket, &proof?)
    }

    pub(super) fn open_stream(&mut self, slot: Slot, socket: Socket, proof: &Proof) -> Result<(), Cause> {
        let opened = socket.prepare(self.peer_timeout);
        opened.and_then(|()| self.streams.open(slot, socket, proof, self.stopwatch.now())).map_err(socket::cause_of)
    }

    /// Pursues the calls whose time has come.
    pub(super) fn pursue_due_calls(&mut self, handler: &mut dyn Handler, now: Nanos) {
        let due = self.calls.iter().filter(|(_, call)| call.deadline() <= now);
        for slot in due.map(|(&slot, _)| slot).collect::<Vec<_>>() {
            self.pursue_call(handler, slot);
        }
    }
}
