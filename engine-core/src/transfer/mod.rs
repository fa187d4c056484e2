//! The transfer protocols, written once for every link.
//!
//! A short message is sent at once ([`send`], [`receive`]). A long one, or one past the receiver's [`credit`], is
//! offered and moves only when it has been matched ([`rendezvous`]). Records that arrive change state and nothing
//! else; whatever has to be written in answer waits for [`Transfers::serve`].

mod credit;
mod events;
mod express;
mod membership;
mod operation;
mod posting;
mod probe;
mod receipt;
mod receive;
mod rendezvous;
mod send;
mod store;

pub use events::PeerEvent;
pub use probe::{Arrival, Claim};
pub(crate) use send::message_head;

use crate::link::{Handler, Link, Portion, Slot, Statistics, Ticket};
use crate::matching::Posted;
use crate::memory::{Arena, FixedVec, Index, Links, List, WorkList};
use crate::peers::{Peers, Status};
use crate::{Buffer, Cause, Error, Limit, Limits};
use credit::{Account, Amount, Pools};
use flitwire_pkt::Address;
use flitwire_pkt::record::{Head, Kind};
use operation::Operations;
use store::Store;

/// Messages up to this long cost no byte credit and fit a ring's slot, so the code for them is small enough to be
/// inlined into its callers.
pub(crate) const SHORT: usize = credit::FREE_BYTES;
/// Streams give way to injects at most this many times in a row, or a steady flow of those would stop them for good.
const MOST_YIELDS: u8 = 3;

/// Where a peer's next `MORE` record belongs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Inbound {
    /// Nowhere: no message is in mid-flight.
    Between,
    /// In this receive, whose message must end before any other record starts.
    Receive(Index),
    /// In this unexpected message, likewise.
    Stored(Index),
    /// In this receive of an offer, until another record starts.
    Stream(Index),
    /// The peer is not connected, and its records are ignored.
    #[default]
    Closed,
}

/// All that is in flight between this engine and one peer. [`operation::Stage`] says what each list holds.
#[derive(Default)]
pub(crate) struct Session {
    /// What this side may still send. It is zero unless the peer is connected, so the fast path checks nothing else.
    credit: Amount,
    sends: List,
    inbound: Inbound,
    account: Account,
    streams: List,
    pulls: List,
    replies: List,
    waiting: List,
    confirms: List,
    unconfirmed: List,
    receipts_owed: u32,
    /// The completion data of the last `NOTE` in each direction.
    note_sent: u64,
    note_received: u64,
    news: events::News,
    /// The receives in the table that name this peer, and its unexpected messages, so that its loss needs no search.
    directed: List,
    stored: List,
    /// An inject found the link full, so the streams leave it the next room there is.
    is_inject_waiting: bool,
    /// How many times in a row they have done so.
    yields: u8,
}

impl Session {
    fn has_backlog(&self) -> bool {
        !(self.sends.is_empty() && self.streams.is_empty() && self.pulls.is_empty() && self.replies.is_empty())
            || self.account.unannounced != Amount::default()
            || !self.confirms.is_empty()
            || self.receipts_owed > 0
    }

    /// Whether an operation is waiting to hear from the peer.
    fn is_waiting(&self) -> bool {
        !(self.waiting.is_empty() && self.unconfirmed.is_empty())
    }

    /// Whether the streams sit this poll out.
    fn yield_to_inject(&mut self) -> bool {
        let gives_way = core::mem::take(&mut self.is_inject_waiting) && self.yields < MOST_YIELDS;
        self.yields = if gives_way { self.yields + 1 } else { 0 };
        gives_way
    }
}

pub(crate) struct Transfers<'m, B> {
    pub peers: Peers<'m, Session>,
    /// The peers that [`serve`](Self::serve) has something to do for.
    pub needy: WorkList<'m>,
    pub statistics: Statistics,
    /// How many more operations may be accepted.
    room: usize,
    express: express::Express<B>,
    operations: Operations<'m, B>,
    posted: Posted<'m>,
    store: Store<'m>,
    /// For each `Session::directed`.
    directed_links: FixedVec<'m, Links>,
    tokens: posting::Tokens<'m>,
    /// How many messages have been claimed.
    claims: u64,
    /// The peers that have news, by slot.
    newsworthy: List,
    news_links: FixedVec<'m, Links>,
    pools: Pools,
    last_checked: Slot,
    own: Address,
}

impl<'m, B: Buffer> Transfers<'m, B> {
    pub fn new(arena: &mut Arena<'m>, limits: &Limits, own: &Address) -> Self {
        let pools = Pools::new(limits);
        Self {
            peers: Peers::new(arena, limits.peers, own.instance.0 as u32),
            needy: WorkList::new(arena, limits.peers),
            statistics: Statistics::default(),
            room: limits.operations,
            express: express::Express::default(),
            operations: Operations::new(arena, limits.operations),
            posted: Posted::new(arena, limits.operations),
            directed_links: arena.vec(limits.operations),
            tokens: posting::Tokens::new(arena, limits.operations),
            claims: 0,
            newsworthy: List::default(),
            news_links: arena.vec(limits.peers),
            store: pools.store(arena, limits.peers),
            pools,
            last_checked: Slot(0),
            own: *own,
        }
    }

