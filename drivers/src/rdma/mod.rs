//! Frames as the packets of one RDMA queue pair: UD on InfiniBand, RoCE and EFA, or SRD on EFA.
//!
//! libibverbs and libefa are loaded when a device is first opened.

mod absences;
mod advice;
mod backoff;
mod cache;
mod copies;
mod health;
mod open;
mod place;
mod raw;
mod routes;
mod search;
mod sender;
mod shape;
mod source;
mod survey;

pub use open::open_run;
pub use survey::{survey_efa, survey_verbs};

use crate::{Driver, Lease, Signals};
use copies::Copies;
use flitwire_core::link::NAP;
use flitwire_core::network::{Bounce, Capabilities, Copier, Device, Nanos};
use flitwire_hugepages::{Pages, Policy};
use flitwire_pkt::{Locator, Medium};
use health::Health;
use place::Place;
use raw::{Batch, QueuePair, ReceiveRing, SendRing, State, Work};
use routes::Routes;
use search::Port;
use sender::Sender;
use std::io;
use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long closing waits for the last frames to leave. Destroying a queue pair cancels those that have not.
const FAREWELL: Duration = Duration::from_millis(50);

/// A kind of queue pair on a kind of device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Unreliable datagrams on InfiniBand or RoCE.
    Verbs,
    /// Scalable reliable datagrams on EFA.
    Efa,
    /// Unreliable datagrams on EFA.
    EfaDatagrams,
}

/// What to open.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// The kind of queue pair.
    pub transport: Transport,
    /// A device's name, with or without `:port`.
    pub device: Option<&'a str>,
    /// An address that the port has to have, and that its packets then come from.
    pub address: Option<IpAddr>,
    /// For the packets' memory.
    pub pages: Policy,
}

/// One queue pair, which serves every peer.
pub struct Rdma {
    /// It is dropped first, so that no request outlives what it refers to.
    pair: QueuePair,
    batch: Batch,
    receives: ReceiveRing,
    sender: Sender,
    copies: Copies,
    health: Health,
    /// The send queue has stopped, and is handing its requests back.
    is_flushing: bool,
    /// The time of the last poll.
    now: Nanos,
    place: Place,
    port: Arc<Port>,
}

impl Rdma {
    fn new(port: &Arc<Port>, pair: QueuePair, pages: Policy) -> io::Result<Self> {
        let (shape, place) = (&port.shape, port.place(pair.number));
        let (ring, routes) = (SendRing::new(&pair, shape, pages)?, Routes::new(&pair.domain, port));
        let mut device = Self {
            batch: Batch::new(),
            receives: ReceiveRing::new(&pair, shape, pages)?,
            sender: Sender::new(ring, shape.sends, routes, place.locator()),
            copies: Copies::new(shape),
            health: Health::default(),
            is_flushing: false,
            now: 0,
            place,
            port: port.clone(),
            pair,
        };
        device.start().map(|()| device)
    }

    fn start(&mut self) -> io::Result<()> {
        self.pair.start(self.port.number, &self.port.shape)?;
        self.receives.post(&self.pair)
    }

    /// Does what a poll seldom has to.
    #[cold]
    fn catch_up(&mut self) {
        if self.receives.is_due() && self.receives.post(&self.pair).is_err() {
            self.sender.was_refused = true;
        }
        if self.sender.next_retry() <= self.now {
            self.sender.retry(&self.pair, self.now);
        }
        // A restart throws completions away, so it waits until they have all been taken.
        if self.sender.was_refused && self.batch.was_last() && self.health.may_restart(self.now) {
            self.recover();
        }
    }

    /// An error stops a queue pair for all its peers. To them, this looks like the loss of some frames.
    fn recover(&mut self) {
        let has_requests = self.sender.ring.awaited() > 0 || self.copies.any_posted();
        if self.is_flushing && has_requests {
            return;
        }
        (self.is_flushing, self.sender.was_refused) = (false, false);
        let state = self.pair.state();
        if !self.health.is_out() && matches!(state, Ok(State::Running)) && self.receives.post(&self.pair).is_ok() {
            return;
        }
        let outcome = match state {
            _ if self.port.shape.transport == Transport::Verbs => self.restart(),
            Ok(State::Running) => self.receives.post(&self.pair),
            Ok(State::SendsStopped) if has_requests => {
                (self.is_flushing, self.sender.was_refused) = (true, true);
                return;
            }
            Ok(State::SendsStopped) => self.pair.resume().and_then(|()| self.receives.post(&self.pair)),
            Ok(State::Stopped) => {
                let reason = "EFA cannot restart one; check the kernel's log, and open a new endpoint";
                return self.health.retire(io::Error::other(reason));
            }
            Err(error) => Err(error),
        };
        self.sender.was_refused = outcome.is_err();
        self.health.on_restart(outcome, self.now);
    }

