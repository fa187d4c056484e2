//! One epoll set over the listener and every peer's descriptors, so that a tick costs one system call.

use flitwire_core::link::Slot;
use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::io::Result;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Stands for the listener, where an event would name a peer.
pub(super) const LISTENER: Slot = Slot(u32::MAX);

pub(super) struct Watcher {
    epoll: OwnedFd,
    events: Vec<epoll::Event>,
}

impl Watcher {
    pub fn new() -> Result<Self> {
        Ok(Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, events: Vec::with_capacity(256) })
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

    /// Looks, without waiting, for events that [`next`](Self::next) then gives.
    pub fn look(&mut self) {
        _ = epoll::wait(&self.epoll, spare_capacity(&mut self.events), Some(&Timespec::default()));
    }

    pub fn next(&mut self) -> Option<Slot> {
        self.events.pop().map(|event| Slot(event.data.u64() as u32))
    }
}
