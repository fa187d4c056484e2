//! Whether a queue pair is working, and when it is worth asking the device.

use crate::stall::StallWatch;
use flitwire_core::network::Nanos;
use std::io;

/// The wait after a restart that has failed.
const RESTART_EVERY: Nanos = 100_000_000;

#[derive(Default)]
pub struct Health {
    /// Why the queue pair is out of use, and when to try again to restart it.
    outage: Option<(io::Error, Nanos)>,
    stall: StallWatch,
}

impl Health {
    pub fn is_out(&self) -> bool {
        self.outage.is_some()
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
        self.stall.watch(answered, awaited, now)
    }

    pub fn status(&self) -> io::Result<()> {
        match &self.outage {
            Some((error, _)) => Err(io::Error::new(error.kind(), format!("its queue pair has stopped: {error}"))),
            None => self.stall.status(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stall::STALL;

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
