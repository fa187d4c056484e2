//! The thread's loop: it spins while there is work, then yields, and then sleeps in the endpoint's own wait.

use super::bell::{Bell, Sleeper};
use super::lane::Lane;
use super::switchboard::Switchboard;
use crate::fork::Marked;
use crate::{Endpoint, Error, Waker};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};
use std::{mem, thread};

/// The thread makes this many turns between looks at the clock, and at who has come and gone.
const TURNS_PER_LOOK: u32 = 128;

pub(super) struct Worker {
    switchboard: Switchboard,
    /// Its other end is dropped to stop the thread.
    newcomers: Receiver<Lane>,
    is_stopping: bool,
    bell: Arc<Bell>,
    waker: Waker,
    mark: Arc<Marked<()>>,
}

impl Worker {
    pub fn new(newcomers: Receiver<Lane>, bell: Arc<Bell>, waker: Waker, mark: Arc<Marked<()>>) -> Self {
        Self { switchboard: Switchboard::new(), newcomers, is_stopping: false, bell, waker, mark }
    }

    pub fn run(mut self, endpoint: &mut Endpoint) {
        let (mut idle_since, mut pulse) = (Instant::now(), endpoint.engine.pulse());
        while !self.is_stopping {
            let has_served = self.spin(endpoint) | self.review_clients(endpoint);
            let (now, before) = (Instant::now(), mem::replace(&mut pulse, endpoint.engine.pulse()));
            if has_served || pulse != before {
                idle_since = now;
            } else if now - idle_since >= endpoint.settings.sleep_after {
                if self.sleep(endpoint) {
                    idle_since = Instant::now();
                }
            } else if now - idle_since >= endpoint.settings.yield_after {
                thread::yield_now();
            }
        }
        self.finish(endpoint);
        endpoint.hold_notices(false);
    }

    #[inline(never)]
    fn spin(&mut self, endpoint: &mut Endpoint) -> bool {
        let mut has_served = false;
        for _ in 0..TURNS_PER_LOOK {
            has_served |= self.switchboard.turn(endpoint);
        }
        has_served
    }

    /// Gives whether a client has come, or the thread is to stop.
    fn review_clients(&mut self, endpoint: &mut Endpoint) -> bool {
        self.switchboard.dismiss_departed(endpoint);
        let mut has_grown = false;
        loop {
            match self.newcomers.try_recv() {
                Ok(lane) => self.switchboard.admit(lane),
                Err(reason) => {
                    self.is_stopping = reason == TryRecvError::Disconnected;
                    return has_grown || self.is_stopping;
                }
            }
            has_grown = true;
        }
    }

    /// Gives whether it was work that ended the sleep.
    fn sleep(&mut self, endpoint: &mut Endpoint) -> bool {
        let longest = self.bell.raise(Sleeper::Endpoint(self.waker.clone()));
        // The spinning has been done already.
        let sleep_after = mem::take(&mut endpoint.settings.sleep_after);
        let pulse = endpoint.engine.pulse();
        let outcome = endpoint.wait_until(longest, |endpoint| {
            let has_work = self.review_clients(endpoint) || self.switchboard.turn(endpoint);
            (has_work || endpoint.engine.pulse() != pulse).then_some(())
        });
        endpoint.settings.sleep_after = sleep_after;
        self.bell.lower();
        outcome.is_ok()
    }

    /// Gives the operations in flight `linger` to end, and leaves the endpoint with no wake-up of a client's.
    fn finish(&mut self, endpoint: &mut Endpoint) {
        self.switchboard.wind_down(endpoint);
        let (start, linger) = (Instant::now(), endpoint.settings.linger);
        let mut is_done = |endpoint: &mut Endpoint| {
            self.switchboard.poll(endpoint);
            (!self.switchboard.has_operations()).then_some(())
        };
        while let Err(Error::Woken) = endpoint.wait_until(linger.saturating_sub(start.elapsed()), &mut is_done) {}
        _ = endpoint.wait_until(Duration::ZERO, |_| None::<()>);
    }
}

/// The lanes are dropped after this, however the thread ends, so no client's is closed while the mark is raised.
impl Drop for Worker {
    fn drop(&mut self) {
        self.mark.lower();
    }
}
