//! Messages that wait at their sender until they are matched.
//!
//! The receiver reads them for itself where the link can do that, and says `DONE`. Otherwise it says `ACCEPT`, and
//! the sender streams `DATA`.

use super::credit::Amount;
use super::gather::write_prefix;
use super::operation::{Operation, Stage};
use super::operation_table::Details;
use super::receipt::head_at;
use super::receive::envelope_of;
use super::send::labelled;
use super::store::{Budget, Content};
use super::{Inbound, Transfers};
use crate::link::{CopyWay, Ending, Link, Portion, Pull, Pulled, Slot, Ticket};
use crate::matching::Envelope;
use crate::memory::{Index, copy};
use crate::{Buffer, INJECT_LIMIT, Level};
use flitwire_pkt::record::{Head, Kind, Offer};
use zerocopy::{FromBytes, IntoBytes};

/// How much is pulled from one peer before the poll goes on to other work.
const PULL_BUDGET: usize = 1 << 20;

/// The longest synchronous send whose offer brings its bytes along.
const MOST_ENCLOSED: usize = INJECT_LIMIT - size_of::<Offer>();

/// The sender's side.
impl<B: Buffer> Transfers<'_, B> {
    /// Offers the first queued send.
    pub(super) fn write_offer(&mut self, link: &mut impl Link, peer: Slot, index: Index) -> Option<()> {
        let session = &mut self.peers[peer].state;
        let Some(left) = session.credit.checked_sub(Amount::ENVELOPE) else {
            session.tally.stall();
            return None;
        };
        let source = self.operations.expose(link, peer, index, CopyWay::Read);
        let data = self.operations.data(index);
        let send = &self.operations.all[index];
        let offer = Offer { length: (send.length as u64).into(), source };
        let head = labelled(Kind::OFFER, index, send.envelope.label()).with_data_if(send.has_data);
        session.note(link, peer, data)?;
        // A receive that is waiting can then end with no further round trip.
        let enclosed = if send.level.awaits_match() && send.length <= MOST_ENCLOSED { &*send.buffer } else { &[] };
        link.write_in_place(peer, size_of::<Offer>()..=size_of::<Offer>() + enclosed.len(), |room| {
            let (front, rest) = room.split_at_mut(size_of::<Offer>());
            let enclosed = if rest.len() < enclosed.len() { &[] } else { enclosed };
            copy(front, offer.as_bytes());
            copy(rest, enclosed);
            Some((head, front.len() + enclosed.len()))
        })?;
        session.credit = left;
        session.sends.pop(&mut self.operations.all);
        self.operations.advance(index, Stage::Offered, &mut session.waiting);
        Some(())
    }

    /// The send that a ticket from `peer` names, if it really is on offer to that peer.
    pub(super) fn offer_to(&self, peer: Slot, ticket: Ticket) -> Option<&Operation<B>> {
        self.operations.all.get(ticket.0).filter(|send| send.stage == Stage::Offered && send.peer.slot == peer)
    }

    /// A `DONE` record.
    pub(super) fn done(&mut self, peer: Slot, ticket: Ticket) -> Option<()> {
        let Operation { length, is_exposed, .. } = *self.offer_to(peer, ticket)?;
        self.peers[peer].state.tally.sent.add_message_bytes(length);
        if is_exposed {
            // It ends as a stream of nothing, when there is a link at hand to conceal it.
            self.operations.all[ticket.0].level = Level::Reusable;
            self.start_stream(peer, ticket, 0);
            return Some(());
        }
        self.peers[peer].state.waiting.remove(&mut self.operations.all, ticket.0);
        self.operations.end(ticket.0);
        Some(())
    }

    /// An `ACCEPT` record.
    pub(super) fn accepted(&mut self, peer: Slot, ticket: Ticket, wanted: u64, body: &[u8]) -> Option<()> {
        let length = self.offer_to(peer, ticket)?.length;
        let wanted = usize::try_from(wanted).ok().filter(|wanted| (1..=length).contains(wanted))?;
        self.operations.details(ticket.0).ticket = Ticket(u32::from_le_bytes(body.try_into().ok()?));
        self.peers[peer].state.tally.sent.add_message_bytes(length);
        self.start_stream(peer, ticket, wanted);
        Some(())
    }

    fn start_stream(&mut self, peer: Slot, Ticket(index): Ticket, wanted: usize) {
        self.operations.details(index).requested = wanted;
        let session = &mut self.peers[peer].state;
        session.waiting.remove(&mut self.operations.all, index);
        self.operations.advance(index, Stage::Streaming, &mut session.streams);
        self.needy.add(peer);
    }

    /// Writes the bytes of accepted offers; `None` if some are left.
    pub(super) fn write_streams(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        while let Some(index) = self.peers[peer].state.streams.first() {
            self.operations.conceal(link, index, Ending::Finished);
            let &mut Details { ticket, requested: wanted, .. } = self.operations.details(index);
            let send = &mut self.operations.all[index];
            if send.moved < wanted {
                let head = head_at(send.level, Head::new(Kind::DATA, ticket.0, send.moved as u64));
                send.moved += write_prefix(link, peer, head, &mut send.buffer, send.moved..wanted)?;
            }
            if send.moved < wanted {
                return None;
            }
            self.peers[peer].state.streams.pop(&mut self.operations.all);
            self.end_written(peer, index);
        }
        Some(())
    }
}

