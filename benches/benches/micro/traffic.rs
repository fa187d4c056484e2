//! Numbered 8-byte messages, and a receive that checks each one.

use flitwire::{Buffer, Endpoint, Filter, Tag, Token};
use std::mem;

pub const TAG: Tag = Tag(0);

/// Far more polls than a message that has been sent can need.
const MOST_POLLS: u32 = 10_000_000;

/// One receive buffer, used again and again.
pub struct Inbox(Buffer);

impl Inbox {
    pub fn new() -> Self {
        Self(Buffer::zeroed(size_of::<u64>()))
    }

    #[inline]
    pub fn post(&mut self, endpoint: &mut Endpoint) {
        endpoint.receive(Filter::tag(TAG), mem::take(&mut self.0), Token(0)).expect("the receive is accepted");
    }

    /// Polls until the receive completes, and checks that it got message `number`.
    #[inline]
    pub fn expect(&mut self, endpoint: &mut Endpoint, number: u64) {
        for _ in 0..MOST_POLLS {
            endpoint.poll(|completion| {
                assert_eq!(completion.message(), Ok(&number.to_le_bytes()[..]));
                self.0 = completion.buffer;
            });
            if !self.0.is_empty() {
                return;
            }
        }
        panic!("message {number} did not arrive");
    }
}
