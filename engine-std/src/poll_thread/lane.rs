//! The thread's side of one client: commands in, replies out.

use super::channel::{Item, channel};
use super::protocol::{Command, CommandReceiver, Job, LongReply, Received, Remains, Reply, ReplySender};
use super::protocol::{Status, Successes, Ticket};
use crate::sharing::lock;
use crate::{Endpoint, Token};
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(super) struct Lane {
    commands: CommandReceiver,
    replies: ReplySender,
    status: Arc<Status>,
    /// The line that is being filled.
    successes: Successes,
    /// Replies that wait for room. Each ticket has a place in the ring, so only a multi-receive brings this about.
    backlog: VecDeque<Reply>,
    /// The client has something new, and has not been rung for it.
    has_news: bool,
    job: Option<Job>,
    /// The endpoint's token for each ticket that is in flight.
    pub tokens: Box<[Option<Token>]>,
}

impl Lane {
    pub fn new(commands: CommandReceiver, replies: ReplySender, status: Arc<Status>, capacity: usize) -> Self {
        let (successes, backlog, tokens) = (Successes::default(), VecDeque::new(), vec![None; capacity].into());
        Self { commands, replies, status, successes, backlog, has_news: false, job: None, tokens }
    }

    /// All its commands can be read after this has given true.
    pub fn has_client_left(&self) -> bool {
        self.status.has_client_left.load(Acquire)
    }

    #[inline(always)]
    pub fn next_command(&mut self) -> Option<Command> {
        self.commands.look_ahead();
        self.commands.pop()
    }

    pub fn set_job(&mut self, job: Option<Job>) {
        self.job = job;
        self.has_news = true;
    }

    #[inline(always)]
    pub fn run_job(&mut self, endpoint: &mut Endpoint) {
        if self.job.as_mut().is_some_and(|job| job(endpoint)) {
            self.set_job(None);
        }
    }

    #[inline(always)]
    pub fn report_send(&mut self, ticket: Ticket) {
        self.successes.push_send(ticket);
        if self.successes.is_full() {
            self.send_successes();
        }
    }

    #[inline(always)]
    pub fn report_receive(&mut self, received: Received) {
        self.successes.received = Some(received);
        self.send_successes();
    }

    #[inline(never)]
    pub fn report(&mut self, reply: LongReply) {
        if !self.successes.is_empty() {
            self.send_successes();
        }
        self.send(Item::Long(reply));
    }

    #[inline(always)]
    fn send_successes(&mut self) {
        let successes = mem::take(&mut self.successes);
        self.send(Item::Short(successes));
    }

    #[inline(always)]
    fn send(&mut self, reply: Reply) {
        if self.has_room() {
            self.replies.push(reply);
            self.has_news = true;
        } else {
            self.backlog.push_back(reply);
        }
    }

    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        self.backlog.is_empty() && self.replies.has_room()
    }

    /// Sends what has been held back, and wakes the client. Gives whether there was anything new for it.
    #[inline(always)]
    pub fn flush(&mut self) -> bool {
        if !self.successes.is_empty() {
            self.send_successes();
        }
        if !self.backlog.is_empty() {
            self.send_backlog();
        }
        if !self.has_news {
            return false;
        }
        self.has_news = false;
        self.status.bell.ring();
        true
    }

    #[cold]
    fn send_backlog(&mut self) {
        while self.replies.has_room()
            && let Some(reply) = self.backlog.pop_front()
        {
            self.replies.push(reply);
            self.has_news = true;
        }
    }
}

/// However the thread ends, the client hears of it and gets back all that is its own.
impl Drop for Lane {
    fn drop(&mut self) {
        self.flush();
        let commands = mem::replace(&mut self.commands, channel(1).1);
        *lock(&self.status.remains) = Some(Remains { commands, replies: mem::take(&mut self.backlog) });
        self.status.is_closed.store(true, Release);
        self.status.bell.ring();
    }
}
