//! An application thread's handle on the poll thread: starting operations, and taking their outcomes.

mod waiting;

use super::bell::Bell;
use super::channel::{Item, channel};
use super::lane::Lane;
use super::ledger::{Ledger, Report};
use super::protocol::Ticket;
use super::protocol::{Command, CommandSender, LongCommand, Payload, ReplyReceiver, SHORT, ShortCommand, Status};
use crate::fork::Marked;
use crate::settings::Settings;
use crate::sharing::{Subject, lock};
use crate::{Buffer, Endpoint, Error, Filter, Label, Limit, Outcome, PeerId, ReceiveOptions, Refused, Request};
use crate::{SendOptions, Token};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{fmt, thread};

/// One thread's way to a [`PollThread`](super::PollThread)'s endpoint, over a pair of rings of its own.
///
/// Its commands are carried out in order. Each operation that it accepts ends in one [`Outcome`], which comes to this
/// client alone; what the endpoint refuses is such an outcome too. Dropping it cancels its receives, and its other
/// operations go on.
#[repr(align(128))]
pub struct Client {
    commands: CommandSender,
    replies: ReplyReceiver,
    ledger: Ledger,
    status: Arc<Status>,
    thread_bell: Arc<Bell>,
    /// While it is raised the thread is running, and in this process.
    thread_mark: Arc<Marked<()>>,
    /// The outcomes that had not been taken when the thread stopped.
    last_outcomes: VecDeque<Outcome>,
    defaults: SendOptions,
    yield_after: Duration,
    sleep_after: Duration,
}

/// Starting operations.
impl Client {
    pub(super) fn new(
        capacity: usize,
        thread_bell: Arc<Bell>,
        thread_mark: Arc<Marked<()>>,
        settings: &Settings,
    ) -> (Self, Lane) {
        let ((commands, lane_commands), (lane_replies, replies)) = (channel(capacity), channel(capacity));
        let status = Arc::new(Status {
            bell: Bell::new(thread_bell.fencing),
            has_client_left: false.into(),
            is_closed: false.into(),
            remains: None.into(),
        });
        let lane = Lane::new(lane_commands, lane_replies, Arc::clone(&status), capacity);
        let (ledger, last_outcomes) = (Ledger::new(capacity), VecDeque::new());
        let Settings { defaults, yield_after, sleep_after, .. } = *settings;
        (
            Self {
                commands,
                replies,
                ledger,
                status,
                thread_bell,
                thread_mark,
                last_outcomes,
                defaults,
                yield_after,
                sleep_after,
            },
            lane,
        )
    }

    /// Starts any operation.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if the client is full: take outcomes and try again. [`Error::Stopped`].
    #[inline(always)]
    pub fn submit(&mut self, request: Request, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        if request.is_silent(self.defaults) {
            return self.submit_quietly(request, buffer, token);
        }
        self.start(request, buffer.into(), token, Report::Always)
    }

    /// As [`submit`](Self::submit), with an outcome only if the operation fails. It is still pending until a poll or a
    /// wait has found that it ended.
    #[inline(never)]
    pub fn submit_quietly(&mut self, request: Request, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        self.start(request.reported(self.defaults), buffer.into(), token, Report::Failure)
    }

    /// As [`Endpoint::send`].
    #[inline(always)]
    pub fn send(
        &mut self,
        peer: PeerId,
        label: impl Into<Label>,
        buffer: impl Into<Buffer>,
        token: Token,
    ) -> Result<(), Refused> {
        self.submit(Request::send(peer, label), buffer, token)
    }

    /// As [`Endpoint::receive`].
    #[inline(always)]
    pub fn receive(&mut self, filter: Filter, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        self.submit(Request::receive(filter), buffer, token)
    }

    /// Sends a copy of at most [`INJECT_LIMIT`](Endpoint::INJECT_LIMIT) bytes, [quietly](Self::submit_quietly). If it
    /// fails, its outcome has token zero.
    #[inline]
    pub fn inject(&mut self, peer: PeerId, label: impl Into<Label>, message: &[u8]) -> Result<(), Error> {
        if message.len() > Endpoint::INJECT_LIMIT {
            return Err(Error::LimitReached(Limit::InjectSize));
        }
        let (label, plain) = (label.into(), SendOptions::default());
        let request = Request::Send { peer, label, options: Some(plain) };
        if message.len() > SHORT || self.defaults != plain {
            return Ok(self.start(request, message.into(), Token(0), Report::Failure)?);
        }
        let ticket = self.reserve()?;
        self.give_send(ticket, peer, label, message);
        self.ledger.enter(ticket, Token(0), Subject::of(&request), Report::Failure, Some(Buffer::default()));
        self.thread_bell.ring();
        Ok(())
    }