/// The receiver's side.
impl<B: Buffer> Transfers<'_, B> {
    /// An `OFFER` record.
    pub(super) fn offer(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<()> {
        let (envelope, ticket) = (envelope_of(peer, head), Ticket(head.argument()));
        let (offer, enclosed) = Offer::read_from_prefix(body).ok()?;
        let length =
            offer.length.get().try_into().ok().filter(|&length| enclosed.is_empty() || enclosed.len() == length)?;
        self.peers[peer].state.account.expect(length);
        self.charge(peer, Amount::ENVELOPE)?;
        let data = self.data_of(peer, head);
        match self.take_posted(envelope, length) {
            Some(index) => {
                self.operations.set_data(index, data);
                self.take_offer(index, envelope, ticket, offer);
                let receive = &mut self.operations.all[index];
                receive.fill(&enclosed[..enclosed.len().min(receive.wanted())]);
            }
            None => _ = self.keep(envelope, Content::Offered { ticket, offer }, data, Budget::Credit),
        }
        Some(())
    }

    pub(super) fn take_offer(&mut self, index: Index, envelope: Envelope, ticket: Ticket, offer: Offer) {
        self.pair(index, envelope, offer.length.get() as usize);
        let details = self.operations.details(index);
        (details.ticket, details.source) = (ticket, offer.source);
        let session = &mut self.peers[envelope.peer()].state;
        session.tally.received.add_message_bytes(offer.length.get() as usize);
        self.operations.advance(index, Stage::Pulling, &mut session.pulls);
        self.needy.add(envelope.peer());
    }

    /// Reads matched offers from the peer's memory, as far as the link is able to.
    pub(super) fn pull(&mut self, link: &mut impl Link, peer: Slot) {
        let session = &mut self.peers[peer].state;
        let mut budget = PULL_BUDGET;
        while let Some(index) = session.pulls.first().filter(|_| budget > 0) {
            let Details { ticket, source, .. } = *self.operations.details(index);
            let receive = &mut self.operations.all[index];
            let (offset, wanted) = (receive.moved, receive.wanted());
            if offset < wanted && receive.buffer.layout().is_none() {
                #[allow(unsafe_code)]
                // SAFETY: a `Buffer`'s bytes stay put. This receive stays first in `pulls`, its bytes untouched, until
                // the link gives something other than `Pending` or `disconnect` has decided the buffer's fate.
                match unsafe { link.pull(peer, Pull { ticket, source, offset }, &mut receive.buffer[offset..wanted]) } {
                    Pulled::Pending => return,
                    Pulled::Unavailable => receive.moved = 0,
                    Pulled::Bytes(count) => {
                        receive.moved += count;
                        self.statistics.direct_bytes += count as u64;
                        budget = budget.saturating_sub(count);
                        if receive.moved < wanted {
                            continue;
                        }
                    }
                }
            }
            session.pulls.pop(&mut self.operations.all);
            self.operations.advance(index, Stage::Replying, &mut session.replies);
        }
    }

    /// Answers offers; `None` if an answer is left. A receive ends only after its answer is written, so that a
    /// receiver which then stops polling does not strand the sender.
    pub(super) fn write_replies(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let session = &mut self.peers[peer].state;
        while let Some(index) = session.replies.first() {
            let ticket = self.operations.details(index).ticket;
            let receive = &self.operations.all[index];
            if receive.moved == receive.wanted() {
                link.write(peer, Head::new(Kind::DONE, ticket.0, 0), &[], Portion::Whole)?;
                session.replies.pop(&mut self.operations.all);
                self.operations.end(index);
            } else {
                let head = Head::new(Kind::ACCEPT, ticket.0, receive.wanted() as u64);
                link.write(peer, head, &index.to_le_bytes(), Portion::Whole)?;
                session.replies.pop(&mut self.operations.all);
                self.operations.advance(index, Stage::Accepted, &mut session.waiting);
            }
        }
        Some(())
    }

    /// A `DATA` record.
    pub(super) fn data(&mut self, peer: Slot, ticket: Ticket, offset: u64, body: &[u8]) -> Option<()> {
        let receive = self.operations.all.get(ticket.0)?;
        if receive.stage != Stage::Accepted || receive.peer.slot != peer || receive.moved as u64 != offset {
            return None;
        }
        self.peers[peer].state.inbound = Inbound::Stream(ticket.0);
        self.continuation(peer, body)
    }
}
