//! The thread's side of one client: commands in, replies out.

use super::channel::{Item, channel};
use super::protocol::{CommandReceiver, Job, LongReply, Received, Remains, Reply, ReplySender};
use super::protocol::{Sends, Status, Successes, Ticket};
use crate::sharing::lock;
use crate::{Endpoint, Token};
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(super) struct Lane {
    pub commands: CommandReceiver,
    replies: ReplySender,
    status: Arc<Status>,
    /// Those that wait to share a line.
    sends: Sends,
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
        let (sends, backlog, tokens) = (Sends::default(), VecDeque::new(), vec![None; capacity].into());
        Self { commands, replies, status, sends, backlog, has_news: false, job: None, tokens }
    }

    /// All its commands can be read after this has given true.
    pub fn has_client_left(&self) -> bool {
        self.status.has_client_left.load(Acquire)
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
        self.sends.push(ticket);
        if self.sends.is_full() {
            self.report_successes(None);
        }
    }

    /// Sends a line with the sends that are waiting.
    #[inline(always)]
    pub fn report_successes(&mut self, received: Option<Received>) {
        let sends = mem::take(&mut self.sends);
        if self.has_room() {
            self.replies.push_short(Successes { sends, received });
            self.has_news = true;
        } else {
            self.backlog.push_back(Item::Short(Successes { sends, received }));
        }
    }

    #[inline(never)]
    pub fn report(&mut self, reply: LongReply) {
        if !self.sends.is_empty() {
            self.report_successes(None);
        }
        if self.has_room() {
            self.replies.push_long(reply);
            self.has_news = true;
        } else {
            self.backlog.push_back(Item::Long(reply));
        }
    }

    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        self.backlog.is_empty() && self.replies.has_room()
    }

    /// Sends what has been held back, and wakes the client. Gives whether there was anything new for it.
    #[inline(always)]
    pub fn flush(&mut self) -> bool {
        if !self.sends.is_empty() {
            self.report_successes(None);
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
