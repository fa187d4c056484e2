//! A client's pending operations, and how the thread's replies become their outcomes.

use super::channel::Item;
use super::protocol::{LongCommand, LongReply, Received, Remains, Reply, Successes, Ticket};
use crate::sharing::{Report, Subject};
use crate::{Buffer, Direction, Error, Outcome, Token};
use slab::Slab;
use std::collections::VecDeque;

pub(super) struct Pending {
    pub token: Token,
    pub subject: Subject,
    pub report: Report,
    /// That of a short operation, which never leaves the client.
    pub buffer: Option<Buffer>,
}

pub(super) struct Ledger {
    pending: Slab<Pending>,
    capacity: usize,
    /// What is left of the line that was read last.
    unread: Successes,
}

impl Ledger {
    pub fn new(capacity: usize) -> Self {
        Self { pending: Slab::with_capacity(capacity), capacity, unread: Successes::default() }
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    #[inline(always)]
    pub fn next_ticket(&self) -> Option<Ticket> {
        (self.pending.len() < self.capacity).then(|| Ticket(self.pending.vacant_key() as u16))
    }

    /// Enters an operation under the [next ticket](Self::next_ticket).
    #[inline(always)]
    pub fn enter(&mut self, pending: Pending) {
        self.pending.insert(pending);
    }

    pub fn receives(&self, token: Token) -> Vec<Ticket> {
        let is_wanted = |pending: &Pending| pending.token == token && pending.subject.direction == Direction::Receive;
        self.pending.iter().filter(|(_, pending)| is_wanted(pending)).map(|(place, _)| Ticket(place as u16)).collect()
    }

    /// The next outcome that the user is to hear of, from as many of `replies` as that takes.
    #[inline(always)]
    pub fn next(&mut self, mut replies: impl FnMut() -> Option<Reply>) -> Option<Outcome> {
        loop {
            let outcome = if let Some(ticket) = self.unread.pop_send() {
                self.end_send(ticket)
            } else if let Some(received) = self.unread.received.take() {
                self.end_receive(&received)
            } else {
                match replies()? {
                    Item::Short(successes) => {
                        self.unread = successes;
                        continue;
                    }
                    Item::Long(reply) => self.end_long(reply),
                }
            };
            if outcome.is_some() {
                return outcome;
            }
        }
    }

    #[inline(always)]
    fn end_send(&mut self, ticket: Ticket) -> Option<Outcome> {
        let Pending { token, subject, report, buffer } = self.pending.remove(ticket.0.into());
        let buffer = buffer.filter(|_| report == Report::Always)?;
        let length = buffer.len();
        Some(subject.succeeded(token, buffer, length))
    }

    #[inline(always)]
    fn end_receive(&mut self, received: &Received) -> Option<Outcome> {
        let Pending { token, report, buffer, .. } = self.pending.remove(received.ticket.0.into());
        let (mut buffer, message) = (buffer.filter(|_| report == Report::Always)?, received.payload.message());
        buffer[..message.len()].copy_from_slice(message);
        let subject = Subject { direction: Direction::Receive, peer: Some(received.peer), label: received.label() };
        Some(subject.succeeded(token, buffer, message.len()))
    }

    #[inline(never)]
    fn end_long(&mut self, reply: LongReply) -> Option<Outcome> {
        let (ticket, mut outcome) = match reply {
            LongReply::Notice(notice) => return Some(notice),
            LongReply::Refused(ticket, refused) => return Some(self.fail(ticket, refused.buffer, refused.error)),
            LongReply::Ended(ticket, completion) => (usize::from(ticket.0), Outcome::from(completion)),
        };
        let Pending { token, report, .. } = self.pending[ticket];
        if !outcome.has_more
            && let Some(mut own) = self.pending.remove(ticket).buffer
        {
            if outcome.direction == Direction::Receive {
                own[..outcome.length].copy_from_slice(&outcome.buffer[..outcome.length]);
            }
            outcome.buffer = own;
        }
        (report == Report::Always || outcome.result.is_err()).then_some(Outcome { token, ..outcome })
    }

    fn fail(&mut self, ticket: Ticket, returned: Buffer, error: Error) -> Outcome {
        let Pending { token, subject, buffer, .. } = self.pending.remove(ticket.0.into());
        subject.failed(token, buffer.unwrap_or(returned), error)
    }

    /// Ends every operation, once the thread has stopped. `replies` are those that it had sent.
    pub fn close(&mut self, mut replies: impl FnMut() -> Option<Reply>, mut remains: Remains) -> VecDeque<Outcome> {
        let mut outcomes: VecDeque<_> =
            std::iter::from_fn(|| self.next(|| replies().or_else(|| remains.replies.pop_front()))).collect();
        while let Some(command) = remains.commands.pop() {
            if let Item::Long(LongCommand::Submit { ticket, buffer, .. }) = command {
                self.pending[ticket.0.into()].buffer = Some(buffer);
            }
        }
        let stopped = |pending: Pending| {
            pending.subject.failed(pending.token, pending.buffer.unwrap_or_default(), Error::Stopped)
        };
        outcomes.extend(self.pending.drain().map(stopped));
        outcomes
    }
}
