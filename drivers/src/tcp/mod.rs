//! The link over TCP: one stream to each peer, which carries the engine's records in both directions.
//!
//! The kernel repairs loss and keeps order, so this keeps no copy of what it has sent and acknowledges nothing.

mod callers;
mod calls;
mod inbound;
mod inspect;
mod listener;
mod lookup;
mod opening;
mod outbound;
mod polling;
mod socket;
mod stopwatch;
mod streams;
mod survey;
mod unacknowledged;
mod watcher;

pub use listener::Listener;
pub use survey::survey;

use callers::Caller;
use calls::Call;
use flitwire_core::Cause;
use flitwire_core::inspect::{Effort, LinkFigures};
use flitwire_core::link::{Activity, Fill, Handler, Link, Portion, PullTarget, Slot, Statistics, Wait, fill_record};
use flitwire_core::network::{EAGER_LIMIT, Nanos};
use flitwire_pkt::record::Head;
use flitwire_pkt::stream::LONGEST_BODY;
use flitwire_pkt::{Address, Secret};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;
use stopwatch::Stopwatch;
use streams::Streams;
use watcher::Watcher;

const _: () = assert!(flitwire_core::INJECT_LIMIT <= LONGEST_BODY);

/// An endpoint's link to its peers over TCP.
pub struct Tcp {
    streams: Streams,
    /// The connections that this side has asked for, and that are not open yet.
    calls: BTreeMap<Slot, Call>,
    /// Those that others have asked for, oldest first.
    callers: VecDeque<Caller>,
    lookup: Option<lookup::Lookup>,
    listener: Listener,
    /// The listener's queue has not been seen empty since it signalled.
    has_queue: bool,
    /// How many ticks have begun.
    ticks: u64,
    /// A peer has been lost since the last one began.
    has_just_lost: bool,
    watcher: Watcher,
    pace: polling::Pace,
    activity: Activity,
    stopwatch: Stopwatch,
    /// The last number that was given to a connection, a caller or a lookup.
    serial: u64,
    own: Address,
    entropy: Secret,
    peer_timeout: Nanos,
    statistics: Statistics,
}

impl Tcp {
    /// Starts to take calls for the endpoint at `own`. `entropy` is random bits that no peer knows.
    pub fn new(listener: Listener, own: &Address, entropy: Secret, peer_timeout: Nanos) -> io::Result<Self> {
        let watcher = Watcher::new()?;
        watcher.watch_listener(listener.as_fd())?;
        Ok(Self {
            streams: Streams::new(),
            calls: BTreeMap::new(),
            callers: VecDeque::new(),
            lookup: None,
            listener,
            has_queue: false,
            ticks: 0,
            has_just_lost: false,
            watcher,
            pace: polling::Pace::default(),
            activity: Activity::Unused,
            stopwatch: Stopwatch::start(peer_timeout),
            serial: 0,
            own: *own,
            entropy,
            peer_timeout,
            statistics: Statistics::default(),
        })
    }

    /// Where it takes calls.
    pub fn listener(&self) -> &Listener {
        &self.listener
    }

    /// Becomes readable when the link, once [armed](Link::arm), has work.
    pub fn signal(&self) -> BorrowedFd<'_> {
        self.watcher.as_fd()
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    #[cold]
    fn lose(&mut self, handler: &mut dyn Handler, peer: Slot, cause: Cause) {
        self.statistics.malformed += u64::from(cause == Cause::Protocol);
        _ = self.disconnect(peer);
        self.has_just_lost = true;
        handler.lost(peer, cause);
    }
}

impl Link for Tcp {
    fn connect(&mut self, peer: Slot, address: &Address) -> Result<(), Cause> {
        self.activity = Activity::Busy;
        self.call(peer, address)
    }

    fn disconnect(&mut self, peer: Slot) -> PullTarget {
        if let Some(call) = self.calls.remove(&peer) {
            call.withdraw();
        }
        self.streams.close(peer);
        PullTarget::Free
    }

    #[inline(never)]
    fn write(&mut self, peer: Slot, head: Head, body: &[u8], _: Portion) -> Option<usize> {
        self.activity = Activity::Busy;
        self.streams.write(peer, head, body)
    }

    fn write_in_place(&mut self, peer: Slot, room: RangeInclusive<usize>, fill: impl Fill) -> Option<usize> {
        self.activity = Activity::Busy;
        let length = fill_record(self.streams.reserve(peer, LONGEST_BODY.min(*room.end()))?, fill)?;
        self.streams.commit(peer, length);
        Some(length)
    }

    fn write_datagram(&mut self, peer: Slot, room: usize, fill: impl Fill) -> Option<usize> {
        self.write_in_place(peer, room..=room, fill).inspect(|_| self.flush(peer))
    }

    #[inline(never)]
    fn flush(&mut self, peer: Slot) {
        self.streams.flush(peer);
    }

    fn poll(&mut self, handler: &mut impl Handler) {
        self.exchange(handler);
    }

    fn tend(&mut self, handler: &mut impl Handler) {
        self.keep_up(handler);
    }

    #[inline(always)]
    fn activity(&self) -> Activity {
        self.activity
    }

    fn pulse(&self) -> u64 {
        self.streams.pulse
    }

    fn arm(&mut self) -> Duration {
        self.fall_asleep()
    }

    fn settle(&mut self, peer: Slot) -> bool {
        self.streams.settle(peer)
    }

    fn time(&self) -> Nanos {
        self.stopwatch.age()
    }

    fn check_on(&mut self, _: &mut impl Handler, peer: Slot, wait: Wait) {
        if let Some(stream) = self.streams.get(peer) {
            stream.check();
        } else if let Some(call) = self.calls.get_mut(&peer) {
            call.check(wait, self.stopwatch.now(), self.peer_timeout);
        }
    }

    fn eager_limit(&self) -> usize {
        EAGER_LIMIT
    }

    fn polls_after_offer(&self) -> bool {
        true
    }

    fn statistics(&self) -> Statistics {
        self.statistics
    }

    fn figures(&self, peer: Slot, effort: Effort) -> LinkFigures {
        self.figures_of(peer, effort)
    }
}
