//! Whether a queue pair is working, and when it is worth asking the device.

use flitwire_core::network::Nanos;
use std::io;

/// A device that finishes nothing for this long has stalled.
const STALL: Nanos = 1_000_000_000;
/// The wait after a restart that has failed.
const RESTART_EVERY: Nanos = 100_000_000;

#[derive(Default)]
pub struct Health {
    /// Why the queue pair is out of use, and when to try again to restart it.
    outage: Option<(io::Error, Nanos)>,
    /// The count of completions that has stood still while more were awaited, and since when.
    standstill: Option<(u64, Nanos)>,
    is_stalled: bool,
}

impl Health {
    pub fn is_out(&self) -> bool {
        self.outage.is_some()
    }

    pub fn is_retired(&self) -> bool {
        matches!(self.outage, Some((_, Nanos::MAX)))
    }

    pub fn may_restart(&self, now: Nanos) -> bool {
        self.outage.as_ref().is_none_or(|&(_, at)| at <= now)
    }

    pub fn on_restart(&mut self, outcome: io::Result<()>, now: Nanos) {
        *self = Self { outage: outcome.err().map(|error| (error, now + RESTART_EVERY)), ..Self::default() };
    }

    pub fn retire(&mut self, reason: io::Error) {
        self.outage = Some((reason, Nanos::MAX));
    }

    /// Call it just after a poll. Gives true at the moment that a stall is found.
    pub fn watch(&mut self, answered: u64, awaited: u64, now: Nanos) -> bool {
        let since = self.standstill.filter(|&(count, _)| count == answered).map_or(now, |(_, since)| since);
        self.standstill = (awaited > 0).then_some((answered, since));
        let was_stalled = std::mem::replace(&mut self.is_stalled, awaited > 0 && now - since >= STALL);
        self.is_stalled && !was_stalled
    }

    pub fn status(&self) -> io::Result<()> {
        match &self.outage {
            Some((error, _)) => Err(io::Error::new(error.kind(), format!("its queue pair has stopped: {error}"))),
            None if self.is_stalled => {
                let reason =
                    "it has stalled, and finished no send for over a second; check its link and the kernel's log";
                Err(io::Error::new(io::ErrorKind::TimedOut, reason))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_with_no_completion_is_a_stall() {
        let mut health = Health::default();
        // Each step is a count of completions, how many more are awaited, and whether that is a stall by then.
        let steps = [(0, 0, false), (0, 0, false), (0, 1, false), (1, 1, false), (1, 5, true), (2, 4, false)];
        for (second, (answered, awaited, is_stalled)) in (0..).zip(steps) {
            assert_eq!(health.watch(answered, awaited, second * STALL), is_stalled);
            assert_eq!(health.status().is_err(), is_stalled);
        }
    }
}
