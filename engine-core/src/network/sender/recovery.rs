//! Finding out which frames have to go again.
//!
//! A frame is lost once a later transmission has arrived and a little more time has passed. When nothing comes back
//! at all, the newest frame is sent again as a probe, whose acknowledgement shows what is missing.

use super::{Arrival, Sender};
use crate::memory::Index;
use crate::network::crowd::Standing;
use crate::network::frame_pool::{Fate, Frame, FramePool};
use crate::network::path::Verdict;
use crate::network::{ACK_DELAY, CHECK_EVERY, Delivery, Nanos};
use flitwire_pkt::frame::{Ack, Sequence};

/// The longest wait between two probes.
const LONGEST_TIMEOUT: Nanos = 1_000_000_000;
/// A reliable device's frames are lost only if the peer could not take them, so it is a while before it is asked.
const RELIABLE_TIMEOUT: Nanos = 10_000_000;
/// After this many probes in a row have had no answer, the path counts as congested.
const PROBES_BEFORE_SILENCE: u32 = 3;
/// From this probe on, a ping goes too.
const PROBES_BEFORE_PING: u32 = 3;
/// After this many, only pings go until one is answered. Repeats would just pile up at a peer that is not polling.
const MOST_BLIND_PROBES: u32 = 8;

/// What came of a wait for an acknowledgement.
pub(in crate::network) enum Timeout {
    /// There was none for this long.
    Waited(Nanos),
    /// The peer answers, but no frame gets to it, however short.
    Blocked,
}

impl Sender {
    /// Follows [`on_ack`](Self::on_ack) for an `ACK`. One that comes after a ping and brings no news shows a loss.
    #[inline]
    pub fn on_answer(&mut self, ack: Ack) {
        if self.delivery == Delivery::Lossy {
            self.congestion.share_with(Standing::from_byte(ack.senders));
        }
        if self.probes > 0 && !Sequence(ack.echo.get()).is_before(self.pings_ahead) {
            // The peer is back, so the long wait that its absence brought about is over.
            if !self.may_repeat {
                self.probes = self.probes.min(PROBES_BEFORE_PING);
            }
            (self.may_repeat, self.is_answered) = (true, true);
        }
    }

    pub fn next_ping(&mut self) -> Sequence {
        self.pings = self.pings.plus(1);
        self.pings
    }

    /// Whether a ping has to follow a timeout. Unlike a probe, it lets a peer that has restarted answer with a reset.
    pub fn needs_ping(&self) -> bool {
        self.probes >= PROBES_BEFORE_PING || !self.may_repeat
    }

    /// The wait for an acknowledgement before the next probe.
    #[inline]
    pub fn timeout(&self) -> Nanos {
        let usual = match self.delivery {
            Delivery::Lossy => self.round_trip.timeout(),
            Delivery::Reliable => self.round_trip.timeout().max(RELIABLE_TIMEOUT),
        };
        let patience = if self.unrequested > 0 { usual + ACK_DELAY } else { usual };
        // A repeated frame gives no sample, so a timeout shorter than the round trip would never be corrected. It
        // grows only with every second miss, so that plain loss seldom slows the next repair.
        let longest = if self.may_repeat { LONGEST_TIMEOUT } else { CHECK_EVERY };
        (patience << self.probes.saturating_add(self.unmeasured / 2).min(20)).min(longest)
    }

    #[inline]
    fn probe_at(&self) -> Option<Nanos> {
        (!self.outbox.frames.is_empty()).then(|| self.last_event_at + self.timeout())
    }

    /// No timer for a frame that is sent now falls due before this much time has passed.
    #[inline(always)]
    pub fn least_timeout(&self) -> Nanos {
        self.round_trip.least() + ACK_DELAY
    }

    /// When [`transmit`](Self::transmit) or a timer next has something to do.
    #[inline]
    pub fn deadline(&self) -> Option<Nanos> {
        if self.has_due() {
            return Some(0);
        }
        self.loss_check_at.into_iter().chain(self.probe_at()).min()
    }

