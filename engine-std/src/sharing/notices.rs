//! The home of the completions that no client or task is waiting for.

use super::Outcome;
use crate::{Completion, Endpoint};
use std::collections::VecDeque;

/// They cannot stay in the endpoint, where they would stand in the way of all the others.
#[derive(Default)]
pub(crate) struct Notices(VecDeque<Completion>);

impl Notices {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(never)]
    pub fn push(&mut self, completion: Completion) {
        self.0.push_back(completion);
    }

    pub fn pop(&mut self) -> Option<Outcome> {
        self.0.pop_front().map(Outcome::from)
    }

    /// Has peers' writes wait while as many lie unread as the endpoint itself would hold.
    pub fn regulate(&self, endpoint: &mut Endpoint) {
        let is_full = self.0.len() >= endpoint.settings.limits.operations;
        endpoint.hold_notices(is_full);
    }
}
