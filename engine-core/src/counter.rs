//! Counts of the operations that have ended.

use core::ops::{Add, Index, IndexMut, Sub};

/// Which operations are counted. Each counts when it ends, whether or not it has a completion and that is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// Sends and injects.
    Send,
    /// Messages that were received or consumed, and receives that failed.
    Receive,
    /// Reads, and atomics that fetch.
    Read,
    /// Writes, and atomics that do not fetch.
    Write,
    /// What counts as `Read` at a peer, on a region of this side's.
    RemoteRead,
    /// What counts as `Write` there.
    RemoteWrite,
}

/// The value of a counter. Both numbers wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    /// Operations that did all that was asked.
    pub successes: u64,
    /// The others.
    pub errors: u64,
}

impl Count {
    /// This many successes, and no errors.
    pub fn successes(successes: u64) -> Self {
        Self { successes, errors: 0 }
    }

    #[inline(always)]
    pub(crate) fn tally(&mut self, is_success: bool) {
        let number = if is_success { &mut self.successes } else { &mut self.errors };
        *number = number.wrapping_add(1);
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { successes: self.successes.wrapping_add(other.successes), errors: self.errors.wrapping_add(other.errors) }
    }
}

impl Sub for Count {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { successes: self.successes.wrapping_sub(other.successes), errors: self.errors.wrapping_sub(other.errors) }
    }
}

#[derive(Default)]
pub(crate) struct Counts([Count; 6]);

impl Counts {
    pub fn total(&self) -> Count {
        self.0.iter().copied().fold(Count::default(), Count::add)
    }
}

impl Index<Counter> for Counts {
    type Output = Count;

    fn index(&self, counter: Counter) -> &Count {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Counts {
    #[inline(always)]
    fn index_mut(&mut self, counter: Counter) -> &mut Count {
        &mut self.0[counter as usize]
    }
}
