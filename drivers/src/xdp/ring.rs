//! The rings that an AF_XDP socket shares with the kernel, each with one producer and one consumer.
#![allow(unsafe_code)]

use rustix::io::Result;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::net::xdp::{XdpRingFlags, XdpRingOffset};
use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use volatile::VolatilePtr;

/// One side's view of a ring of `SIZE` entries.
pub(super) struct Ring<T, const SIZE: u32> {
    /// The next entry that this side writes or reads. Positions wrap.
    position: u32,
    entries: NonNull<T>,
    producer: NonNull<AtomicU32>,
    consumer: NonNull<AtomicU32>,
    flags: NonNull<AtomicU32>,
    mapping: (*mut c_void, usize),
}

// SAFETY: the mapping belongs to the process, and this is the only handle on it.
unsafe impl<T: Send, const SIZE: u32> Send for Ring<T, SIZE> {}

impl<T, const SIZE: u32> Ring<T, SIZE> {
    /// Maps the ring that `socket` has at `page_offset`.
    ///
    /// # Safety
    /// It has `SIZE` entries, each a valid `T`, and `layout` is what the kernel gave for it.
    pub unsafe fn map(socket: BorrowedFd, page_offset: u64, layout: XdpRingOffset) -> Result<Self> {
        const { assert!(SIZE.is_power_of_two()) };
        let flags = layout.flags.ok_or(rustix::io::Errno::OPNOTSUPP)?;
        let length = layout.desc as usize + SIZE as usize * size_of::<T>();
        let (access, sharing) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::POPULATE);
        // SAFETY: without MAP_FIXED the kernel replaces no existing mapping.
        let start = unsafe { mm::mmap(ptr::null_mut(), length, access, sharing, socket, page_offset) }?;
        // SAFETY: it changes only what a child gets. There the mapping would keep the socket open.
        _ = unsafe { mm::madvise(start, length, mm::Advice::LinuxDontFork) };
        // SAFETY: the kernel's offsets lie within the mapping, which is not at zero.
        let at = |offset: u64| unsafe { NonNull::new_unchecked(start.byte_add(offset as usize)) };
        Ok(Self {
            position: 0,
            entries: at(layout.desc).cast(),
            producer: at(layout.producer).cast(),
            consumer: at(layout.consumer).cast(),
            flags: at(flags).cast(),
            mapping: (start, length),
        })
    }

    #[inline(always)]
    fn word(&self, word: NonNull<AtomicU32>) -> &AtomicU32 {
        // SAFETY: it is one of the three aligned words in this mapping, which the kernel reads and writes whole.
        unsafe { word.as_ref() }
    }

    #[inline(always)]
    fn next_entry(&mut self) -> VolatilePtr<'_, T> {
        let index = self.position % SIZE;
        self.position = self.position.wrapping_add(1);
        // SAFETY: the index is within the ring, and an entry is valid whatever its bits.
        unsafe { VolatilePtr::new(self.entries.add(index as usize)) }
    }
}

impl<T, const SIZE: u32> Drop for Ring<T, SIZE> {
    fn drop(&mut self) {
        // SAFETY: this is the range that `mmap` returned, and no borrow outlives `self`.
        _ = unsafe { mm::munmap(self.mapping.0, self.mapping.1) };
    }
}

/// A ring that the kernel reads. It has an entry for every chunk that can be in it, so it is never full.
pub(super) struct Producer<T, const SIZE: u32>(pub Ring<T, SIZE>);

impl<T: Copy, const SIZE: u32> Producer<T, SIZE> {
    #[inline(always)]
    pub fn push(&mut self, entry: T) {
        self.0.next_entry().write(entry);
    }

    /// Gives the kernel the entries pushed so far, and their chunks. It pairs with the kernel's acquiring load.
    #[inline(always)]
    pub fn publish(&mut self) {
        self.0.word(self.0.producer).store(self.0.position, Release);
    }

    /// How many entries have ever been pushed.
    pub fn pushed(&self) -> u32 {
        self.0.position
    }

    pub fn has_unread(&self) -> bool {
        self.0.word(self.0.consumer).load(Relaxed) != self.0.position
    }

    /// Whether the kernel has said that it will not look at the ring until it is told to.
    #[inline(always)]
    pub fn is_asleep(&self) -> bool {
        self.0.word(self.0.flags).load(Relaxed) & XdpRingFlags::XDP_RING_NEED_WAKEUP.bits() != 0
    }

    /// The same, but sure to catch a driver that took its last look just before [`publish`](Self::publish).
    #[inline(always)]
    pub fn may_miss_entries(&self) -> bool {
        self.is_asleep() || {
            fence(SeqCst);
            self.is_asleep()
        }
    }
}

/// A ring that the kernel writes.
pub(super) struct Consumer<T, const SIZE: u32>(pub Ring<T, SIZE>);

impl<T: Copy, const SIZE: u32> Consumer<T, SIZE> {
    /// How many entries the kernel has ever written. It pairs with the kernel's releasing store.
    #[inline(always)]
    pub fn produced(&self) -> u32 {
        self.0.word(self.0.producer).load(Acquire)
    }

    /// How many have ever been popped.
    #[inline(always)]
    pub fn popped(&self) -> u32 {
        self.0.position
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.produced() == self.popped()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let entry = self.0.next_entry().read();
        self.0.word(self.0.consumer).store(self.0.position, Release);
        Some(entry)
    }
}
