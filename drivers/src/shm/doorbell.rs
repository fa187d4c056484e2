//! One word that an endpoint polls in place of all its quiet rings, and that any peer can set.
#![allow(unsafe_code)]

use flitwire_hugepages::{MappedRegion, Policy, SharedRegion};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(super) struct Doorbell(SharedRegion);

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        SharedRegion::create(size_of::<AtomicU32>(), Policy::Off).map(Self)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.fd()
    }

    /// Whether it has rung since the last call.
    #[inline(always)]
    pub fn has_rung(&self) -> bool {
        // SAFETY: the region is at least a page, lives as long as `self`, and is only ever used as this atomic.
        let word = unsafe { AtomicU32::from_ptr(self.0.as_ptr().as_ptr().cast()) };
        // Pairs with `ring`, so that the record which was rung for is seen.
        word.load(Relaxed) != 0 && word.swap(0, Acquire) != 0
    }
}

pub(super) struct PeerDoorbell(MappedRegion);

impl PeerDoorbell {
    pub fn open(file: OwnedFd) -> io::Result<Self> {
        MappedRegion::open(file).map(Self)
    }

    pub fn ring(&self) {
        // SAFETY: a mapping is at least a page, lives as long as `self`, and is only ever used as this atomic.
        unsafe { AtomicU32::from_ptr(self.0.as_ptr().as_ptr().cast()) }.fetch_or(1, Release);
    }
}
