//! The boundary between the engine and what carries its records.
#![allow(unsafe_code)]

mod copies;
mod records;
mod statistics;

pub use crate::memory::copy;
pub use crate::memory::prefetch::{LIKELY_COLD, warm};
pub use crate::window::{Gate, Window};
pub use copies::{CopyWay, Ending, Pull, PullTarget, Pulled};
pub(crate) use records::write_head;
pub use records::{Fill, Portion, UNCUT, fill_record, write_record};
pub use statistics::Statistics;

use crate::inspect::{Effort, LinkFigures, Packet};
use crate::{Cause, INJECT_LIMIT, RemoteKey};
use core::ops::RangeInclusive;
use core::time::Duration;
use flitwire_pkt::Address;
use flitwire_pkt::record::{Exposure, Head};

/// A peer's place in the engine's table. Links keep their own state for a peer under the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(pub u32);

impl Slot {
    /// The slot as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names an operation to the peer, which quotes it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket(pub u32);

/// How long to sleep when the event that would end the wait has no signal, or its signal may have been missed.
pub const NAP: Duration = Duration::from_millis(1);

/// What the engine is waiting for a peer to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Send a message, or keep one that it has offered. It may take as long as it likes.
    Message,
    /// Take its part in something that this side has begun.
    Transfer,
    /// Take what this side has yet to write to it.
    Send,
}

/// How much a link has going on, which decides how often it is worth a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It has no peers.
    Unused,
    /// Its peers have said nothing lately.
    Quiet,
    /// It has work to do, or expects some.
    Busy,
}

/// The engine, as a link sees it while it is polled.
pub trait Handler {
    /// The next record from `peer`. The rest of a body that was cut follows under [`Head::MORE`].
    fn record(&mut self, peer: Slot, head: Head, body: &[u8]);

    /// Several records from `peer`, end to end, up to any padding. They are in memory that the peer cannot change.
    fn records(&mut self, peer: Slot, records: &[u8]);

    /// Where the rest of the body that is arriving from `peer` belongs, if the link may put it there itself.
    fn landing(&mut self, _peer: Slot) -> Option<&mut [u8]> {
        None
    }

    /// Stands for a [`Head::MORE`] whose `count` bytes the link has just put at the start of that place.
    fn landed(&mut self, _peer: Slot, _count: usize) {}

    /// The slot for a peer that has proved the secret; `None` if there is no room for it.
    fn admit(&mut self, address: &Address) -> Option<Slot>;

    /// Nothing more will come from `peer`. The engine calls [`Link::disconnect`] before it uses the slot again.
    fn lost(&mut self, peer: Slot, cause: Cause);

    /// The path to `peer` drops long frames, so they are now at most `frame_size` bytes.
    fn narrowed(&mut self, _peer: Slot, _frame_size: usize) {}

    /// The message that is on offer to `peer` under `ticket`.
    fn offered(&self, peer: Slot, ticket: Ticket) -> Option<&[u8]>;
}

/// A reliable, ordered stream of records to and from each peer.
pub trait Link {
    /// Whether an exposure with a key lasts until it is [concealed](Self::conceal). Only such a link is offered the
    /// buffers of reads and writes.
    const CONCEALS: bool = false;

    /// Starts to connect. Any failure from here on may be reported to [`Handler::lost`] instead.
    fn connect(&mut self, peer: Slot, address: &Address) -> Result<(), Cause>;

    /// Tells the peer that this side is leaving, and forgets it.
    fn disconnect(&mut self, peer: Slot) -> PullTarget;

    /// Writes a record and gives how much of `body` went with it; `None` if there is no room and nothing was written.
    fn write(&mut self, peer: Slot, head: Head, body: &[u8], portion: Portion) -> Option<usize>;

