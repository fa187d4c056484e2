//! The sending half of a connection: what may go now, what has arrived, and what has to go again.
//!
//! A frame is lost once a later transmission has arrived and a little more time has passed. When nothing comes back
//! at all, the newest frame is sent again as a probe, whose acknowledgement shows what is missing.

use super::congestion::Congestion;
use super::crowd::Standing;
use super::outbox::{Fate, Frame, FramePool, Outbox};
use super::path::{Path, Verdict};
use super::round_trip::RoundTrip;
use super::{ACK_DELAY, CHECK_EVERY, Delivery, Device, Nanos, pieces};
use crate::link::{Fill, Portion};
use crate::memory::Index;
use core::ops::RangeInclusive;
use flitwire_pkt::Locator;
use flitwire_pkt::frame::{Ack, Header, Sequence};
use flitwire_pkt::record::Head;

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
pub(super) enum Timeout {
    /// There was none for this long.
    Waited(Nanos),
    /// The peer answers, but no frame gets to it, however short.
    Blocked,
}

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
    /// A timeout repeats a frame. On a reliable device it does only if the peer has answered that it still lacks it.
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
        self.outbox.may_write(pool, self.room()).then_some(())?;
        if *room.start() <= self.outbox.longest_body() {
            return self.outbox.write_in_place(pool, room, fill);
        }
        let (head, length) = fill(&mut scratch[..*room.start()])?;
        self.write(pool, head, &scratch[..length], Portion::Whole)
    }

    /// Sends a short record in a frame of its own, if there is nothing to repair, nothing waiting and no need yet to ask
    /// for an acknowledgement. Otherwise it changes nothing.
    #[inline(always)]
    pub fn send_alone(&mut self, pool: &mut FramePool, wire: Wire<impl Device>, head: Head, body: &[u8]) -> Option<()> {
        // No window is wider than the peer's, and while nothing is lost or held every frame that was sent is in flight.
        let window = self.congestion.window();
        let is_usual = self.outbox.unsent.is_none() && self.lost | self.held == 0 && pool.has_spare();
        (is_usual && self.in_flight + 1 < window && self.unrequested + 1 < window / 4).then_some(())?;
        let Wire { device, to, header, now } = wire;
        self.outbox.send_alone(pool, (header, head, body), now, |frame| device.transmit(to, frame, frame.len()) > 0)?;
        self.unrequested += 1;
        self.count_in_flight(now);
        Some(())
    }

    /// Whether a frame is waiting that the window would let go.
    #[inline]
    pub fn has_due(&self) -> bool {
        self.outbox.unsent.is_some() || self.lost > 0 && self.in_flight < self.congestion.window()
    }

    /// Sends the frames that are due, each with a copy of `header`. Gives how many went for a second time, or `None`
    /// if none went at all.
    #[inline]
    pub fn transmit(&mut self, pool: &mut FramePool, mut wire: Wire<impl Device>) -> Option<u32> {
        let (lost_before, in_flight_before) = (self.lost, self.in_flight);
        let mut next = if self.lost > 0 { self.outbox.frames.first() } else { self.outbox.unsent };
        while let Some(first) = next {
            let frame = &pool.frames[first];
            // A burst of repeats would only be lost again, but a probe has to go whatever the window says.
            let allowed = match frame.transmissions {
                0 => u32::MAX,
                _ => self.congestion.window().saturating_sub(self.in_flight).max((self.lost == lost_before).into()),
            };
            if frame.fate != Fate::Due || allowed == 0 {
                next = pool.frames.next(first);
                continue;
            }
            let most = allowed.min(self.congestion.longest_train());
            let (count, after) = self.send_train(pool, &mut wire, first, most);
            next = after.filter(|_| count > 0);
        }
        (self.in_flight > in_flight_before).then(|| lost_before - self.lost)
    }

    /// Sends due frames that lie end to end from `first`. Gives how many the device took, and the frame after them.
    #[inline]
    fn send_train(
        &mut self,
        pool: &mut FramePool,
        wire: &mut Wire<impl Device>,
        first: Index,
        most: u32,
    ) -> (usize, Option<Index>) {
        let (block, start, is_repeat) =
            (pool.frames[first].block, pool.frames[first].start, pool.frames[first].transmissions > 0);
        if usize::from(pool.frames[first].length) > self.outbox.frame_size {
            return (1, self.send_in_pieces(pool, wire, first));
        }
        let is_pressed = is_repeat || self.held > 0 || self.room() == 0 || !pool.has_spare();
        let (mut index, mut count, mut unrequested) = (first, 0, self.unrequested);
        let end = loop {
            let frame = &pool.frames[index];
            count += 1;
            unrequested += 1;
            let follower = pool.frames.next(index).filter(|&next| {
                let next = &pool.frames[next];
                let is_alike = next.fate == Fate::Due && (next.transmissions > 0) == is_repeat && next.block == block;
                is_alike
                    && usize::from(frame.length) == self.outbox.frame_size
                    && next.length <= frame.length
                    && count < most
            });
            let wants_ack = follower.is_none() && (is_pressed || unrequested >= self.congestion.window() / 4);
            let header = Header { kind: frame.kind, sequence: frame.sequence, wants_ack, ..wire.header };
            header.write(frame.bytes(&mut pool.blocks));
            match follower {
                Some(follower) => index = follower,
                None if wants_ack => break (frame.end(), 0),
                None => break (frame.end(), unrequested),
            }
        };
        let (end, unrequested) = end;
        let train = pool.blocks.bytes(block, start.into(), end - usize::from(start));
        let taken = wire.device.transmit(wire.to, train, self.outbox.frame_size);
        if taken == count as usize {
            // The timeout stops allowing for a delayed acknowledgement, but this request comes later than its start.
            if unrequested == 0 && self.unrequested > 0 {
                self.last_event_at = wire.now.min(self.last_event_at + ACK_DELAY);
            }
            self.unrequested = unrequested;
        }
        let mut after = Some(first);
        for _ in 0..taken {
            let Some(index) = after else { break };
            after = pool.frames.next(index);
            self.on_sent(&mut pool.frames[index], after, wire.now);
        }
        (taken, after)
    }

    /// Gives the frame after it.
    #[cold]
    fn send_in_pieces(&mut self, pool: &mut FramePool, wire: &mut Wire<impl Device>, index: Index) -> Option<Index> {
        let (follower, frame) = (pool.frames.next(index), &mut pool.frames[index]);
        let header = Header { kind: frame.kind, sequence: frame.sequence, wants_ack: true, ..wire.header };
        let body = &frame.bytes(&mut pool.blocks)[Header::SIZE..];
        pieces::send(wire, header, body, self.outbox.frame_size);
        self.on_sent(frame, follower, wire.now);
        follower
    }

    #[inline]
    fn on_sent(&mut self, frame: &mut Frame, follower: Option<Index>, now: Nanos) {
        match frame.transmissions {
            0 => self.outbox.unsent = follower,
            _ => (self.lost, self.resends) = (self.lost - 1, self.resends.wrapping_add(1)),
        }
        (frame.fate, frame.sent_at, frame.transmissions) = (Fate::InFlight, now, frame.transmissions.saturating_add(1));
        self.count_in_flight(now);
    }

    #[inline(always)]
    fn count_in_flight(&mut self, now: Nanos) {
        // New frames do not put off the probe for older ones, or a steady sender would never notice a dead peer.
        if self.in_flight == 0 {
            self.last_event_at = now;
        }
        self.in_flight += 1;
    }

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

    /// Takes any acknowledgement; `None` if it is for frames that were never sent.
    #[inline(never)]
    pub fn on_ack(&mut self, pool: &mut FramePool, acknowledged: Sequence, held: &[u8], now: Nanos) -> Option<()> {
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
        if let Some(index) = probe {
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

/// Where frames go, and what all their headers have in common.
pub(super) struct Wire<'a, D> {
    pub device: &'a mut D,
    pub to: &'a Locator,
    pub header: Header,
    pub now: Nanos,
}

/// What one acknowledgement has shown for the first time.
#[derive(Default)]
struct Newly {
    count: u32,
    sample: Option<Nanos>,
    has_repeat: bool,
}
