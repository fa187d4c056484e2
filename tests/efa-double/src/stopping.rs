//! A queue pair's error states.

use crate::adapter::{Adapter, Event};
use crate::completion::{Ended, Entry};
use crate::objects::Handle;
use crate::responder::Outcome;
use flitwire_verbs_sys::IBV_QPS_RTS;
use std::mem;

impl Adapter {
    /// Flushes every request. A real device might still be doing so when the call returns.
    pub fn stop(&mut self, queue_pair: Handle) {
        let pair = self.queue_pairs.get(queue_pair);
        pair.is_stopped = true;
        for receive in mem::take(&mut pair.receives) {
            let ended = Ended::Receive { receive, source_queue: 0, address_number: None };
            self.schedule(Event::Complete(Entry { queue_pair, ended, outcome: Outcome::Flushed, bytes: Vec::new() }));
        }
        self.flush_sends(queue_pair);
    }

    /// The SQE state, in which it still receives.
    pub fn stop_sends(&mut self, queue_pair: Handle) {
        let pair = self.queue_pairs.get(queue_pair);
        pair.are_sends_stopped |= pair.state == IBV_QPS_RTS;
        self.flush_sends(queue_pair);
    }

    fn flush_sends(&mut self, queue_pair: Handle) {
        let resting: Vec<_> = self.resting.extract_if(.., |(_, work)| work.queue_pair == queue_pair).collect();
        resting.into_iter().for_each(|(_, work)| self.fail(work, Outcome::Flushed));
        self.fail_unanswered(Outcome::Flushed, |_, work| work.queue_pair == queue_pair);
        self.catch_up();
    }
}