    pub fn address(&self) -> &Address {
        &self.own
    }

    fn check_room(&self) -> Result<(), Error> {
        if self.room == 0 { Err(Error::LimitReached(Limit::Operations)) } else { Ok(()) }
    }

    /// Does what can be done for `peer` now, and gives whether more remains.
    pub fn serve(&mut self, link: &mut impl Link, peer: Slot) -> bool {
        if self.peers[peer].status != Status::Connected {
            return self.serve_departed(link, peer);
        }
        self.peers[peer].state.account.top_up(&mut self.pools);
        self.pull(link, peer);
        self.write_backlog(link, peer);
        link.flush(peer);
        // A peer that the pools cannot top up stays listed, so that it gets what other peers give back.
        let session = &self.peers[peer].state;
        session.has_backlog() || session.account.is_low()
    }

    /// Writes until the link is full. Answers go first, and a send that lacks credit holds up nothing but sends.
    fn write_backlog(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        self.finish_message(link, peer)?;
        self.announce_credit(link, peer)?;
        self.write_receipts(link, peer)?;
        self.write_confirms(link, peer)?;
        self.write_replies(link, peer)?;
        if !self.peers[peer].state.yield_to_inject() {
            self.write_streams(link, peer)?;
        }
        self.write_sends(link, peer, send::Credit::Fresh)
    }

    fn announce_credit(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let grant = &mut self.peers[peer].state.account.unannounced;
        if *grant != Amount::default() {
            link.write(peer, Head::new(Kind::CREDIT, grant.messages, grant.units.into()), &[], Portion::Whole)?;
            *grant = Amount::default();
        }
        Some(())
    }

    /// Whether nothing that the user has sent to `peer` still depends on this side.
    pub fn settle(&mut self, link: &mut impl Link, peer: Slot) -> bool {
        let session = &self.peers[peer].state;
        match self.peers[peer].status {
            Status::Connected => link.settle(peer) && !session.has_backlog() && !session.is_waiting(),
            status => status != Status::Leaving,
        }
    }

    #[inline(never)]
    fn any_record(&mut self, peer: Slot, head: Head, body: &[u8]) {
        if self.record_express(peer, head, body).or_else(|| self.dispatch(peer, head, body)).is_none() {
            self.refuse(peer);
        }
    }

    #[cold]
    fn refuse(&mut self, peer: Slot) {
        self.statistics.malformed += 1;
        self.fail(peer, Cause::Protocol);
    }

    /// Gives `None` if the peer has broken the protocol, as do the functions that it calls.
    #[inline(always)]
    fn dispatch(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<()> {
        let session = &mut self.peers[peer].state;
        match (session.inbound, head.kind()) {
            (Inbound::Closed, _) => return Some(()),
            (_, Kind::MORE) => return self.continuation(peer, body),
            (Inbound::Receive(_) | Inbound::Stored(_), _) => return None,
            _ => session.inbound = Inbound::Between,
        }
        let (ticket, word) = (Ticket(head.argument()), head.word());
        match head.kind() {
            Kind::MESSAGE => self.message(peer, head, body),
            Kind::OFFER => self.offer(peer, head, body),
            Kind::ACCEPT => self.accepted(peer, ticket, word, body),
            Kind::DATA => self.data(peer, ticket, word, body),
            Kind::DONE => self.done(peer, ticket),
            Kind::CONFIRM => self.confirm(peer),
            Kind::RECEIPT => self.receipt(peer, head.argument()),
            Kind::NOTE => {
                session.note_received = word;
                Some(())
            }
            Kind::CREDIT => {
                let grant = Amount { messages: head.argument(), units: word.try_into().ok()? };
                session.credit = session.credit.saturating_add(grant);
                Some(())
            }
            _ => None,
        }
    }
}

impl<B: Buffer> Handler for Transfers<'_, B> {
    #[inline(always)]
    fn record(&mut self, peer: Slot, head: Head, body: &[u8]) {
        if body.len() > SHORT || self.record_express(peer, head, body).is_none() {
            self.any_record(peer, head, body);
        }
    }

    #[inline]
    fn records(&mut self, peer: Slot, mut records: &[u8]) {
        loop {
            records = self.records_express(peer, records);
            if records.first().is_none_or(|&kind| kind == Kind::PADDING.0) {
                return;
            }
            let Some((head, body, rest)) = Head::split(records) else { return self.refuse(peer) };
            self.any_record(peer, head, body);
            records = rest;
        }
    }

    fn admit(&mut self, address: &Address) -> Option<Slot> {
        self.admit_peer(address)
    }

    fn lost(&mut self, peer: Slot, cause: Cause) {
        self.fail(peer, cause);
    }

    fn offered(&self, peer: Slot, ticket: Ticket) -> Option<&[u8]> {
        self.offer_to(peer, ticket).map(|send| &*send.buffer)
    }
}
