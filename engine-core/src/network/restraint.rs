//! Bounds what an endpoint repeats to peers that do not answer, however many they are.
//!
//! One silent peer points to a lost frame. Many at once point to hosts that are short of time, and each repeat would
//! take more of it, until nothing but repeats was read.

use super::connection::Phase;
use super::{CHECK_EVERY, Connections, Nanos};
use crate::link::Slot;

/// So many peers at once can be asked as quickly as their timers say.
const MOST_HURRIED: usize = 16;
/// So many of those that have long been silent are asked in each [`CHECK_EVERY`].
const REMINDERS: u32 = 32;
/// A silent peer is asked at least this often, however many there are.
pub const LONGEST_PAUSE: Nanos = 4_000_000_000;
/// And this many times before `peer_timeout` gives it up.
const FEWEST_CHANCES: u64 = 8;

/// The repeats and pings that have gone to a peer since it was last heard.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))] // Every peer has an `Option` of it.
pub(super) struct Asking {
    first_at: Nanos,
    last_at: Nanos,
    /// The last period in which it was counted as silent.
    counted_in: u32,
}

impl Asking {
    fn is_recent(&self, now: Nanos) -> bool {
        now - self.first_at < CHECK_EVERY
    }
}

#[derive(Default)]
pub(super) struct Restraint {
    hurried: heapless::Vec<Slot, MOST_HURRIED>,
    period: u32,
    /// The peers that have long been silent: in that period, and in the one before it.
    silent: [u32; 2],
}

impl Restraint {
    /// Counts a peer that has long been silent, and gives the least time between two questions to it.
    fn pause_for(&mut self, peer: &mut Asking, now: Nanos) -> Nanos {
        let period = (now / CHECK_EVERY) as u32;
        if core::mem::replace(&mut self.period, period) != period {
            self.silent = [0, self.silent[0]];
        }
        self.silent[0] += u32::from(core::mem::replace(&mut peer.counted_in, period) != period);
        match self.silent[0].max(self.silent[1]).div_ceil(REMINDERS) {
            0 | 1 => 0,
            // Checks come a period apart, give or take a little.
            periods => Nanos::from(periods) * CHECK_EVERY - CHECK_EVERY / 2,
        }
    }
}

impl Connections<'_> {
    /// Whether a peer that has not answered may be asked now. The first time, it always may.
    #[cold]
    pub(super) fn may_ask(&mut self, slot: Slot, now: Nanos) -> bool {
        let Some(connection) = self.get(slot) else { return false };
        let is_first = match &connection.phase {
            Phase::Greeting { patience, .. } => *patience == 0,
            // Two sides that only hear each other's repeats must not take those for answers.
            Phase::Open(open) => connection.asking.is_none() && !open.sender.has_timed_out(),
        };
        let mut asking = connection.asking.unwrap_or(Asking { first_at: now, last_at: now, counted_in: 0 });
        let has_turn = match asking.is_recent(now) {
            _ if is_first => true,
            true => self.hurry(slot, now),
            false => now - asking.last_at >= self.restraint.pause_for(&mut asking, now),
        };
        let is_allowed =
            has_turn || now - asking.last_at >= LONGEST_PAUSE.min(self.options.peer_timeout / FEWEST_CHANCES);
        if let Some(connection) = self.get(slot) {
            connection.asking = Some(Asking { last_at: if is_allowed { now } else { asking.last_at }, ..asking });
        }
        is_allowed
    }

    /// Finds a peer a place among the hurried, which it keeps until it answers or has long been silent.
    fn hurry(&mut self, slot: Slot, now: Nanos) -> bool {
        let (table, hurried) = (&self.table, &mut self.restraint.hurried);
        let asking = |slot: &Slot| table[slot.index()].as_ref()?.asking;
        hurried.retain(|other| *other != slot && asking(other).is_some_and(|asking| asking.is_recent(now)));
        hurried.push(slot).is_ok()
    }
}
