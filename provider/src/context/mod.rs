//! One engine, and all that the provider keeps beside it. An endpoint has one, and a scalable endpoint several.

mod accesses;
mod mail;
mod messages;
mod peers;
mod reports;

pub use accesses::{Staged, Target};
pub use mail::Contexts;
pub use messages::{Incoming, Outgoing, Probe};
pub use reports::{Fault, Mark, Report, Sink, Trouble};

use crate::abi::log;
use crate::errno::{AGAIN, Errno, Result, refusal};
use crate::lock::{Guarded, Locking};
use crate::waiting::{Bell, Sleepers};
use flitwire::{Claim, Counter, Endpoint, Queue, Token};
use flitwire_fabric_sys::*;
use foldhash::HashMap;
use mail::Mailbox;
use peers::Peers;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

/// The default of `FI_OPT_MIN_MULTI_RECV`.
const LEAST_MULTI_RECEIVE_ROOM: usize = 16 << 10;

pub struct Context {
    /// `None` once it is closed.
    state: Guarded<Option<State>>,
    mailbox: Mailbox,
}

pub struct State {
    pub endpoint: Endpoint,
    pub peers: Peers,
    pub caps: u64,
    pub least_multi_receive_room: usize,
    sides: [Side; 2],
    /// By the context that the program claimed each with.
    claims: HashMap<Token, Claim>,
    /// Threads that have armed the engine, which any other use of it may undo, and what had moved when they did.
    sleepers: Sleepers,
    news_at_arming: (u64, u64),
    /// The program has polled since the progress thread last looked.
    is_attended: bool,
}

/// The transmit or the receive half.
#[derive(Clone, Copy, Default)]
pub struct Side {
    pub is_enabled: bool,
    has_queue: bool,
    /// `FI_COMPLETION`, if the queue is not selective.
    forced: u64,
    /// Flags that mean nothing here, as that one does with no queue.
    ignored: u64,
}

impl Side {
    pub fn bind_queue(&mut self, is_selective: bool) {
        (self.has_queue, self.ignored) = (true, self.ignored & !FI_COMPLETION);
        self.forced = if is_selective { 0 } else { FI_COMPLETION };
    }

    pub fn unbind(&mut self) {
        *self = Self { ignored: self.ignored | FI_COMPLETION, ..Self::default() };
    }
}

impl Context {
    pub fn new(endpoint: Endpoint, caps: u64, kind: fi_ep_type, locking: Locking) -> Arc<Self> {
        // A datagram has been transmitted when it has left.
        let ignored = FI_COMPLETION | if kind == FI_EP_DGRAM { FI_TRANSMIT_COMPLETE } else { 0 };
        let state = State {
            endpoint,
            peers: Peers::default(),
            caps,
            least_multi_receive_room: LEAST_MULTI_RECEIVE_ROOM,
            sides: [Side { ignored, ..Side::default() }; 2],
            claims: HashMap::default(),
            sleepers: Sleepers::default(),
            news_at_arming: (0, 0),
            is_attended: false,
        };
        Arc::new(Self { state: Guarded::new(Some(state), locking), mailbox: Mailbox::new(locking) })
    }

    /// Runs `work` on the engine, and wakes whoever is asleep on it.
    #[inline(always)]
    pub fn enter<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.enter_quietly(
            #[inline(always)]
            |state| {
                if !state.sleepers.is_empty() {
                    state.wake_sleepers();
                }
                work(state)
            },
        )
    }

    /// [`enter`](Self::enter), for work that cannot fail.
    pub fn change(&self, work: impl FnOnce(&mut State)) -> Result {
        self.enter(|state| {
            work(state);
            Ok(())
        })
    }

    /// The same with no waking, or two waiters would keep each other awake. The caller either changes nothing, or goes
    /// on until it has armed the engine or called [`enter`](Self::enter).
    #[inline(always)]
    pub fn enter_quietly<T>(&self, work: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.state.with(
            #[inline(always)]
            |slot| {
                let guard = AbandonOnPanic(slot);
                let outcome = match guard.0 {
                    Some(state) => {
                        self.mailbox.deliver(state);
                        work(state)
                    }
                    None => Err(closed()),
                };
                std::mem::forget(guard);
                outcome
            },
        )
    }

    /// Starts an operation. One that has to be tried again is polled for, since not every program does that itself.
    #[inline(always)]
    pub fn start<T>(&self, operation: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.enter(
            #[inline(always)]
            |state| operation(state).inspect_err(|&errno| state.poll_if(errno == AGAIN)),
        )
    }

    /// A waiter's poll, which gives the engine's pulse.
    pub fn poll_quietly(&self) -> Result<u64> {
        self.enter_quietly(|state| {
            state.poll();
            Ok(state.share_news())
        })
    }

    /// Has the engine signal `bell` at its next work, and gives false if it has some now.
    pub fn arm(&self, bell: &Arc<Bell>) -> Result<bool> {
        self.enter_quietly(|state| state.arm(bell))
    }

    /// The progress thread's poll and [`arm`](Self::arm); `None` if the program is seeing to that.
    pub fn stand_in(&self, bell: &Arc<Bell>) -> Result<Option<bool>> {
        self.enter_quietly(|state| {
            if state.is_attended {
                state.is_attended = false;
                return Ok(None);
            }
            state.poll();
            state.is_attended = false;
            state.arm(bell).map(Some)
        })
    }

    /// Delivers what has been sent, and leaves every peer.
    pub fn close(&self) {
        // It may poll, and so must first hear of the regions that have been closed.
        _ = self.enter_quietly(|_| Ok(()));
        let Some(mut state) = self.state.with(Option::take) else { return };
        state.sleepers.wake();
        state.log_totals();
        if let Err(error) = state.endpoint.close() {
            log::info(format_args!("an endpoint closed with transfers under way: {error}"));
        }
    }
}