    /// Cancels this client's unmatched receives that have `token`. Each ends once: with [`Error::Cancelled`], or with
    /// the message that got there first.
    pub fn cancel(&mut self, token: Token) {
        for ticket in self.ledger.receives(token) {
            // If the thread has stopped, they end anyway.
            _ = self.give_when_possible(Item::Short(ShortCommand::Cancel(ticket)));
        }
    }

    /// Makes this the client that gets the notices, among its own outcomes, until it is dropped or another asks.
    ///
    /// Notices are the completions that belong to no client: peers' writes with data, and the ends of operations that
    /// were started on the endpoint itself. None is lost: once `max_operations` lie unread, peers' writes wait.
    pub fn take_notices(&mut self) -> Result<(), Error> {
        self.give_when_possible(Item::Short(ShortCommand::TakeNotices))
    }

    /// How many of its operations are not yet known to have ended.
    pub fn pending(&self) -> usize {
        self.ledger.len() + self.last_outcomes.len()
    }

    #[inline(always)]
    fn start(&mut self, request: Request, buffer: Buffer, token: Token, report: Report) -> Result<(), Refused> {
        let ticket = match self.reserve() {
            Ok(ticket) => ticket,
            Err(error) => return Err(Refused { error, buffer }),
        };
        let is_short = buffer.len() <= SHORT && buffer.len() == buffer.size();
        let subject = Subject::of(&request);
        match request {
            Request::Send { peer, label, options: None } if is_short => {
                self.give_send(ticket, peer, label, &buffer);
                self.ledger.enter(ticket, token, subject, report, Some(buffer));
            }
            Request::Receive { filter, options } if is_short && options == ReceiveOptions::default() => {
                self.commands.push_short(ShortCommand::Receive { ticket, filter, room: buffer.len() as u8 });
                self.ledger.enter(ticket, token, subject, report, Some(buffer));
            }
            _ => {
                self.commands.push_long(LongCommand::Submit { ticket, request, buffer });
                self.ledger.enter(ticket, token, subject, report, None);
            }
        }
        self.thread_bell.ring();
        Ok(())
    }

    /// The ticket for an operation, if there is room for both its command and its outcome.
    #[inline(always)]
    fn reserve(&mut self) -> Result<Ticket, Error> {
        if self.is_closed() {
            return Err(self.why_closed());
        }
        if self.commands.has_room()
            && let Some(ticket) = self.ledger.take_ticket()
        {
            return Ok(ticket);
        }
        Err(Error::WouldBlock)
    }

    #[inline(always)]
    fn give_send(&mut self, ticket: Ticket, peer: PeerId, label: Label, message: &[u8]) {
        let (length, payload) = (message.len() as u8, Payload::new(message));
        self.commands.push_short(ShortCommand::Send { ticket, peer, label, length, payload });
    }

    /// The thread reads commands whatever else happens, so room soon comes.
    fn give_when_possible(&mut self, command: Command) -> Result<(), Error> {
        while !self.is_closed() {
            if self.commands.has_room() {
                self.commands.push(command);
                self.thread_bell.ring();
                return Ok(());
            }
            thread::yield_now();
        }
        Err(self.why_closed())
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        !self.thread_mark.is_raised() && (self.thread_mark.check().is_err() || self.status.is_closed.load(Acquire))
    }

    #[cold]
    fn why_closed(&self) -> Error {
        self.thread_mark.check().err().unwrap_or(Error::Stopped)
    }
}

/// Taking outcomes without waiting.
impl Client {
    /// The oldest outcome that has come.
    #[inline(always)]
    pub fn next_outcome(&mut self) -> Option<Outcome> {
        if self.is_closed() {
            return self.next_after_close();
        }
        // The thread may be asleep on replies that it had no room for.
        self.ledger.next(&mut self.replies, || self.thread_bell.ring())
    }

    /// Hands each outcome that has come to `take`.
    #[inline]
    pub fn poll(&mut self, mut take: impl FnMut(Outcome)) {
        while let Some(outcome) = self.next_outcome() {
            take(outcome);
        }
    }

    #[cold]
    fn next_after_close(&mut self) -> Option<Outcome> {
        // A lock that the thread held at the fork is never released in the child.
        self.thread_mark.check().ok()?;
        if let Some(remains) = lock(&self.status.remains).take() {
            self.last_outcomes = self.ledger.close(&mut self.replies, remains);
        }
        self.last_outcomes.pop_front()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if !self.thread_mark.is_inherited() {
            self.status.has_client_left.store(true, Release);
            self.thread_bell.ring();
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("pending", &self.pending()).finish_non_exhaustive()
    }
}
