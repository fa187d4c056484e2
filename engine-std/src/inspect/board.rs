//! The endpoint's side of its [board](super::format): plain loads and stores, with no system call.
#![allow(unsafe_code)]

use super::format::{ANSWER, Area, NAME, Word};
use flitwire_drivers::Unshared;
use flitwire_hugepages::SparseRegion;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::{io, slice};

/// A forked child has neither its mapping nor its file, so it has to be kept where a child cannot use or drop it.
pub(super) struct Board {
    region: SparseRegion,
    /// It is open only so that readers can find it.
    _file: Unshared<OwnedFd>,
}

impl Board {
    /// A board whose answers can be up to `most_room` long.
    pub fn new(most_room: usize) -> io::Result<Self> {
        let (file, region) = SparseRegion::create(NAME, ANSWER.start + most_room, ANSWER.start)?;
        Ok(Self { region, _file: Unshared::new(file) })
    }

    #[inline(always)]
    fn word(&self, word: Word) -> &AtomicU64 {
        // SAFETY: each word is aligned and in the part that is filled, and this process reaches it only through this.
        unsafe { self.region.as_ptr().add(word.offset()).cast().as_ref() }
    }

    #[inline(always)]
    pub fn read(&self, word: Word) -> u64 {
        self.word(word).load(Acquire)
    }

    /// Has `fill` write in up to `room` bytes of an area, and give how many it used.
    pub fn write(&mut self, area: &Area, room: usize, fill: impl FnOnce(&mut [u8]) -> usize) {
        let odd = self.read(area.serial) | 1;
        self.word(area.serial).store(odd, Relaxed);
        // Pairs with the reader's fence between the bytes and its second look at the serial number.
        fence(Release);
        let room = room.min(self.region.len() - area.start);
        // SAFETY: the bytes are inside the region and past the words. Readers do not write to them, and one that did
        // could change only the report, since nothing is read back.
        let length = fill(unsafe { slice::from_raw_parts_mut(self.region.as_ptr().add(area.start).as_ptr(), room) });
        self.word(area.length).store(length as u64, Relaxed);
        self.word(area.serial).store(odd.wrapping_add(1), Release);
    }
}
