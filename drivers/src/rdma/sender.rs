//! Sending frames, and what becomes of each when the device has finished with it.

use super::absences::Absences;
use super::backoff::Backoff;
use super::raw::{Completion, Frame, Idle, Outcome, QueuePair, SendRing, Train};
use super::routes::{NoRoute, Routes};
use super::source;
use flitwire_core::network::Nanos;
use flitwire_pkt::Locator;
use flitwire_pkt::frame::{Header, Kind, Reason};
use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};

/// Past this many in one tick, the core has to ask again.
const MOST_BOUNCES: usize = 16;

pub struct Sender {
    pub ring: SendRing,
    /// In a cell only for checking a route, which may make its handle.
    pub routes: RefCell<Routes>,
    backoff: Backoff<Locator, Frame>,
    absences: Absences,
    bounced: Vec<Frame>,
    most_bounces: usize,
    own: Locator,
    /// The device has refused a request, so the queue pair may have stopped.
    pub was_refused: bool,
}

impl Sender {
    pub fn new(ring: SendRing, slots: usize, routes: Routes, own: Locator) -> Self {
        Self {
            ring,
            routes: RefCell::new(routes),
            backoff: Backoff::new(slots, RandomState::new().hash_one(())),
            absences: Absences::new(),
            bounced: Vec::with_capacity(MOST_BOUNCES),
            most_bounces: MOST_BOUNCES.min(slots.div_ceil(8)),
            own,
            was_refused: false,
        }
    }

    #[inline(always)]
    pub fn transmit(&mut self, pair: &QueuePair, to: &Locator, frames: &[u8], stride: usize) -> usize {
        if frames.len() <= stride
            && !source::is_carried_by(frames)
            && self.backoff.is_empty()
            && let Some(frame) = self.ring.refill(to, frames)
        {
            let mut train = Train::new();
            self.ring.append(&mut train, frame);
            return self.post(pair, train);
        }
        self.transmit_any(pair, to, frames, stride)
    }

    #[inline(never)]
    fn transmit_any(&mut self, pair: &QueuePair, to: &Locator, frames: &[u8], stride: usize) -> usize {
        let (routes, drop_idle) = (self.routes.get_mut(), || self.ring.drop_idle_handles());
        let is_for_stranger =
            Kind::of(frames) == Some(Kind::RESET) && frames.get(Header::SIZE) == Some(&Reason::UNKNOWN.0);
        let found = if is_for_stranger { routes.find_for_reset(to, drop_idle) } else { routes.find(to, drop_idle) };
        let destination = match found {
            Ok(destination) => destination,
            Err(NoRoute::Busy) => return 0,
            // They are as good as lost, and the core gives up on the peer in time.
            Err(NoRoute::Unreachable) => return frames.len().div_ceil(stride),
        };
        let (is_waiting, mut held, mut train) = (self.backoff.is_waiting(*to), 0, Train::new());
        for bytes in frames.chunks(stride) {
            if is_waiting && !self.backoff.has_room() {
                break;
            }
            let trailer = if source::is_carried_by(bytes) { &self.own.0[..] } else { &[] };
            let Some(frame) = self.ring.fill(destination, bytes, trailer) else { break };
            if !trailer.is_empty() {
                // A farewell is among these, and closing waits to hear that it has left.
                self.ring.signal_next();
            }
            if is_waiting {
                self.backoff.hold(*to, frame);
                held += 1;
            } else {
                self.ring.append(&mut train, frame);
            }
        }
        held + self.post(pair, train)
    }

    #[inline(always)]
    fn post(&mut self, pair: &QueuePair, train: Train) -> usize {
        self.ring.post(pair, train).unwrap_or_else(|taken| {
            self.was_refused = true;
            taken
        })
    }

    /// Posts frames that have waited. If the device refuses, a probe may be among those lost, and nothing would ever
    /// answer for it; so all the waiting is given up.
    fn post_again(&mut self, pair: &QueuePair, train: Train) {
        if train.len > self.post(pair, train) {
            self.backoff.clear(|frame| self.ring.release(frame));
        }
    }

    #[inline(always)]
    pub fn on_completion(&mut self, pair: &QueuePair, completion: Completion, now: Nanos) {
        if completion.is_done() && self.backoff.is_empty() {
            self.ring.finish(completion);
        } else {
            self.on_unusual(pair, completion, now);
        }
    }

    #[cold]
    fn on_unusual(&mut self, pair: &QueuePair, completion: Completion, now: Nanos) {
        let outcome = completion.outcome();
        self.was_refused |= outcome == Outcome::Failed;
        let Some(frame) = self.ring.take(completion) else { return };
        let peer = self.ring.addressee(&frame);
        if outcome == Outcome::NotReady {
            return self.backoff.on_refusal(peer, frame, now, |frame| self.ring.release(frame));
        }
        let is_news = outcome == Outcome::Nobody && source::is_carried_by(self.ring.bytes(&frame));
        if is_news && self.bounced.len() < self.most_bounces && self.absences.confirm(peer, now) {
            self.bounced.push(frame);
        } else {
            self.ring.release(frame);
        }
        let mut train = Train::new();
        self.backoff.on_answer(peer, |frame| self.ring.append(&mut train, frame));
        self.post_again(pair, train);
    }

    /// When [`retry`](Self::retry) next has something to do.
    #[inline(always)]
    pub fn next_retry(&self) -> Nanos {
        self.backoff.next_retry()
    }

    #[cold]
    pub fn retry(&mut self, pair: &QueuePair, now: Nanos) {
        let mut train = Train::new();
        self.backoff.probe(now, |frame| self.ring.append(&mut train, frame));
        self.post_again(pair, train);
    }

    pub fn has_bounces(&self) -> bool {
        !self.bounced.is_empty()
    }

    /// Hands over the frames that found no queue pair at their address.
    pub fn bounces(&mut self, take: &mut dyn FnMut(&[u8])) {
        for frame in self.bounced.drain(..) {
            if let Some((bytes, _)) = source::split(self.ring.bytes(&frame)) {
                take(bytes);
            }
            self.ring.release(frame);
        }
    }

    /// Forgets every frame. The core sends again those that matter.
    pub fn reclaim(&mut self, idle: &Idle) {
        self.backoff.clear(drop);
        self.bounced.clear();
        self.ring.reclaim(idle);
    }
}
