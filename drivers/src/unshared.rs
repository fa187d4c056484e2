//! Sockets that a forked child does not keep. Its copy would go on answering for a parent that has been killed.
//!
//! Linux has no flag for that, so a handler in the child puts something harmless under each number.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A bit for each descriptor below the usual `fs.nr_open`. The child of a threaded program could take no lock.
static MARKS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
/// How many of those words have ever been used.
static EXTENT: AtomicUsize = AtomicUsize::new(0);

/// A descriptor that a forked child does not keep.
pub struct Unshared<S: AsFd>(S);

fn mark_of(socket: &impl AsFd) -> (usize, u64) {
    let number = socket.as_fd().as_raw_fd() as usize;
    (number / 64, 1 << (number % 64))
}

impl<S: AsFd> Unshared<S> {
    /// Has it taken from every child that is forked from now on.
    pub fn new(socket: S) -> Self {
        static WATCH: Once = Once::new();
        // SAFETY: the handler uses only atomics and system calls.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(let_go)) });
        let (index, bit) = mark_of(&socket);
        if let Some(word) = MARKS.get(index) {
            EXTENT.fetch_max(index + 1, SeqCst);
            word.fetch_or(bit, SeqCst);
        }
        Self(socket)
    }
}

impl<S: AsFd> Drop for Unshared<S> {
    fn drop(&mut self) {
        let (index, bit) = mark_of(&self.0);
        if let Some(word) = MARKS.get(index) {
            word.fetch_and(!bit, SeqCst);
        }
    }
}

impl<S: AsFd> Deref for Unshared<S> {
    type Target = S;

    #[inline(always)]
    fn deref(&self) -> &S {
        &self.0
    }
}

impl<S: AsFd> AsFd for Unshared<S> {
    #[inline(always)]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Runs in the child. The numbers stay taken, since the child's copies of their owners may yet close them.
extern "C" fn let_go() {
    let mut stand_in: Option<RawFd> = None;
    for (index, word) in MARKS[..EXTENT.load(SeqCst)].iter().enumerate() {
        let marks = word.swap(0, SeqCst);
        for number in (0..64).filter(|bit| marks >> bit & 1 == 1).map(|bit| index as RawFd * 64 + bit) {
            // SAFETY: these calls take no pointer, and an `Unshared` owns each number that they close. Closing the first
            // leaves room for the stand-in in a process that has no descriptor to spare.
            unsafe {
                let source = stand_in.unwrap_or_else(|| {
                    libc::close(number);
                    libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)
                });
                if libc::dup3(source, number, libc::O_CLOEXEC) == number && stand_in.is_none() {
                    libc::close(source);
                }
            }
            stand_in.get_or_insert(number);
        }
    }
}
