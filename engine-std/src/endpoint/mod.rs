//! The endpoint: what a program sends, receives and polls with.

mod completions;
mod messages;
mod peers;
mod remote_memory;
mod waiting;

use crate::clock::Ticker;
use crate::inspect::{Publisher, Report, Subject};
use crate::placed::Placed;
use crate::remote_link::RemoteLink;
use crate::settings::Settings;
use crate::sleep::Sleeper;
use crate::{Address, Buffer, Builder, Error, Pages, Remote, RemoteKey, Statistics};
use flitwire_drivers::shm::Shm;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

/// One party to an exchange of messages. It can be moved to another thread, and needs no lock because it has one
/// owner.
///
/// Messages from one sender are matched in the order sent, each to the earliest receive that accepts it. One that
/// arrives early waits for its receive. Dropping the endpoint [`close`](Self::close)s it.
pub struct Endpoint {
    pub(crate) engine: Placed,
    ticker: Ticker,
    sleeper: Sleeper,
    publisher: Publisher,
    /// Each lets the network device keep a region registered.
    leases: HashMap<RemoteKey, Arc<()>>,
    pub(crate) settings: Settings,
}

/// Opening.
impl Endpoint {
    /// The longest message that can be [`inject`](Self::inject)ed.
    pub const INJECT_LIMIT: usize = flitwire_core::INJECT_LIMIT;

    pub(crate) fn new(engine: Placed, settings: Settings) -> Self {
        let publisher = Publisher::new(Subject { engine: &engine, settings: &settings });
        Self {
            engine,
            ticker: Ticker::default(),
            sleeper: Sleeper::default(),
            publisher,
            leases: HashMap::new(),
            settings,
        }
    }

    /// Opens an endpoint with the default settings, which reaches peers on this host only.
    pub fn open() -> Result<Self, Error> {
        Self::builder().open()
    }

    /// Starts from the default settings.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// What a peer needs to [`insert`](Self::insert) this endpoint. Whoever has it can send here.
    pub fn address(&self) -> Address {
        *self.engine.address()
    }

    /// Where the network device is bound, with the port that it really got; `None` if it has no ports.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        self.engine.socket_address()
    }

    /// The network device that the settings chose.
    pub fn remote(&self) -> Remote {
        self.settings.remote
    }
}

/// Memory, statistics and closing.
impl Endpoint {
    /// One engine buffer of `len` zero bytes. See [`alloc_many`](Self::alloc_many).
    pub fn alloc(&mut self, len: usize) -> Result<Buffer, Error> {
        self.alloc_many(1, len).map(|mut buffers| buffers.remove(0))
    }

    /// `count` engine buffers of `len` zero bytes each. A local peer maps them, so a message of 4 KiB or more is
    /// copied from one to another just once, with no system call.
    ///
    /// Each call takes whole pages and a descriptor, until all of its buffers are dropped: allocate a pool at the start
    /// and reuse it. A peer that has been sent one of the buffers can read and write them all.
    pub fn alloc_many(&mut self, count: usize, len: usize) -> Result<Vec<Buffer>, Error> {
        self.engine.check()?;
        self.engine.with_shm(Shm::free_unused_regions);
        let (region, buffers) = Buffer::in_region(count, len, self.settings.huge_pages)
            .map_err(Error::cannot(format_args!("allocate {count} engine buffers of {len} bytes")))?;
        let start = region.as_ptr().addr().get();
        self.engine.keep(start..start + region.len(), &region);
        self.engine.with_shm(|shm| shm.share(region));
        Ok(buffers)
    }

    /// The pages that the shared-memory rings are really on; `None` if `local` is off.
    pub fn ring_pages(&self) -> Option<Pages> {
        self.engine.local()?.pages()
    }

    /// Counts of the unusual, such as malformed datagrams and repeated frames.
    pub fn statistics(&self) -> Statistics {
        self.engine.statistics()
    }

    /// The figures for this endpoint and each of its peers, as `flitwire stat` shows them. Unless `depth` is zero, also
    /// what `flitwire dump` does: the first `depth` entries of each list, up to
    /// [`MOST_ENTRIES`](crate::inspect::MOST_ENTRIES), and the latest packets. It does not poll.
    pub fn report(&self, depth: usize) -> Report {
        Subject { engine: &self.engine, settings: &self.settings }.report(depth)
    }

    /// Fails, with the reason, while the network device has stalled or stopped. Its peers then only seem silent.
    pub fn device_status(&self) -> Result<(), Error> {
        self.engine.check()?;
        let status = self.engine.remote().map_or(Ok(()), RemoteLink::status);
        status.map_err(Error::cannot("use the network device"))
    }

    /// Polls until all that was sent has been delivered, for at most `linger`, and leaves every peer.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if a transfer was still under way.
    pub fn close(mut self) -> Result<(), Error> {
        let outcome = self.settle();
        self.settings.linger = Duration::ZERO;
        outcome
    }

    fn settle(&mut self) -> Result<(), Error> {
        if self.engine.is_inherited() || self.is_settled() {
            return Ok(());
        }
        self.poll_until(self.settings.linger, |endpoint| {
            // A wake-up that was left waiting would keep the endpoint from sleeping.
            endpoint.sleeper.take_wake();
            endpoint.is_settled().then_some(())
        })
    }

    /// Whether closing now would cut no transfer short.
    pub(crate) fn is_settled(&mut self) -> bool {
        self.engine.own().map_or(true, |engine| engine.settle())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if thread::panicking() {
            // The panic may be a layout's, and a second one that left this call would abort the process.
            _ = panic::catch_unwind(AssertUnwindSafe(|| self.settle()));
        } else {
            _ = self.settle();
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("address", self.engine.address()).finish_non_exhaustive()
    }
}
