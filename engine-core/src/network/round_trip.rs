//! Measures the round trip to a peer, and says how long to wait for an acknowledgement.

use super::Nanos;

/// The wait before anything has been measured.
const FIRST_GUESS: Nanos = 1_000_000;
/// Timers are no finer than a busy machine's scheduling.
const GRANULARITY: Nanos = 20_000;

#[derive(Default)]
pub(super) struct RoundTrip {
    /// Zero until the first sample.
    smoothed: Nanos,
    deviation: Nanos,
    least: Nanos,
    latest: Nanos,
}

impl RoundTrip {
    #[inline(always)]
    pub fn add_sample(&mut self, sample: Nanos) {
        if self.smoothed == 0 {
            *self = Self { smoothed: sample.max(1), deviation: sample / 2, least: sample, latest: sample };
            return;
        }
        // A side that did not poll for a while makes one sample huge, which says nothing about the path.
        let sample = sample.min(8 * self.smoothed + FIRST_GUESS);
        self.deviation = (3 * self.deviation + self.smoothed.abs_diff(sample)) / 4;
        self.smoothed = ((7 * self.smoothed + sample) / 8).max(1);
        (self.least, self.latest) = (self.least.min(sample), sample);
    }

    pub fn least(&self) -> Nanos {
        self.least
    }

    pub fn smoothed(&self) -> Nanos {
        self.smoothed
    }

    /// How long the frame that was measured last spent in queues.
    #[inline]
    pub fn latest_queue(&self) -> Nanos {
        self.queue_in(self.latest)
    }

    /// How long recent frames did on average.
    pub fn usual_queue(&self) -> Nanos {
        self.queue_in(self.smoothed)
    }

    #[inline]
    fn queue_in(&self, sample: Nanos) -> Nanos {
        sample.saturating_sub(self.least + self.least / 4)
    }

    /// How much later than its successors a frame may arrive before it counts as lost.
    pub fn reordering_allowance(&self) -> Nanos {
        (self.least / 4).max(self.deviation.min(self.smoothed))
    }

    /// When an acknowledgement that was asked for is overdue.
    #[inline]
    pub fn timeout(&self) -> Nanos {
        let margin = (4 * self.deviation).max(self.smoothed / 8).max(GRANULARITY);
        if self.smoothed == 0 { FIRST_GUESS } else { self.smoothed + margin }
    }
}
