//! What an operation is given, and what it gives back when it ends.
#![allow(unsafe_code)]

use crate::{Failure, Label, PeerId};
use core::ops::DerefMut;

/// Bytes that an operation owns while it is in flight. The default is an empty buffer.
///
/// # Safety
/// A peer may copy to or from the bytes while the engine holds the value. So they must stay where they are when the
/// value moves, and stay valid for good if it is forgotten.
pub unsafe trait Buffer: DerefMut<Target = [u8]> + Default {}

// SAFETY: the bytes are elsewhere, and are borrowed for ever.
unsafe impl Buffer for &'static mut [u8] {}

/// A number of the caller's choice that tells completions apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(pub u64);

/// Which kind of operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// Whether it did all that was asked.
    pub result: Result<(), Failure>,
}

impl<B: Buffer> Completion<B> {
    /// The message, or why it is not all there.
    pub fn message(&self) -> Result<&[u8], Failure> {
        self.result.map(|()| &self.buffer[..self.length])
    }
}
