//! One engine, and all that the provider keeps beside it. An endpoint has one, and a scalable endpoint several.

mod accesses;
mod mail;
mod messages;
mod peers;
mod reports;
mod sides;
mod sleeping;

pub use accesses::{Staged, Target};
pub use mail::Contexts;
pub use messages::{Incoming, Outgoing, Probe};
pub use reports::{Fault, Mark, Report, Sink, Trouble};

use crate::abi::log;
use crate::errno::{AGAIN, Errno, Result};
use crate::lock::{Guarded, Locking};
use crate::waiting::Sleepers;
use flitwire::{Claim, Counter, Endpoint, Token};
use flitwire_fabric_sys::*;
use foldhash::HashMap;
use mail::Mailbox;
use peers::Peers;
use sides::Side;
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

impl Context {
    pub fn new(endpoint: Endpoint, caps: u64, kind: fi_ep_type, locking: Locking) -> Arc<Self> {
        let state = State {
            endpoint,
            peers: Peers::default(),
            caps,
            least_multi_receive_room: LEAST_MULTI_RECEIVE_ROOM,
            sides: [Side::new(kind); 2],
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
