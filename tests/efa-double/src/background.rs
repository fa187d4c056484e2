//! The thread that keeps the device working while the program does not poll, as hardware would.

use crate::adapter::adapter;
use rustix::event::{EventfdFlags, eventfd};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;
use std::{mem, ptr, thread};

/// How long after the program's last poll the thread takes over.
const NAP: Duration = Duration::from_micros(500);

pub struct Background {
    alarm: OwnedFd,
    is_asleep: bool,
}

impl Background {
    pub fn start() -> Self {
        // SAFETY: The sets are initialised before they are read. The new thread inherits the full one, so that it
        // takes none of the program's signals.
        unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            thread::Builder::new().name("efa-double".into()).spawn(run).unwrap();
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        }
        Self { alarm: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).unwrap(), is_asleep: false }
    }

    pub fn rouse(&mut self) {
        if mem::take(&mut self.is_asleep) {
            rustix::io::write(&self.alarm, &1u64.to_ne_bytes()).unwrap();
        }
    }
}

fn run() {
    let mut steps_seen = 0;
    loop {
        let mut adapter = adapter();
        adapter.background.is_asleep = false;
        _ = rustix::io::read(&adapter.background.alarm, &mut [0; 8]);
        adapter.wire.accept();
        let is_polled = adapter.steps != steps_seen;
        if !is_polled {
            adapter.catch_up();
        }
        steps_seen = adapter.steps;
        if is_polled || !adapter.resting.is_empty() {
            drop(adapter);
            thread::sleep(NAP);
            continue;
        }
        let mut watched = adapter.wire.watched();
        watched.push(libc::pollfd { fd: adapter.background.alarm.as_raw_fd(), events: libc::POLLIN, revents: 0 });
        adapter.background.is_asleep = true;
        drop(adapter);
        // SAFETY: The length is the vector's. A descriptor that is closed meanwhile at worst ends the wait early.
        unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as _, -1) };
    }
}
