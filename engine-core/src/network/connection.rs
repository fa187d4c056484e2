//! One peer's connection: its two halves, and the timers that drive them.

use super::attendance::Attendance;
use super::control::Control;
use super::crowd::{Crowd, Tally};
use super::frame_pool::FramePool;
use super::receiver::{HoldingPool, REACH, Receiver};
use super::restraint::Asking;
use super::sender::{Sender, Wire};
use super::silence::Silence;
use super::{Capabilities, Device, Group, Nanos};
use crate::link::{Slot, Statistics};
use flitwire_pkt::Locator;
use flitwire_pkt::frame::{Ack, Callsign, ConnectionId, Header, Kind, Ping, Sequence};
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use zerocopy::IntoBytes;

/// No frame that is still of use has a number further than this from those in use.
const NEAR: u32 = 1 << 16;

pub(super) struct Connection {
    /// The id that the peer puts in its frames.
    pub id: ConnectionId,
    pub locator: Locator,
    pub phase: Phase,
    /// The latest of the peer's attempts that this side has welcomed, or zero. Greetings from earlier ones are stale.
    pub peer_attempt: u64,
    pub peer_group: Group,
    /// `None` once the peer has been heard from.
    pub silence: Option<Silence>,
    /// The same.
    pub asking: Option<Asking>,
    /// It has been heard from since the last check on it.
    pub is_heard: bool,
    /// Until then, the network's word stands that the peer's host cannot be reached.
    pub unreachable_until: Nanos,
    pub offer: Offer,
}

/// What differs between this side's proposals to its peers, but for the id. A whole greeting is seven times the size,
/// so one is made again when an open connection needs it.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub attempt: u64,
    pub first_sequence: Sequence,
    pub frame_size: u32,
}

impl Offer {
    pub fn proposal(&self, id: ConnectionId, capabilities: &Capabilities) -> Proposal {
        Proposal {
            terms: Terms::new(0, self.frame_size, capabilities.receive_window.try_into().unwrap_or(u32::MAX)),
            channel: id.bits().into(),
            attempt: self.attempt.into(),
            first_sequence: self.first_sequence.0.into(),
        }
    }
}

pub(super) enum Phase {
    /// The greeting goes again at `repeat_at`, after a wait of `patience`; or else with each check on the peer.
    Greeting {
        greeting: Greeting,
        repeat_at: Option<Nanos>,
        patience: Nanos,
        /// The peer's callsign, if it has been welcomed and so may have opened already.
        welcomed: Option<Callsign>,
    },
    Open(Open),
}

pub(super) struct Open {
    /// What this side puts in its frames.
    pub peer: Callsign,
    pub sender: Sender,
    pub receiver: Receiver,
    pub tally: Tally,
}

impl Connection {
    pub fn callsign(&self) -> Callsign {
        Callsign { id: self.id, first_sequence: self.offer.first_sequence }
    }

    /// Whether a frame is from the peer. Anyone else has to guess both the id and where the numbers have got to.
    #[inline]
    pub fn recognises(&self, header: &Header) -> bool {
        let is_near = |one: Sequence, other| one.plus(NEAR).since(other) < 2 * NEAR;
        let first = self.callsign().first_sequence;
        self.id == header.connection
            && match &self.phase {
                _ if !header.kind.is_numbered() => header.sequence == first,
                Phase::Greeting { .. } => header.acknowledged == first,
                Phase::Open(Open { sender, receiver, .. }) => {
                    is_near(header.sequence, receiver.expected) && is_near(header.acknowledged, sender.outbox.oldest)
                }
            }
    }

    #[inline(always)]
    pub fn on_heard(&mut self) {
        (self.silence, self.asking, self.is_heard) = (None, None, true);
    }

    /// An open connection has none to send.
    pub fn send_hello(&self, device: &mut impl Device) {
        if let Phase::Greeting { greeting, .. } = &self.phase {
            Control::new(&self.locator, Header::new(Kind::HELLO, ConnectionId::NONE), greeting.as_bytes()).send(device);
        }
    }

    /// Whether the peer should have answered by now.
    #[inline]
    pub fn is_overdue(&self, now: Nanos) -> bool {
        match &self.phase {
            Phase::Greeting { repeat_at, .. } => repeat_at.is_some_and(|at| at <= now),
            Phase::Open(open) => open.sender.vain_wait(now).is_some(),
        }
    }

    /// When the next timer is due.
    #[inline]
    pub fn deadline(&self) -> Option<Nanos> {
        match &self.phase {
            Phase::Greeting { repeat_at, .. } => *repeat_at,
            Phase::Open(open) => open.sender.deadline().into_iter().chain(open.receiver.ack_at).min(),
        }
    }
}

impl Open {
    /// A header that acknowledges all that has been delivered.
    #[inline]
    pub fn header(&self, kind: Kind) -> Header {
        Header { acknowledged: self.receiver.expected, ..Header::to(kind, self.peer) }
    }

    /// Sends the frames that are due.
    #[inline]
    pub fn transmit(
        &mut self,
        pool: &mut FramePool,
        device: &mut impl Device,
        (peer, to): (Slot, &Locator),
        now: Nanos,
        statistics: &mut Statistics,
    ) {
        let header = self.header(Kind::RECORDS);
        if let Some(repeats) = self.sender.transmit(pool, Wire { device, peer, to, header, now }) {
            statistics.retransmitted += u64::from(repeats);
            self.receiver.on_ack_carried();
        }
    }

    /// Asks for an acknowledgement, in a way that lets a peer which has forgotten the connection answer with a reset.
    pub fn ping(&mut self, own: Callsign, to: &Locator) -> Control {
        let ping = Ping { callsign: own.to_bytes(), number: self.sender.next_ping().0.into() };
        Control::new(to, self.header(Kind::PING), ping.as_bytes())
    }

    pub fn ack(
        &mut self,
        pool: &HoldingPool,
        crowd: &mut Crowd,
        attendance: &Attendance,
        to: &Locator,
        now: Nanos,
    ) -> Control {
        let mut body = [0; size_of::<Ack>() + REACH as usize / 8];
        let (start, bitmap) = body.split_at_mut(size_of::<Ack>());
        let senders = crowd.count(&mut self.tally, self.receiver.expected, now).to_byte();
        let lateness = u32::try_from(attendance.lateness() / 1000).unwrap_or(u32::MAX).into();
        start.copy_from_slice(Ack { senders, echo: self.receiver.latest_ping.0.into(), lateness }.as_bytes());
        let held = self.receiver.take_ack(pool, bitmap).len();
        if held > 0 {
            crowd.on_gap(now);
        }
        Control::new(to, self.header(Kind::ACK), &body[..size_of::<Ack>() + held])
    }
}
