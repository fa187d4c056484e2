//! Frames that wait because their peer had no receive posted.
//!
//! One of a peer's frames goes as a probe, after a delay that doubles each time. The others follow once it is through.

use flitwire_core::network::Nanos;
use std::collections::VecDeque;

const FIRST_DELAY: Nanos = 50_000;
/// A peer that polls again is held up no longer than this.
const LONGEST_DELAY: Nanos = 5_000_000;

struct Peer<P> {
    peer: P,
    delay: Nanos,
    /// `None` while it waits to hear of its probe.
    retry_at: Option<Nanos>,
}

/// Frames `F` for peers `P`.
pub struct Backoff<P, F> {
    /// The one that has waited longest is first. Each has a frame here, or a probe on its way.
    peers: Vec<Peer<P>>,
    frames: VecDeque<(P, F)>,
    /// How many frames there are in all, waiting or not.
    slots: usize,
    next_retry: Nanos,
    /// Makes senders that were turned away together come back at different times.
    random: u64,
}

impl<P: Copy + PartialEq, F> Backoff<P, F> {
    pub fn new(slots: usize, seed: u64) -> Self {
        let (peers, frames) = (Vec::with_capacity(slots), VecDeque::with_capacity(slots));
        Self { peers, frames, slots, next_retry: Nanos::MAX, random: seed }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.peers.is_empty()
    }

    #[inline(always)]
    pub fn is_waiting(&self, peer: P) -> bool {
        !self.is_empty() && self.position(peer).is_some()
    }

    fn position(&self, peer: P) -> Option<usize> {
        self.peers.iter().position(|waiting| waiting.peer == peer)
    }

    /// No probe is due before this.
    pub fn next_retry(&self) -> Nanos {
        self.next_retry
    }

    /// Whether new frames may join those that wait. If not, they stay with the core.
    pub fn has_room(&self) -> bool {
        self.frames.len() < self.slots / 2
    }

    /// Adds a new frame for a peer that [is waiting](Self::is_waiting).
    pub fn hold(&mut self, peer: P, frame: F) {
        self.frames.push_back((peer, frame));
    }

    /// Takes a frame that `peer` has turned away. Peers that never poll must not take every slot, so past a limit the
    /// frames of the one that has waited longest are given up, for the core to send again.
    pub fn on_refusal(&mut self, peer: P, frame: F, now: Nanos, mut give_up: impl FnMut(F)) {
        let index = self.position(peer).unwrap_or_else(|| {
            self.peers.push(Peer { peer, delay: FIRST_DELAY / 2, retry_at: None });
            self.peers.len() - 1
        });
        let waiting = &mut self.peers[index];
        if waiting.retry_at.is_none() {
            self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(now | 1);
            waiting.delay = LONGEST_DELAY.min(2 * waiting.delay);
            let retry_at = now + waiting.delay - (self.random >> 32) % (waiting.delay / 2);
            (waiting.retry_at, self.next_retry) = (Some(retry_at), self.next_retry.min(retry_at));
            // The peer can use no later frame before it has this one.
            self.frames.push_front((peer, frame));
        } else {
            self.frames.push_back((peer, frame));
        }
        while self.frames.len() > self.slots - self.slots / 4 {
            self.forget(0, &mut give_up);
        }
    }

    /// A frame to `peer` has ended in any other way. If it may be the probe, `send` gets the frames that waited.
    pub fn on_answer(&mut self, peer: P, send: impl FnMut(F)) {
        if let Some(index) = self.position(peer).filter(|&index| self.peers[index].retry_at.is_none()) {
            self.forget(index, send);
        }
    }

    fn forget(&mut self, index: usize, mut take: impl FnMut(F)) {
        let peer = self.peers.remove(index).peer;
        for _ in 0..self.frames.len() {
            match self.frames.pop_front() {
                Some((owner, frame)) if owner == peer => take(frame),
                other => self.frames.extend(other),
            }
        }
        if self.peers.is_empty() {
            self.next_retry = Nanos::MAX;
        }
    }

    /// Gives `send` each probe that is due.
    pub fn probe(&mut self, now: Nanos, mut send: impl FnMut(F)) {
        if now < self.next_retry {
            return;
        }
        for waiting in &mut self.peers {
            if waiting.retry_at.take_if(|at| *at <= now).is_some()
                && let Some(index) = self.frames.iter().position(|(owner, _)| *owner == waiting.peer)
                && let Some((_, frame)) = self.frames.remove(index)
            {
                send(frame);
            }
        }
        self.next_retry = self.peers.iter().filter_map(|waiting| waiting.retry_at).min().unwrap_or(Nanos::MAX);
    }

    /// Gives up every frame.
    pub fn clear(&mut self, give_up: impl FnMut(F)) {
        self.frames.drain(..).map(|(_, frame)| frame).for_each(give_up);
        self.peers.clear();
        self.next_retry = Nanos::MAX;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probes(backoff: &mut Backoff<char, u32>, now: Nanos) -> Vec<u32> {
        let mut sent = Vec::new();
        backoff.probe(now, |frame| sent.push(frame));
        sent
    }

    #[test]
    fn one_probe_goes_ever_later_and_the_rest_follow_it() {
        let (mut backoff, mut now) = (Backoff::new(16, 1), 0);
        (0..3).for_each(|frame| backoff.on_refusal('a', frame, now, |_| panic!()));
        backoff.hold('a', 3);
        // It was sent before the refusals, and says nothing about now.
        backoff.on_answer('a', |_| panic!());
        for round in 0..10 {
            let delay = LONGEST_DELAY.min(FIRST_DELAY << round);
            assert!((now + delay / 2..=now + delay).contains(&backoff.next_retry()));
            now = backoff.next_retry();
            assert_eq!((probes(&mut backoff, now - 1), probes(&mut backoff, now)), (vec![], vec![0]));
            backoff.on_refusal('a', 0, now, |_| panic!());
        }
        let mut sent = probes(&mut backoff, now + LONGEST_DELAY);
        backoff.on_answer('a', |frame| sent.push(frame));
        assert_eq!((sent, backoff.is_empty()), (vec![0, 1, 2, 3], true));
    }

    #[test]
    fn the_longest_waiter_gives_way() {
        let (mut backoff, mut given_up) = (Backoff::new(8, 1), Vec::new());
        for (peer, frame) in "aaabbbb".chars().zip(0..) {
            assert_eq!(backoff.has_room(), frame < 4);
            backoff.on_refusal(peer, frame, 0, |frame| given_up.push(frame));
        }
        assert_eq!((given_up, backoff.is_waiting('a'), backoff.is_waiting('b')), (vec![0, 1, 2], false, true));
    }
}
