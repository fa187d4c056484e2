//! Whether a future should poll the endpoint for a moment before it gives way.
//!
//! A turn through the runtime takes several times as long as a local peer's answer. But other tasks wait while this
//! one spins, so each spin that finds nothing doubles the number of waits that go without.

use std::time::Duration;

pub(super) const LONGEST: Duration = Duration::from_micros(2);
/// The clock costs several polls of shared memory, and this many of a socket last about as long as a spin.
pub(super) const POLLS_PER_LOOK: u32 = 8;
/// One less than a prime, so that the tries do not fall in step with a peer's regular pauses.
const MOST_SKIPPED: u32 = 100;

#[derive(Default)]
pub(super) struct Spin {
    /// How many waits go without after the last spin, and how many have so far.
    to_skip: u32,
    skipped: u32,
}

impl Spin {
    /// Counts a wait.
    pub fn is_due(&mut self) -> bool {
        self.skipped += 1;
        self.skipped > self.to_skip
    }

    pub fn note(&mut self, was_rewarded: bool) {
        *self = Self { to_skip: if was_rewarded { 0 } else { (2 * self.to_skip + 1).min(MOST_SKIPPED) }, skipped: 0 };
    }
}

#[test]
fn idle_waits_seldom_spin_and_one_answer_restores_it() {
    let mut spin = Spin::default();
    let mut wait = |was_rewarded| spin.is_due().then(|| spin.note(was_rewarded)).is_some();
    assert_eq!((0..127 + 101 * 10).filter(|_| wait(false)).count(), 7 + 10);
    assert_eq!((0..100 + 5).filter(|_| wait(true)).count(), 5);
}
