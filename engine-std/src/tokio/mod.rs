//! An endpoint for programs on the Tokio runtime. A task polls it, so there is no hidden thread.
//!
//! ```
//! use flitwire::tokio::AsyncEndpoint;
//! use flitwire::{Buffer, Endpoint, Error, Filter, Tag};
//!
//! async fn answer(server: AsyncEndpoint) -> Result<(), Error> {
//!     let request = server.receive(Filter::any_tag(), Buffer::zeroed(64)).await;
//!     let reply = request.message()?.to_ascii_uppercase();
//!     server.send(request.peer.expect("a message has a sender"), request.label, reply).await.result?;
//!     server.close().await
//! }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), Error> {
//!     let (server, client) = (AsyncEndpoint::new(Endpoint::open()?)?, AsyncEndpoint::new(Endpoint::open()?)?);
//!     let peer = client.insert(&server.address())?;
//!     let serving = tokio::spawn(answer(server));
//!
//!     client.send(peer, Tag(7), "hello").await.result?;
//!     let reply = client.receive(Filter::tag(Tag(7)), Buffer::zeroed(64)).await;
//!     println!("{}", String::from_utf8_lossy(reply.message()?));
//!     serving.await.expect("the task does not panic")
//! }
//! ```

mod driver;
mod kept;
mod operation;
mod spin;
mod state;
mod table;
mod watch;

pub use operation::{Messages, Operation};

use crate::fork::Marked;
use crate::{Address, Atomic, Buffer, Count, Counter, Endpoint, Error, Filter, Label, NotStarted, Outcome, PeerEvent};
use crate::{PeerId, Place, ReceiveOptions, Request, Scope, Verb};
use driver::{Driver, Shared};
use state::State;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use watch::{Condition, Watch};

/// A handle on an endpoint that a task polls. Clones share the endpoint, and may be used from any task or thread.
///
/// Each operation starts when its method is called, so calls keep their order however their futures are awaited. The
/// endpoint closes once every handle and every future has been dropped, or with its runtime.
#[derive(Clone)]
pub struct AsyncEndpoint(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    address: Address,
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.abandon();
    }
}

/// Opening, closing, and the calls that do not wait.
impl AsyncEndpoint {
    /// Spawns the task that polls `endpoint`, on the current runtime.
    ///
    /// # Errors
    /// If there is no runtime, or no descriptor can be had. The endpoint is handed back.
    ///
    /// # Panics
    /// If the runtime was built without `enable_io`.
    pub fn new(mut endpoint: Endpoint) -> Result<Self, NotStarted> {
        let parts = Driver::register(&mut endpoint).and_then(|descriptor| Ok((descriptor, Marked::new(())?)));
        let (descriptor, mark) = match parts {
            Ok(parts) => parts,
            Err(error) => return Err(NotStarted::new(error, endpoint)),
        };
        let (address, shared) = (endpoint.address(), Arc::new(Shared::new(State::new(endpoint), mark)));
        ::tokio::spawn(Driver::new(Arc::clone(&shared), descriptor).run());
        Ok(Self(Arc::new(Handle { shared, address })))
    }

    /// As [`Endpoint::address`].
    pub fn address(&self) -> Address {
        self.0.address
    }

    /// As [`Endpoint::insert`].
    pub fn insert(&self, address: &Address) -> Result<PeerId, Error> {
        self.with(|endpoint| endpoint.insert(address))?
    }

