//! Once two endpoints have met, their operations allocate nothing, and local ones make no system call.
#![allow(unsafe_code)]

mod harness;

use flitwire::{Atomic, Buffer, Counter, Direction, Element, Endpoint, Error, Filter, InjectOptions, Page, Paging};
use flitwire::{
    Place, ReceiveOptions, Request, Rights, SendOptions, Service, Stride, Tag, Token, Update, Verb, inspect,
};
use harness::pair::{Memory, Pair, Way};
use harness::process::alone;
use harness::traffic::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocates_nothing(way: Way, lengths: &[usize]) {
    let mut pair = Pair::new(way.clone());
    let peer = pair.to_receiver;
    for &length in lengths {
        let mut source = Some(way.source.buffer(pair.sender(), length));
        let mut target = Some(way.target.buffer(pair.receiver(), length));
        let mut pass = |pair: &mut Pair, seed: u64| {
            fill(source.as_mut().unwrap(), seed);
            pair.sender().send(peer, Tag(seed), source.take().unwrap(), Token(0)).unwrap();
            // Every other message arrives before its receive.
            if seed % 2 == 1 {
                (0..10).for_each(|_| pair.endpoints.iter_mut().for_each(|endpoint| endpoint.progress()));
            }
            pair.receiver().receive(Filter::tag(Tag(seed)), target.take().unwrap(), Token(0)).unwrap();
            until(|| {
                for endpoint in &mut pair.endpoints {
                    endpoint.poll(|completion| match completion.direction {
                        Direction::Send => source = Some(completion.buffer),
                        _ => target = Some(completion.buffer),
                    });
                }
                source.is_some() && target.is_some()
            });
            assert_filled(target.as_ref().unwrap(), seed);
        };
        let at_start = ALLOCATIONS.get();
        drop(std::hint::black_box(Box::new(0)));
        assert_eq!(ALLOCATIONS.get(), at_start + 1, "the allocator counts");

        // The sides finish meeting, and learn of each other's regions, at their ticks.
        for_ticks(3, || pass(&mut pair, 0));
        let before = ALLOCATIONS.get();
        let mut seeds = 0..;
        for_ticks(5, || pass(&mut pair, seeds.next().unwrap()));
        if length == lengths[0] {
            // Long enough for a ring to be parked.
            for_ticks(40, || pair.poll());
            pass(&mut pair, 0);
        }
        assert_eq!(ALLOCATIONS.get() - before, 0, "allocations for messages of {length} bytes");
    }
}

#[test]
fn short_local_messages() {
    allocates_nothing(Way::shm(), &[8, 100, 4 * KIB]);
}

#[test]
fn long_local_messages() {
    allocates_nothing(Way::shm(), &[64 * KIB, MIB]);
}

#[test]
fn long_local_messages_without_cross_memory() {
    allocates_nothing(Way::shm_without_cross_memory(), &[MIB]);
}

#[test]
fn engine_buffers() {
    allocates_nothing(Way::shm().between(Memory::Engine, Memory::Engine), &[8, 4 * KIB, MIB]);
}

#[test]
fn remote_messages() {
    allocates_nothing(Way::udp(), &[8, 4 * KIB, 64 * KIB, MIB]);
}

#[test]
fn messages_over_tcp() {
    allocates_nothing(Way::tcp(), &[8, 4 * KIB, 20 * KIB, 64 * KIB, MIB]);
}

#[test]
#[ignore = "needs root: tests/run xdp"]
fn xdp() {
    allocates_nothing(harness::xdp::between_two(), &[8, 4 * KIB, 64 * KIB, MIB]);
}

/// One of each kind of operation, with buffers that are used again in each round.
struct Workload {
    pair: Pair,
    /// Each with the side that submits it. Its place here is its token.
    operations: Vec<(usize, Request, Option<Buffer>)>,
    injected_write: Place,
}

impl Workload {
    fn new(mut way: Way, service: Service) -> Self {
        way.builder = way.builder.clone().service(service);
        let mut pair = Pair::new(way);
        let (peer, size) = (pair.to_receiver, if service == Service::Reliable { 40 * KIB } else { 1000 });
        let local = pair.sender().register(Buffer::zeroed(64 * KIB), Rights::Read).unwrap();
        let registered = pair.receiver().register(Buffer::zeroed(64 * KIB), Rights::ReadWrite).unwrap();
        let strided = || Buffer::strided(vec![0; 2 * size], Stride { start: 0, block: 4, step: 8, count: size / 4 });
        let (send, receive) = (Request::send(peer, Tag(0)), Request::receive(Filter::tag(Tag(0))));
        let many = Request::Receive { filter: Filter::tag(Tag(1)), options: ReceiveOptions::default().many(8) };
        let mut operations = vec![
            (1, receive, strided().unwrap()),
            (1, receive, Buffer::vector([[0; 8]; 2])),
            (1, many, Buffer::zeroed(16)),
            (0, send, Buffer::vector([vec![0; size / 2], vec![0; size / 2]])),
            (0, send, Buffer::packed(16, |_, _| 1)),
            (0, Request::send(peer, Tag(1)), Buffer::zeroed(8)),
            (0, Request::send(peer, Tag(1)), Buffer::zeroed(8)),
        ];
        for remote in [registered, pair.receiver().alloc_region(64 * KIB, Rights::ReadWrite).unwrap()] {
            let (place, paging) = (remote.at(0), Paging { local, remote, page_size: KIB });
            let pages = || (0..8).map(|page| Page::new(page * 2000, page * 3000)).collect();
            let add = Verb::Atomic(Atomic::new(Update::Sum, Element::U64).fetching());
            let options = Some(SendOptions::default().data(1));
            operations.extend([
                (0, Request::access(peer, Verb::Read, place), Buffer::zeroed(8)),
                (0, Request::access(peer, Verb::Write, place), strided().unwrap()),
                (0, Request::access(peer, add, place), Buffer::zeroed(64)),
                (0, Request::access(peer, Verb::Read, paging), pages()),
                (0, Request::Access { peer, verb: Verb::Write, scope: paging.into(), options }, pages()),
            ]);
        }
        let operations = operations.into_iter().map(|(side, request, buffer)| (side, request, Some(buffer))).collect();
        Self { pair, operations, injected_write: registered.at(0) }
    }

