//! What a byte stream carries besides the engine's records. Each has a record's head, and a kind from 128 up.

use crate::frame::Reason;
use crate::record::{Head, Kind};

/// The longest body of a record on a stream. A longer one follows its head as spans.
pub const LONGEST_BODY: usize = 4096;
/// The longest body of the first thing that either side says.
pub const LONGEST_OPENING: usize = 256;

/// The `argument` bytes after this head are the body of a `MORE`.
pub const SPAN: Kind = Kind(128);
/// Opens a connection. The body is a greeting.
pub const HELLO: Kind = Kind(129);
/// Answers `HELLO` with a greeting.
pub const WELCOME: Kind = Kind(130);
/// Refuses or ends a connection. `argument` is a [`Reason`].
pub const RESET: Kind = Kind(131);
/// Asks a listener for its address. The body is an introduction.
pub const LOOKUP: Kind = Kind(132);
/// Answers `LOOKUP` with an introduction.
pub const FOUND: Kind = Kind(133);
/// The sender is waiting for the transport's acknowledgement, so it should not be delayed.
pub const HURRY: Kind = Kind(134);
/// Refuses a `HELLO` that may be a replay. The body is an introduction, whose nonce is the attempt to exceed.
pub const STALE: Kind = Kind(135);

/// Whether records of this kind are the engine's. A stream has no padding.
#[inline(always)]
pub fn is_for_engine(kind: Kind) -> bool {
    (1..SPAN.0).contains(&kind.0)
}

/// The head at the start of `bytes`, whether or not its body has come.
#[inline(always)]
pub fn head_of(bytes: &[u8]) -> Option<Head> {
    let (fields, rest) = bytes.split_first_chunk()?;
    Some(Head::from_words([u64::from_le_bytes(*fields), u64::from_le_bytes(*rest.first_chunk()?)]))
}

/// The head of a `RESET`.
pub fn reset(reason: Reason) -> Head {
    Head::new(RESET, reason.0.into(), 0)
}

/// The reason that a `RESET` gives.
pub fn reason(reset: Head) -> Reason {
    reset.argument().try_into().map_or(Reason::UNKNOWN, Reason)
}
