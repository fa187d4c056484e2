//! The ranges of memory that may stay registered.

use crate::Lease;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub struct Kept {
    pub bytes: Range<usize>,
    pub lease: Lease,
}

impl Kept {
    pub fn is_alive(&self) -> bool {
        self.lease.strong_count() > 0
    }

    pub fn covers(&self, bytes: &Range<usize>) -> bool {
        self.bytes.start <= bytes.start && bytes.end <= self.bytes.end && self.is_alive()
    }
}

#[derive(Default)]
pub struct KeptRanges {
    /// By their starts. None overlap.
    ranges: BTreeMap<usize, Kept>,
    /// Dead ones are removed whenever the count has doubled, which takes constant time for each.
    purge_at: usize,
}

impl KeptRanges {
    pub fn insert(&mut self, new: Kept) {
        if new.bytes.is_empty() || self.around(&new.bytes).is_some() {
            return;
        }
        while let Some((&start, _)) = self.before(new.bytes.end).filter(|(_, old)| old.bytes.end > new.bytes.start) {
            self.ranges.remove(&start);
        }
        if self.ranges.len() >= self.purge_at {
            self.ranges.retain(|_, kept| kept.is_alive());
            self.purge_at = 2 * self.ranges.len() + 1;
        }
        self.ranges.insert(new.bytes.start, new);
    }

    fn before(&self, end: usize) -> Option<(&usize, &Kept)> {
        self.ranges.range(..end).next_back()
    }

    /// The live range that holds all of `bytes`.
    pub fn around(&self, bytes: &Range<usize>) -> Option<&Kept> {
        self.before(bytes.end).map(|(_, kept)| kept).filter(|kept| kept.covers(bytes))
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.ranges.len()
    }
}
