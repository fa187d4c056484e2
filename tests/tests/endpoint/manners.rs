//! What an endpoint leaves alone in the process that it is a guest of: signals, threads, output and `exec`.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{alone, descriptors};
use crate::harness::signals::{SIGNALS, pester, restore_default};
use crate::harness::traffic::*;
use crate::steps::Region;
use flitwire::poll_thread::{Core, PollThread};
use flitwire::{Endpoint, Error, Filter, Remote, Rights, Route, Tag, Token};
use nix::fcntl::OFlag;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::Signal;
use nix::unistd::{dup, dup2_stderr, dup2_stdout};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io, os::fd::AsRawFd, thread};

over_each_way!(it_handles_no_signal_raises_none_and_prints_nothing, descriptors_close_on_exec, signals_disturb_nothing);

/// A pair that has used every protocol, a mapped region and its descriptors.
fn well_used(way: Way) -> Pair {
    let mut pair = Pair::new(way);
    Region::Allocated.open(&mut pair, &[0; 8], Rights::Read);
    for (seed, length) in (0..).zip(EACH_PROTOCOL) {
        pair.receive(Filter::any_tag(), length, seed);
        pair.send(Tag(0), length, seed);
        assert_message(&pair.received(seed), length, seed);
        pair.finish(1);
    }
    for endpoint in &mut pair.endpoints {
        endpoint.waker().unwrap();
        endpoint.descriptor().unwrap();
    }
    pair
}

fn status(names: &[&str]) -> Vec<String> {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().filter(|row| names.iter().any(|name| row.starts_with(name))).map(String::from).collect()
}

/// All that `body` writes to the standard output and error.
fn printed_by(body: impl FnOnce()) -> String {
    let (file, error) = (memfd_create("printed", MFdFlags::MFD_CLOEXEC).unwrap(), dup(io::stderr()).unwrap());
    dup2_stdout(&file).and(dup2_stderr(&file)).unwrap();
    // A panic prints.
    _ = panic::catch_unwind(AssertUnwindSafe(body));
    dup2_stderr(error).unwrap();
    fs::read_to_string(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap()
}

fn it_handles_no_signal_raises_none_and_prints_nothing(way: Way) {
    alone(|| {
        // A Rust program ignores it, and a C program dies of it.
        restore_default(Signal::SIGPIPE);
        let signals = || status(&["SigBlk", "SigIgn", "SigCgt"]);
        let (before, threads, is_on_veth) = (signals(), status(&["Threads"]), way.network.is_some());
        let printed = printed_by(|| {
            let mut pair = well_used(way);
            // The double has a thread in place of a device, and the test's own threads open endpoints on other hosts.
            if pair.sender().remote() != Remote::Efa && !is_on_veth {
                assert_eq!(status(&["Threads"]), threads);
            }
            // The sender has something to say, on every socket that it has, to a peer that has just gone.
            let (mut sender, peer) = (pair.endpoints.remove(0), pair.to_receiver);
            pair.endpoints.iter_mut().for_each(|receiver| _ = receiver.arm());
            drop(pair);
            for length in EACH_PROTOCOL {
                let buffer = sender.alloc(length).unwrap();
                _ = sender.send(peer, Tag(0), buffer, Token(0));
                _ = sender.inject(peer, Tag(0), &[]);
            }
            for_ticks(3, || sender.progress());
            let thread = PollThread::start(sender, Core::Any).unwrap();
            assert_eq!(thread.client().run(move |_| signals()).unwrap(), before);
        });
        assert_eq!((printed, signals()), (String::new(), before));
    });
}

fn descriptors_close_on_exec(way: Way) {
    alone(|| {
        let before = descriptors();
        let _pair = well_used(way);
        let new: Vec<_> = descriptors().into_iter().filter(|file| !before.contains(file)).collect();
        assert!(new.len() >= 3);
        for (path, file) in new.iter().filter(|(_, file)| !file.starts_with("/proc")) {
            let about = fs::read_to_string(path.to_str().unwrap().replace("/fd/", "/fdinfo/")).unwrap();
            let flags = about.lines().find_map(|row| row.strip_prefix("flags:")).unwrap().trim();
            assert_ne!(i32::from_str_radix(flags, 8).unwrap() & OFlag::O_CLOEXEC.bits(), 0, "{file}");
        }
    });
}

fn signals_disturb_nothing(way: Way) {
    if way.route == Route::Own {
        return;
    }
    alone(|| {
        let _timer = pester();
        let endpoints = [(); 2].map(|()| way.open_with(|builder| builder.sleep_after(Duration::ZERO)));
        let (addresses, finished) = ([endpoints[1].address(), endpoints[0].address()], AtomicU64::new(0));
        let talk = |mut endpoint: Endpoint, address| {
            let (_timer, peer) = (pester(), endpoint.insert(&address).unwrap());
            endpoint.alloc(16 * MIB).unwrap();
            for _ in 0..3 {
                let (start, nap) = (Instant::now(), Duration::from_millis(5));
                assert!(matches!(endpoint.wait(nap), Err(Error::TimedOut)) && start.elapsed() >= nap);
                exchange(&mut endpoint, peer, &EACH_PROTOCOL);
            }
            finished.fetch_add(1, Relaxed);
            until(|| {
                endpoint.progress();
                finished.load(Relaxed) == 2
            });
        };
        thread::scope(|scope| {
            for (endpoint, address) in endpoints.into_iter().zip(addresses) {
                scope.spawn(move || talk(endpoint, address));
            }
        });
        assert!(SIGNALS.load(Relaxed) > 3);
    });
}
