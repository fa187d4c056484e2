//! The endpoint's descriptor, in a real epoll set.
//!
//! Timers would rescue a lost wake-up and so hide it. But one thread drives both sides here, and a local peer has
//! signalled by the time its call returns. So whenever work is left, some descriptor must be ready with no wait at all.
#![allow(unsafe_code)]

use crate::harness::pair::{Memory, Pair, Way};
use crate::harness::process::{Child, in_child};
use crate::harness::traffic::*;
use crate::steps::pair_with;
use flitwire::{Buffer, Completion, Endpoint, Failure, Filter, Level, Rights, Route, SendOptions, Service, Tag, Token};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;

const TRIGGERS: [i32; 2] = [0, libc::EPOLLET];

/// A network needs its short timers, for acknowledgements, but never the long one that checks on peers.
const NETWORK_WAIT: Duration = Duration::from_millis(150);

struct EventLoop {
    epoll: OwnedFd,
    longest_wait: Duration,
    completions: Vec<Completion>,
}

impl EventLoop {
    fn new(endpoints: &mut [Endpoint], trigger: i32, route: Route) -> Self {
        // SAFETY: the call makes a descriptor that nothing else owns.
        let epoll = unsafe { OwnedFd::from_raw_fd(libc::epoll_create1(libc::EPOLL_CLOEXEC)) };
        for (number, endpoint) in (0..).zip(endpoints) {
            let mut event = libc::epoll_event { events: (libc::EPOLLIN | trigger) as u32, u64: number };
            let file = endpoint.descriptor().unwrap().as_raw_fd();
            // SAFETY: both descriptors are open, and the event outlives the call.
            assert_eq!(unsafe { libc::epoll_ctl(epoll.as_raw_fd(), libc::EPOLL_CTL_ADD, file, &raw mut event) }, 0);
        }
        let longest_wait = if route == Route::Remote { NETWORK_WAIT } else { Duration::ZERO };
        Self { epoll, longest_wait, completions: Vec::new() }
    }

    fn ready(&self, timeout: Duration) -> Option<usize> {
        let mut event = libc::epoll_event { events: 0, u64: 0 };
        // SAFETY: there is room for the one event that is asked for.
        let count = unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), &raw mut event, 1, timeout.as_millis() as i32) };
        (count == 1).then_some(event.u64 as usize)
    }

    fn serve(&mut self, endpoint: &mut Endpoint) {
        until(|| {
            endpoint.poll(|completion| self.completions.push(completion));
            endpoint.arm().unwrap()
        });
    }

    /// Polls only the endpoints that signal, until there are `count` completions.
    #[track_caller]
    fn run(&mut self, endpoints: &mut [Endpoint], count: usize) -> Vec<Completion> {
        while self.completions.len() < count {
            let ready = self.ready(self.longest_wait).expect("work is left, and no endpoint signals");
            self.serve(&mut endpoints[ready]);
        }
        std::mem::take(&mut self.completions)
    }

    /// The same, once each endpoint has been armed after the calls that were made on it.
    #[track_caller]
    fn arm_and_run(&mut self, endpoints: &mut [Endpoint], count: usize) -> Vec<Completion> {
        for endpoint in endpoints.iter_mut().rev() {
            if !endpoint.arm().unwrap() {
                self.serve(endpoint);
            }
        }
        self.run(endpoints, count)
    }
}

fn for_each_setup(case: impl Fn(&mut Pair, &mut EventLoop)) {
    let engine_buffers = Way::shm().between(Memory::Engine, Memory::Engine);
    for way in [Way::shm(), Way::shm_without_cross_memory(), engine_buffers, Way::udp(), Way::tcp(), Way::own()] {
        for trigger in TRIGGERS {
            let mut pair = Pair::new(way.clone().limited());
            let mut events = EventLoop::new(&mut pair.endpoints, trigger, way.route);
            case(&mut pair, &mut events);
        }
    }
}

#[test]
fn each_message_signals_its_receiver() {
    for_each_setup(|pair, events| {
        for round in 0..1000 {
            let (length, peer) = ([0, 8, 100, 4 * KIB][round as usize % 4], pair.to_receiver);
            let last = pair.endpoints.len() - 1;
            let (source, target, peer) = if round % 3 == 1 { (last, 0, pair.to_sender) } else { (0, last, peer) };
            pair.endpoints[target].receive(Filter::any_tag(), Buffer::zeroed(length), Token(0)).unwrap();
            events.serve(&mut pair.endpoints[target]);
            pair.endpoints[source].send(peer, Tag(0), message(length, round), Token(0)).unwrap();
            events.serve(&mut pair.endpoints[source]);
            events.run(&mut pair.endpoints, 2).iter().for_each(|done| assert_message(done, length, round));
        }
    });
}

#[test]
fn a_sender_is_signalled_when_room_or_credit_comes() {
    for_each_setup(|pair, events| {
        for (count, length) in [(1000, 8), (20, 20 * KIB), (2, 8 * MIB)] {
            (0..count).for_each(|seed| pair.send(Tag(0), length, seed));
            events.serve(pair.sender());
            events.serve(pair.receiver());
            events.serve(pair.sender());
            (0..count).for_each(|seed| pair.receive(Filter::any_tag(), length, seed));
            let done = events.arm_and_run(&mut pair.endpoints, 2 * count as usize);
            done.iter().for_each(|done| assert_message(done, length, done.token.0));
        }
    });
}

