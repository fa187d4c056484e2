//! What threads hand work and wake-ups over by. With `--cfg loom` it is what a model checker follows.

#[cfg(not(loom))]
pub(crate) use {
    crate::sharing::lock,
    std::cell::UnsafeCell,
    std::sync::{Arc, Mutex, atomic},
};

#[cfg(loom)]
pub(crate) use loom::sync::{Arc, Mutex, atomic};

#[cfg(loom)]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> loom::sync::MutexGuard<'_, T> {
    mutex.lock().expect("a model ends at its first panic")
}

/// Each [`get`](Self::get) counts as a write at that moment.
#[cfg(loom)]
pub(crate) struct UnsafeCell<T>(loom::cell::UnsafeCell<T>);

#[cfg(loom)]
impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(loom::cell::UnsafeCell::new(value))
    }

    pub fn get(&self) -> *mut T {
        self.0.with_mut(|value| value)
    }
}
