//! Learning from acknowledgements which frames have arrived.

use super::{Arrival, Sender};
use crate::network::frame_pool::{Fate, Frame, FramePool};
use crate::network::{Delivery, Nanos};
use flitwire_pkt::frame::Sequence;

/// What one acknowledgement has shown for the first time.
#[derive(Default)]
struct Newly {
    count: u32,
    sample: Option<Nanos>,
    has_repeat: bool,
}

impl Sender {
    /// Takes an acknowledgement of nothing new, or of the only frame, which went once. No timer comes sooner for
    /// either. `None` if it is any other.
    #[inline(always)]
    pub fn on_usual_ack(&mut self, pool: &mut FramePool, acknowledged: Sequence, now: Nanos) -> Option<()> {
        if acknowledged == self.outbox.oldest {
            return Some(());
        }
        let is_only = acknowledged == self.outbox.next && self.outbox.len() == 1 && self.in_flight == 1;
        let frame = &pool.frames[self.outbox.frames.first().filter(|_| is_only && self.probes == 0)?];
        (frame.transmissions == 1 && self.congestion.is_unmoved_by_one()).then_some(())?;
        self.round_trip.add_sample(now.saturating_sub(frame.sent_at));
        self.outbox.pop(pool);
        self.may_repeat = self.delivery == Delivery::Lossy;
        (self.in_flight, self.unrequested, self.unmeasured) = (0, 0, 0);
        Some(())
    }

    /// Takes any acknowledgement, which this side may have read `lateness` late. `None` if it is for frames that were
    /// never sent.
    #[inline(never)]
    pub fn on_ack(
        &mut self,
        pool: &mut FramePool,
        acknowledged: Sequence,
        held: &[u8],
        lateness: Nanos,
        now: Nanos,
    ) -> Option<()> {
        if acknowledged.is_before(self.outbox.oldest) {
            return Some(());
        }
        let first_unsent = self.outbox.unsent.map_or(self.outbox.next, |index| pool.frames[index].sequence);
        let count = acknowledged.since(self.outbox.oldest);
        if count > first_unsent.since(self.outbox.oldest) {
            return None;
        }
        let (in_flight, mut newly) = (self.in_flight, Newly::default());
        for left in (0..count).rev() {
            let frame = self.outbox.pop(pool)?;
            let is_usual = frame.transmissions == 1 && self.held == 0 && left > 0;
            match frame.fate {
                Fate::Held => self.held -= 1,
                // The last frame was sent no earlier, so it says all that this one could about times.
                Fate::InFlight if is_usual => (self.in_flight, newly.count) = (self.in_flight - 1, newly.count + 1),
                _ => self.on_arrived(&frame, now, &mut newly),
            }
        }
        if !held.is_empty() {
            self.mark_held(pool, held, now, &mut newly);
        }
        if newly.count > 0 {
            match newly.sample {
                Some(sample) => {
                    self.round_trip.add_sample(sample);
                    self.round_trip
                        .add_path_sample(sample.saturating_sub(lateness + 1000 * Nanos::from(self.peer_lateness)));
                    self.unmeasured = 0;
                }
                None if self.probes > 0 && self.outbox.frames.is_empty() => self.unmeasured += 1,
                None => {}
            }
            if self.delivery == Delivery::Lossy {
                self.congestion.on_delivery(newly.count, in_flight, acknowledged, &self.round_trip);
            }
            if newly.has_repeat || self.held > 0 && self.delivery == Delivery::Lossy {
                self.loss_check_at = Some(now);
            }
            // On a reliable device, later frames that arrive say nothing of the one that is holding them up.
            if count > 0 || self.delivery == Delivery::Lossy {
                (self.last_event_at, self.probes) = (now, 0);
                self.may_repeat = self.delivery == Delivery::Lossy || newly.has_repeat && self.in_flight > 0;
            }
            self.unrequested = self.unrequested.min(self.in_flight);
            // A frame that can still be added to has room in its block only for the size that it began with.
            if self.outbox.unsent.is_none()
                && let Some(size) = self.path.widen(now)
            {
                self.outbox.frame_size = size;
            }
        }
        Some(())
    }

    #[cold]
    fn mark_held(&mut self, pool: &mut FramePool, bitmap: &[u8], now: Nanos, newly: &mut Newly) {
        let mut next = self.outbox.frames.first();
        for bit in 0..bitmap.len() * 8 {
            let Some(index) = next.filter(|_| next != self.outbox.unsent) else { break };
            next = pool.frames.next(index);
            let frame = &mut pool.frames[index];
            // The oldest frame cannot be held, and believing so would leave nothing to probe with.
            if bit > 0 && bitmap[bit / 8] & 1 << (bit % 8) != 0 && frame.fate != Fate::Held {
                self.on_arrived(frame, now, newly);
                frame.fate = Fate::Held;
                self.held += 1;
            }
        }
    }

    #[inline]
    fn on_arrived(&mut self, frame: &Frame, now: Nanos, newly: &mut Newly) {
        *if frame.fate == Fate::Due { &mut self.lost } else { &mut self.in_flight } -= 1;
        let (round_trip, is_repeat) = (now.saturating_sub(frame.sent_at), frame.transmissions > 1);
        newly.count += 1;
        newly.has_repeat |= is_repeat;
        // There is no telling which copy of a repeated frame arrived, unless the second has had no time to.
        newly.sample = (!is_repeat).then_some(round_trip);
        let is_plausible = !is_repeat
            || round_trip >= self.round_trip.least() && self.guess.take_if(|guess| *guess == frame.sequence).is_none();
        let known = if is_plausible { &mut self.latest_arrival } else { &mut self.doubtful_arrival };
        if known.is_none_or(|latest| !latest.is_later_than(frame)) {
            *known = Some(Arrival { sent_at: frame.sent_at, sequence: frame.sequence, round_trip });
        }
    }
}
