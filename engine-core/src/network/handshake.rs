//! Opening connections.
//!
//! Nothing is kept for a caller until it has proved the secret. A `HELLO` may be a late copy from a connection that
//! has ended, so only a `WELCOME`, which quotes this side's fresh id, opens one. A side answers each `HELLO` with a
//! `WELCOME`, and so too the `WELCOME` that opens it; until then it repeats its own `HELLO`. The rules are the same
//! for caller and called, so two endpoints may greet each other at the same time.

use super::connection::{Connection, Offer, Open, Phase};
use super::control::Control;
use super::crowd::Tally;
use super::receiver::{REACH, Receiver};
use super::sender::Sender;
use super::{Connections, Group, Nanos, Spent};
use crate::link::{Handler, Slot};
use crate::{Cause, Route};
use flitwire_pkt::frame::{self, ConnectionId, Header, Kind, Reason, Sequence};
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::{Address, Locator};
use zerocopy::{FromBytes, IntoBytes};

const FIRST_PATIENCE: Nanos = 2_000_000;
/// Short enough that a peer which starts late is soon found.
pub(super) const LONGEST_PATIENCE: Nanos = 100_000_000;

/// How long to wait before asking again, after a wait of `patience`; the first time, that is zero.
pub fn more_patient(patience: Nanos) -> Nanos {
    (patience * 2).clamp(FIRST_PATIENCE, LONGEST_PATIENCE)
}