    /// Writes a [whole](Portion::Whole) record, and flushes it.
    #[inline(always)]
    fn write_at_once(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<usize> {
        let written = self.write(peer, head, body, Portion::Whole);
        self.flush(peer);
        written
    }

    /// Writes a record that `fill` makes, and gives the length of its body. It is called only if there is room of a
    /// length in `room`, whose start is at most [`INJECT_LIMIT`].
    fn write_in_place(&mut self, peer: Slot, room: RangeInclusive<usize>, fill: impl Fill) -> Option<usize>;

    /// Likewise, for a record that goes at once and that the link need not deliver.
    fn write_datagram(&mut self, peer: Slot, room: usize, fill: impl Fill) -> Option<usize> {
        self.write_in_place(peer, room..=room, fill)
    }

    /// The most room that such a record can have.
    fn datagram_limit(&self, _peer: Slot) -> usize {
        INJECT_LIMIT
    }

    /// Sends what has been written to `peer` now, rather than at the next poll.
    fn flush(&mut self, _peer: Slot) {}

    /// Hands over what has arrived, and does whatever else is due.
    fn poll(&mut self, handler: &mut impl Handler);

    /// Does what is too costly for every poll, such as looking for new and dead peers.
    fn tend(&mut self, handler: &mut impl Handler) {
        self.poll(handler);
    }

    /// How much is going on.
    fn activity(&self) -> Activity;

    /// A number that changes whenever records move.
    fn pulse(&self) -> u64 {
        0
    }

    /// Has the link signal its next work, until it is next [tended](Self::tend). Gives how long it can be left alone
    /// if there is no signal: zero if it has work now.
    fn arm(&mut self) -> Duration {
        NAP
    }

    /// Whether all that was written to `peer` would reach it even if this side left now. If not, hurries it along.
    fn settle(&mut self, _peer: Slot) -> bool {
        true
    }

    /// Nanoseconds on a clock that paces [`check_on`](Self::check_on). A link that needs no checks need not have one.
    fn time(&self) -> u64 {
        0
    }

    /// The engine is waiting for `peer`, and says so every [`CHECK_EVERY`](crate::network::CHECK_EVERY). A link that
    /// does not learn by itself that a peer has gone can ask it.
    fn check_on(&mut self, _handler: &mut impl Handler, _peer: Slot, _wait: Wait) {}

    /// Whether any bytes for which [`disconnect`](Self::disconnect) gave [`PullTarget::Busy`] may still be in use.
    fn has_stray_copies(&mut self) -> bool {
        true
    }

    /// Longer messages are offered, not sent at once.
    fn eager_limit(&self) -> usize;

    /// About how much of a longer one could go while its offer waits for an answer.
    fn head_start(&self) -> usize {
        0
    }

    /// Whether the send of a longer one should poll the link. Its offer then leaves at once, and earlier messages that
    /// have been accepted go while they are still in cache, rather than after the last of a run has been made.
    fn polls_after_offer(&self) -> bool {
        false
    }

    /// Whether a shorter `message` is better offered too.
    fn prefers_offer(&self, _message: &[u8]) -> bool {
        false
    }

    /// How `peer` can copy `bytes` for itself in this direction, if it can and that is worth it.
    ///
    /// # Safety
    /// If the link [conceals](Self::CONCEALS) and gives a key, the bytes stay valid and unused until it has done so.
    unsafe fn expose(&mut self, _peer: Slot, _bytes: &mut [u8], _way: CopyWay) -> Exposure {
        Exposure::default()
    }

    /// Ends an exposure.
    fn conceal(&mut self, _exposure: Exposure, _ending: Ending) {}

    /// Copies the next part of an offered message to the start of `target`.
    ///
    /// # Safety
    /// After [`Pulled::Pending`] the peer may be writing to `target`. It must stay valid and unused until the same
    /// call gives something else, or [`disconnect`](Self::disconnect) gives [`PullTarget::Free`].
    unsafe fn pull(&mut self, _peer: Slot, _pull: Pull, _target: &mut [u8]) -> Pulled {
        Pulled::Unavailable
    }

    /// Copies between the start of `local` and the buffer of a peer's read or write.
    ///
    /// # Safety
    /// As for [`pull`](Self::pull), except that others may copy to and from `local` meanwhile.
    unsafe fn copy(&mut self, _peer: Slot, _way: CopyWay, _remote: Exposure, _local: &mut [u8]) -> Pulled {
        Pulled::Unavailable
    }

    /// Lets `peer` map a region of this side's, if it can, before it reads the next record; `None` if there is no room
    /// to say so yet.
    fn lend(&mut self, _peer: Slot, _key: RemoteKey) -> Option<()> {
        Some(())
    }

    /// A region that `peer` has lent.
    #[inline(always)]
    fn window(&mut self, _peer: Slot, _key: RemoteKey) -> Option<Window<'_>> {
        None
    }

    /// The link's share of the endpoint's counts.
    fn statistics(&self) -> Statistics {
        Statistics::default()
    }

    /// What it knows of its connection to `peer`, if it has one.
    fn figures(&self, _peer: Slot, _effort: Effort) -> LinkFigures {
        LinkFigures::default()
    }

    /// Hands over the last few packets that carried records, oldest first for each peer and way.
    fn latest_packets(&self, _take: &mut dyn FnMut(Packet)) {}
}
