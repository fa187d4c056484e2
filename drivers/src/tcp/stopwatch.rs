//! The time for which the link has been polled. A side that stays away for a while must not blame its peers for that.

use flitwire_core::network::Nanos;
use std::time::{Duration, Instant};

pub(super) struct Stopwatch {
    started_at: Instant,
    read_at: Instant,
    now: Nanos,
    /// No gap between two readings counts for more.
    longest_gap: Nanos,
}

impl Stopwatch {
    /// One gap takes only a part of `timeout`, unless that is as short as a few ticks.
    pub fn start(timeout: Nanos) -> Self {
        let started_at = Instant::now();
        Self { started_at, read_at: started_at, now: 0, longest_gap: (timeout / 4).clamp(20_000_000, 500_000_000) }
    }

    /// Reads the clock.
    pub fn advance(&mut self) -> Nanos {
        let instant = Instant::now();
        let gap = instant - std::mem::replace(&mut self.read_at, instant);
        self.now += gap.as_nanos().min(self.longest_gap.into()) as Nanos;
        self.now
    }

    /// The time of the last reading.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// The same, with every gap counted in full.
    pub fn age(&self) -> Nanos {
        (self.read_at - self.started_at).as_nanos() as Nanos
    }

    /// How long to sleep towards `deadline`, so that all of the sleep counts.
    pub fn rest_before(&mut self, deadline: Nanos) -> Duration {
        Duration::from_nanos(deadline.saturating_sub(self.advance()).min(self.longest_gap))
    }
}