    fn inject(&mut self, inject: impl Fn(&mut Endpoint) -> Result<(), Error>) {
        until(|| {
            self.pair.endpoints.iter_mut().for_each(Endpoint::progress);
            inject(self.pair.sender()).is_ok()
        });
    }

    fn round(&mut self) {
        for (token, (side, request, buffer)) in (0..).zip(&mut self.operations) {
            self.pair.endpoints[*side].submit(*request, buffer.take().unwrap(), Token(token)).unwrap();
        }
        let (peer, place, options) = (self.pair.to_receiver, self.injected_write, InjectOptions::default());
        self.inject(|sender| sender.inject_access(peer, Verb::Write, place, &[0; 100], options));
        self.inject(|sender| sender.inject_in_place(peer, Tag(2), 100, options, |room| room.len()));
        let mut is_consumed = false;
        until(|| {
            self.pair.receiver().consume(Filter::tag(Tag(2)), |_, _| is_consumed = true).unwrap();
            self.pair.sender().count(Counter::Write);
            for endpoint in &mut self.pair.endpoints {
                endpoint.poll(|done| {
                    assert_eq!(done.result, Ok(()));
                    if !done.has_more && done.direction != Direction::RemoteWrite {
                        self.operations[done.token.0 as usize].2 = done.buffer.rejoin().ok();
                    }
                });
            }
            is_consumed && self.operations.iter().all(|(.., buffer)| buffer.is_some())
        });
    }

    fn sleep(&mut self) {
        for endpoint in &mut self.pair.endpoints {
            _ = endpoint.wait(Duration::from_millis(2));
            endpoint.arm().unwrap();
        }
    }

    fn warm_up(&mut self) {
        for _ in 0..3 {
            self.sleep();
            for_ticks(1, || self.round());
        }
    }
}

#[test]
fn no_kind_of_operation_allocates_and_nor_does_sleeping() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        for service in [Service::Reliable, Service::Datagrams] {
            let mut workload = Workload::new(way.clone(), service);
            workload.warm_up();
            let before = ALLOCATIONS.get();
            workload.warm_up();
            assert_eq!(ALLOCATIONS.get() - before, 0, "{:?} {service:?}", way.route);
        }
    }
}

#[test]
fn nor_does_answering_one_who_watches() {
    alone(|| {
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            let mut workload = Workload::new(way, Service::Reliable);
            workload.warm_up();
            let watcher = thread::spawn(|| inspect::look(std::process::id(), 10, PATIENCE).unwrap());
            let before = ALLOCATIONS.get();
            until(|| {
                workload.round();
                watcher.is_finished()
            });
            assert_eq!(ALLOCATIONS.get() - before, 0);
            assert_eq!(watcher.join().unwrap().iter().filter(|sighting| sighting.has_answered).count(), 2);
        }
    });
}

/// From now on the process is killed if this thread makes a system call, but for those of a tick and of `until`.
fn forbid_system_calls() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let instruction =
        |code: u32, k, skip_if_false| libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let mut program = vec![instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in [libc::SYS_epoll_pwait, libc::SYS_recvfrom, libc::SYS_clock_gettime, libc::SYS_sched_yield] {
        program
            .extend([instruction(BPF_JMP | BPF_JEQ, call as u32, 1), instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0)]);
    }
    program.push(instruction(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0));
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.leak().as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    // SAFETY: the program outlives the call, which copies it.
    assert_eq!(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &raw const program) }, 0);
}

#[test]
fn local_operations_wakers_and_answers_make_no_system_call_while_nobody_sleeps() {
    static IS_FORBIDDEN: AtomicBool = AtomicBool::new(false);
    static IS_SEEN: AtomicBool = AtomicBool::new(false);
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    alone(|| {
        thread::spawn(|| {
            let mut workload = Workload::new(Way::shm(), Service::Reliable);
            let waker = workload.pair.sender().waker().unwrap();
            workload.warm_up();
            forbid_system_calls();
            IS_FORBIDDEN.store(true, SeqCst);
            for _ in 0..1000 {
                workload.round();
                waker.wake();
                assert!(matches!(workload.pair.sender().wait(PATIENCE), Err(Error::Woken)));
            }
            until(|| {
                workload.round();
                IS_SEEN.load(SeqCst)
            });
            IS_DONE.store(true, SeqCst);
            // Even ending the thread would take a system call.
            until(|| false);
        });
        until(|| IS_FORBIDDEN.load(SeqCst));
        assert!(inspect::look(std::process::id(), 10, PATIENCE).unwrap()[0].has_answered);
        IS_SEEN.store(true, SeqCst);
        until(|| IS_DONE.load(SeqCst));
    });
}
