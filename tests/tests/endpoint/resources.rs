//! The memory and the descriptors that an endpoint takes, and gives back.

use crate::harness::pair::{Memory, Pair, Way};
use crate::harness::process::{Child, Line, alone, holdings, in_child, limit, memory};
use crate::harness::traffic::*;
use flitwire::{Buffer, Filter, Tag, Token};
use nix::sys::resource::Resource;
use std::fs::File;

#[test]
fn engine_regions_are_freed_at_both_sides() {
    alone(|| {
        let mut pair = Pair::new(Way::shm().between(Memory::Engine, Memory::Engine));
        for _ in 0..2 {
            pair.let_arrive();
            pair.turn();
        }
        for_ticks(3, || pair.poll());
        let before = holdings();
        for seed in 0..20 {
            pair.receive(Filter::any_tag(), 100 * KIB, seed);
            pair.send(Tag(0), 100 * KIB, seed);
        }
        let received: Vec<_> = (0..20).map(|seed| pair.received(seed)).collect();
        assert!(holdings().1 >= before.1 + 60, "each side has its own regions, and the receiver the sender's too");
        drop(received);
        pair.finish(20);
        until(|| {
            pair.poll();
            holdings() == before
        });
    });
}

#[test]
fn dropped_engine_buffers_do_not_pile_up_between_polls() {
    alone(|| {
        let mut endpoint = shm().open().unwrap();
        drop(endpoint.alloc(KIB).unwrap());
        let with_one = holdings();
        (0..100).for_each(|_| drop(endpoint.alloc(KIB).unwrap()));
        assert_eq!(holdings(), with_one);
    });
}

#[test]
fn connections_leave_nothing_behind() {
    alone(|| {
        let at_start = holdings();
        // A busy UDP endpoint opens one more socket, once.
        for (way, kept) in [(Way::shm(), 0), (Way::udp(), 2), (Way::tcp(), 0)] {
            let (mut server, mut regular) = (way.open(), way.open());
            let before = holdings();
            for round in 0..60 {
                let mut visitor = way.open();
                let caller = if round % 2 == 0 { &mut regular } else { &mut visitor };
                let to_server = caller.insert(&server.address()).unwrap();
                let to_caller = pass(caller, to_server, &mut server, 300 * KIB);
                if round % 3 == 0 {
                    server.remove(to_caller).unwrap();
                }
                caller.remove(to_server).unwrap();
                until(|| {
                    caller.progress();
                    server.progress();
                    server.peer_status(to_caller).is_err() && caller.insert(&server.address()).is_ok()
                });
            }
            until(|| {
                server.progress();
                regular.progress();
                let (descriptors, regions) = holdings();
                descriptors <= before.0 + kept && regions == before.1
            });
        }
        assert_eq!(holdings(), at_start);
    });
}

#[test]
fn a_caller_waits_while_the_receiver_is_short_of_descriptors() {
    alone(|| {
        limit(Resource::RLIMIT_NOFILE, 64);
        for spare in 0..5 {
            let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
            let peer = sender.insert(&receiver.address()).unwrap();
            sender.inject(peer, Tag(0), &message(8, 1)).unwrap();
            let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            hoard.truncate(hoard.len() - spare);
            for_ticks(3, || [&mut receiver, &mut sender].into_iter().for_each(|endpoint| endpoint.progress()));
            drop(hoard);
            receiver.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
            assert_message(&receiver.wait(PATIENCE).unwrap(), 8, 1);
            pass(&mut sender, peer, &mut receiver, MIB);
        }
    });
}

/// The figure is for a whole process, with its code and the test's own buffers.
fn stays_small(way: Way) {
    let run = |line: &mut Line| {
        let mut endpoint = way.builder.clone().linger(PATIENCE).open().unwrap();
        let peer = line.meet(&mut endpoint);
        let lengths = [vec![8; 2000], vec![4 * KIB; 50], vec![64 * KIB; 4], vec![MIB]].concat();
        (0..40).for_each(|_| exchange(&mut endpoint, peer, &lengths));
        let resident = memory(&["VmRSS", "HugetlbPages"]);
        eprintln!("{} KiB are resident", resident / KIB);
        assert!(resident < 16 * MIB);
    };
    in_child(|_, line| run(line));
    let [mut first, mut second] = ["first", "second"].map(Child::start);
    second.line.say(first.line.hear());
    first.line.say(second.line.hear());
    first.finish();
    second.finish();
}

#[test]
fn an_endpoint_with_one_local_peer_stays_under_16_mib() {
    stays_small(Way::shm());
}

#[test]
fn an_endpoint_with_one_remote_peer_stays_under_16_mib() {
    stays_small(Way::udp());
}

#[test]
fn an_endpoint_with_one_tcp_peer_stays_under_16_mib() {
    stays_small(Way::tcp());
}

#[test]
fn an_endpoint_is_small_enough_to_move_about_on_a_stack() {
    assert!(size_of::<flitwire::Endpoint>() <= KIB, "{} bytes", size_of::<flitwire::Endpoint>());
}
