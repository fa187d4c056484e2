//! What an operation gives back when it ends.

use crate::{Buffer, Failure, Label, PeerId};

/// A number of the caller's choice that tells completions apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(pub u64);

/// Which kind of operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Direction {
    /// A send, which has got as far as its [`Level`](crate::Level) says.
    Send,
    /// A receive.
    Receive,
    /// A read from a peer's region.
    Read,
    /// A write to one.
    Write,
    /// An atomic operation on one.
    Atomic,
    /// A peer's write with completion data, all of which has landed. It has no token and no buffer.
    RemoteWrite,
}

impl Direction {
    /// The queue that its completions are in, for a program that reads the two apart.
    #[inline(always)]
    pub fn queue(self) -> Queue {
        if matches!(self, Self::Receive | Self::RemoteWrite) { Queue::Receive } else { Queue::Send }
    }
}

/// One half of the completions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// Those of sends, reads, writes and atomics.
    Send,
    /// Those of receives, and of peers' writes.
    Receive,
}

/// The end of one operation.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<B> {
    /// The token that the operation was given.
    pub token: Token,
    /// The buffer that it was given, at its full length.
    pub buffer: B,
    /// What kind of operation it was.
    pub direction: Direction,
    /// The peer that the message went to or came from. It is no valid id for a cancelled receive that named none.
    pub peer: PeerId,
    /// The message's tag, as sent.
    pub label: Label,
    /// The number that the sender gave the message, if any.
    pub data: Option<u64>,
    /// How many bytes of the buffer were sent or filled; zero if it failed, unless it was truncated.
    pub length: usize,
    /// It is a piece of a multi-receive, so more completions with this token will follow.
    pub has_more: bool,
    /// Whether it did all that was asked.
    pub result: Result<(), Failure>,
}

impl<B: Buffer> Completion<B> {
    /// The message, or why it is not all there. It is empty for a buffer with a layout, an inject and a peer's write,
    /// and means nothing for a page list.
    pub fn message(&self) -> Result<&[u8], Failure> {
        self.result.map(|()| self.buffer.get(..self.length).unwrap_or_default())
    }
}