#[cold]
fn closed() -> Errno {
    Errno(FI_EOPBADSTATE)
}

/// An engine that has panicked cannot be trusted. Closing it tells its peers, so that they do not wait for it.
struct AbandonOnPanic<'a>(&'a mut Option<State>);

impl Drop for AbandonOnPanic<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        // A second panic that left this call would abort the process.
        _ = panic::catch_unwind(AssertUnwindSafe(|| self.0.take().map(|mut state| state.sleepers.wake())));
    }
}

impl State {
    #[inline(always)]
    pub fn side(&mut self, queue: Queue) -> &mut Side {
        &mut self.sides[queue as usize]
    }

    /// An operation's flags, as the side's bindings make them.
    #[inline(always)]
    fn flags(&mut self, queue: Queue, flags: u64) -> Result<u64> {
        let side = self.side(queue);
        if !side.is_enabled {
            return Err(refusal(FI_EOPBADSTATE, "the endpoint or its context is not enabled"));
        }
        Ok(flags & !side.ignored | side.forced)
    }

    #[inline(never)]
    pub fn poll(&mut self) {
        self.poll_inline();
    }

    #[inline(always)]
    pub fn poll_inline(&mut self) {
        self.is_attended = true;
        self.endpoint.progress();
        if !self.sides.iter().fold(true, |all, side| all & side.has_queue) {
            self.discard_completions();
        }
    }

    #[cold]
    fn poll_if(&mut self, is_due: bool) {
        if is_due {
            self.poll();
        }
    }

    /// Drops the operations of a side that has closed, since their buffers are the program's again.
    pub fn abandon_side(&mut self, queue: Queue) -> Result {
        if !self.endpoint.end_operations(queue)?.is_empty() {
            log::warn("a context closed with transfers under way, so its connections to their peers have been ended");
        }
        self.discard_completions();
        Ok(())
    }

    /// They have been counted, and with no queue to be read from they would fill the engine's table.
    #[inline(never)]
    fn discard_completions(&mut self) {
        for queue in [Queue::Send, Queue::Receive] {
            while !self.side(queue).has_queue && self.endpoint.next_completion(Some(queue)).is_some() {}
        }
    }

    #[cold]
    fn wake_sleepers(&mut self) {
        self.sleepers.wake();
    }

    /// Wakes the sleepers if anything has moved since they armed the engine, and gives its pulse.
    fn share_news(&mut self) -> u64 {
        let pulse = self.endpoint.pulse();
        // A short message shows in the pulse only by its ring, and so no longer once arming has parked that.
        let news = (pulse, self.endpoint.counted(Counter::Receive).successes);
        if std::mem::replace(&mut self.news_at_arming, news) != news {
            self.sleepers.wake();
        }
        pulse
    }

    fn arm(&mut self, bell: &Arc<Bell>) -> Result<bool> {
        bell.listen_to(self.endpoint.descriptor()?)?;
        let is_idle = self.endpoint.arm_for_work()?;
        self.share_news();
        self.sleepers.add(bell);
        Ok(is_idle)
    }

    fn log_totals(&self) {
        use Counter::*;
        let [sent, received, read, written, served_reads, served_writes] =
            [Send, Receive, Read, Write, RemoteRead, RemoteWrite]
                .map(|counter| self.endpoint.counted(counter).successes);
        log::info(format_args!(
            "closed: sent={sent} received={received} read={read} written={written} served={} local_peers={} remote_peers={}",
            served_reads + served_writes,
            self.peers.local,
            self.peers.remote,
        ));
    }
}
