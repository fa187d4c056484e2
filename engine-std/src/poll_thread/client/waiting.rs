//! A client's waits: for outcomes, and for closures that run on the endpoint.

use super::Client;
use crate::poll_thread::bell::Sleeper;
use crate::poll_thread::channel::Item;
use crate::poll_thread::protocol::{LongCommand, ShortCommand};
use crate::{Endpoint, Error, Outcome};
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

/// A wait checks this many times between looks at the clock.
const CHECKS_PER_LOOK: u32 = 1024;

/// Waiting. Each wait spins, yields from the endpoint's `yield_after` on, and sleeps from its `sleep_after` on.
impl Client {
    /// Waits for an outcome, and gives it whether its operation succeeded or not.
    ///
    /// # Errors
    /// [`Error::TimedOut`]; or [`Error::Stopped`], once the thread has stopped and every outcome has been taken.
    #[inline]
    pub fn wait(&mut self, timeout: Duration) -> Result<Outcome, Error> {
        self.wait_for(timeout, Self::next_outcome)
    }

    /// Adds outcomes to `outcomes` until it holds at least `threshold`. After an error, those that did come are there.
    pub fn wait_many(&mut self, outcomes: &mut Vec<Outcome>, threshold: usize, timeout: Duration) -> Result<(), Error> {
        let start = Instant::now();
        loop {
            self.poll(|outcome| outcomes.push(outcome));
            if outcomes.len() >= threshold {
                return Ok(());
            }
            outcomes.push(self.wait(timeout.saturating_sub(start.elapsed()))?);
        }
    }

    /// Runs `work` on the poll thread, after this client's earlier commands, and gives what it gives. This is the way
    /// to the rest of the endpoint: `insert`, `register`, `count`, `next_event`, `peek` and so on.
    ///
    /// Every client waits while it runs. It must not take completions, as `poll` and `wait` do, since those are the
    /// clients'. Operations that it starts end as [notices](Self::take_notices), and their tokens must be below 2⁶³.
    ///
    /// # Panics
    /// If `work` does. The poll thread carries on.
    pub fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Endpoint) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let mut work = Some(work);
        self.wait_until(Duration::MAX, move |endpoint| work.take().map(|work| work(endpoint)))
    }

    /// As [`run`](Self::run), but again after each poll until `check` gives something, while the other clients go on.
    /// It waits for a counter, a peer event or a message to peek at. Whatever `check` gives is returned, however late.
    pub fn wait_until<T: Send + 'static>(
        &mut self,
        timeout: Duration,
        mut check: impl FnMut(&mut Endpoint) -> Option<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, answers) = mpsc::sync_channel(1);
        let job = move |endpoint: &mut Endpoint| {
            let answer = panic::catch_unwind(AssertUnwindSafe(|| check(endpoint))).transpose();
            answer.map(|answer| sender.send(answer)).is_some()
        };
        self.give_when_possible(Item::Long(LongCommand::Run(Box::new(job))))?;
        let answer = |_: &mut Self| Some(answers.try_recv()).filter(|got| !matches!(got, Err(TryRecvError::Empty)));
        let answer = match self.wait_for(timeout, answer) {
            Err(Error::TimedOut) => {
                // The job may be taking something at this moment, so only the thread can say that it did not.
                _ = self.give_when_possible(Item::Short(ShortCommand::EndJob));
                self.wait_for(Duration::MAX, answer)?.map_err(|_| Error::TimedOut)?
            }
            answer => answer?.map_err(|_| Error::Stopped)?,
        };
        Ok(answer.unwrap_or_else(|panic| panic::resume_unwind(panic)))
    }

    #[inline(always)]
    fn wait_for<T>(&mut self, timeout: Duration, mut ready: impl FnMut(&mut Self) -> Option<T>) -> Result<T, Error> {
        let (mut start, mut rest) = (None, None);
        let outcome = 'waiting: loop {
            // What the thread said before it stopped is found by the checks that follow.
            let was_closed = self.is_closed();
            for _ in 0..CHECKS_PER_LOOK {
                if let Some(value) = ready(self) {
                    break 'waiting Ok(value);
                }
            }
            if was_closed {
                break Err(self.why_closed());
            }
            if self.pause(start.get_or_insert_with(Instant::now).elapsed(), timeout, &mut rest).is_break() {
                break Err(Error::TimedOut);
            }
        };
        if rest.is_some() {
            self.status.bell.lower();
        }
        outcome
    }

    /// Going to sleep takes two calls, so that there are checks between raising the bell and sleeping. `rest` says that
    /// it is raised, and for how long that can be relied on.
    #[inline(never)]
    fn pause(&self, waited: Duration, timeout: Duration, rest: &mut Option<Duration>) -> ControlFlow<()> {
        if waited >= timeout {
            return ControlFlow::Break(());
        }
        if let Some(rest) = rest.take() {
            thread::park_timeout(rest.min(timeout - waited));
            self.status.bell.lower();
        } else if waited >= self.sleep_after {
            *rest = Some(self.status.bell.raise(Sleeper::Parked(thread::current())));
        } else if waited >= self.yield_after {
            thread::yield_now();
        }
        ControlFlow::Continue(())
    }
}
