//! The short way for the usual case: a message of one record that goes straight out, or straight into the oldest
//! receive.
//!
//! The newest receives and the oldest completions wait in two small queues, and never enter the table of operations.
//! Each call here either does the whole job or changes nothing, and then the general path does it.

use super::credit::Amount;
use super::receive::envelope_of;
use super::send::{is_better_offered, message_head};
use super::store::{Content, Stored};
use super::success::Success;
use super::{Inbound, SHORT, Transfers, Verb};
use crate::inspect::Flow;
use crate::layout;
use crate::link::{Link, Portion, Slot};
use crate::matching::{Pattern, Posted};
use crate::memory::{Fifo, Index, copy};
use crate::peers::Status;
use crate::{Buffer, Completion, Count, Counter, Direction, Filter, INJECT_LIMIT, Label, PeerId, Queue, Token};
use flitwire_pkt::record::{Head, Kind};

struct Receive<B> {
    buffer: B,
    token: Token,
    pattern: Pattern,
}

#[derive(Default)]
pub(super) struct Express<B> {
    /// Later than every receive in the table.
    receives: Fifo<Receive<B>>,
    /// Earlier than every completion in the table.
    successes: Fifo<Success<B>>,
    /// How many receives have left for the table.
    shifted: u64,
    /// How many were never queued, as they found their messages waiting.
    found: u64,
    /// How many of the successes were accesses that fetched, and how many others.
    reads: u64,
    writes: u64,
}

impl<B> Express<B> {
    #[inline(always)]
    pub fn next_completion(&mut self) -> Option<Completion<B>> {
        self.successes.pop().map(Success::into_completion)
    }

    /// The same, unless it is in the other queue.
    #[inline(always)]
    pub fn next_completion_if_in(&mut self, queue: Option<Queue>) -> Option<Completion<B>> {
        let is_wanted = |success: &Success<B>| queue.is_none_or(|queue| success.direction().queue() == queue);
        self.successes.pop_if(is_wanted).map(Success::into_completion)
    }

    #[inline]
    pub fn has_completion(&self) -> bool {
        !self.successes.is_empty()
    }

    /// Whether it is worth trying for a message.
    #[inline(always)]
    pub fn has_receive(&self) -> bool {
        !self.receives.is_empty()
    }

    /// How many receives it holds, and how many completions.
    pub fn lengths(&self) -> (usize, usize) {
        (self.receives.len(), self.successes.len())
    }

    /// Its receives, oldest first.
    pub fn receives(&self) -> impl Iterator<Item = (Pattern, &B, Token)> {
        self.receives.iter().map(|receive| (receive.pattern, &receive.buffer, receive.token))
    }

    /// The peers that its receives name.
    pub fn sources(&self) -> impl Iterator<Item = Slot> {
        self.receives.iter().filter_map(|receive| receive.pattern.source())
    }

    /// The queues' positions tell how many operations have ended here, so counting a message takes no store.
    pub fn count(&self, counter: Counter) -> Count {
        let received = self.receives.totals().0 - self.shifted + self.found;
        Count::successes(match counter {
            Counter::Send => self.successes.totals().1 - received - self.reads - self.writes,
            Counter::Receive => received,
            Counter::Read => self.reads,
            Counter::Write => self.writes,
            Counter::RemoteRead | Counter::RemoteWrite => 0,
        })
    }
}

/// Messages from one peer that arrive together.
struct Run<'a, 'm, B> {
    express: &'a mut Express<B>,
    posted: &'a Posted<'m>,
    peer: PeerId,
    /// What the peer has left.
    credit: Amount,
    /// The data of those that have any.
    note: u64,
    received: &'a mut Flow,
}

