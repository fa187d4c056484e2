//! Counts this process's forks. On an old kernel, one can part the parent from pages that it has registered.

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

static FORKS: AtomicU64 = AtomicU64::new(0);

extern "C" fn count() {
    FORKS.fetch_add(1, SeqCst);
}

/// A number that changes at each fork after its first call.
pub fn forks() -> u64 {
    static WATCH: Once = Once::new();
    // SAFETY: the handler only adds to an atomic.
    WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, Some(count), None) });
    FORKS.load(SeqCst)
}
