//! The home of the completions that no client or task is waiting for.

use super::{Outcome, Subject};
use crate::{Buffer, Completion, Direction, Endpoint, Error, Label, Token};
use std::collections::VecDeque;

/// They cannot stay in the endpoint, where they would stand in the way of all the others. So a peer is no longer held
/// back by them, and only a limit keeps it from filling this side's memory.
pub(crate) struct Notices {
    unread: VecDeque<Completion>,
    limit: usize,
    lost: u64,
}

impl Notices {
    pub fn new(endpoint: &Endpoint) -> Self {
        Self { unread: VecDeque::new(), limit: endpoint.settings.limits.operations, lost: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    #[inline(never)]
    pub fn push(&mut self, completion: Completion) {
        if self.unread.len() >= self.limit {
            self.unread.pop_front();
            self.lost += 1;
        }
        self.unread.push_back(completion);
    }

    /// The oldest; or first, in the place of those that were dropped, how many they were.
    pub fn pop(&mut self) -> Option<Outcome> {
        match std::mem::take(&mut self.lost) {
            0 => self.unread.pop_front().map(Outcome::from),
            lost => {
                let subject = Subject { direction: Direction::RemoteWrite, peer: None, label: Label::Untagged };
                Some(subject.failed(Token(0), Buffer::default(), Error::NoticesLost(lost)))
            }
        }
    }
}