impl Connections<'_> {
    /// A number that nobody else can predict, and that has not been given before.
    pub(super) fn random(&mut self) -> u64 {
        self.draws += 1;
        self.options.entropy.derive("random", &self.draws.to_le_bytes())
    }

    /// Starts a connection whose first `HELLO` is due at `repeat_at`.
    pub(super) fn begin(
        &mut self,
        slot: Slot,
        address: &Address,
        locator: Locator,
        frame_size: usize,
        repeat_at: Nanos,
    ) {
        let id = ConnectionId::new(slot.0, self.random());
        self.attempts += 1;
        let frame_size = frame_size.min(self.capabilities.largest_frame).clamp(frame::SMALLEST, Header::LONGEST_FRAME);
        let first_sequence = self.options.first_sequence.unwrap_or_else(|| Sequence(self.random() as u32));
        let offer = Offer { attempt: self.attempts, first_sequence, frame_size: frame_size as u32 };
        let greeting = Greeting::new(offer.proposal(id, &self.capabilities), &self.own, address);
        let phase = Phase::Greeting { greeting, repeat_at: Some(repeat_at), patience: 0, welcomed: None };
        self.table.grow_to(slot.index() + 1, || None);
        self.table[slot.index()] = Some(Connection {
            id,
            locator,
            phase,
            peer_attempt: 0,
            peer_group: Group::of(address),
            silence: None,
            asking: None,
            is_heard: false,
            unreachable_until: 0,
            offer,
        });
        self.count += 1;
        self.watch(slot, repeat_at);
    }

    /// Checks a greeting, and gives who sent it and what they propose.
    fn verify(&mut self, from: &Locator, body: &[u8]) -> Option<(Address, Proposal)> {
        let Ok((greeting, _)) = Greeting::read_from_prefix(body) else {
            self.statistics.malformed += 1;
            return None;
        };
        let proposal = greeting.proposal;
        let sender =
            greeting.sender(&self.own).filter(|sender| Route::between(&self.own, sender) == Some(Route::Remote));
        let reason = match (sender, Terms::new(0, u32::MAX, 0).agree(&proposal.terms)) {
            (Some(sender), Some(terms)) if terms.frame_size.get() as usize >= frame::SMALLEST => {
                let Some(objection) = self.spent.objection(&self.own, &sender, proposal.attempt.get()) else {
                    return Some((sender, proposal));
                };
                self.answer(Control::new(from, Header::to(Kind::STALE, proposal.callsign()), objection.as_bytes()));
                return None;
            }
            (Some(_), _) => Reason::VERSION,
            (None, _) => Reason::UNKNOWN,
        };
        self.statistics.foreign += 1;
        self.answer(Control::reset(from, proposal.callsign(), reason));
        None
    }

    /// A `HELLO` frame. `frame_limit` is what the device allows on the way back.
    #[cold]
    pub(super) fn on_hello(
        &mut self,
        handler: &mut impl Handler,
        from: &Locator,
        body: &[u8],
        now: Nanos,
        frame_limit: impl FnOnce() -> usize,
    ) {
        let Some((sender, proposal)) = self.verify(from, body) else { return };
        let mut slot = handler.admit(&sender);
        if let Some(known) = slot
            && let Some(Connection { phase: Phase::Open(open), peer_attempt, .. }) = self.get(known)
            && proposal.attempt.get() > *peer_attempt
            && proposal.callsign() != open.peer
        {
            // The peer has closed that connection, and word of it was lost.
            self.lose(handler, known, Cause::Left);
            slot = handler.admit(&sender);
        }
        let Some(slot) = slot else {
            // The engine frees a lost peer's slot after this poll, so there may be room when the caller asks again.
            if !self.has_just_lost {
                self.answer(Control::reset(from, proposal.callsign(), Reason::FULL));
            }
            return;
        };
        if self.get(slot).is_none() {
            self.begin(slot, &sender, *from, frame_limit(), now + FIRST_PATIENCE);
        }
        self.welcome(slot, &sender, &proposal);
        self.hurry_greeting(slot, now + FIRST_PATIENCE);
    }

    /// Answers a greeting, unless it is stale. The answer holds this side's callsign, so it goes only where the
    /// connection leads, wherever the greeting came from.
    fn welcome(&mut self, slot: Slot, peer: &Address, proposal: &Proposal) -> Option<()> {
        let connection = self.table.get_mut(slot.index())?.as_mut()?;
        (proposal.attempt.get() >= connection.peer_attempt).then_some(())?;
        connection.peer_attempt = proposal.attempt.get();
        let greeting = match &mut connection.phase {
            Phase::Greeting { greeting, welcomed, .. } => {
                *welcomed = Some(proposal.callsign());
                *greeting
            }
            Phase::Open(_) => {
                Greeting::new(connection.offer.proposal(connection.id, &self.capabilities), &self.own, peer)
            }
        };
        let header = Header::to(Kind::WELCOME, proposal.callsign());
        let welcome = Control::new(&connection.locator, header, greeting.as_bytes());
        self.answer(welcome);
        Some(())
    }

    /// The peer has shown that it is there, so a connection that is not open repeats its greeting by `latest`.
    #[cold]
    pub(super) fn hurry_greeting(&mut self, slot: Slot, latest: Nanos) {
        if let Some(Connection { phase: Phase::Greeting { repeat_at, .. }, .. }) = self.get(slot) {
            *repeat_at = Some(repeat_at.unwrap_or(latest).min(latest));
            self.watch(slot, latest);
        }
    }

    /// A `STALE` frame. The connection stays the same, with a greeting that the peer will take.
    #[cold]
    pub(super) fn on_stale(&mut self, slot: Slot, body: &[u8], now: Nanos) -> Option<()> {
        let (peer, highest) = Spent::read_objection(&self.own, body)?;
        let connection = self.table[slot.index()].as_mut()?;
        if connection.offer.attempt <= highest {
            self.attempts = self.attempts.max(highest) + 1;
            connection.offer.attempt = self.attempts;
            if let Phase::Greeting { greeting, .. } = &mut connection.phase {
                *greeting =
                    Greeting::new(connection.offer.proposal(connection.id, &self.capabilities), &self.own, &peer);
            }
            self.hurry_greeting(slot, now);
        }
        Some(())
    }

    /// A `WELCOME` frame for the connection in `slot`, which is still greeting. Opens it on the terms that both sides
    /// can meet; `None` if the welcome will not do.
    #[cold]
    pub(super) fn on_welcome(&mut self, slot: Slot, from: &Locator, body: &[u8]) -> Option<()> {
        let (sender, proposal) = self.verify(from, body)?;
        self.welcome(slot, &sender, &proposal)?;
        let capabilities = self.capabilities;
        let connection = self.get(slot)?;
        let terms = connection.offer.proposal(connection.id, &capabilities).terms.agree(&proposal.terms)?;
        // Half the reach, because a whole body may overshoot the window.
        let window = (terms.window.get().min(super::MOST_IN_FLIGHT) / terms.frame_size.get()).clamp(2, REACH / 2);
        connection.on_heard();
        connection.phase = Phase::Open(Open {
            peer: proposal.callsign(),
            tally: Tally::default(),
            sender: Sender::new(
                connection.callsign().first_sequence,
                terms.frame_size.get() as usize,
                window,
                capabilities.delivery,
            ),
            receiver: Receiver::new(proposal.callsign().first_sequence),
        });
        Some(())
    }
}
