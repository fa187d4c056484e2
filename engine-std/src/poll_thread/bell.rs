//! Wakes a thread that has gone to sleep, at the price of one plain load while it has not.
//!
//! The ringer publishes its work and then reads the flag; the sleeper raises the flag and then looks for work. Each
//! needs a fence between its two steps. `membarrier` lets the sleeper pay for both, by making every running thread of
//! the process pass one. Where the kernel refuses that, both sides use a real fence.

use crate::Waker;
use crate::sync::atomic::{AtomicBool, fence};
use crate::sync::{Mutex, lock};
use flitwire_core::link::NAP;
use rustix::thread::{MembarrierCommand, membarrier};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;
use std::thread::Thread;
use std::time::Duration;

/// Who pays for the fence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fencing {
    Sleeper,
    Both,
}

impl Fencing {
    pub fn cheapest() -> Self {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).map_or(Self::Both, |()| Self::Sleeper)
    }
}

pub(super) enum Sleeper {
    Endpoint(Waker),
    Parked(Thread),
}

#[repr(align(128))]
pub(super) struct Bell {
    is_raised: AtomicBool,
    pub fencing: Fencing,
    sleeper: Mutex<Option<Sleeper>>,
}

impl Bell {
    pub fn new(fencing: Fencing) -> Self {
        Self { is_raised: AtomicBool::new(false), fencing, sleeper: Mutex::new(None) }
    }

    /// Call it after publishing work.
    #[inline(always)]
    pub fn ring(&self) {
        match self.fencing {
            Fencing::Sleeper => compiler_fence(SeqCst),
            Fencing::Both => fence(SeqCst),
        }
        if self.is_raised.load(Relaxed) {
            self.wake();
        }
    }

    /// It holds the lock throughout, so that no wake-up comes after [`lower`](Self::lower).
    #[cold]
    fn wake(&self) {
        let mut sleeper = lock(&self.sleeper);
        self.is_raised.store(false, Relaxed);
        match sleeper.take() {
            Some(Sleeper::Endpoint(waker)) => waker.wake(),
            Some(Sleeper::Parked(thread)) => thread.unpark(),
            None => {}
        }
    }

    /// Work that a look after this does not find will wake `sleeper`. Gives how long that may sleep.
    pub fn raise(&self, sleeper: Sleeper) -> Duration {
        self.set(Some(sleeper));
        fence(SeqCst);
        // A filter that was installed later may refuse the call, and then a ring can be missed.
        let is_sure = self.fencing == Fencing::Both || membarrier(MembarrierCommand::PrivateExpedited).is_ok();
        if is_sure { Duration::MAX } else { NAP }
    }

    pub fn lower(&self) {
        self.set(None);
    }

    fn set(&self, sleeper: Option<Sleeper>) {
        let mut place = lock(&self.sleeper);
        self.is_raised.store(sleeper.is_some(), Relaxed);
        *place = sleeper;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::sync::atomic::AtomicU32;
    use std::thread;
    use std::time::Instant;

    #[test]
    fn two_threads_that_take_turns_never_both_sleep() {
        const PATIENCE: Duration = Duration::from_secs(30);
        for fencing in [Fencing::cheapest(), Fencing::Both] {
            let (bells, turn) = ([Bell::new(fencing), Bell::new(fencing)], AtomicU32::new(0));
            let play = |side: usize| {
                for own in (side as u32..4000).step_by(2) {
                    let start = Instant::now();
                    while turn.load(Relaxed) != own {
                        bells[side].raise(Sleeper::Parked(thread::current()));
                        if turn.load(Relaxed) != own {
                            thread::park_timeout(PATIENCE);
                        }
                        bells[side].lower();
                        assert!(start.elapsed() < PATIENCE, "a ring was missed");
                    }
                    turn.store(own + 1, Relaxed);
                    bells[1 - side].ring();
                }
            };
            thread::scope(|scope| {
                scope.spawn(|| play(0));
                play(1);
            });
        }
    }
}
