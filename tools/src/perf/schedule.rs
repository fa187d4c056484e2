//! When each message of a fixed-rate run is due, and the latencies that count from then.
//!
//! The times are fixed before the run. So a stall is charged to every message that was due during it, and not only to
//! the one that met it.

use std::time::Duration;

use anyhow::Result;
use hdrhistogram::Histogram;

use super::measure::{self, Spread};

const NANOS_PER_SECOND: f64 = 1e9;
/// A run that is behind goes on to twice its length and this much more.
const GRACE_NANOS: u64 = 1_000_000_000;
/// The rate is held if this much of it is achieved.
const HELD: f64 = 0.99;
/// Messages that were never sent are recorded in at most this many groups, as there may be billions.
const UNSENT_GROUPS: u64 = 4096;

/// Times are in nanoseconds from the start.
pub struct Schedule {
    rate: u64,
    pub messages: u64,
    latencies: Histogram<u64>,
    last_answer: u64,
}

/// How a fixed-rate run went.
pub struct Punctuality {
    /// Messages a second.
    pub achieved: f64,
    pub is_held: bool,
    pub answered: u64,
    pub unsent: u64,
    pub elapsed: Duration,
    pub mean: f64,
    pub spread: Spread,
}

impl Schedule {
    pub fn new(rate: u64, duration: Duration) -> Result<Self> {
        let messages = ((rate as f64 * duration.as_secs_f64()).round() as u64).max(1);
        Ok(Self { rate, messages, latencies: measure::histogram()?, last_answer: 0 })
    }

    #[inline]
    pub fn due(&self, message: u64) -> u64 {
        (message as f64 * NANOS_PER_SECOND / self.rate as f64) as u64
    }

    /// When to stop sending, so that a rate far beyond reach does not take hours.
    pub fn cutoff(&self) -> u64 {
        2 * self.due(self.messages) + GRACE_NANOS
    }

    #[inline]
    pub fn answered(&mut self, message: u64, now: u64) {
        self.latencies.saturating_record(now.saturating_sub(self.due(message)));
        self.last_answer = now;
    }

    /// The messages that were never sent count with the time that they had waited by the last answer.
    pub fn finish(mut self) -> Result<Punctuality> {
        let (answered, end) = (self.latencies.len(), self.last_answer);
        // The last answer takes a round trip at any rate.
        let sending = end.saturating_sub(self.latencies.min()).max(self.due(answered));
        let achieved = answered as f64 * NANOS_PER_SECOND / sending.max(1) as f64;

        let unsent = self.messages - answered;
        let group = unsent.div_ceil(UNSENT_GROUPS).max(1);
        for first in (answered..self.messages).step_by(group as usize) {
            let count = group.min(self.messages - first);
            let waited = end.saturating_sub(self.due(first + count - 1));
            self.latencies.record_n(waited.min(self.latencies.high()), count)?;
        }
        Ok(Punctuality {
            achieved,
            is_held: unsent == 0 && achieved >= HELD * self.rate as f64,
            answered,
            unsent,
            elapsed: Duration::from_nanos(end),
            mean: self.latencies.mean(),
            spread: Spread::of(&self.latencies),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLI: u64 = 1_000_000;

    /// A second at 1,000 a second, with each message answered when `answer` says, given when it was due.
    fn run(sent: u64, answer: impl Fn(u64) -> u64) -> Punctuality {
        let mut schedule = Schedule::new(1000, Duration::from_secs(1)).unwrap();
        (0..sent).for_each(|message| schedule.answered(message, answer(schedule.due(message))));
        schedule.finish().unwrap()
    }

    fn millis(run: &Punctuality) -> [u64; 4] {
        run.spread.0.map(|nanos| (nanos + MILLI / 2) / MILLI)
    }

    #[test]
    fn a_long_path_holds_the_rate() {
        let run = run(1000, |due| due + 50 * MILLI);
        assert_eq!((run.is_held, run.achieved, millis(&run)), (true, 1000.0, [50; 4]));
    }

    #[test]
    fn a_stall_is_charged_to_every_message_that_was_due() {
        let run = run(1000, |due| if (100 * MILLI..300 * MILLI).contains(&due) { 300 * MILLI } else { due });
        assert_eq!((run.is_held, millis(&run)), (true, [0, 190, 199, 200]));
    }

    #[test]
    fn falling_behind_is_not_holding_the_rate() {
        let run = run(1000, |due| 2 * due);
        assert_eq!((run.is_held, run.unsent, run.achieved.round()), (false, 0, 501.0));
    }

    #[test]
    fn messages_that_were_never_sent_count_with_their_wait() {
        let run = run(10, |due| if due < 9 * MILLI { due } else { 1500 * MILLI });
        assert_eq!((run.is_held, run.answered, run.unsent), (false, 10, 990));
        assert_eq!(millis(&run)[0], 991);
    }
}
