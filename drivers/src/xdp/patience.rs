//! Waits out the kernel, which frees a closed socket's queue and locked memory a little after the close.

use std::thread;
use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_secs(2);
const PACE: Duration = Duration::from_millis(2);

/// Repeats `attempt` for as long as its error `may_pass`, within reason.
pub(super) fn retry<T, E>(mut attempt: impl FnMut() -> Result<T, E>, may_pass: impl Fn(&E) -> bool) -> Result<T, E> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if may_pass(&error) && start.elapsed() < LONGEST => thread::sleep(PACE),
            outcome => return outcome,
        }
    }
}
