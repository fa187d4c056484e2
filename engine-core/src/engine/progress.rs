//! Polling the links, taking what has ended, and finding out how long the engine can be left alone.

use super::{Engine, Links};
use crate::link::{Activity, Handler, Link, NAP, Slot};
use crate::memory::WorkList;
use crate::network::CHECK_EVERY;
use crate::transfer::Consumer;
use crate::{Arrival, Body, Buffer, Completion, Count, Counter, Error, Filter, Queue, Route};
use core::time::Duration;

/// While shared memory is busy and the network quiet, the network gets one poll in this many.
const QUIET_STRIDE: u32 = 1024;

impl<L: Link, R: Link> Links<'_, L, R> {
    #[inline(always)]
    fn poll(&mut self, handler: &mut impl Handler) {
        let mut local_activity = Activity::Unused;
        if let Some(local) = &mut self.local {
            local.poll(handler);
            local_activity = local.activity();
        }
        if let Some(remote) = &mut self.remote {
            let is_due = match remote.activity() {
                Activity::Unused => local_activity == Activity::Unused,
                Activity::Quiet => {
                    self.quiet_polls = self.quiet_polls.wrapping_add(1);
                    local_activity != Activity::Busy || self.quiet_polls.is_multiple_of(QUIET_STRIDE)
                }
                Activity::Busy => true,
            };
            if is_due {
                remote.poll(handler);
            }
        }
        if self.loopback.activity() == Activity::Busy {
            self.loopback.poll(handler);
        }
    }
}

impl<L: Link, R: Link, B: Buffer> Engine<'_, L, R, B> {
    /// Takes in what has arrived and sends what is due.
    #[inline(always)]
    pub fn poll(&mut self) {
        self.links.poll(&mut self.transfers);
        if !self.transfers.needy.is_empty() {
            self.serve();
        }
    }

    /// The same for the network alone.
    #[inline(never)]
    pub(super) fn poll_remote(&mut self) {
        if let Some(remote) = &mut self.links.remote {
            remote.poll(&mut self.transfers);
        }
        self.serve();
    }

    /// Polls, and hands `take` each message that `filter` accepts and no posted receive does, in order. A short one
    /// that arrives in this poll is not copied.
    #[inline]
    pub fn consume(&mut self, filter: Filter, take: impl FnMut(Arrival, Body)) -> Result<(), Error> {
        self.check_source(filter)?;
        let mut consumer = Consumer { transfers: &mut self.transfers, pattern: filter.pattern(), take };
        consumer.consume_stored();
        self.links.poll(&mut consumer);
        consumer.consume_stored();
        if !self.transfers.needy.is_empty() {
            self.serve();
        }
        filter.source.map_or(Ok(()), |source| self.peer_status(source))
    }

    /// Looks for new and dead peers, which is too costly to do in every poll.
    #[cold]
    pub fn tend(&mut self) {
        if let Some(local) = &mut self.links.local {
            local.tend(&mut self.transfers);
        }
        if let Some(remote) = &mut self.links.remote {
            remote.tend(&mut self.transfers);
            self.transfers.check_on_peers(remote);
            self.transfers.release_strays(remote);
        }
    }

    #[inline(never)]
    fn serve(&mut self) {
        let serve = |engine: &mut Self, slot: Slot| {
            on_link!(engine, engine.transfers.peers[slot].route, |link| engine.transfers.serve(link, slot))
        };
        WorkList::retain(self, |engine| &mut engine.transfers.needy, serve);
    }

    /// A number that changes while anything is going on.
    pub fn pulse(&self) -> u64 {
        let links = [self.links.local.as_ref().map(L::pulse), self.links.remote.as_ref().map(R::pulse)];
        links.into_iter().flatten().fold(self.transfers.pulse(), u64::wrapping_add)
    }

    /// Has the links signal the engine's next work. Gives how long it can be left alone if there is no signal: zero if
    /// it has work now, or has just ended an operation. After the wait, [`tend`](Self::tend) it before polling.
    pub fn arm(&mut self) -> Duration {
        let before = self.transfers.pulse();
        // The first may give way to an inject.
        self.serve();
        self.serve();
        if self.transfers.pulse() != before {
            return Duration::ZERO;
        }
        let own = if self.transfers.needs_watching() { NAP } else { Duration::from_nanos(CHECK_EVERY) };
        let Links { local, remote, loopback, .. } = &mut self.links;
        [local.as_mut().map(L::arm), remote.as_mut().map(R::arm), Some(loopback.arm())]
            .into_iter()
            .flatten()
            .fold(own, Ord::min)
    }

    /// The oldest operation that has ended.
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<Completion<B>> {
        self.transfers.next_completion()
    }

    /// Hands over every operation that has ended, oldest first.
    #[inline(always)]
    pub fn take_completions(&mut self, mut take: impl FnMut(Completion<B>)) {
        self.take_completions_while(
            None,
            #[inline(always)]
            |completion| {
                take(completion);
                true
            },
        );
    }

    /// The same for one queue, or with `None` both, and only for as long as `take` gives true.
    #[inline(always)]
    pub fn take_completions_while(&mut self, queue: Option<Queue>, take: impl FnMut(Completion<B>) -> bool) {
        self.transfers.take_completions(queue, take);
    }

    /// The oldest in one queue. Those that it passes over stay for a read of the other.
    #[inline]
    pub fn next_completion_in(&mut self, queue: Queue) -> Option<Completion<B>> {
        self.transfers.next_completion_in(queue)
    }

    /// Whether a completion is waiting to be taken.
    #[inline(always)]
    pub fn has_completion(&self) -> bool {
        self.transfers.has_completion()
    }

    /// Whether peers' writes with data have to wait, as they do while the table is full. It is for a caller that moves
    /// their completions to a queue of its own.
    pub fn hold_notices(&mut self, is_held: bool) {
        self.transfers.hold_notices(is_held);
    }

    /// The value of a counter.
    pub fn count(&self, counter: Counter) -> Count {
        self.transfers.count(counter)
    }

    /// Gives a counter another value.
    pub fn set_count(&mut self, counter: Counter, count: Count) {
        self.transfers.set_count(counter, count);
    }
}
