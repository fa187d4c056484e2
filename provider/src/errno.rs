//! The engine's errors as libfabric's numbers. A number says little, so the words go to the log.

use crate::abi::log;
use flitwire::{Cause, Denial, Error, Limit, Refused};
use flitwire_fabric_sys::{FI_EOPBADSTATE, FI_EOTHER, FI_ETRUNC};
use libc::*;
use std::fmt::Display;
use std::io::{self, ErrorKind};

/// A positive `FI_E...`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub type Result<T = ()> = std::result::Result<T, Errno>;

pub const AGAIN: Errno = Errno(EAGAIN);
pub const NOT_IMPLEMENTED: Errno = Errno(ENOSYS);

/// Refuses a call, and logs why.
#[cold]
pub fn refusal(number: c_int, reason: impl Display) -> Errno {
    log::warn(reason);
    Errno(number)
}

#[cold]
pub fn invalid(reason: impl Display) -> Errno {
    refusal(EINVAL, reason)
}

pub fn number_of(error: &Error) -> c_int {
    match error {
        Error::WouldBlock | Error::LimitReached(Limit::Operations) => EAGAIN,
        Error::LimitReached(Limit::InjectSize | Limit::DatagramSize) => EMSGSIZE,
        Error::LimitReached(_) => ENOSPC,
        Error::UnknownPeer | Error::UnknownClaim | Error::Invalid(_) => EINVAL,
        Error::Denied(Denial::Key) => EKEYREJECTED,
        Error::Denied(_) => EACCES,
        Error::Cancelled | Error::PeerLost(Cause::Removed) => ECANCELED,
        Error::PeerLost(Cause::Silent) | Error::TimedOut => ETIMEDOUT,
        Error::PeerLost(Cause::Full | Cause::Version) => ECONNREFUSED,
        Error::PeerLost(Cause::Path) => EHOSTUNREACH,
        Error::Forked => FI_EOPBADSTATE,
        Error::PeerLost(Cause::System(number)) => *number,
        Error::PeerLost(_) => ECONNRESET,
        Error::Truncated { .. } => FI_ETRUNC,
        Error::NoRoute(_) => EHOSTUNREACH,
        Error::System(error) => match error.kind() {
            ErrorKind::AddrInUse => EADDRINUSE,
            ErrorKind::AddrNotAvailable => EADDRNOTAVAIL,
            ErrorKind::OutOfMemory => ENOMEM,
            ErrorKind::PermissionDenied => EACCES,
            _ => error.raw_os_error().unwrap_or(EIO),
        },
        _ => FI_EOTHER,
    }
}

impl From<Error> for Errno {
    #[cold]
    fn from(error: Error) -> Self {
        match number_of(&error) {
            EAGAIN => AGAIN,
            number => refusal(number, error),
        }
    }
}

impl From<Refused> for Errno {
    #[cold]
    fn from(refused: Refused) -> Self {
        refused.error.into()
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Error::System(error).into()
    }
}

impl From<rustix::io::Errno> for Errno {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}