impl<B: Buffer> Run<'_, '_, B> {
    /// With `UNPACKS`, the receive may have a layout.
    #[inline(always)]
    fn take<const UNPACKS: bool>(&mut self, head: Head, body: &[u8]) -> Option<()> {
        let (peer, envelope, length) = (self.peer, envelope_of(self.peer.slot, head), head.argument());
        let is_whole = head.kind() == Kind::MESSAGE && length as usize == body.len();
        if !is_whole || head.wants_receipt() || self.express.successes.is_full() || self.posted.has_filed_for(envelope)
        {
            return None;
        }
        let left = self.credit.checked_sub(Amount::for_message(body.len()))?;
        let Receive { buffer, pattern, .. } = self.express.receives.first_mut()?;
        (pattern.accepts(envelope) && body.len() <= if UNPACKS { buffer.size() } else { buffer.len() }).then_some(())?;
        // Ahead of the pop, which counts the receive: a layout may panic.
        if UNPACKS {
            layout::unpack(buffer, 0, body);
        }
        let Receive { mut buffer, token, .. } = self.express.receives.pop()?;
        self.credit = left;
        self.received.add_message_bytes(body.len());
        if !UNPACKS {
            copy(&mut buffer, body);
        }
        let success = Success::new(Direction::Receive, peer, envelope.label(), body.len(), buffer, token);
        self.express.successes.push(success.with_data_if(head.has_data(), self.note));
        Some(())
    }
}

