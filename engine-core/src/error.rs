//! Why a request was refused, and why an operation that was accepted failed.

use core::fmt;
use flitwire_pkt::frame::Reason;

/// Why a request was refused. Nothing was sent, posted or lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("the peer cannot take the message yet; poll and try again")]
    WouldBlock,
    #[error("{0}")]
    LimitReached(Limit),
    #[error("the peer was removed, or belongs to another endpoint")]
    UnknownPeer,
    #[error("the claimed message has already been received or discarded")]
    UnknownClaim,
    #[error("{0}")]
    Denied(Denial),
    #[error("a page list or a device's copy is still using the region; poll and try again")]
    RegionInUse,
    #[error("{0}")]
    Invalid(Mistake),
    #[error("no device of this endpoint can reach that address")]
    NoRoute,
    #[error("{0}")]
    PeerLost(Cause),
    #[error("the memory block is too small for these limits; `Arena::measure` gives the size")]
    BlockTooSmall,
    #[error("a limit is past the most that the tables can index")]
    InvalidLimits,
}

/// What is wrong with a request's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Mistake {
    #[error(
        "an atomic needs an update that suits its type, whole elements of at most {} bytes in all, and for a swap as many comparands as operands",
        crate::ATOMIC_LIMIT
    )]
    Atomic,
    #[error("an inject has no buffer to fetch into")]
    InjectedFetch,
    #[error("of the accesses to remote memory, only a write can carry completion data")]
    Data,
    #[error("a region and a multi-receive need a buffer that is in one piece")]
    Scattered,
    #[error("a buffer that can only be packed cannot take a receive, a read or an atomic that fetches")]
    SendOnly,
    #[error("an open region already has that key")]
    KeyTaken,
    #[error("a stride's blocks must not overlap, or reach past the end of its buffer")]
    Stride,
    #[error("a page list is whole entries in one piece, for a read or a write")]
    PageList,
    #[error("a multi-receive's longest message must be at least one byte, and fit its buffer")]
    MultiReceive,
    #[error("nothing is heard of a datagram once it has left, so it can complete only at the level `Reusable`")]
    DatagramLevel,
}

/// A limit that does not lift until the program acts, or its own operations end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Limit {
    #[error("the peer table is full; remove a peer or raise `max_peers`")]
    Peers,
    #[error("too many operations are pending; let some complete or raise `max_operations`")]
    Operations,
    #[error("an inject carries at most {} bytes; use `send`", crate::INJECT_LIMIT)]
    InjectSize,
    #[error("the datagram is longer than `datagram_limit` for that peer")]
    DatagramSize,
    #[error("the table of regions is full; deregister one or raise `max_operations`")]
    Regions,
}

/// Why a region cannot be used as was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Denial {
    #[error("no region has that key; it may have been closed")]
    Key,
    #[error("the range reaches past the end of the region")]
    Range,
    #[error("the region's rights do not allow that")]
    Rights,
}

/// Why a peer can no longer be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Cause {
    #[error("the peer closed its endpoint or removed this one")]
    Left,
    #[error("the peer is gone: its process ended, or nothing at its address knows this connection")]
    Gone,
    #[error("the peer did not answer within `peer_timeout`; if only long messages fail, check the path's MTU")]
    Silent,
    #[error(
        "the peer's host answers, but the path to it drops all longer packets; check the MTU of each link on the way"
    )]
    Path,
    #[error("the peer has no room for another peer; raise its `max_peers`")]
    Full,
    #[error("the peer runs a version of Flitwire that has no protocol in common with this one")]
    Version,
    #[error("the peer broke the protocol")]
    Protocol,
    #[error("the peer was removed")]
    Removed,
    #[error("the system refused the memory or descriptors for a connection (OS error {0})")]
    System(i32),
}

impl From<Reason> for Cause {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::CLOSED => Self::Left,
            Reason::FULL => Self::Full,
            Reason::VERSION => Self::Version,
            _ => Self::Gone,
        }
    }
}

/// Why an operation did not do all that was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The buffer holds the start of a message that did not fit.
    #[error("a message of {sent} bytes did not fit the receive's buffer")]
    Truncated {
        /// The length of the whole message.
        sent: usize,
    },
    /// The peer was lost first.
    #[error("{0}")]
    PeerLost(Cause),
    /// The receive was cancelled before a message matched it.
    #[error("the receive was cancelled")]
    Cancelled,
    /// The region's owner refused the access.
    #[error("{0}")]
    Denied(Denial),
    /// The message was too long for a datagram, and was not sent.
    #[error("{}", Limit::DatagramSize)]
    DatagramSize,
}

/// A refused request, with its buffer handed back.
pub struct Refused<B, E = Error> {
    /// Why it was refused.
    pub error: E,
    /// The buffer, untouched.
    pub buffer: B,
}

impl<B, E: fmt::Debug> fmt::Debug for Refused<B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Refused").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<B, E: fmt::Display> fmt::Display for Refused<B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B, E: core::error::Error> core::error::Error for Refused<B, E> {}
