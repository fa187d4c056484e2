//! An endpoint on a thread of its own, which any number of other threads reach over lock-free rings.
//!
//! ```
//! use flitwire::poll_thread::{Client, Core, PollThread};
//! use flitwire::{Buffer, Endpoint, Error, Filter, PeerId, Tag, Token};
//! use std::thread;
//! use std::time::Duration;
//!
//! fn greet(mut client: Client, peer: PeerId, number: u64) -> Result<(), Error> {
//!     client.receive(Filter::tag(Tag(number)), Buffer::zeroed(64), Token(0))?;
//!     client.inject(peer, Tag(number), format!("hello from thread {number}").as_bytes())?;
//!     println!("{}", String::from_utf8_lossy(client.wait(Duration::from_secs(5))?.message()?));
//!     Ok(())
//! }
//!
//! fn main() -> Result<(), Error> {
//!     // `Core::Pinned(1)` would keep it on that core.
//!     let poller = PollThread::start(Endpoint::open()?, Core::Any)?;
//!     let address = poller.address();
//!     let peer = poller.client().run(move |endpoint| endpoint.insert(&address))??;
//!
//!     let threads = [0, 1, 2].map(|number| {
//!         let client = poller.client();
//!         thread::spawn(move || greet(client, peer, number))
//!     });
//!     threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))?;
//!     poller.stop().close()
//! }
//! ```

mod bell;
mod channel;
mod client;
mod lane;
mod ledger;
#[cfg(all(test, loom))]
mod models;
mod protocol;
mod ring;
mod switchboard;
mod worker;

pub use client::Client;

use crate::fork::Marked;
use crate::settings::Settings;
use crate::{Address, Endpoint, Error, NotStarted};
use bell::{Bell, Fencing};
use core_affinity::CoreId;
use lane::Lane;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, mem, panic};
use worker::Worker;

const DEFAULT_CAPACITY: usize = 256;
/// Tickets have 16 bits.
const MOST_CAPACITY: usize = 1 << 16;

/// Where a poll thread runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    /// Wherever the thread that starts it may.
    Any,
    /// Only on the core with this number.
    Pinned(usize),
}

impl Core {
    fn move_to(self) -> Result<(), Error> {
        let Self::Pinned(id) = self else { return Ok(()) };
        if id < rustix::thread::CpuSet::MAX_CPU && core_affinity::set_for_current(CoreId { id }) {
            return Ok(());
        }
        let allowed: Vec<_> = core_affinity::get_core_ids().into_iter().flatten().map(|core| core.id).collect();
        let reason = format_args!("the system will not run it there; the calling thread may use {allowed:?}");
        Err(Error::invalid("the poll thread's core", &id.to_string(), reason))
    }
}

/// A thread that owns an endpoint and polls it. While nothing moves it yields and then sleeps, as the endpoint's
/// `yield_after` and `sleep_after` say. Dropping it [`stop`](Self::stop)s it and closes the endpoint.
pub struct PollThread {
    running: Option<Running>,
    bell: Arc<Bell>,
    address: Address,
    settings: Settings,
    /// It is raised until the thread ends.
    mark: Arc<Marked<()>>,
}

struct Running {
    thread: JoinHandle<Option<Box<Endpoint>>>,
    newcomers: mpsc::Sender<Lane>,
}

type Handover = mpsc::Sender<Box<Endpoint>>;

impl PollThread {
    /// Moves `endpoint` to a new thread.
    ///
    /// # Errors
    /// If the core or the thread cannot be had. The endpoint is handed back.
    pub fn start(endpoint: Endpoint, core: Core) -> Result<Self, NotStarted> {
        let mut endpoint = Box::new(endpoint);
        let bell = Arc::new(Bell::new(Fencing::cheapest()));
        match Self::spawn(&mut endpoint, core, Arc::clone(&bell)) {
            Ok((running, mark, handover)) => {
                let (address, settings) = (endpoint.address(), endpoint.settings.clone());
                handover.send(endpoint).expect("the thread is waiting for its endpoint");
                Ok(Self { running: Some(running), bell, address, settings, mark })
            }
            Err(error) => Err(NotStarted::new(error, *endpoint)),
        }
    }

