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
    pub stalls: u32,
    /// A message has lacked credit, and none has come since.
    pub is_stalled: bool,
}

impl Tally {
    /// However often it is retried, a wait for credit counts once.
    #[cold]
    pub fn stall(&mut self) {
        self.stalls = self.stalls.wrapping_add((!core::mem::replace(&mut self.is_stalled, true)).into());
    }

    pub fn add_credit(&mut self, messages: u32) {
        self.sent.add_messages(messages);
        self.is_stalled = false;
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
