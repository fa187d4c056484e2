//! Everything that can go wrong, in words that say what to do about it.

use crate::{Buffer, Cause, Endpoint, Failure, Limit};
use flitwire_core as core;
use std::io;
use std::sync::{Mutex, PoisonError};

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no room or credit just now. Polling both sides clears it, once the peer is receiving.
    #[error("{}", core::Error::WouldBlock)]
    WouldBlock,
    /// A table is full, or a message too long for an inject or a datagram. Polling alone does not clear it.
    #[error("{0}")]
    LimitReached(Limit),
    /// The peer's id is not valid here.
    #[error("{}", core::Error::UnknownPeer)]
    UnknownPeer,
    /// The claim has been used.
    #[error("{}", core::Error::UnknownClaim)]
    UnknownClaim,
    /// A region cannot be used as was asked.
    #[error("{0}")]
    Denied(crate::Denial),
    /// A receive was cancelled.
    #[error("{}", Failure::Cancelled)]
    Cancelled,
    /// The peer can no longer be reached.
    #[error("{0}")]
    PeerLost(Cause),
    /// A message did not fit its receive.
    #[error("{}", Failure::Truncated { sent: *.sent })]
    Truncated {
        /// The length of the whole message.
        sent: usize,
    },
    /// The time allowed has passed.
    #[error("the time allowed has passed")]
    TimedOut,
    /// A [`Waker`](crate::Waker) ended the wait.
    #[error("another thread ended the wait")]
    Woken,
    /// A counter that was waited for has errors.
    #[error("{} of the counted operations failed; their completions say why", .0.errors)]
    Counted(crate::Count),
    /// The region cannot be closed yet.
    #[error("{}", core::Error::RegionInUse)]
    RegionInUse,
    /// The poll thread has stopped, or the async endpoint has closed.
    #[error("the poll thread has stopped, or the async endpoint has closed")]
    Stopped,
    /// The endpoint was opened by a process that this one was forked from.
    #[error("the endpoint belongs to the process that opened it; a forked child has to open its own")]
    Forked,
    /// There is no way from this endpoint to that address; the text says why.
    #[error("{0}")]
    NoRoute(Box<str>),
    /// A setting or an argument is not valid; the text names it.
    #[error("{0}")]
    Invalid(Box<str>),
    /// The system refused something; the text says what.
    #[error(transparent)]
    System(io::Error),
}

impl Error {
    pub(crate) fn invalid(name: &str, value: &str, reason: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{name} is {value:?}: {reason}").into())
    }

    /// For `map_err`: says what was being done when the system refused.
    pub(crate) fn cannot(action: impl std::fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::System(io::Error::new(error.kind(), format!("cannot {action}: {error}")))
    }
}

/// The copy of a system's error keeps its kind and its text.
impl Clone for Error {
    fn clone(&self) -> Self {
        match self {
            Self::WouldBlock => Self::WouldBlock,
            Self::LimitReached(limit) => Self::LimitReached(*limit),
            Self::UnknownPeer => Self::UnknownPeer,
            Self::UnknownClaim => Self::UnknownClaim,
            Self::Denied(denial) => Self::Denied(*denial),
            Self::Cancelled => Self::Cancelled,
            Self::PeerLost(cause) => Self::PeerLost(*cause),
            Self::Truncated { sent } => Self::Truncated { sent: *sent },
            Self::TimedOut => Self::TimedOut,
            Self::Woken => Self::Woken,
            Self::Counted(count) => Self::Counted(*count),
            Self::RegionInUse => Self::RegionInUse,
            Self::Stopped => Self::Stopped,
            Self::Forked => Self::Forked,
            Self::NoRoute(text) => Self::NoRoute(text.clone()),
            Self::Invalid(text) => Self::Invalid(text.clone()),
            Self::System(error) => Self::System(io::Error::new(error.kind(), error.to_string())),
        }
    }
}

impl From<core::Error> for Error {
    #[inline]
    fn from(error: core::Error) -> Self {
        match error {
            core::Error::WouldBlock => Self::WouldBlock,
            core::Error::LimitReached(limit) => Self::LimitReached(limit),
            core::Error::UnknownPeer => Self::UnknownPeer,
            core::Error::UnknownClaim => Self::UnknownClaim,
            core::Error::PeerLost(cause) => Self::PeerLost(cause),
            core::Error::NoRoute => Self::NoRoute(NO_COMMON_DEVICE.into()),
            core::Error::Denied(denial) => Self::Denied(denial),
            core::Error::RegionInUse => Self::RegionInUse,
            core::Error::Invalid(_) | core::Error::BlockTooSmall | core::Error::InvalidLimits => {
                Self::Invalid(error.to_string().into())
            }
        }
    }
}

const NO_COMMON_DEVICE: &str = "the two endpoints have no device in common: `local` needs both on one host, in one \
    network namespace and of one user, and `remote` has to be the same kind of network at both";

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Truncated { sent } => Self::Truncated { sent },
            Failure::Denied(denial) => Self::Denied(denial),
            Failure::DatagramSize => Self::LimitReached(Limit::DatagramSize),
            Failure::Cancelled => Self::Cancelled,
            Failure::PeerLost(cause) => Self::PeerLost(cause),
        }
    }
}

impl From<crate::AddressError> for Error {
    fn from(error: crate::AddressError) -> Self {
        Self::Invalid(error.to_string().into())
    }
}

/// An operation that was not accepted, with its buffer handed back.
pub type Refused = core::Refused<Buffer, Error>;

#[inline(always)]
pub(crate) fn refused(refused: core::Refused<Buffer>) -> Refused {
    Refused { error: refused.error.into(), buffer: refused.buffer }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.error
    }
}

/// An endpoint that could not be given to a poll thread or a runtime, handed back as it was.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct NotStarted {
    /// Why not.
    pub error: Error,
    /// It is never locked. An endpoint is not `Sync`, and `?` cannot box an error that is not, as `anyhow` does.
    endpoint: Box<Mutex<Endpoint>>,
}

impl NotStarted {
    pub(crate) fn new(error: Error, endpoint: Endpoint) -> Self {
        Self { error, endpoint: Box::new(Mutex::new(endpoint)) }
    }

    /// The endpoint.
    pub fn into_endpoint(self) -> Endpoint {
        self.endpoint.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<NotStarted> for Error {
    fn from(not_started: NotStarted) -> Self {
        not_started.error
    }
}
