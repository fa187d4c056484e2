//! What an operation can ask for beyond the usual.

use crate::link::Portion;
use crate::transfer::Report;

/// What an endpoint promises for the messages that it sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Service {
    /// Each arrives once and in order, at any length.
    #[default]
    Reliable,
    /// Each is one frame, which may be lost, repeated or overtaken.
    Datagrams,
}

/// How far a message has got when its send completes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    /// The buffer can be used again.
    #[default]
    Reusable,
    /// The peer's endpoint has the whole message, so it can be received whatever becomes of the sender.
    Received,
    /// A receive has matched it: a synchronous send.
    Matched,
    /// It is in the buffer of the receive that matched it.
    Placed,
}

impl Level {
    /// Whether the message has to wait at its sender for a receive.
    pub(crate) fn awaits_match(self) -> bool {
        matches!(self, Self::Matched | Self::Placed)
    }

    /// Whether the peer has to say that the last byte has come.
    pub(crate) fn awaits_receipt(self) -> bool {
        matches!(self, Self::Received | Self::Placed)
    }
}

/// The options of a send, a read, a write or an atomic. The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct SendOptions {
    pub(crate) data: Option<u64>,
    pub(crate) level: Level,
    pub(crate) is_silent: bool,
}

impl SendOptions {
    /// Gives the receiver this number in its completion, apart from the message.
    pub fn data(self, data: u64) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Completes a send only at this level. An access always completes once it has been carried out.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Gives a completion only if the operation fails. Otherwise it is only counted, and its buffer is dropped.
    pub fn silent(self) -> Self {
        Self { is_silent: true, ..self }
    }

    /// Whether it is [`silent`](Self::silent).
    #[inline]
    pub fn is_silent(self) -> bool {
        self.is_silent
    }

    /// Undoes [`silent`](Self::silent).
    pub fn aloud(self) -> Self {
        Self { is_silent: false, ..self }
    }

    /// Whether the express path can follow them.
    #[inline(always)]
    pub(crate) fn is_express(self) -> bool {
        self.level == Level::Reusable && !self.is_silent
    }

    #[inline(always)]
    pub(crate) fn report(self) -> Report {
        Report::unless(self.is_silent)
    }
}

/// The options of a receive. The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ReceiveOptions {
    pub(crate) longest: Option<usize>,
    pub(crate) is_silent: bool,
}

impl ReceiveOptions {
    /// Makes it a multi-receive, which takes one message after another until fewer than `longest` bytes are left.
    pub fn many(self, longest: usize) -> Self {
        Self { longest: Some(longest), ..self }
    }

    /// Gives a completion only if the receive fails. Otherwise it is only counted, and its buffer is dropped.
    pub fn silent(self) -> Self {
        Self { is_silent: true, ..self }
    }

    /// Whether it is [`silent`](Self::silent).
    #[inline]
    pub fn is_silent(self) -> bool {
        self.is_silent
    }

    /// Undoes [`silent`](Self::silent).
    pub fn aloud(self) -> Self {
        Self { is_silent: false, ..self }
    }
}

/// The options of an inject. The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct InjectOptions {
    pub(crate) data: Option<u64>,
    pub(crate) has_more: bool,
}

impl InjectOptions {
    /// Gives the receiver this number in its completion, apart from the message.
    pub fn data(self, data: u64) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Says that more will follow, so that they can travel together. The message may then wait until the next poll,
    /// or the next inject to that peer without this option.
    pub fn more(self) -> Self {
        Self { has_more: true, ..self }
    }

    pub(crate) fn portion(self) -> Portion {
        if self.has_more { Portion::Deferred } else { Portion::Whole }
    }
}
