//! Counts the traffic with one peer, for inspection.
//!
//! A short message changes nothing here: it is counted by the credit that it takes, and its bytes are left out.

use super::SHORT;
use crate::inspect::Flow;

#[derive(Default)]
pub(super) struct Tally {
    /// Its `messages` also has the credit that is unspent.
    pub sent: Flow,
    /// Its `messages` has only datagrams, since the account counts the rest.
    pub received: Flow,
    pub stored_bytes: u64,
    pub stored_messages: u32,
    /// Counts the start and the end of each wait for credit, so it is odd during one.
    stall_edges: u32,
}

impl Tally {
    /// However often it is retried, a wait for credit counts once.
    #[inline]
    pub fn stall(&mut self) {
        self.stall_edges |= 1;
    }

    pub fn add_credit(&mut self, messages: u32) {
        self.sent.add_messages(messages);
        self.stall_edges = self.stall_edges.wrapping_add(self.stall_edges % 2);
    }

    pub fn stalls(&self) -> u64 {
        self.stall_edges.div_ceil(2).into()
    }
}

impl Flow {
    #[inline(always)]
    pub(super) fn add_messages(&mut self, count: u32) {
        self.messages = self.messages.wrapping_add(count.into());
    }

    /// Where the length is known to be short, this compiles to nothing.
    #[inline(always)]
    pub(super) fn add_message_bytes(&mut self, length: usize) {
        if length > SHORT {
            self.add_bytes(length);
        }
    }

    #[inline(always)]
    pub(super) fn add_bytes(&mut self, count: usize) {
        self.bytes = self.bytes.wrapping_add(count as u64);
    }

    pub(super) fn add_datagram(&mut self, length: usize) {
        self.add_messages(1);
        self.add_message_bytes(length);
    }
}
