//! Notices a device that has stopped finishing its sends.

use flitwire_core::network::Nanos;
use std::io;

/// A device that finishes nothing for this long has stalled.
pub(crate) const STALL: Nanos = 1_000_000_000;

#[derive(Default)]
pub(crate) struct StallWatch {
    /// The count of completions that has stood still while more were awaited, and since when.
    standstill: Option<(u64, Nanos)>,
    is_stalled: bool,
}

impl StallWatch {
    /// Call it just after a poll. Gives true at the moment that a stall is found.
    pub fn watch(&mut self, answered: u64, awaited: u64, now: Nanos) -> bool {
        let since = self.standstill.filter(|&(count, _)| count == answered).map_or(now, |(_, since)| since);
        self.standstill = (awaited > 0).then_some((answered, since));
        let was_stalled = std::mem::replace(&mut self.is_stalled, awaited > 0 && now - since >= STALL);
        self.is_stalled && !was_stalled
    }

    pub fn status(&self) -> io::Result<()> {
        let reason = "it has stalled, and finished no send for over a second; check its link and the kernel's log";
        if self.is_stalled { Err(io::Error::new(io::ErrorKind::TimedOut, reason)) } else { Ok(()) }
    }
}
