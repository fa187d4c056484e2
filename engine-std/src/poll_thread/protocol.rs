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

/// A client's number for one of its pending operations.
#[derive(Clone, Copy)]
pub(super) struct Ticket(pub u16);

/// A short message as words, which stay in registers. Bytes would be put together on the stack, and reading them
/// back from there would wait for every store before it, those to a ring included.
#[derive(Clone, Copy)]
pub(super) struct Payload(u64, u64, u64);

impl Payload {
    /// `message` is at most [`SHORT`]. The words overlap where it is not that long.
    #[inline(always)]
    pub fn new(message: &[u8]) -> Self {
        let Some(last) = message.len().checked_sub(8) else {
            return Self(message.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), 0, 0);
        };
        let word = |at: usize| u64::from_le_bytes(message[at..at + 8].try_into().expect("it is 8 bytes"));
        Self(word(0), word(last / 2), word(last))
    }

    /// `message` is as long as the one that this was made from.
    #[inline(always)]
    pub fn copy_to(self, message: &mut [u8]) {
        let Some(last) = message.len().checked_sub(8) else {
            return (0..).zip(message).for_each(|(at, byte)| *byte = (self.0 >> (8 * at)) as u8);
        };
        message[last..].copy_from_slice(&self.2.to_le_bytes());
        message[last / 2..][..8].copy_from_slice(&self.1.to_le_bytes());
        message[..8].copy_from_slice(&self.0.to_le_bytes());
    }
}

pub(super) enum ShortCommand {
    Send {
        ticket: Ticket,
        peer: PeerId,
        label: Label,
        length: u8,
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
    pub length: u8,
    pub payload: Payload,
    // A `Label` would take a word more.
    tag: Tag,
    is_tagged: bool,
}

impl Received {
    #[inline(always)]
    pub fn new(ticket: Ticket, peer: PeerId, label: Label, message: &[u8]) -> Self {
        let (tag, is_tagged) = if let Label::Tagged(tag) = label { (tag, true) } else { (Tag(0), false) };
        Self { ticket, peer, length: message.len() as u8, payload: Payload::new(message), tag, is_tagged }
    }

    #[inline(always)]
    pub fn label(&self) -> Label {
        if self.is_tagged { Label::Tagged(self.tag) } else { Label::Untagged }
    }
}

/// A queue of up to three tickets in one word, with their count in its top quarter.
#[derive(Clone, Copy, Default)]
pub(super) struct Sends(u64);

impl Sends {
    const MOST: u32 = 3;
    const COUNT_SHIFT: u32 = Self::MOST * u16::BITS;

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn is_full(self) -> bool {
        self.count() == Self::MOST
    }

    #[inline(always)]
    fn count(self) -> u32 {
        (self.0 >> Self::COUNT_SHIFT) as u32
    }

    #[inline(always)]
    pub fn push(&mut self, ticket: Ticket) {
        self.0 += 1 << Self::COUNT_SHIFT | u64::from(ticket.0) << (self.count() * u16::BITS);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Ticket> {
        let (left, tickets) = (self.count().checked_sub(1)?, self.0 & ((1 << Self::COUNT_SHIFT) - 1));
        self.0 = u64::from(left) << Self::COUNT_SHIFT | tickets >> u16::BITS;
        Some(Ticket(tickets as u16))
    }
}

/// The successes of short operations that share a line: some sends, and after them perhaps a receive.
#[derive(Clone, Copy, Default)]
pub(super) struct Successes {
    pub sends: Sends,
    pub received: Option<Received>,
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
