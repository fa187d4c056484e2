//! Going to sleep. Every ring is parked, and the first peer to ring the doorbell makes a socket readable.
//!
//! A peer that sees a flag rings with a locked instruction, which cannot be missed. But it reads the flag with no
//! fence, so in the moment that the flag goes up each side may miss the other's store. The first sleep after that is
//! therefore a nap, and the next look finds what was missed.

use super::Shm;
use flitwire_core::link::NAP;
use flitwire_core::ring::Refusal;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// The pace of greetings and admissions that have to be tried again.
const RETRY_EVERY: Duration = Duration::from_millis(10);

impl Shm {
    /// A descriptor that becomes readable when an [armed](flitwire_core::link::Link::arm) link has work.
    pub fn signal(&self) -> BorrowedFd<'_> {
        self.watcher.as_fd()
    }

    pub(super) fn fall_asleep(&mut self) -> Duration {
        let parked_before = self.parked.len();
        self.park(|_| true);
        let mut has_raised_flag = self.parked.len() > parked_before;
        let mut has_work = self.doorbell.fall_asleep();
        for channel in self.channels.iter_mut().flatten() {
            has_work |= channel.has_work();
            let producer = &mut channel.lane.producer;
            match producer.take_refusal() {
                Some(Refusal::Stands) => has_raised_flag |= producer.ring().control().wants_room.swap(1, SeqCst) == 0,
                Some(Refusal::Outdated) => has_work = true,
                None => {}
            }
        }
        let has_retries = !(self.active.is_empty() && self.callers.is_empty());
        let bounds = [(has_work, Duration::ZERO), (has_raised_flag, NAP), (has_retries, RETRY_EVERY)];
        bounds.into_iter().find_map(|(applies, bound)| applies.then_some(bound)).unwrap_or(Duration::MAX)
    }
}
