//! One epoll set over the listener and the sockets, so that any number of idle peers cost one system call.

use flitwire_core::link::Slot;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Result;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

/// Any more are found at the next look.
const MOST_EVENTS: usize = 64;
const CALLER: u64 = 1 << 63;
const LISTENER: u64 = u64::MAX;

/// What a socket is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Listener,
    /// A call or a stream.
    Peer(Slot),
    /// The caller with this serial number.
    Caller(u64),
}

impl Source {
    fn to_data(self) -> EventData {
        EventData::new_u64(match self {
            Self::Listener => LISTENER,
            Self::Peer(slot) => slot.0.into(),
            Self::Caller(serial) => CALLER | serial,
        })
    }

    fn from_data(data: EventData) -> Self {
        match data.u64() {
            LISTENER => Self::Listener,
            bits if bits & CALLER != 0 => Self::Caller(bits & !CALLER),
            slot => Self::Peer(Slot(slot as u32)),
        }
    }
}

/// Each socket holds one, so that it can leave the set when it is dropped.
#[derive(Clone)]
pub(super) struct Watcher(Arc<OwnedFd>);

impl Watcher {
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?)))
    }

    /// Each arrival is reported once, or a caller that there is no descriptor for would prevent all sleep.
    pub fn watch_listener(&self, listener: BorrowedFd) -> Result<()> {
        self.change(listener, Source::Listener, EventFlags::empty(), EventFlags::IN | EventFlags::ET)
    }

    /// Changes what is reported of `file`. One of which nothing is reported is not in the set.
    pub fn change(&self, file: BorrowedFd, source: Source, from: EventFlags, to: EventFlags) -> Result<()> {
        match (from.is_empty(), to.is_empty()) {
            (true, true) => Ok(()),
            (true, false) => epoll::add(self, file, source.to_data(), to),
            (false, false) => epoll::modify(self, file, source.to_data(), to),
            (false, true) => epoll::delete(self, file),
        }
    }

    /// Gives `take` what is ready, without waiting.
    pub fn look(&self, mut take: impl FnMut(Source, EventFlags)) {
        let mut room = [MaybeUninit::uninit(); MOST_EVENTS];
        if let Ok((events, _)) = epoll::wait(self, &mut room, Some(&Timespec::default())) {
            events.iter().for_each(|event| take(Source::from_data(event.data), event.flags));
        }
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
