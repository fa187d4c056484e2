//! A queue pair's error and reset states.

use crate::adapter::{Adapter, Event};
use crate::completion::{Ended, Entry};
use crate::objects::Handle;
use crate::responder::Outcome;
use std::mem;

/// The pair of a completion that was in its queue during a reset. Polling one corrupts the provider's tables.
pub const FORGOTTEN: Handle = Handle::NONE;

impl Adapter {
    /// Flushes every request. A real device might still be doing so when the call returns.
    pub fn stop(&mut self, queue_pair: Handle) {
        let pair = self.queue_pairs.get(queue_pair);
        pair.is_stopped = true;
        for receive in mem::take(&mut pair.receives) {
            let ended = Ended::Receive { receive, source_queue: 0, address_number: None };
            self.schedule(Event::Complete(Entry { queue_pair, ended, outcome: Outcome::Flushed, bytes: Vec::new() }));
        }
        let resting: Vec<_> = self.resting.extract_if(.., |(_, work)| work.queue_pair == queue_pair).collect();
        resting.into_iter().for_each(|(_, work)| self.fail(work, Outcome::Flushed));
        self.fail_unanswered(Outcome::Flushed, |_, work| work.queue_pair == queue_pair);
        self.catch_up();
    }

    pub fn reset(&mut self, queue_pair: Handle) {
        self.queue_pairs.get(queue_pair).receives.clear();
        self.stop(queue_pair);
        self.stalled.retain(|entry| entry.queue_pair != queue_pair);
        let entries = self.completion_queues.living.values_mut().flat_map(|queue| &mut queue.entries);
        entries.filter(|entry| entry.queue_pair == queue_pair).for_each(|entry| entry.queue_pair = FORGOTTEN);
        let pair = self.queue_pairs.get(queue_pair);
        (pair.is_stopped, pair.sends_outstanding, pair.receives_outstanding) = (false, 0, 0);
    }
}