    /// Makes frames due that have been found to be lost.
    pub fn look_for_losses(&mut self, pool: &mut FramePool, now: Nanos) {
        if self.loss_check_at.take_if(|at| *at <= now).is_some()
            && let Some(latest) = self.latest_arrival
        {
            self.find_losses(pool, latest, now);
        }
    }

    /// The timeout, if it has run out.
    #[inline]
    pub fn vain_wait(&self, now: Nanos) -> Option<Nanos> {
        self.probe_at().filter(|&at| at <= now).map(|_| self.timeout())
    }

    /// Whether a wait has been in vain since a frame last arrived.
    pub fn has_timed_out(&self) -> bool {
        self.probes > 0
    }

    /// Starts a longer wait.
    #[cold]
    pub fn back_off(&mut self, now: Nanos) {
        (self.last_event_at, self.probes) = (now, self.probes.saturating_add(1));
        match self.probes {
            1 => self.pings_ahead = self.pings,
            PROBES_BEFORE_SILENCE if self.delivery == Delivery::Lossy => self.congestion.on_silence(),
            _ => {}
        }
    }

    /// Makes a frame due whose acknowledgement will show what is missing, unless only a ping may go.
    #[cold]
    pub fn probe(&mut self, pool: &mut FramePool, waited: Nanos, now: Nanos) -> Option<Timeout> {
        let was_answered = core::mem::take(&mut self.is_answered) && self.probes > 0;
        self.back_off(now);
        if self.delivery == Delivery::Lossy && was_answered {
            let length = self.outbox.frame_size.min(pool.frames[self.outbox.frames.first()?].length.into());
            match self.path.on_miss(self.outbox.oldest, length, now) {
                Verdict::Undecided => {}
                Verdict::Narrow(size) => (self.outbox.frame_size, self.probes) = (size, PROBES_BEFORE_PING),
                Verdict::Blocked => return Some(Timeout::Blocked),
            }
        }
        self.may_repeat &= was_answered || self.probes <= MOST_BLIND_PROBES;
        if !self.may_repeat {
            return Some(Timeout::Waited(waited));
        }
        self.pings_ahead = self.pings;
        // Had the first copy only been late, the frames after it would have been acknowledged by now.
        if let Some(repeat) = self.doubtful_arrival.take() {
            self.find_losses(pool, repeat, now);
        }
        // The newest frame shows the most, but only the oldest is sure to be taken by a peer with no room to hold any.
        let candidates = if self.probes % 2 == 1 && !was_answered { usize::MAX } else { 1 };
        let is_in_flight = |&index: &Index| pool.frames[index].fate == Fate::InFlight;
        let probe = pool.frames.iter(&self.outbox.frames).filter(is_in_flight).take(candidates).last();
        // The peer may only be busy, and a repeat would cost the device's memory. A ping finds out first.
        self.may_repeat = was_answered || probe.is_none_or(|index| !pool.loans.holds(pool.frames[index].block));
        if let Some(index) = probe.filter(|_| self.may_repeat) {
            if candidates == 1 {
                self.guess = (!was_answered).then_some(pool.frames[index].sequence);
            }
            self.make_due(&mut pool.frames[index]);
        }
        Some(Timeout::Waited(waited))
    }

    fn find_losses(&mut self, pool: &mut FramePool, latest: Arrival, now: Nanos) {
        let patience = latest.round_trip + self.round_trip.reordering_allowance();
        let mut next = self.outbox.frames.first();
        while let Some(index) = next {
            next = pool.frames.next(index);
            let frame = &mut pool.frames[index];
            if frame.fate != Fate::InFlight || !latest.is_later_than(frame) {
                continue;
            }
            let lost_at = frame.sent_at + patience;
            if lost_at <= now {
                if self.delivery == Delivery::Lossy {
                    self.congestion.on_loss(frame.sequence, self.outbox.next, &self.round_trip);
                }
                self.make_due(frame);
            } else {
                self.loss_check_at = Some(self.loss_check_at.map_or(lost_at, |at| at.min(lost_at)));
            }
        }
    }

    fn make_due(&mut self, frame: &mut Frame) {
        frame.fate = Fate::Due;
        self.in_flight -= 1;
        self.lost += 1;
    }
}