    /// Runs `work` on the endpoint, here and now. This is the way to `register`, `inject`, `peek`, `remove` and so on.
    ///
    /// It holds the endpoint's lock, so it must not block or use a handle or a future of this endpoint. Nor may it take
    /// completions. Operations that it starts end as [notices](Self::notice), and their tokens must be below 2⁶³.
    pub fn with<T>(&self, work: impl FnOnce(&mut Endpoint) -> T) -> Result<T, Error> {
        // Tasks still have to be woken after a panic.
        let guarded = |endpoint: &mut Endpoint| panic::catch_unwind(AssertUnwindSafe(|| work(endpoint)));
        let outcome = self.shared().with(|state| state.use_endpoint(guarded))??;
        Ok(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)))
    }

    /// Takes the oldest message that was matched by a receive whose future was dropped, and that no later receive has
    /// taken. It works after the endpoint has closed, too.
    pub fn take_kept(&self) -> Option<Outcome> {
        self.shared().with(|state| state.table.kept.take_oldest()).ok()?
    }

    /// Closes the endpoint for every handle, as [`Endpoint::close`] does, without blocking the runtime.
    ///
    /// Unmatched receives are cancelled. New operations, and those that outlast `linger`, end with [`Error::Stopped`].
    /// Once this has been polled the closing goes on, even if it is dropped.
    pub async fn close(&self) -> Result<(), Error> {
        self.shared().with(State::begin_closing)?;
        Watch::new(self.shared(), Condition::Closed)?.until(|state| state.closed().cloned()).await
    }

    fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

/// Operations.
impl AsyncEndpoint {
    /// Starts any operation. It has an outcome even if its options or the endpoint's defaults are `silent`.
    /// For a multi-receive use [`receive_many`](Self::receive_many).
    pub fn submit(&self, request: Request, buffer: impl Into<Buffer>) -> Operation {
        Operation::start(self, request, buffer.into())
    }

    /// As [`Endpoint::send`].
    pub fn send(&self, peer: PeerId, label: impl Into<Label>, buffer: impl Into<Buffer>) -> Operation {
        self.submit(Request::send(peer, label), buffer)
    }

    /// As [`Endpoint::receive`]. Dropping the future loses no message: see [`Operation`].
    pub fn receive(&self, filter: Filter, buffer: impl Into<Buffer>) -> Operation {
        self.submit(Request::receive(filter), buffer)
    }

    /// Receives one message after another in `buffer`, until fewer than `longest` bytes of it are left.
    pub fn receive_many(&self, filter: Filter, buffer: impl Into<Buffer>, longest: usize) -> Messages {
        Messages(self.submit(Request::Receive { filter, options: ReceiveOptions::default().many(longest) }, buffer))
    }

    /// As [`Endpoint::read`].
    pub fn read(&self, peer: PeerId, scope: impl Into<Scope>, buffer: impl Into<Buffer>) -> Operation {
        self.submit(Request::access(peer, Verb::Read, scope), buffer)
    }

    /// As [`Endpoint::write`].
    pub fn write(&self, peer: PeerId, scope: impl Into<Scope>, buffer: impl Into<Buffer>) -> Operation {
        self.submit(Request::access(peer, Verb::Write, scope), buffer)
    }

    /// As [`Endpoint::atomic`].
    pub fn atomic(&self, peer: PeerId, place: Place, atomic: Atomic, buffer: impl Into<Buffer>) -> Operation {
        self.submit(Request::access(peer, Verb::Atomic(atomic), place), buffer)
    }
}

/// Waiting for what no operation brings. Each gives [`Error::Stopped`] once the endpoint has closed, and takes nothing
/// if it is dropped.
impl AsyncEndpoint {
    /// The next news of a peer. Each event goes to one caller.
    pub async fn event(&self) -> Result<PeerEvent, Error> {
        Watch::new(self.shared(), Condition::Event)?.while_open(|state| state.take_event().map(Ok)).await
    }

    /// The next completion that belongs to no future: a peer's write with data, or the end of an operation that was
    /// started on the endpoint itself. Each goes to one caller.
    pub async fn notice(&self) -> Result<Outcome, Error> {
        Watch::new(self.shared(), Condition::Notice)?.while_open(|state| state.take_notice().map(Ok)).await
    }

    /// As [`Endpoint::wait_count`].
    pub async fn wait_count(&self, counter: Counter, threshold: u64) -> Result<Count, Error> {
        let watch = Watch::new(self.shared(), Condition::Count(counter, threshold))?;
        watch.while_open(|state| state.reached(counter, threshold)).await
    }
}

impl fmt::Debug for AsyncEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncEndpoint").field("address", &self.0.address).finish_non_exhaustive()
    }
}
