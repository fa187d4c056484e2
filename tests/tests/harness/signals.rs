//! Signal handlers, and a timer that keeps interrupting a thread.
#![allow(unsafe_code)]

use nix::sys::signal::{SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::gettid;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// How many times a thread has been [pestered](pester).
pub static SIGNALS: AtomicU64 = AtomicU64::new(0);

fn handle(signal: Signal, handler: SigHandler) {
    // SAFETY: the only handler here adds to an atomic.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::empty(), SigSet::empty())) }.unwrap();
}

pub fn restore_default(signal: Signal) {
    handle(signal, SigHandler::SigDfl);
}

/// Interrupts this thread, and whatever system call it is in, 2,000 times a second.
pub fn pester() -> Timer {
    extern "C" fn count(_: i32) {
        SIGNALS.fetch_add(1, Relaxed);
    }
    handle(Signal::SIGALRM, SigHandler::Handler(count));
    let target = SigevNotify::SigevThreadId { signal: Signal::SIGALRM, thread_id: gettid().as_raw(), si_value: 0 };
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(target)).unwrap();
    timer.set(Expiration::Interval(Duration::from_micros(500).into()), TimerSetTimeFlags::empty()).unwrap();
    timer
}