/// Only the consumer's word that there is room can end this wait, since datagrams take no credit.
#[test]
fn a_refused_inject_is_signalled_when_the_ring_has_room() {
    for (length, trigger) in [8, 4 * KIB].into_iter().flat_map(|length| TRIGGERS.map(|trigger| (length, trigger))) {
        let mut pair = pair_with(Way::shm(), |builder| builder.service(Service::Datagrams));
        pair.let_arrive();
        for_ticks(2, || pair.poll());
        let (mut events, bytes) = (EventLoop::new(&mut pair.endpoints[..1], trigger, Route::Local), vec![0; length]);
        for _ in 0..20 {
            pair.sender().progress();
            until(|| {
                while pair.try_inject(Tag(0), &bytes) {}
                pair.sender().arm().unwrap() || {
                    pair.sender().progress();
                    false
                }
            });
            pair.receiver().consume(Filter::any_tag(), |_, _| ()).unwrap();
            assert_eq!(events.ready(Duration::ZERO), Some(0));
            events.serve(pair.sender());
            assert!(pair.try_inject(Tag(0), &bytes));
        }
    }
}

/// The first sleep after any traffic is a short one. This lets those run out, so that only a signal is left.
#[test]
fn a_deep_sleep_is_left_in_peace_and_then_ended() {
    for_each_setup(|pair, events| {
        for (seed, length) in (0..).zip([8, MIB, 8]) {
            pair.receive(Filter::any_tag(), length, seed);
            pair.endpoints.iter_mut().for_each(|endpoint| events.serve(endpoint));
            until(|| {
                let ready = events.ready(Duration::from_millis(15));
                ready.inspect(|&ready| events.serve(&mut pair.endpoints[ready])).is_none()
            });
            pair.send(Tag(0), length, seed);
            events.serve(pair.sender());
            events.run(&mut pair.endpoints, 2).iter().for_each(|done| assert_message(done, length, seed));
        }
    });
}

#[test]
fn accesses_and_receipts_signal_both_sides() {
    for_each_setup(|pair, events| {
        let peer = pair.to_receiver;
        let registered = pair.receiver().register(Buffer::zeroed(4 * MIB), Rights::ReadWrite).unwrap();
        for key in [registered, pair.receiver().alloc_region(4 * MIB, Rights::ReadWrite).unwrap()] {
            for length in [8; 100].into_iter().chain([4 * MIB]) {
                pair.sender().write(peer, key.at(0), message(length, 1), Token(0)).unwrap();
                pair.sender().read(peer, key.at(0), Buffer::zeroed(length), Token(0)).unwrap();
            }
            let options = SendOptions::default().level(Level::Placed);
            pair.sender().send_with(peer, Tag(0), message(8, 1), Token(0), options).unwrap();
            pair.receive(Filter::any_tag(), 8, 0);
            events.arm_and_run(&mut pair.endpoints, 204).iter().for_each(|done| assert_message(done, done.length, 1));
        }
    });
}

#[test]
fn a_new_peer_and_its_leaving_are_signalled() {
    for (way, trigger) in
        [Way::shm(), Way::udp(), Way::tcp()].into_iter().flat_map(|way| TRIGGERS.map(|it| (way.clone(), it)))
    {
        let mut endpoints = vec![way.open(), way.open()];
        let mut events = EventLoop::new(&mut endpoints, trigger, way.route);
        endpoints[0].receive(Filter::any_tag(), [], Token(1)).unwrap();
        events.serve(&mut endpoints[0]);
        let address = endpoints[0].address();
        let peer = endpoints[1].insert(&address).unwrap();
        endpoints[1].send_with(peer, Tag(0), [], Token(0), SendOptions::default().silent()).unwrap();
        events.serve(&mut endpoints[1]);
        let caller = events.run(&mut endpoints, 1)[0].peer;

        endpoints[0].receive(Filter::any_tag().from(caller), [], Token(2)).unwrap();
        events.serve(&mut endpoints[0]);
        endpoints.pop();
        assert!(matches!(events.run(&mut endpoints, 1)[0].result, Err(Failure::PeerLost(_))));
    }
}

#[test]
fn the_death_of_a_local_peer_is_signalled() {
    in_child(|_, line| {
        let mut endpoint = shm().open().unwrap();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &[8]);
        line.hear();
    });
    for trigger in TRIGGERS {
        let (mut endpoints, mut child) = ([shm().open().unwrap()], Child::start("victim"));
        let peer = child.line.meet(&mut endpoints[0]);
        exchange(&mut endpoints[0], peer, &[8]);
        let mut events = EventLoop::new(&mut endpoints, trigger, Route::Local);
        endpoints[0].receive(Filter::any_tag().from(peer), [], Token(0)).unwrap();
        events.serve(&mut endpoints[0]);
        child.kill();
        assert!(matches!(events.run(&mut endpoints, 1)[0].result, Err(Failure::PeerLost(_))));
    }
}

#[test]
fn a_waker_signals_and_an_idle_endpoint_does_not() {
    for trigger in TRIGGERS {
        let mut endpoints = [shm().open().unwrap()];
        let mut events = EventLoop::new(&mut endpoints, trigger, Route::Local);
        let [endpoint] = &mut endpoints;
        events.serve(endpoint);
        let (waker, mut needless) = (endpoint.waker().unwrap(), 0);
        for _ in 0..100 {
            events.serve(endpoint);
            needless += u32::from(events.ready(Duration::ZERO).is_some());
            waker.wake();
            assert_eq!(events.ready(Duration::ZERO), Some(0));
            endpoint.progress();
            assert!(!endpoint.arm().unwrap(), "the wake-up is told once");
        }
        assert!(needless < 5);
    }
}
