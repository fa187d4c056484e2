//! Waiting for an endpoint: in its own loop, which spins, yields and then sleeps, or in the caller's `epoll`.

use crate::sleep::Sources;
use crate::{Endpoint, Error, Waker};
use std::os::fd::BorrowedFd;
use std::thread;
use std::time::{Duration, Instant};

/// A wait polls this many times between looks at the clock.
const POLLS_PER_LOOK: u32 = 64;

/// How long a wait has lasted, and since when nothing has moved.
struct Watch {
    start: Instant,
    idle_since: Instant,
    pulse: u64,
}

/// Waiting.
impl Endpoint {
    /// Polls until `outcome` gives something. While nothing moves it spins, from `yield_after` on lets other threads
    /// have the core between polls, and from `sleep_after` on sleeps until the endpoint has work.
    ///
    /// # Errors
    /// [`Error::TimedOut`]; or [`Error::Woken`], once for any number of calls of [`Waker::wake`].
    #[inline]
    pub fn wait_until<T>(
        &mut self,
        timeout: Duration,
        mut outcome: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, Error> {
        self.poll_until(timeout, |endpoint| match outcome(endpoint) {
            Some(outcome) => Some(Ok(outcome)),
            None => endpoint.sleeper.take_wake().then_some(Err(Error::Woken)),
        })?
    }

    /// The same, but no waker ends it.
    #[inline]
    pub(super) fn poll_until<T>(
        &mut self,
        timeout: Duration,
        mut outcome: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<T, Error> {
        self.engine.check()?;
        let mut watch = None;
        loop {
            for _ in 0..POLLS_PER_LOOK {
                self.progress();
                if let Some(outcome) = outcome(self) {
                    return Ok(outcome);
                }
            }
            self.pause(&mut watch, timeout)?;
        }
    }

    #[inline(never)]
    fn pause(&mut self, watch: &mut Option<Watch>, timeout: Duration) -> Result<(), Error> {
        let (now, pulse) = (Instant::now(), self.engine.pulse());
        let watch = watch.get_or_insert(Watch { start: now, idle_since: now, pulse });
        let left = timeout.checked_sub(now - watch.start).filter(|left| !left.is_zero()).ok_or(Error::TimedOut)?;
        if std::mem::replace(&mut watch.pulse, pulse) != pulse {
            watch.idle_since = now;
        }
        let idle = now - watch.idle_since;
        if idle >= self.settings.sleep_after {
            self.sleep(left)?;
        } else if idle >= self.settings.yield_after {
            thread::yield_now();
        }
        Ok(())
    }

    /// Arms the engine and the waker, and gives how long the endpoint can be left alone.
    fn fall_asleep(&mut self) -> Result<Duration, Error> {
        let engine = self.engine.own()?;
        // The next poll has to tend the links, which disarms them.
        self.ticker.force();
        Ok(if self.sleeper.fall_asleep() { engine.arm() } else { Duration::ZERO })
    }

    fn sleep(&mut self, longest: Duration) -> Result<(), Error> {
        let rest = self.fall_asleep()?.min(longest);
        self.sleeper.sleep(Sources::of(&self.engine), rest).map_err(Error::cannot("sleep"))
    }

    /// A number that changes whenever a poll moves anything, by which a loop of your own can tell that it is idle.
    pub fn pulse(&self) -> u64 {
        self.engine.pulse()
    }

    /// A handle by which any thread can end this endpoint's wait.
    pub fn waker(&mut self) -> Result<Waker, Error> {
        self.engine.check()?;
        self.sleeper.waker().map_err(Error::cannot("make a waker"))
    }

    /// One descriptor for `epoll` or `poll` that covers every device, timer and waker of this endpoint. It means
    /// something only after [`arm`](Self::arm) has given true, and stays the same for as long as the endpoint lives.
    pub fn descriptor(&mut self) -> Result<BorrowedFd<'_>, Error> {
        self.engine.check()?;
        self.sleeper.descriptor().map_err(Error::cannot("make the endpoint's descriptor"))
    }

    /// Gives true if the [`descriptor`](Self::descriptor) is not readable now and will be once the endpoint needs a
    /// poll. Gives false if a completion, a wake-up or some work is waiting: then poll, and ask again.
    ///
    /// Call it last before blocking, since any other call on the endpoint may undo it.
    pub fn arm(&mut self) -> Result<bool, Error> {
        self.arm_for(Duration::MAX)
    }

    /// As [`arm`](Self::arm), whatever completions are waiting. It is for a wait on one queue, or on a counter.
    pub fn arm_for_work(&mut self) -> Result<bool, Error> {
        self.arm_for_work_or(Duration::MAX)
    }

    /// As `arm`, and the descriptor is readable after `longest` at the latest.
    pub(crate) fn arm_for(&mut self, longest: Duration) -> Result<bool, Error> {
        Ok(!self.engine.own()?.has_completion() && self.arm_for_work_or(longest)?)
    }

    fn arm_for_work_or(&mut self, longest: Duration) -> Result<bool, Error> {
        if self.sleeper.take_wake() {
            return Ok(false);
        }
        let rest = self.fall_asleep()?.min(longest);
        self.sleeper.arm(Sources::of(&self.engine), rest).map_err(Error::cannot("arm the endpoint's descriptor"))
    }
}
