//! The sending half of a connection: what may go now, what has arrived, and what has to go again.

mod acknowledgements;
mod lend;
mod recovery;
mod transmit;

pub(super) use lend::LEAST_LENT;
pub(super) use recovery::Timeout;
pub(super) use transmit::Wire;

use super::congestion::Congestion;
use super::frame_pool::{Frame, FramePool};
use super::outbox::Outbox;
use super::path::Path;
use super::round_trip::RoundTrip;
use super::{Delivery, Nanos};
use crate::link::{Fill, Portion};
use core::ops::RangeInclusive;
use flitwire_pkt::frame::Sequence;
use flitwire_pkt::record::Head;

/// The latest transmission that is known to have arrived.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))] // Every peer has two `Option`s of it.
struct Arrival {
    sent_at: Nanos,
    sequence: Sequence,
    round_trip: Nanos,
}

impl Arrival {
    fn is_later_than(&self, frame: &Frame) -> bool {
        frame.sent_at < self.sent_at || frame.sent_at == self.sent_at && frame.sequence.is_before(self.sequence)
    }
}

pub(super) struct Sender {
    pub outbox: Outbox,
    pub path: Path,
    delivery: Delivery,
    /// The most frames that the peer has room for.
    peer_window: u32,
    congestion: Congestion,
    pub round_trip: RoundTrip,
    /// What the peer's last `ACK` said, in microseconds. It stands for the acknowledgements that ride on other frames too.
    pub peer_lateness: u32,
    /// Frames that have gone again. It wraps.
    pub resends: u32,
    in_flight: u32,
    /// Frames that have been sent and are due again.
    lost: u32,
    /// Frames that the peer holds out of order.
    held: u32,
    /// Frames in flight that were sent after the last one that asked for an acknowledgement.
    unrequested: u32,
    latest_arrival: Option<Arrival>,
    /// A repeat of which it may well have been the first copy that arrived.
    doubtful_arrival: Option<Arrival>,
    /// The oldest frame, if it went again with no sign of its loss. The peer may only be late in reading its first copy.
    guess: Option<Sequence>,
    /// When to look for lost frames.
    loss_check_at: Option<Nanos>,
    /// When a frame was last sent or acknowledged.
    last_event_at: Nanos,
    /// Probes since the last acknowledgement.
    probes: u32,
    /// A timeout repeats a frame. On a reliable device, or for a lent frame, it does only if the peer has answered
    /// that it still lacks it.
    may_repeat: bool,
    /// An acknowledgement with no news has come since the last probe.
    is_answered: bool,
    /// The number of the last ping.
    pings: Sequence,
    /// What that was when a wait began or a probe last went. A peer that has yet to read so far cannot have the frame.
    pings_ahead: Sequence,
    /// How often all frames were acknowledged only after a probe, since the round trip was last measured.
    unmeasured: u32,
}

impl Sender {
    pub fn new(first: Sequence, frame_size: usize, peer_window: u32, delivery: Delivery) -> Self {
        Self {
            outbox: Outbox::new(first, frame_size),
            path: Path::new(frame_size),
            delivery,
            peer_window,
            congestion: match delivery {
                Delivery::Lossy => Congestion::new(peer_window),
                Delivery::Reliable => Congestion::wide_open(peer_window),
            },
            round_trip: RoundTrip::default(),
            peer_lateness: 0,
            resends: 0,
            in_flight: 0,
            lost: 0,
            held: 0,
            unrequested: 0,
            latest_arrival: None,
            doubtful_arrival: None,
            guess: None,
            loss_check_at: None,
            last_event_at: 0,
            probes: 0,
            may_repeat: delivery == Delivery::Lossy,
            is_answered: false,
            pings: Sequence(0),
            pings_ahead: Sequence(0),
            unmeasured: 0,
        }
    }

    /// How many more frames the windows allow.
    #[inline]
    fn room(&self) -> u32 {
        (self.congestion.window() + self.held).min(self.peer_window).saturating_sub(self.outbox.len())
    }

    #[inline]
    pub fn write(&mut self, pool: &mut FramePool, head: Head, body: &[u8], portion: Portion) -> Option<usize> {
        self.outbox.write(pool, head, body, portion, self.room())
    }

    /// Writes a record that `fill` makes in its frame, or in `scratch` if it may need more than one.
    pub fn write_in_place(
        &mut self,
        pool: &mut FramePool,
        scratch: &mut [u8],
        room: RangeInclusive<usize>,
        fill: impl Fill,
    ) -> Option<usize> {
        (self.outbox.may_write(pool, self.room()) || self.outbox.can_append(pool, *room.end())).then_some(())?;
        if *room.start() <= self.outbox.longest_body() {
            return self.outbox.write_in_place(pool, room, fill);
        }
        let (head, length) = fill(&mut scratch[..*room.start()])?;
        self.write(pool, head, &scratch[..length], Portion::Whole)
    }
}
