//! Waits for something that the driver checks after each poll, so that a task is woken only when it has come.

use super::driver::Shared;
use super::state::State;
use crate::{Counter, Error};
use std::future::poll_fn;
use std::task::{Poll, ready};
use tokio::task::coop;

/// Each holds, too, once the endpoint is closed.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Event,
    Notice,
    Count(Counter, u64),
    Closed,
}

pub(super) struct Watch<'a> {
    shared: &'a Shared,
    place: usize,
}

impl<'a> Watch<'a> {
    pub fn new(shared: &'a Shared, condition: Condition) -> Result<Self, Error> {
        Ok(Self { shared, place: shared.with(|state| state.watches.insert((condition, None)))? })
    }

    /// Waits until `take` gives something, as it does while the condition holds. Only the poll that returns takes it.
    pub async fn until<T>(self, mut take: impl FnMut(&mut State) -> Option<Result<T, Error>>) -> Result<T, Error> {
        poll_fn(|context| {
            let budget = ready!(coop::poll_proceed(context));
            let taken = self.shared.with(|state| {
                let taken = take(state);
                state.watches[self.place].1 = taken.is_none().then(|| context.waker().clone());
                taken
            })?;
            taken.inspect(|_| budget.made_progress()).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The same, or until the endpoint is closed.
    pub async fn while_open<T>(self, mut take: impl FnMut(&mut State) -> Option<Result<T, Error>>) -> Result<T, Error> {
        self.until(|state| take(state).or_else(|| state.closed().map(|_| Err(Error::Stopped)))).await
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        _ = self.shared.with(|state| state.watches.remove(self.place));
    }
}
