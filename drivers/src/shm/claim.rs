//! The word by which a receiver and a sender agree who copies the back half of a piece.
//!
//! The receiver opens a turn. Whoever claims it first does the copy, so neither side depends on the other to start.

use flitwire_core::sync::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

const SHUT: u64 = 0;
const OPEN: u64 = 1;
const BUSY: u64 = 2;
const DONE: u64 = 3;

/// One turn of the claim word.
pub(super) struct Claim<'a> {
    pub word: &'a AtomicU64,
    pub turn: u64,
}

/// What the receiver finds when it tries to shut a turn.
#[derive(PartialEq, Eq)]
pub(super) enum Outcome {
    /// The sender is not copying and never will.
    Unclaimed,
    Busy,
    Done,
}

impl Claim<'_> {
    fn with(&self, state: u64) -> u64 {
        self.turn << 2 | state
    }

    /// For the receiver.
    pub fn open(&self) {
        self.word.store(self.with(OPEN), Release);
    }

    /// For the receiver. It looks before it writes, so that waiting does not slow the sender.
    pub fn shut(&self) -> Outcome {
        // Pairs with the store in `attempt`, so that the sender's bytes are seen.
        let mut seen = self.word.load(Acquire);
        if seen == self.with(OPEN) {
            seen = self.word.compare_exchange(seen, self.with(SHUT), AcqRel, Acquire).unwrap_or_else(|seen| seen);
        }
        match seen {
            _ if seen == self.with(BUSY) => Outcome::Busy,
            _ if seen == self.with(DONE) => Outcome::Done,
            _ => Outcome::Unclaimed,
        }
    }

    /// For the sender: runs `copy` if the turn is still open, and hands the turn back if that fails.
    pub fn attempt(&self, copy: impl FnOnce() -> Option<()>) {
        if self.word.compare_exchange(self.with(OPEN), self.with(BUSY), AcqRel, Acquire).is_ok() {
            self.word.store(self.with(if copy().is_some() { DONE } else { SHUT }), Release);
        }
    }
}