impl<B: Buffer> Transfers<'_, B> {
    #[inline(always)]
    pub(super) fn can_complete_express(&self) -> bool {
        self.operations.room > 0 && !self.express.successes.is_full() && !self.operations.has_ended()
    }

    /// Queues the completion of an access that has been carried out. It [can](Self::can_complete_express) be.
    #[inline(always)]
    pub(super) fn complete_access(&mut self, verb: Verb, peer: PeerId, length: usize, buffer: B, token: Token) {
        self.operations.room -= 1;
        *if verb.fetches() { &mut self.express.reads } else { &mut self.express.writes } += 1;
        self.express.successes.push(Success::new(verb.direction(), peer, Label::Untagged, length, buffer, token));
    }

    /// Injects a message, or changes nothing.
    #[inline(always)]
    pub fn inject_express(
        &mut self,
        link: &mut impl Link,
        peer: Slot,
        label: Label,
        message: &[u8],
        data: Option<u64>,
    ) -> Option<()> {
        (message.len() <= INJECT_LIMIT).then_some(())?;
        self.write_now(
            peer,
            message,
            data,
            #[inline(always)]
            || link.write_at_once(peer, message_head(label, message, data), message),
        )?;
        self.count_success(Counter::Send);
        Some(())
    }

    /// Whether a send of this buffer could end here, if it were [written](Self::write_express).
    #[inline(always)]
    pub fn suits_express(&self, buffer: &mut B) -> bool {
        self.can_complete_express() && buffer.layout().is_none()
    }

    /// Writes all of a send's message, or changes nothing.
    #[inline(always)]
    pub fn write_express(
        &mut self,
        link: &mut impl Link,
        peer: Slot,
        label: Label,
        message: &[u8],
        data: Option<u64>,
    ) -> Option<()> {
        (message.len() <= INJECT_LIMIT && !is_better_offered(link, message, message.len())).then_some(())?;
        self.write_now(
            peer,
            message,
            data,
            #[inline(always)]
            || link.write(peer, message_head(label, message, data), message, Portion::Deferred),
        )
    }

    /// Queues the completion of a send that has been written so.
    #[inline(always)]
    pub fn complete_send(&mut self, peer: PeerId, label: Label, buffer: B, token: Token, data: Option<u64>) {
        self.operations.room -= 1;
        let success = Success::new(Direction::Send, peer, label, buffer.len(), buffer, token);
        self.express.successes.push(success.with_data(data));
    }

    /// Posts a receive while no message is waiting for one, or hands the buffer back.
    #[inline(always)]
    pub fn receive_express(&mut self, filter: Filter, mut buffer: B, token: Token) -> Result<(), B> {
        let can_post = self.operations.room > 0 && self.store.messages.is_empty();
        if !can_post || buffer.layout().is_some() {
            return Err(buffer);
        }
        if filter
            .source
            .is_some_and(|source| !self.peers.get(source).is_ok_and(|peer| peer.status == Status::Connected))
        {
            return Err(buffer);
        }
        self.post(filter.pattern(), buffer, token);
        Ok(())
    }

    /// Completes a receive with the stored message that it matches, if that is short and fits; or hands the buffer back.
    #[inline(always)]
    pub(super) fn take_stored_express(&mut self, message: Index, mut buffer: B, token: Token) -> Result<(), B> {
        let Stored { content: Content::Short { length, ref bytes }, data, .. } = *self.store.messages.content(message)
        else {
            return Err(buffer);
        };
        let length = usize::from(length);
        if buffer.layout().is_some() || length > buffer.len() {
            return Err(buffer);
        }
        copy(&mut buffer, &bytes[..length]);
        let (envelope, _) = self.release(message);
        if !self.can_complete_express() {
            let index = self.admit_receive(Pattern::new(envelope.label(), 0, None), buffer, token);
            self.operations.set_data(index, data);
            self.pair(index, envelope, length).moved = length;
            self.operations.end(index);
            return Ok(());
        }
        let success =
            Success::new(Direction::Receive, self.peers.id(envelope.peer()), envelope.label(), length, buffer, token);
        self.operations.room -= 1;
        self.express.found += 1;
        self.express.successes.push(success.with_data(data));
        Ok(())
    }

    /// Posts a receive that no stored message matches, and that the table has room for.
    #[inline(always)]
    pub(super) fn post(&mut self, pattern: Pattern, buffer: B, token: Token) {
        if self.express.receives.is_full() {
            self.shift_to_table();
        }
        self.operations.room -= 1;
        self.express.receives.push(Receive { buffer, token, pattern });
    }

    /// Completes the oldest receive with a record that is a whole message for it.
    #[inline(always)]
    pub(super) fn record_express<const UNPACKS: bool>(&mut self, slot: Slot, head: Head, body: &[u8]) -> Option<()> {
        self.run(
            slot,
            #[inline(always)]
            |run| run.take::<UNPACKS>(head, body),
        )
    }

    /// Likewise for as many short records at the start of `records` as it can, and gives the rest.
    #[inline(never)]
    pub(super) fn records_express<'a>(&mut self, slot: Slot, mut records: &'a [u8]) -> &'a [u8] {
        self.run(slot, |run| {
            while let Some((head, body, rest)) = Head::split(records)
                && body.len() <= SHORT
                && run.take::<false>(head, body).is_some()
            {
                records = rest;
            }
            Some(())
        });
        records
    }

    /// Checks once what holds for a whole run of messages from one peer, and charges the peer for them together.
    #[inline(always)]
    fn run(&mut self, slot: Slot, messages: impl FnOnce(&mut Run<B>) -> Option<()>) -> Option<()> {
        let peer = self.peers.id(slot);
        let session = &mut self.peers[slot].state;
        if self.operations.has_ended() || session.inbound != Inbound::Between || self.posted.has_unfiled() {
            return None;
        }
        let (credit, note) = (session.account.promised(), session.note_received);
        let received = &mut session.tally.received;
        let mut run = Run { express: &mut self.express, posted: &self.posted, peer, credit, note, received };
        messages(&mut run)?;
        session.account.lower_to(run.credit);
        if session.account.is_low() {
            self.needy.add(slot);
        }
        Some(())
    }

    /// Moves the oldest receive in the queue to the table; `None` if there is none.
    #[inline(never)]
    pub(super) fn shift_to_table(&mut self) -> Option<()> {
        let Receive { buffer, token, pattern } = self.express.receives.pop()?;
        self.express.shifted += 1;
        let index = self.enter_receive(pattern, buffer, token);
        self.post_in_table(index);
        Some(())
    }

    pub(super) fn empty_express_receives(&mut self) {
        while self.shift_to_table().is_some() {}
    }
}
