//! A host that refuses memory, huge pages or descriptors.

use crate::harness::local::{listening_name, try_dial};
use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, holdings, in_child, limit, memory};
use crate::harness::seccomp::{Held, deny, supervise};
use crate::harness::traffic::*;
use flitwire::{
    Buffer, Cause, Direction, Endpoint, Error, Failure, Filter, HugePages, Pages, PeerId, Rights, Tag, Token,
};
use nix::sys::resource::Resource;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

#[track_caller]
fn assert_needs<T>(outcome: Result<T, Error>, bytes: usize) {
    let error = outcome.map(drop).unwrap_err();
    assert!(matches!(error, Error::System(_)) && error.to_string().contains(&format!("{bytes} bytes")), "{error}");
}

#[test]
fn a_region_that_cannot_be_had_is_an_error_with_the_bytes_needed() {
    in_child(|lack, _| {
        let mut endpoint = shm().open().unwrap();
        match lack {
            // Going past this limit raises a signal that kills.
            "file size" => limit(Resource::RLIMIT_FSIZE, MIB as u64),
            "address space" => limit(Resource::RLIMIT_AS, (memory(&["VmSize"]) + MIB) as u64),
            "descriptors" => deny(libc::SYS_memfd_create, libc::EMFILE),
            _ => deny(libc::SYS_fallocate, libc::ENOSPC),
        }
        assert_needs(endpoint.alloc_many(4, 2 * MIB), 8 * MIB);
        assert_needs(endpoint.alloc_region(8 * MIB, Rights::Read), 8 * MIB);
        assert_needs(shm().open(), 2 * MIB);
    });
    ["file size", "address space", "descriptors", "memory"].into_iter().for_each(|role| Child::start(role).finish());
}

const ASKING: [libc::c_long; 3] = [libc::SYS_memfd_create, libc::SYS_madvise, libc::SYS_mmap];

fn asks_for_huge_pages(held: &Held) -> bool {
    const MADV_COLLAPSE: i32 = 25;
    match held.call {
        libc::SYS_memfd_create => held.arguments[1] as u32 & libc::MFD_HUGETLB != 0,
        libc::SYS_madvise => [libc::MADV_HUGEPAGE, MADV_COLLAPSE].contains(&(held.arguments[2] as i32)),
        _ => held.arguments[3] as i32 & libc::MAP_HUGETLB != 0,
    }
}

/// Has `hub` call as many peers as its first segment has rings for.
fn use_up_first_segment(hub: &mut Endpoint) -> Vec<Endpoint> {
    let spokes: Vec<_> = (0..52).map(|_| shm().huge_pages(HugePages::Off).open().unwrap()).collect();
    for spoke in &spokes {
        let peer = hub.insert(&spoke.address()).unwrap();
        hub.inject(peer, Tag(0), &[]).unwrap();
    }
    spokes
}

fn failure_of_a_send(sender: &mut Endpoint, receiver: &mut Endpoint) -> Error {
    let peer = sender.insert(&receiver.address()).unwrap();
    let mut failure = sender.send(peer, Tag(0), message(MIB, 0), Token(0)).err().map(Error::from);
    until(|| {
        receiver.progress();
        sender.poll(|send| failure = send.result.err().map(Error::from));
        failure.is_some()
    });
    failure.unwrap()
}

#[test]
fn huge_pages_that_run_out_are_done_without_or_an_error_as_the_policy_says() {
    static HAVE_RUN_OUT: AtomicBool = AtomicBool::new(false);
    static WERE_ASKED_FOR: AtomicBool = AtomicBool::new(false);
    in_child(|policy, _| {
        limit(Resource::RLIMIT_NOFILE, u64::MAX);
        supervise(&ASKING, |held| {
            if asks_for_huge_pages(&held) {
                WERE_ASKED_FOR.store(true, SeqCst);
                if HAVE_RUN_OUT.load(SeqCst) {
                    held.fail(libc::ENOMEM);
                }
            }
        });
        let policy = policy.parse().unwrap();
        let Ok(mut hub) = shm().huge_pages(policy).open() else {
            return assert_eq!(policy, HugePages::Require, "only this needs the host to have huge pages");
        };
        let (_spokes, mut next) = (use_up_first_segment(&mut hub), shm().huge_pages(HugePages::Off).open().unwrap());
        HAVE_RUN_OUT.store(true, SeqCst);
        if policy == HugePages::Require {
            assert_needs(hub.alloc(4 * MIB), 4 * MIB);
            assert!(matches!(failure_of_a_send(&mut hub, &mut next), Error::PeerLost(Cause::System(libc::ENOMEM))));
            assert!(matches!(failure_of_a_send(&mut next, &mut hub), Error::PeerLost(Cause::Gone)));
            assert!(!matches!(hub.ring_pages(), Some(Pages::Base(_))));
        } else {
            hub.alloc(4 * MIB).unwrap();
            let peer = hub.insert(&next.address()).unwrap();
            pass(&mut hub, peer, &mut next, MIB);
            assert!(matches!(hub.ring_pages(), Some(Pages::Base(_))));
        }
        assert_eq!(WERE_ASKED_FOR.load(SeqCst), policy != HugePages::Off);
    });
    ["prefer", "require", "off"].into_iter().for_each(|role| Child::start(role).finish());
}

