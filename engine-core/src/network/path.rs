//! Notices a path that drops long frames and tells nobody, as one does whose MTU is below that of its ends.
//!
//! Its sign is a peer that keeps answering, and still lacks a frame that keeps being sent.

use super::Nanos;
use flitwire_pkt::frame::{self, Sequence};

/// What fits MTUs of 1,500 and 1,280 over IPv6, and the least that the protocol allows.
const SIZES: [usize; 3] = [WIDEST, 1232, frame::SMALLEST];
/// No narrowed frame is longer.
pub(super) const WIDEST: usize = 1452;
/// So many misses of one frame, over so long, are too many for chance.
const TO_NARROW: (u32, Nanos) = (6, 50_000_000);
/// The same, when there is no smaller size to try.
const TO_GIVE_UP: (u32, Nanos) = (30, 5_000_000_000);
/// After this long the agreed size is tried again, since routes change.
const NARROW_FOR: Nanos = 60_000_000_000;

pub(super) enum Verdict {
    Undecided,
    Narrow(usize),
    Blocked,
}

pub(super) struct Path {
    pub agreed_size: usize,
    /// When to go back to that.
    widen_at: Nanos,
    /// The frame that the peer was last found to lack, how often, and since when.
    missed: Sequence,
    misses: u32,
    missed_since: Nanos,
}

impl Path {
    pub fn new(agreed_size: usize) -> Self {
        Self { agreed_size, widen_at: Nanos::MAX, missed: Sequence(0), misses: 0, missed_since: 0 }
    }

    /// The peer has answered since the last probe, and lacks the `oldest` frame, which travels in packets of `length`.
    #[cold]
    pub fn on_miss(&mut self, oldest: Sequence, length: usize, now: Nanos) -> Verdict {
        if self.misses == 0 || self.missed != oldest {
            (self.missed, self.misses, self.missed_since) = (oldest, 0, now);
        }
        self.misses += 1;
        let has_reached = |(misses, time)| self.misses >= misses && now - self.missed_since >= time;
        match SIZES.into_iter().find(|&size| size < length) {
            Some(size) if has_reached(TO_NARROW) => {
                (self.misses, self.widen_at) = (0, now + NARROW_FOR);
                Verdict::Narrow(size)
            }
            None if has_reached(TO_GIVE_UP) => Verdict::Blocked,
            _ => Verdict::Undecided,
        }
    }

    /// Gives the agreed size, once, when it is time to try that again.
    #[inline]
    pub fn widen(&mut self, now: Nanos) -> Option<usize> {
        (self.widen_at <= now).then(|| {
            self.widen_at = Nanos::MAX;
            self.agreed_size
        })
    }
}