    fn restart(&mut self) -> io::Result<()> {
        let idle = self.pair.reset(&self.port.shape, &mut self.batch)?;
        self.receives.reclaim(&idle);
        self.sender.reclaim(&idle);
        self.start()
    }

    /// The device has kept a registration that had to end. Stopping for good is the only other way to keep peers out.
    #[cold]
    fn retire(&mut self, error: io::Error) {
        self.pair.halt();
        self.health.retire(advice::during("the device would not give memory back")(error));
    }
}

impl Device for Rdma {
    fn capabilities(&self) -> Capabilities {
        self.port.shape.capabilities()
    }

    fn frame_limit(&mut self, _: &Locator) -> usize {
        self.port.shape.frame
    }

    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        self.sender.transmit(&self.pair, to, train, stride)
    }

    fn receive(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        self.now = now;
        let Self { pair, batch, receives, sender, copies, place, .. } = self;
        match pair.completions.poll(batch) {
            Some(completions) => completions.for_each(|completion| match completion.work() {
                Work::Receive if completion.is_done() => {
                    receives.take(completion, |packet| source::deliver(packet, place, take));
                }
                Work::Send => sender.on_completion(pair, completion, now),
                work => {
                    sender.was_refused |= !completion.is_done();
                    if work == Work::Copy {
                        copies.on_completion(&completion)
                    } else {
                        receives.take(completion, |_| {})
                    }
                }
            }),
            None => sender.was_refused = true,
        }
        if receives.is_due() || sender.was_refused || sender.next_retry() <= now {
            self.catch_up();
        }
    }

    fn bounces(&mut self, take: &mut dyn FnMut(&[u8], Bounce)) {
        self.copies.cache.sweep();
        if self.batch.was_last() {
            self.sender.bounces(&mut |frame| take(frame, Bounce::Nobody));
            let ring = &self.sender.ring;
            // A queue pair can stop with no completion to say so.
            self.sender.was_refused |= self.health.watch(ring.answered(), ring.awaited(), self.now);
        }
    }

    fn copier(&mut self) -> Option<&mut dyn Copier> {
        (self.port.shape.copies > 0).then_some(self)
    }

    fn arm(&mut self) -> Duration {
        // Only a completion that comes after the request is signalled, so the look at the queue has to come second.
        let will_signal = self.pair.completions.arm();
        if self.pair.completions.has_any(&mut self.batch) {
            return Duration::ZERO;
        }
        let has_chores = self.sender.was_refused || self.sender.has_bounces() || self.copies.has_news();
        let until_retry = Duration::from_nanos(self.sender.next_retry().saturating_sub(self.now));
        if will_signal && !has_chores { until_retry } else { until_retry.min(NAP) }
    }
}

impl Driver for Rdma {
    fn locator(&self) -> Locator {
        self.place.locator()
    }

    fn medium(&self) -> Medium {
        match self.port.shape.transport {
            Transport::Verbs => Medium::Verbs,
            Transport::Efa => Medium::Efa,
            Transport::EfaDatagrams => Medium::EfaDatagrams,
        }
    }

    fn keep(&mut self, bytes: Range<usize>, lease: Lease) {
        self.copies.cache.keep(bytes, lease);
    }

    fn packet_pages(&self) -> Option<Pages> {
        self.receives.pages()
    }

    fn check_route(&self, to: &Locator) -> io::Result<()> {
        // A stall may be no more than one peer that does not answer, until it has taken every slot.
        if self.health.is_out() || self.sender.ring.is_full() {
            self.status()?;
        }
        self.sender.routes.borrow_mut().check(to)
    }

    fn status(&self) -> io::Result<()> {
        self.health.status().map_err(advice::during(&self.port.name))
    }

    fn signals(&self) -> Signals<'_> {
        [self.pair.completions.signal(), None]
    }
}

impl Drop for Rdma {
    fn drop(&mut self) {
        let start = Instant::now();
        while self.sender.ring.awaited() > 0 && self.health.status().is_ok() && start.elapsed() < FAREWELL {
            self.receive(self.now, &mut |_, _| {});
        }
    }
}
