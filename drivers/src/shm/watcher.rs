//! One epoll set over the listener and every peer's descriptors, so that a tick costs one system call.

use flitwire_core::link::Slot;
use rustix::event::{Timespec, epoll};
use rustix::io::Result;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Stands for the listener, where an event would name a peer.
pub(super) const LISTENER: Slot = Slot(u32::MAX);
/// Any more are found at the next tick.
const MOST_EVENTS: usize = 256;

/// An endpoint that is meeting a peer, or has no busy ring to delay, looks once in this many polls as well.
const POLLS_PER_LOOK: u32 = 256;

pub(super) struct Watcher {
    epoll: OwnedFd,
    polls: u32,
    /// Slots, since the kernel's events can hold pointers and would tie the endpoint to one thread.
    events: Vec<Slot>,
}

impl Watcher {
    pub fn new() -> Result<Self> {
        Ok(Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            polls: 0,
            events: Vec::with_capacity(MOST_EVENTS),
        })
    }

    /// Has `slot` reported whenever `file` is readable or closed.
    pub fn watch<F: AsFd>(&self, file: F, slot: Slot) -> Result<F> {
        epoll::add(&self.epoll, &file, epoll::EventData::new_u64(slot.0.into()), epoll::EventFlags::IN)?;
        Ok(file)
    }

    /// Closing is not enough while a peer or a forked child has the same file open.
    pub fn forget(&self, file: BorrowedFd) {
        _ = epoll::delete(&self.epoll, file);
    }

    /// Counts such a poll.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.polls.is_multiple_of(POLLS_PER_LOOK)
    }

    /// Looks, without waiting, for events that [`next`](Self::next) then gives.
    pub fn look(&mut self) {
        let mut room = [MaybeUninit::uninit(); MOST_EVENTS];
        if let Ok((events, _)) = epoll::wait(&self.epoll, &mut room, Some(&Timespec::default())) {
            self.events.extend(events.iter().map(|event| Slot(event.data.u64() as u32)));
        }
    }

    pub fn next(&mut self) -> Option<Slot> {
        self.events.pop()
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
