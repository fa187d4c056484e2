//! Which sockets a poll reads, what is left to a tick, and how the link falls asleep.
//!
//! Asking the kernel which sockets are ready takes a system call before the one that reads. So the stream that most
//! messages come from is the favourite: it is read unasked, and leaves the epoll set, which slows each arrival.

use super::Tcp;
use super::callers::Caller;
use super::calls::Call;
use super::watcher::Source;
use flitwire_core::Cause;
use flitwire_core::link::{Activity, Handler, NAP, Slot};
use flitwire_core::network::{BUSY_FOR, Nanos};
use rustix::event::epoll::EventFlags;
use std::time::Duration;

/// A stream becomes the favourite when this many arrivals in a row have been on it.
const STREAK: u32 = 16;
/// Beside a favourite, the set is looked at in every poll for this long after it last had something.
const LIVELY_FOR: Nanos = 1_000_000;
/// From then on it is looked at this often; or, if only new callers could be in it, this seldom.
const QUIET_INTERVAL: Nanos = 5_000;
const LONE_INTERVAL: Nanos = 200_000;
/// How much is read from one peer before the poll goes on to other work.
const BUDGET: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Pace {
    looked_at: Nanos,
    /// When the set last had something.
    lively_at: Nanos,
    heard_at: Nanos,
    /// The stream of the last arrival, and how many in a row have been on it.
    streak: (Option<Slot>, u32),
}

impl Tcp {
    /// A poll.
    pub(super) fn exchange(&mut self, handler: &mut dyn Handler) {
        while let Some(failed) = self.streams.flush_written() {
            self.read_to_end(handler, failed);
        }
        let (now, favourite) = (self.stopwatch.advance(), self.streams.favourite());
        if favourite.is_none() || self.is_look_due(now) {
            self.look(handler, now);
        }
        if let Some(peer) = favourite {
            self.read(handler, peer);
        }
        self.note_activity(now);
    }

    /// A tick.
    pub(super) fn keep_up(&mut self, handler: &mut dyn Handler) {
        (self.ticks, self.has_just_lost) = (self.ticks + 1, false);
        self.pace.looked_at = 0;
        self.exchange(handler);
        let now = self.stopwatch.now();
        if self.has_queue {
            self.accept_callers(handler);
        }
        self.pursue_due_calls(handler, now);
        self.review_callers(handler, now);
        self.drop_abandoned_lookup(now);
        let favourite = self.streams.favourite().and_then(|peer| self.streams.get(peer));
        if favourite.is_some_and(|stream| now > stream.heard_at + BUSY_FOR) {
            self.end_favour();
        }
        self.note_activity(now);
    }

    pub(super) fn fall_asleep(&mut self) -> Duration {
        self.end_favour();
        if self.streams.flush_before_sleep() {
            return Duration::ZERO;
        }
        let is_settling = std::mem::take(&mut self.streams.is_settling);
        let has_no_signal = is_settling || self.has_queue || self.callers.iter().any(Caller::is_waiting_for_room);
        let deadlines = self.calls.values().map(Call::deadline).chain(self.callers.front().map(|it| it.hang_up_at));
        let until_due = deadlines.min().map(|due| self.stopwatch.rest_before(due));
        until_due.into_iter().chain(has_no_signal.then_some(NAP)).min().unwrap_or(Duration::MAX)
    }

    fn end_favour(&mut self) {
        self.pace.streak = (None, 0);
        self.streams.set_favourite(None);
    }

    fn is_look_due(&self, now: Nanos) -> bool {
        let is_lone = self.streams.count == 1 && self.calls.is_empty();
        let is_lively = !is_lone && now < self.pace.lively_at + LIVELY_FOR;
        let interval = if is_lone { LONE_INTERVAL } else { QUIET_INTERVAL };
        self.streams.blocked > 0 || is_lively || now >= self.pace.looked_at + interval
    }

    fn look(&mut self, handler: &mut dyn Handler, now: Nanos) {
        self.pace.looked_at = now;
        self.watcher.clone().look(|source, events| {
            self.pace.lively_at = now;
            match source {
                Source::Listener => self.accept_callers(handler),
                Source::Caller(serial) => self.hear_caller(handler, serial),
                Source::Peer(peer) if self.streams.get(peer).is_none() => self.pursue_call(handler, peer),
                Source::Peer(peer) => {
                    if events != EventFlags::OUT {
                        self.read(handler, peer);
                    }
                    if events.contains(EventFlags::OUT) {
                        self.streams.resume(peer);
                    }
                }
            }
        });
    }

    /// Reads until the socket seems empty, so a lone message takes one system call. Gives how many bytes came.
    fn read(&mut self, handler: &mut dyn Handler, peer: Slot) -> usize {
        let (now, mut total) = (self.stopwatch.now(), 0);
        while let Some(outcome) = self.streams.read(peer, handler, now) {
            let Ok(intake) = outcome.map_err(|cause| self.lose(handler, peer, cause)) else { return total };
            total += intake.bytes;
            if !intake.may_have_more || total >= BUDGET {
                break;
            }
        }
        if total > 0 {
            self.note_arrival(peer, now);
        }
        total
    }

    /// Ends a stream that the peer has left or that has failed, after all that came on it.
    #[cold]
    pub(super) fn read_to_end(&mut self, handler: &mut dyn Handler, peer: Slot) {
        let mut left = self.streams.get(peer).map_or(0, |stream| stream.unread());
        // The last read finds the end, which tells why.
        while let count @ 1.. = self.read(handler, peer)
            && let Some(rest) = left.checked_sub(count)
        {
            left = rest;
        }
        if self.streams.get(peer).is_some() {
            self.lose(handler, peer, Cause::Left);
        }
    }

    fn note_arrival(&mut self, peer: Slot, now: Nanos) {
        let (last, length) = self.pace.streak;
        let length = if last == Some(peer) { length.saturating_add(1) } else { 1 };
        (self.pace.streak, self.pace.heard_at) = ((Some(peer), length), now);
        if length >= STREAK && self.streams.favourite() != Some(peer) {
            self.streams.set_favourite(Some(peer));
        }
    }

    fn note_activity(&mut self, now: Nanos) {
        let is_expecting = self.streams.blocked > 0 || !self.calls.is_empty();
        self.activity = match self.streams.count + self.calls.len() + self.callers.len() {
            0 => Activity::Unused,
            _ if is_expecting || now < self.pace.heard_at + BUSY_FOR => Activity::Busy,
            _ => Activity::Quiet,
        };
    }
}
