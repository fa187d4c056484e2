//! One word that an endpoint polls in place of all its quiet rings, and that any peer can set. It also tells that peer
//! whether the endpoint is asleep.
#![allow(unsafe_code)]

use flitwire_core::sync::AtomicU32;
use flitwire_hugepages::{MappedRegion, Policy, SharedRegion};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

const SILENT: u32 = 0;
const RUNG: u32 = 1;
const ASLEEP: u32 = 2;

pub(super) struct Doorbell(SharedRegion);

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        SharedRegion::create(size_of::<AtomicU32>(), Policy::Off).map(Self)
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.fd()
    }

    #[inline(always)]
    fn word(&self) -> &AtomicU32 {
        // SAFETY: the region starts on a page and is not empty, lives as long as `self`, and is only ever used as this atomic.
        unsafe { AtomicU32::from_ptr(self.0.as_ptr().as_ptr().cast()) }
    }

    /// Whether it has rung since the last call. It also says that the endpoint is awake.
    #[inline(always)]
    pub fn has_rung(&self) -> bool {
        // Pairs with `ring`, so that the record which was rung for is seen.
        self.word().load(Relaxed) != SILENT && self.word().swap(SILENT, AcqRel) == RUNG
    }

    /// Has the next peer that rings wake the endpoint, and gives whether one has rung already.
    pub fn fall_asleep(&self) -> bool {
        self.word().swap(ASLEEP, AcqRel) == RUNG
    }
}

pub(super) struct PeerDoorbell(MappedRegion);

impl PeerDoorbell {
    pub fn open(file: OwnedFd) -> io::Result<Self> {
        MappedRegion::open(file).map(Self)
    }

    /// Gives whether the peer is asleep, in which case it is for this side to wake it.
    pub fn ring(&self) -> bool {
        // SAFETY: a mapping starts on a page, covers at least one of a file that cannot shrink, and lives as long as
        // `self`. This process uses it only as this atomic, for which any bits are valid.
        unsafe { AtomicU32::from_ptr(self.0.as_ptr().as_ptr().cast()) }.swap(RUNG, AcqRel) == ASLEEP
    }
}
