//! Tells a forked child that a value is its parent's, with no handler and no system call.
#![allow(unsafe_code)]

use crate::Error;
use flitwire_hugepages::Reservation;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{ops, process};

/// A whole number of pages on any machine. Only the last of them is ever touched.
const WIPED: usize = 64 << 10;

/// What the kernel leaves of the mark in a child.
const INHERITED: u8 = 0;
const RAISED: u8 = 1;
const LOWERED: u8 = 2;

/// The mark lies just before the value, so reading it takes no pointer of its own.
#[repr(C)]
struct Home<T> {
    _rest_of_wiped: [MaybeUninit<u8>; WIPED - 1],
    mark: AtomicU8,
    value: T,
}

/// A box whose value a forked child can read, but can neither change nor drop.
pub(crate) struct Marked<T> {
    home: NonNull<Home<T>>,
    _memory: Reservation,
    /// Linux before 4.14 does not wipe the mark. This keeps a child's drop harmless there too.
    process: u32,
}

// SAFETY: it owns its value as a `Box` does, and the mark is atomic.
unsafe impl<T: Send> Send for Marked<T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Marked<T> {}

impl<T> Marked<T> {
    pub fn new(value: T) -> Result<Self, Error> {
        const { assert!(align_of::<T>() <= 4096) };
        let memory = Reservation::with_wiped_start(size_of::<Home<T>>(), WIPED);
        let memory = memory.map_err(Error::cannot("map the page that shows a fork"))?;
        let home = memory.as_ptr().cast::<Home<T>>();
        // SAFETY: the reservation is new, page-aligned and as long as a `Home`.
        unsafe {
            (&raw mut (*home.as_ptr()).mark).write(AtomicU8::new(RAISED));
            (&raw mut (*home.as_ptr()).value).write(value);
        }
        Ok(Self { home, _memory: memory, process: process::id() })
    }

    #[inline(always)]
    fn mark(&self) -> &AtomicU8 {
        // SAFETY: the home lasts as long as `self`, and no `&mut` ever covers the mark.
        unsafe { &(*self.home.as_ptr()).mark }
    }

    /// [`Error::Forked`] in a child.
    #[inline(always)]
    pub fn check(&self) -> Result<(), Error> {
        if self.mark().load(Relaxed) == INHERITED { Err(forked()) } else { Ok(()) }
    }

    /// The same question, for a drop. It takes a system call.
    pub fn is_inherited(&self) -> bool {
        self.check().is_err() || self.process != process::id()
    }

    /// The value, except in a child.
    #[inline(always)]
    pub fn own(&mut self) -> Result<&mut T, Error> {
        self.check()?;
        // SAFETY: `new` wrote the value, and `&mut self` excludes every other borrow of it.
        Ok(unsafe { &mut (*self.home.as_ptr()).value })
    }

    /// False in a child, and after [`lower`](Self::lower): one load can stand for a fork and for a flag of the owner's.
    #[inline(always)]
    pub fn is_raised(&self) -> bool {
        self.mark().load(Relaxed) == RAISED
    }

    pub fn lower(&self) {
        _ = self.mark().compare_exchange(RAISED, LOWERED, Relaxed, Relaxed);
    }
}

/// Keeps the refusal out of its callers' fast paths.
#[cold]
#[inline]
fn forked() -> Error {
    Error::Forked
}

impl<T> ops::Deref for Marked<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `new` wrote the value, and it lies past what a fork wipes.
        unsafe { &(*self.home.as_ptr()).value }
    }
}

impl<T> Drop for Marked<T> {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: the value is not used again, and its memory is unmapped only after this.
            unsafe { (&raw mut (*self.home.as_ptr()).value).drop_in_place() };
        }
    }
}
