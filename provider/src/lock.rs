//! A lock that is not there when the program has promised to make one call at a time.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Whether the objects of a domain take locks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Locking(bool);

impl Locking {
    pub const ON: Self = Self(true);

    /// # Safety
    /// No two threads may be in [`Guarded::with`] on one value that was made with this.
    pub unsafe fn off() -> Self {
        Self(false)
    }
}

pub struct Guarded<T> {
    mutex: Option<Mutex<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value, by the mutex or by the promise of `Locking::off`.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub fn new(value: T, locking: Locking) -> Self {
        Self { mutex: locking.0.then(Mutex::default), value: value.into() }
    }

    /// `work` must not come back to this value. Nothing in the crate does: a queue or a counter enters contexts, and a
    /// context enters nothing.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _held = self.mutex.as_ref().map(lock);
        // SAFETY: as for `Sync`, and this thread is not here already.
        work(unsafe { &mut *self.value.get() })
    }
}

/// A panic has been reported by the call that it ended, and is no reason to fail every later one.
#[inline(never)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
