//! What a send or an inject can ask for beyond the usual.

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

/// The options of a send. The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct SendOptions {
    pub(crate) data: Option<u64>,
    pub(crate) level: Level,
}

impl SendOptions {
    /// Gives the receiver this number in its completion, apart from the message.
    pub fn data(self, data: u64) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Completes the send only at this level.
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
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
}
