//! An endpoint with its one peer, and the watch on that peer which keeps any wait from lasting for ever.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use flitwire::{Completion, Endpoint, Error, PeerId, Route, Tag};

use super::child::Child;
use super::plan::Device;

/// Rare enough that no wait for a small message from a running peer reaches a check.
const POLLS_PER_CHECK: u64 = 1 << 16;
/// How long to poll before yielding a core that the other side needs in order to answer.
const POLLS_PER_TURN: u64 = 1 << 4;
/// How long a peer that is stopped or cut off, but not known to be dead, may stay silent.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// Patience grows by a second for this many bytes in a message.
const SLOWEST_BYTES_PER_SECOND: u64 = 10 << 20;

pub struct Link {
    // Declared before the endpoint so that after an error it is killed before it can report our leaving as a second.
    child: Option<Child>,
    pub endpoint: Endpoint,
    pub peer: PeerId,
    pause_mask: u64,
    patience: Duration,
    silence: Duration,
    last_check: Instant,
}

/// Counts the polls of one wait.
#[derive(Default)]
pub struct Wait(u64);

impl Link {
    pub fn new(endpoint: Endpoint, peer: PeerId, child: Option<Child>) -> Self {
        Self {
            child,
            endpoint,
            peer,
            pause_mask: POLLS_PER_CHECK - 1,
            patience: PATIENCE,
            silence: Duration::ZERO,
            last_check: Instant::now(),
        }
    }

    /// The device that really carries the messages.
    pub fn device(&self) -> Result<Device> {
        let route = self.endpoint.route(self.peer).context("the other side is gone")?;
        let remote = (route == Route::Remote).then(|| self.endpoint.remote());
        Device::value_variants()
            .iter()
            .copied()
            .find(|device| device.remote() == remote)
            .context("the device is unknown")
    }

    /// Makes waits give up the core early, for when both sides run on one.
    pub fn take_turns(&mut self) {
        self.pause_mask = POLLS_PER_TURN - 1;
    }

    /// Allows for the time that messages of this size may take to prepare and to travel.
    pub fn allow_for(&mut self, size: usize) {
        self.patience = PATIENCE + Duration::from_secs(size as u64 / SLOWEST_BYTES_PER_SECOND);
    }

    /// Waits for room if it has to.
    #[inline]
    pub fn inject(&mut self, tag: Tag, message: &[u8]) -> Result<()> {
        let mut wait = Wait::default();
        loop {
            match self.endpoint.inject(self.peer, tag, message) {
                Err(Error::WouldBlock) => self.endpoint.progress(),
                other => return other.context("cannot send to the other side"),
            }
            self.keep_waiting(&mut wait)?;
        }
    }

    #[inline]
    pub fn next_completion(&mut self) -> Result<Completion> {
        let mut wait = Wait::default();
        loop {
            self.endpoint.progress();
            if let Some(completion) = self.endpoint.next_completion(None) {
                return Ok(completion);
            }
            self.keep_waiting(&mut wait)?;
        }
    }

    /// To be called after each poll that did not end `wait`; fails once the other side will not answer.
    #[inline(always)]
    pub fn keep_waiting(&mut self, wait: &mut Wait) -> Result<()> {
        wait.0 += 1;
        if wait.0 & self.pause_mask == 0 { self.pause(wait.0) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn pause(&mut self, polls: u64) -> Result<()> {
        thread::yield_now();
        if !polls.is_multiple_of(POLLS_PER_CHECK) {
            return Ok(());
        }
        if let Some(child) = &mut self.child {
            child.check_running()?;
        }
        self.endpoint.peer_status(self.peer).context("the other side is gone")?;

        // A long gap between checks means that this process was suspended, which is not the peer's silence.
        let gap = self.last_check.elapsed().min(Duration::from_secs(1));
        self.last_check = Instant::now();
        self.silence = if polls == POLLS_PER_CHECK { Duration::ZERO } else { self.silence + gap };
        ensure!(self.silence < self.patience, "the other side has not answered for {:?}", self.patience);
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        // Dropping flushes the order to stop, which the child needs before it can exit.
        drop(self.endpoint);
        self.child.map_or(Ok(()), Child::finish)
    }
}
