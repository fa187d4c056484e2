//! What it takes for many users to share one endpoint, whether they are threads or tasks.

mod notices;
mod outcome;
mod report;
mod routes;

pub(crate) use notices::Notices;
pub use outcome::Outcome;
pub(crate) use outcome::Subject;
pub(crate) use routes::Routes;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in one user's code must not lock the others out.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
