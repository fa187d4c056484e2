//! Polling an endpoint, and taking its completions and counts with or without a wait.

use crate::inspect::Subject;
use crate::{Arrival, Body, Completion, Count, Counter, Endpoint, Error, Filter, Queue};
use std::time::Duration;

/// Progress and completions.
impl Endpoint {
    /// Does all the work that is due, without waiting, and keeps the completions for a later call.
    #[inline(always)]
    pub fn progress(&mut self) {
        self.tend_if_due();
        if let Ok(engine) = self.engine.own() {
            engine.poll();
        }
    }

    #[inline(always)]
    fn tend_if_due(&mut self) {
        if self.ticker.has_ticked() {
            self.tend();
        }
    }

    #[cold]
    fn tend(&mut self) {
        if let Ok(engine) = self.engine.own() {
            self.sleeper.rise();
            engine.tend();
            self.publisher.tend(Subject { engine: &self.engine, settings: &self.settings }, self.ticker.time());
        }
    }

    /// Does all the work that is due, without waiting, and hands each completion to `take`.
    #[inline(always)]
    pub fn poll(&mut self, take: impl FnMut(Completion)) {
        self.tend_if_due();
        if let Ok(engine) = self.engine.own() {
            engine.poll();
            engine.take_completions(take);
        }
    }

    /// As [`poll`](Self::poll), for one queue. The other's completions stay, in order, for a read of that.
    #[inline]
    pub fn poll_queue(&mut self, queue: Queue, mut take: impl FnMut(Completion)) {
        self.progress();
        while let Some(completion) = self.next_completion(Some(queue)) {
            take(completion);
        }
    }

    /// The oldest completion that is waiting, in one queue or with `None` in both. It does not poll.
    #[inline(always)]
    pub fn next_completion(&mut self, queue: Option<Queue>) -> Option<Completion> {
        let engine = self.engine.own().ok()?;
        match queue {
            Some(queue) => engine.next_completion_in(queue),
            None => engine.next_completion(),
        }
    }

    /// Whether any is waiting.
    #[inline(always)]
    pub fn has_completion(&self) -> bool {
        self.engine.has_completion()
    }

    /// Hands those to `take`, oldest first, for as long as it gives true. It is quicker than asking for each.
    #[inline(always)]
    pub fn take_completions_while(&mut self, queue: Option<Queue>, take: impl FnMut(Completion) -> bool) {
        if let Ok(engine) = self.engine.own() {
            engine.take_completions_while(queue, take);
        }
    }

    /// Has peers' writes with data wait, for a caller that moves their completions to a queue of its own.
    pub(crate) fn hold_notices(&mut self, is_held: bool) {
        if let Ok(engine) = self.engine.own() {
            engine.hold_notices(is_held);
        }
    }

    /// Polls, and hands `take` each message that `filter` accepts and no posted receive does, in order. One of up to
    /// [`INJECT_LIMIT`](Self::INJECT_LIMIT) bytes that arrives whole is shown where it lies, with no copy.
    /// A datagram is stored first, and so is dropped if there is no room for unexpected messages.
    ///
    /// # Errors
    /// [`Error::PeerLost`] if the filter names a peer that is lost, once its messages have been handed over.
    #[inline]
    pub fn consume(&mut self, filter: Filter, take: impl FnMut(Arrival, Body)) -> Result<(), Error> {
        self.tend_if_due();
        Ok(self.engine.own()?.consume(filter, take)?)
    }

    /// Waits for a completion, and gives it whether its operation succeeded or not. See
    /// [`wait_until`](Self::wait_until) for how.
    pub fn wait(&mut self, timeout: Duration) -> Result<Completion, Error> {
        self.wait_until(timeout, |endpoint| endpoint.next_completion(None))
    }

    /// Adds completions to `entries`, in any [format](crate::format), until it holds at least `threshold`. They are
    /// those of one queue, or with `None` of both. After an error, those that did come are in `entries`.
    pub fn wait_many<F: From<Completion>>(
        &mut self,
        queue: Option<Queue>,
        entries: &mut Vec<F>,
        threshold: usize,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.wait_until(timeout, |endpoint| {
            entries.extend(std::iter::from_fn(|| endpoint.next_completion(queue)).map(F::from));
            (entries.len() >= threshold).then_some(())
        })
    }
}

/// Counters. They are always kept, and start at zero.
impl Endpoint {
    /// Polls, and reads a counter.
    pub fn count(&mut self, counter: Counter) -> Count {
        self.progress();
        self.engine.count(counter)
    }

    /// Reads a counter with no poll.
    pub fn counted(&self, counter: Counter) -> Count {
        self.engine.count(counter)
    }

    /// Gives a counter another value.
    pub fn set_count(&mut self, counter: Counter, count: Count) {
        if let Ok(engine) = self.engine.own() {
            engine.set_count(counter, count);
        }
    }

    /// Adds to a counter.
    pub fn add_count(&mut self, counter: Counter, count: Count) {
        self.set_count(counter, self.engine.count(counter) + count);
    }

    /// Waits until a counter has at least `threshold` successes, and gives its value.
    ///
    /// # Errors
    /// [`Error::Counted`] if it is short of that and its errors are not zero, since it may then never get there.
    pub fn wait_count(&mut self, counter: Counter, threshold: u64, timeout: Duration) -> Result<Count, Error> {
        self.wait_until(timeout, |endpoint| endpoint.count_reached(counter, threshold))?
    }

    /// The end of a wait for a counter, if it has come.
    pub(crate) fn count_reached(&self, counter: Counter, threshold: u64) -> Option<Result<Count, Error>> {
        match self.engine.count(counter) {
            count if count.successes >= threshold => Some(Ok(count)),
            count => (count.errors > 0).then_some(Err(Error::Counted(count))),
        }
    }
}
