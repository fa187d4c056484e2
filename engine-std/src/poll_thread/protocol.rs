//! What a client and the thread say to each other.
//!
//! A short message travels in the line that announces it, both ways. Its buffer stays with the client, and the thread
//! posts one of its own, so that no other line has to cross between their cores.

use super::bell::Bell;
use super::channel::{Item, Receiver, Sender};
use crate::{Buffer, Completion, Endpoint, Filter, Label, Outcome, PeerId, Refused, Request, Tag};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

/// The longest message that travels in a line.
pub(super) const SHORT: usize = 24;
/// How many sends one line can report.
const SENDS_IN_A_LINE: usize = 3;

/// A client's number for one of its pending operations.
#[derive(Clone, Copy, Default)]
pub(super) struct Ticket(pub u16);

#[derive(Clone, Copy)]
pub(super) struct Payload {
    bytes: [u8; SHORT],
    length: u8,
}

impl Payload {
    /// `message` is at most [`SHORT`].
    #[inline(always)]
    pub fn new(message: &[u8]) -> Self {
        let mut bytes = [0; SHORT];
        bytes[..message.len()].copy_from_slice(message);
        Self { bytes, length: message.len() as u8 }
    }

    #[inline(always)]
    pub fn message(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }
}

pub(super) enum ShortCommand {
    Send {
        ticket: Ticket,
        peer: PeerId,
        label: Label,
        payload: Payload,
    },
    Receive {
        ticket: Ticket,
        filter: Filter,
        room: u8,
    },
    Cancel(Ticket),
    /// Drops the client's job, if it has not finished.
    EndJob,
    TakeNotices,
}

/// Runs after each poll until it gives true.
pub(super) type Job = Box<dyn FnMut(&mut Endpoint) -> bool + Send>;

pub(super) enum LongCommand {
    Submit { ticket: Ticket, request: Request, buffer: Buffer },
    Run(Job),
}

/// A short message that was received whole, with no completion data.
#[derive(Clone, Copy)]
pub(super) struct Received {
    pub ticket: Ticket,
    pub peer: PeerId,
    pub payload: Payload,
    // A `Label` would take a word more.
    tag: Tag,
    is_tagged: bool,
}

impl Received {
    #[inline(always)]
    pub fn new(ticket: Ticket, completion: &Completion) -> Self {
        let (tag, is_tagged) = if let Label::Tagged(tag) = completion.label { (tag, true) } else { (Tag(0), false) };
        let payload = Payload::new(&completion.buffer[..completion.length]);
        Self { ticket, peer: completion.peer, payload, tag, is_tagged }
    }

    #[inline(always)]
    pub fn label(&self) -> Label {
        if self.is_tagged { Label::Tagged(self.tag) } else { Label::Untagged }
    }
}

/// The successes of short operations that share a line: some sends, and after them perhaps a receive.
#[derive(Clone, Copy, Default)]
pub(super) struct Successes {
    sends: [Ticket; SENDS_IN_A_LINE],
    send_count: u8,
    sends_taken: u8,
    pub received: Option<Received>,
}

impl Successes {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.send_count == 0 && self.received.is_none()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        usize::from(self.send_count) == self.sends.len() || self.received.is_some()
    }

    #[inline(always)]
    pub fn push_send(&mut self, ticket: Ticket) {
        self.sends[usize::from(self.send_count)] = ticket;
        self.send_count += 1;
    }

    #[inline(always)]
    pub fn pop_send(&mut self) -> Option<Ticket> {
        let ticket = *self.sends[..self.send_count.into()].get(usize::from(self.sends_taken))?;
        self.sends_taken += 1;
        Some(ticket)
    }
}

pub(super) enum LongReply {
    Ended(Ticket, Completion),
    Refused(Ticket, Refused),
    Notice(Outcome),
}

pub(super) type Command = Item<ShortCommand, LongCommand>;
pub(super) type Reply = Item<Successes, LongReply>;
pub(super) type CommandSender = Sender<ShortCommand, LongCommand>;
pub(super) type CommandReceiver = Receiver<ShortCommand, LongCommand>;
pub(super) type ReplySender = Sender<Successes, LongReply>;
pub(super) type ReplyReceiver = Receiver<Successes, LongReply>;

/// What the two share beside their channels. Nothing here is written while both are awake and at work.
pub(super) struct Status {
    /// The client's.
    pub bell: Bell,
    pub has_client_left: AtomicBool,
    /// The thread will send nothing more, and has left the `remains`.
    pub is_closed: AtomicBool,
    pub remains: Mutex<Option<Remains>>,
}

/// What the thread had of a client's when it stopped.
pub(super) struct Remains {
    /// With any that it never read.
    pub commands: CommandReceiver,
    /// Those that had found no room.
    pub replies: VecDeque<Reply>,
}
