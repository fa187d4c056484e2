//! Whether a read that finds nothing should poll a moment longer.
//!
//! Between two reads Open MPI runs its other pollers and may yield the core, which takes longer than a local reply
//! does. A program that does nothing but read until something comes loses nothing if the read waits for it instead.

use std::time::Duration;

/// A little over a round trip between distant cores.
pub const LONGEST: Duration = Duration::from_micros(1);
pub const POLLS_PER_LOOK: u32 = 32;
/// After a wait in vain, this many chances are passed over at most.
const MOST_SKIPPED: u8 = 64;
/// One chance in this many is passed over anyway, to see what the program does after an empty read.
const TRIAL_EVERY: u8 = 32;

#[derive(Default)]
pub struct Patience {
    /// The program has started an operation since its last read.
    pub has_started: bool,
    was_empty: bool,
    /// It read again after its last empty read, and did not go on to other operations.
    is_spinning: bool,
    /// A read has got something since the last wait, so an idle queue never waits.
    has_chance: bool,
    chances: u8,
    skips: u8,
    back_off: u8,
}

impl Patience {
    #[inline(always)]
    pub fn note_read(&mut self, is_empty: bool) {
        if self.was_empty {
            self.is_spinning = !self.has_started;
        }
        (self.has_started, self.was_empty) = (false, is_empty);
        self.has_chance |= !is_empty;
    }

    #[inline(always)]
    pub fn should_wait(&mut self) -> bool {
        if !std::mem::take(&mut self.has_chance) || !self.is_spinning {
            return false;
        }
        self.chances = self.chances.wrapping_add(1);
        self.skips = self.skips.saturating_sub(1);
        self.skips == 0 && !self.chances.is_multiple_of(TRIAL_EVERY)
    }

    #[inline(always)]
    pub fn note_wait(&mut self, has_paid: bool) {
        self.back_off = if has_paid { 0 } else { (self.back_off * 2).clamp(1, MOST_SKIPPED) };
        self.skips = self.back_off;
    }
}
