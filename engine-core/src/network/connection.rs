//! One peer's connection: its two halves, and the timers that drive them.

use super::control::Control;
use super::outbox::FramePool;
use super::receiver::{HoldingPool, REACH, Receiver};
use super::sender::{Sender, Wire};
use super::{Device, Nanos};
use crate::link::Statistics;
use flitwire_pkt::Locator;
use flitwire_pkt::frame::{ConnectionId, Header, Kind, Sequence};
use flitwire_pkt::handshake::Greeting;

pub(super) struct Connection {
    /// The id that the peer puts in its frames.
    pub id: ConnectionId,
    pub locator: Locator,
    pub phase: Phase,
    /// The latest of the peer's attempts that this side has welcomed, or zero. Greetings from earlier ones are stale.
    pub peer_attempt: u64,
    /// How long this side has been probing without hearing anything.
    pub silence: Nanos,
    /// This side's greeting, kept in case it has to be repeated.
    pub greeting: Greeting,
}

#[expect(clippy::large_enum_variant, reason = "a connection is open for nearly all its life")]
pub(super) enum Phase {
    /// The greeting goes again at `repeat_at`, after a wait of `patience`.
    Greeting {
        repeat_at: Nanos,
        patience: Nanos,
        /// The peer's id, if it has been welcomed and so may have opened already.
        welcomed: Option<ConnectionId>,
    },
    Open(Open),
}

pub(super) struct Open {
    /// The id that this side puts in its frames.
    pub peer_id: ConnectionId,
    /// The peer is not asked again before this whether it is still there.
    pub next_check_at: Nanos,
    pub sender: Sender,
    pub receiver: Receiver,
}

impl Connection {
    pub fn first_sequence(&self) -> Sequence {
        Sequence(self.greeting.proposal.first_sequence.get())
    }

    /// When the next timer is due.
    #[inline]
    pub fn deadline(&self) -> Option<Nanos> {
        match &self.phase {
            Phase::Greeting { repeat_at, .. } => Some(*repeat_at),
            Phase::Open(open) => open.sender.deadline().into_iter().chain(open.receiver.ack_at).min(),
        }
    }
}

impl Open {
    /// A header that acknowledges all that has been delivered.
    #[inline]
    pub fn header(&self, kind: Kind) -> Header {
        Header { acknowledged: self.receiver.expected, ..Header::new(kind, self.peer_id) }
    }

    /// Sends the frames that are due.
    #[inline]
    pub fn transmit(
        &mut self,
        pool: &mut FramePool,
        device: &mut impl Device,
        to: &Locator,
        now: Nanos,
        statistics: &mut Statistics,
    ) {
        let header = self.header(Kind::RECORDS);
        if let Some(repeats) = self.sender.transmit(pool, Wire { device, to, header, now }) {
            statistics.retransmitted += u64::from(repeats);
            self.receiver.on_ack_carried();
        }
    }

    /// Asks for an acknowledgement, in a way that lets a peer which has forgotten the connection answer with a reset.
    pub fn ping(&self, id: ConnectionId, to: &Locator) -> Control {
        Control::new(to, self.header(Kind::PING), &id.bits().to_le_bytes())
    }

    pub fn ack(&mut self, pool: &HoldingPool, to: &Locator) -> Control {
        let mut bitmap = [0; REACH as usize / 8];
        Control::new(to, self.header(Kind::ACK), self.receiver.take_ack(pool, &mut bitmap))
    }
}
