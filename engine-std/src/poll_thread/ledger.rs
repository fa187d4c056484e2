//! A client's pending operations, and how the thread's replies become their outcomes.

use super::channel::Item;
use super::protocol::{LongCommand, LongReply, Received, Remains, ReplyReceiver, Successes, Ticket};
use crate::sharing::Subject;
use crate::{Buffer, Direction, Error, Label, Outcome, Token};
use std::collections::VecDeque;
use std::{iter, mem};

/// When the user is to hear of an operation's end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Report {
    Always,
    Failure,
}

/// Its fields are written in place, one by one. A slab would copy the whole from the stack, and that copy would have
/// to wait for the store to the ring before it.
struct Entry {
    is_pending: bool,
    token: Token,
    subject: Subject,
    report: Report,
    /// That of a short operation, which never leaves the client.
    buffer: Option<Buffer>,
}

pub(super) struct Ledger {
    entries: Box<[Entry]>,
    vacant: Vec<Ticket>,
    /// What is left of the line that was read last.
    unread: Successes,
}

impl Ledger {
    pub fn new(capacity: usize) -> Self {
        let subject = Subject { direction: Direction::Send, peer: None, label: Label::Untagged };
        let entry = |_| Entry { is_pending: false, token: Token(0), subject, report: Report::Always, buffer: None };
        let vacant = (0..capacity).rev().map(|place| Ticket(place as u16)).collect();
        Self { entries: (0..capacity).map(entry).collect(), vacant, unread: Successes::default() }
    }

    pub fn len(&self) -> usize {
        self.entries.len() - self.vacant.len()
    }

    /// It must be [entered](Self::enter) next.
    #[inline(always)]
    pub fn take_ticket(&mut self) -> Option<Ticket> {
        self.vacant.pop()
    }

    #[inline(always)]
    pub fn enter(&mut self, ticket: Ticket, token: Token, subject: Subject, report: Report, buffer: Option<Buffer>) {
        let entry = &mut self.entries[usize::from(ticket.0)];
        (entry.is_pending, entry.token, entry.subject, entry.report) = (true, token, subject, report);
        entry.buffer = buffer;
    }

    #[inline(always)]
    fn vacate(&mut self, ticket: Ticket) -> &mut Entry {
        self.vacant.push(ticket);
        let entry = &mut self.entries[usize::from(ticket.0)];
        entry.is_pending = false;
        entry
    }

    fn pending(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Ticket> {
        let entries = (0..=u16::MAX).zip(&self.entries);
        entries.filter(|(_, entry)| entry.is_pending && is_wanted(entry)).map(|(place, _)| Ticket(place)).collect()
    }

    pub fn receives(&self, token: Token) -> Vec<Ticket> {
        self.pending(|entry| entry.token == token && entry.subject.direction == Direction::Receive)
    }

    /// The next outcome that the user is to hear of, from as many replies as that takes. `on_read` follows each.
    #[inline(always)]
    pub fn next(&mut self, replies: &mut ReplyReceiver, on_read: impl Fn()) -> Option<Outcome> {
        loop {
            if let Some(outcome) = self.next_unread() {
                return Some(outcome);
            }
            match replies.pop_line()? {
                Some(successes) => {
                    self.unread = successes;
                    on_read();
                }
                None => {
                    let reply = replies.pop_long();
                    on_read();
                    if let Some(outcome) = self.end_long(reply) {
                        return Some(outcome);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn next_unread(&mut self) -> Option<Outcome> {
        while let Some(ticket) = self.unread.sends.pop() {
            let entry = self.vacate(ticket);
            if let Some(buffer) = entry.buffer.take().filter(|_| entry.report == Report::Always) {
                let length = buffer.len();
                return Some(entry.subject.succeeded(entry.token, buffer, length));
            }
        }
        let received = self.unread.received?;
        self.unread.received = None;
        self.end_receive(received)
    }

    #[inline(always)]
    fn end_receive(&mut self, received: Received) -> Option<Outcome> {
        let (entry, length) = (self.vacate(received.ticket), usize::from(received.length));
        let mut buffer = entry.buffer.take().filter(|_| entry.report == Report::Always)?;
        received.payload.copy_to(&mut buffer[..length]);
        let subject = Subject { direction: Direction::Receive, peer: Some(received.peer), label: received.label() };
        Some(subject.succeeded(entry.token, buffer, length))
    }

    #[inline(never)]
    fn end_long(&mut self, reply: LongReply) -> Option<Outcome> {
        let (ticket, mut outcome) = match reply {
            LongReply::Notice(notice) => return Some(notice),
            LongReply::Refused(ticket, refused) => return Some(self.fail(ticket, refused.buffer, refused.error)),
            LongReply::Ended(ticket, completion) => (ticket, Outcome::from(completion)),
        };
        let entry = if outcome.has_more { &mut self.entries[usize::from(ticket.0)] } else { self.vacate(ticket) };
        if let Some(own) = entry.buffer.take() {
            let spare = mem::replace(&mut outcome.buffer, own);
            if outcome.direction == Direction::Receive {
                outcome.buffer[..outcome.length].copy_from_slice(&spare[..outcome.length]);
            }
        }
        (entry.report == Report::Always || outcome.result.is_err()).then_some(Outcome { token: entry.token, ..outcome })
    }

    fn fail(&mut self, ticket: Ticket, returned: Buffer, error: Error) -> Outcome {
        let entry = self.vacate(ticket);
        entry.subject.failed(entry.token, entry.buffer.take().unwrap_or(returned), error)
    }

    /// Ends every operation, once the thread has stopped.
    pub fn close(&mut self, replies: &mut ReplyReceiver, mut remains: Remains) -> VecDeque<Outcome> {
        let mut outcomes: VecDeque<_> = iter::from_fn(|| self.next(replies, || ())).collect();
        for reply in remains.replies {
            match reply {
                Item::Short(successes) => self.unread = successes,
                Item::Long(reply) => outcomes.extend(self.end_long(reply)),
            }
            outcomes.extend(iter::from_fn(|| self.next_unread()));
        }
        while let Some(command) = remains.commands.pop() {
            if let Item::Long(LongCommand::Submit { ticket, buffer, .. }) = command {
                self.entries[usize::from(ticket.0)].buffer = Some(buffer);
            }
        }
        for ticket in self.pending(|_| true) {
            outcomes.push_back(self.fail(ticket, Buffer::default(), Error::Stopped));
        }
        outcomes
    }
}