    /// The thread gets the endpoint only once nothing more can go wrong.
    fn spawn(
        endpoint: &mut Endpoint,
        core: Core,
        bell: Arc<Bell>,
    ) -> Result<(Running, Arc<Marked<()>>, Handover), Error> {
        let (waker, mark) = (endpoint.waker()?, Arc::new(Marked::new(())?));
        let workers_mark = Arc::clone(&mark);
        let ((newcomers, lanes), (placed, placement)) = (mpsc::channel(), mpsc::channel());
        let (handover, arrival) = mpsc::channel::<Box<Endpoint>>();
        let body = move || {
            placed.send(core.move_to()).ok()?;
            let mut endpoint = arrival.recv().ok()?;
            Worker::new(lanes, bell, waker, workers_mark).run(&mut endpoint);
            Some(endpoint)
        };
        let thread = thread::Builder::new().name("flitwire-poll".into()).spawn(body);
        let thread = thread.map_err(Error::cannot("start the poll thread"))?;
        placement.recv().map_err(|_| Error::Stopped)??;
        Ok((Running { thread, newcomers }, mark, handover))
    }

    /// The endpoint's [`address`](Endpoint::address).
    pub fn address(&self) -> Address {
        self.address
    }

    /// A new client, with room for 256 pending operations.
    pub fn client(&self) -> Client {
        self.admit(DEFAULT_CAPACITY)
    }

    /// A new client, with room for 1 to 65,536 pending operations.
    pub fn client_with_capacity(&self, capacity: usize) -> Result<Client, Error> {
        if !(1..=MOST_CAPACITY).contains(&capacity) {
            let cure = format_args!("use 1 to {MOST_CAPACITY}");
            return Err(Error::invalid("a client's capacity", &capacity.to_string(), cure));
        }
        Ok(self.admit(capacity))
    }

    fn admit(&self, capacity: usize) -> Client {
        let (client, lane) = Client::new(capacity, Arc::clone(&self.bell), Arc::clone(&self.mark), &self.settings);
        // A lane that finds no thread is dropped, which tells its client so.
        if let Some(running) = self.running.as_ref().filter(|_| !self.mark.is_inherited()) {
            _ = running.newcomers.send(lane);
            self.bell.ring();
        }
        client
    }

    /// Ends the thread and gives the endpoint back.
    ///
    /// The commands given so far are carried out, unmatched receives are cancelled, and other operations have the
    /// endpoint's `linger` to end. One that takes longer ends at its client with [`Error::Stopped`]. It goes on in the
    /// endpoint, which keeps its buffer and completes it with a token of 2⁶³ or more.
    ///
    /// # Panics
    /// If the thread did, as it does when a buffer's layout panics. Also on the poll thread itself, and in a forked
    /// child, where there is no endpoint to give.
    pub fn stop(mut self) -> Endpoint {
        let ended = self.join().expect("a poll thread is stopped by another thread of its own process");
        *ended.unwrap_or_else(|panic| panic::resume_unwind(panic)).expect("the thread was given its endpoint")
    }

    fn join(&mut self) -> Option<thread::Result<Option<Box<Endpoint>>>> {
        let running = self.running.take()?;
        if self.mark.is_inherited() {
            mem::forget(running);
            return None;
        }
        let Running { thread, newcomers } = running;
        drop(newcomers);
        self.bell.ring();
        (thread.thread().id() != thread::current().id()).then(|| thread.join())
    }
}

impl Drop for PollThread {
    fn drop(&mut self) {
        self.join();
    }
}

impl fmt::Debug for PollThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PollThread").field("address", &self.address).finish_non_exhaustive()
    }
}
