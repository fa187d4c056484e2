//! Tells a queue pair that has gone from one that is absent for a moment. Its device says the same of both.

use flitwire_core::network::{LONGEST_PAUSE, Nanos};
use flitwire_pkt::Locator;

/// How long a queue pair has to be absent.
const GRACE: Nanos = 100_000_000;
/// Reports that are further apart than the core's questions are about two absences.
const MEMORY: Nanos = LONGEST_PAUSE + 1_000_000_000;
/// Any more have to wait their turn.
const MOST: usize = 64;

/// When each was first missed.
pub struct Absences(Vec<(Locator, Nanos)>);

impl Absences {
    pub fn new() -> Self {
        Self(Vec::with_capacity(MOST))
    }

    /// Notes that nothing was at `place`, and gives whether that has lasted.
    pub fn confirm(&mut self, place: Locator, now: Nanos) -> bool {
        self.0.retain(|&(_, since)| now < since + MEMORY);
        if self.0.len() < MOST && self.0.iter().all(|&(missed, _)| missed != place) {
            self.0.push((place, now));
        }
        self.0.extract_if(.., |&mut (missed, since)| missed == place && since + GRACE <= now).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_absence_that_lasts_counts() {
        let (mut absences, place) = (Absences::new(), Locator::default());
        let times = [0, GRACE - 1, MEMORY, MEMORY + GRACE];
        assert_eq!(times.map(|now| absences.confirm(place, now)), [false, false, false, true]);
    }

    #[test]
    fn the_rarest_questions_confirm_one() {
        let (mut absences, place) = (Absences::new(), Locator::default());
        let times = [0, LONGEST_PAUSE + flitwire_core::network::CHECK_EVERY];
        assert_eq!(times.map(|now| absences.confirm(place, now)), [false, true]);
    }
}