#[test]
fn opening_with_too_few_descriptors_is_an_error_that_keeps_none() {
    alone(|| {
        limit(Resource::RLIMIT_NOFILE, 64);
        let before = holdings();
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            way.builder.clone().open().unwrap_err();
            while let Err(error) = way.builder.clone().open() {
                assert!(
                    matches!(error, Error::System(_)) && error.to_string().contains("Too many open files"),
                    "{error}"
                );
                hoard.pop().unwrap();
            }
        }
        assert_eq!(holdings(), before);
    });
}

/// Both send first. Each message must come once, or its receive must fail; and so must each send end.
fn both_send_first(pair: &mut Pair) -> usize {
    let (mut pending, mut delivered) = (0, 0);
    let peers: [PeerId; 2] = [pair.to_receiver, pair.to_sender];
    for (endpoint, peer) in pair.endpoints.iter_mut().zip(peers) {
        let send = endpoint.send(peer, Tag(0), message(100, 1), Token(0));
        for started in [send, endpoint.receive(Filter::any_tag().from(peer), Buffer::zeroed(100), Token(0))] {
            match started {
                Ok(()) => pending += 1,
                Err(refused) => assert!(matches!(refused.error, Error::PeerLost(_)), "{refused:?}"),
            }
        }
    }
    until(|| {
        for (side, endpoint) in pair.endpoints.iter_mut().enumerate() {
            endpoint.poll(|completion| {
                pending -= 1;
                if !matches!(completion.result, Err(Failure::PeerLost(Cause::Gone | Cause::Left | Cause::System(_)))) {
                    assert_message(&completion, 100, 1);
                    delivered += usize::from(completion.direction == Direction::Receive);
                }
            });
            // A side that gave the other up takes its call for a new peer's, and has no answer for that.
            while let Some(flitwire::PeerEvent::Joined(caller)) = endpoint.next_event() {
                assert!(endpoint.peer_status(peers[side]).is_err());
                endpoint.remove(caller).unwrap();
            }
        }
        pending == 0
    });
    delivered
}

/// The first of the system calls that make the connection fails; then, for a new pair, the second; and so on.
fn fail_each_step_of_crossed_calls(way: Way) {
    static UNTIL_FAILURE: AtomicI32 = AtomicI32::new(-1);
    alone(|| {
        use libc::*;
        let calls =
            [SYS_socket, SYS_connect, SYS_accept4, SYS_sendmsg, SYS_sendto, SYS_epoll_ctl, SYS_pidfd_open, SYS_mmap];
        supervise(&calls, |held| {
            let is_letting_go = held.call == SYS_epoll_ctl && held.arguments[1] as i32 != EPOLL_CTL_ADD;
            let is_heap = held.call == SYS_mmap && held.arguments[3] as i32 & MAP_SHARED == 0;
            if !is_letting_go && !is_heap && UNTIL_FAILURE.fetch_sub(1, SeqCst) == 0 {
                held.fail(ENOMEM);
            }
        });
        for step in 0.. {
            let mut pair = Pair::new(way.clone());
            UNTIL_FAILURE.store(step, SeqCst);
            let delivered = both_send_first(&mut pair);
            let has_failed = UNTIL_FAILURE.swap(-1, SeqCst) < 0;
            if !has_failed {
                return assert!(delivered == 2 && step > 2);
            }
            if delivered == 2 {
                for endpoint in &mut pair.endpoints {
                    assert!(endpoint.peek(Filter::any_tag()).unwrap().is_none());
                }
            }
        }
    });
}

#[test]
fn a_failure_at_any_step_of_crossed_calls_delivers_once_or_is_an_error_over_shm() {
    fail_each_step_of_crossed_calls(Way::shm());
}

#[test]
fn a_failure_at_any_step_of_crossed_calls_delivers_once_or_is_an_error_over_udp() {
    fail_each_step_of_crossed_calls(Way::udp());
}

#[test]
fn a_failure_at_any_step_of_crossed_calls_delivers_once_or_is_an_error_over_tcp() {
    fail_each_step_of_crossed_calls(Way::tcp());
}

/// An inject is accepted only if it will arrive with no further poll by its sender.
fn assert_inject_waits(sender: &mut Endpoint, receiver: &mut Endpoint, relieve: impl FnOnce()) {
    let peer = sender.insert(&receiver.address()).unwrap();
    assert!(matches!(sender.inject(peer, Tag(0), &message(8, 1)), Err(Error::WouldBlock)));
    relieve();
    until(|| {
        receiver.progress();
        sender.progress();
        sender.inject(peer, Tag(0), &message(8, 1)).is_ok()
    });
    receiver.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
    assert_message(&receiver.wait(PATIENCE).unwrap(), 8, 1);
}

#[test]
fn an_inject_waits_while_its_receivers_queue_of_calls_is_full() {
    let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
    while try_dial(&listening_name(&receiver.address())).is_some() {}
    assert_inject_waits(&mut sender, &mut receiver, || {});
}

#[test]
fn an_inject_waits_while_its_user_has_too_many_descriptors_in_flight() {
    static ARE_TOO_MANY: AtomicBool = AtomicBool::new(false);
    alone(|| {
        supervise(&[libc::SYS_sendmsg], |held| {
            if ARE_TOO_MANY.load(SeqCst) {
                held.fail(libc::ETOOMANYREFS);
            }
        });
        for is_answer in [false, true] {
            let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
            if is_answer {
                let peer = receiver.insert(&sender.address()).unwrap();
                call(&mut receiver, peer);
            }
            ARE_TOO_MANY.store(true, SeqCst);
            if is_answer {
                await_caller(&mut sender);
            }
            assert_inject_waits(&mut sender, &mut receiver, || ARE_TOO_MANY.store(false, SeqCst));
        }
    });
}
