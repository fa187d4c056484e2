//! A peer's region that is mapped here, and the word by which its owner closes it.

use crate::{Denial, Rights};
use core::sync::atomic::Ordering::{Release, SeqCst};
use core::sync::atomic::{AtomicU32, fence};

const STATES: [Option<Rights>; 4] = [None, Some(Rights::Read), Some(Rights::Write), Some(Rights::ReadWrite)];

/// Says, in shared memory, what peers may do to a region. All zero is closed.
#[repr(transparent)]
pub struct Gate(AtomicU32);

impl Gate {
    /// For the owner.
    pub fn open(&self, rights: Rights) {
        self.0.store(rights as u32 + 1, Release);
    }

    /// For the owner. After this it sees every write that a peer reports as done. Others may still land, so the memory
    /// must never be used for anything else.
    pub fn close(&self) {
        self.0.store(0, Release);
        // Pairs with the fence in `Window::confirm`.
        fence(SeqCst);
    }
}

/// A peer's region. Others change its bytes at any time, so they are only copied, or updated by atomic instructions.
pub struct Window<'a> {
    /// All of the region.
    pub bytes: &'a mut [u8],
    /// Its owner's word.
    pub gate: &'a Gate,
}

impl Window<'_> {
    /// An error once the region is closed.
    #[inline(always)]
    pub(crate) fn rights(&self) -> Result<Rights, Denial> {
        STATES[self.gate.0.load(SeqCst) as usize % STATES.len()].ok_or(Denial::Key)
    }

    /// Succeeds only if the owner is sure to see what has just been written.
    #[inline(always)]
    pub(crate) fn confirm(&self) -> Result<(), Denial> {
        fence(SeqCst);
        self.rights().map(drop)
    }
}
