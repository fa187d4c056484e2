//! Atomics, long accesses, receipts, cancels and restarts over a network that loses, repeats and reorders frames.

use flitwire_core::{Atomic, Cause, Count, Counter, Element, Failure, Filter, Label, Level, Limits, Queue, Rights};
use flitwire_core::{SendOptions, Token, Update, Verb};
use flitwire_pkt::frame::Sequence;
use flitwire_tests::simulator::{Bytes, Faults, MICROSECOND, SECOND, Setup, World};
use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

fn stormy_world(seed: u64) -> World {
    let world = World::new(seed, &[Setup::default(); 3]);
    let faults = Faults { jitter: 50 * MICROSECOND, straggling: 0.1, loss: 0.2, duplication: 0.2, ..Faults::NONE };
    world.fabric().faults = faults;
    world
}

#[test]
fn each_atomic_from_each_peer_is_applied_exactly_once() {
    const EACH: usize = 100;
    for seed in 0..40 {
        let mut world = stormy_world(seed);
        let peers = [1, 2].map(|node| (node, world.connect(node, 0).0));
        let mut counters = Bytes::blank(3000);
        counters.fill(0);
        let key = world[0].register(counters, Rights::ReadWrite, seed).unwrap();
        let add = Verb::Atomic(Atomic::new(Update::Sum, Element::U8).fetching());
        for (number, (node, peer)) in peers.into_iter().cycle().take(2 * EACH).enumerate() {
            let mut ones = Bytes::blank([1, 1, 3000][number % 3]);
            ones.fill(1);
            world[node].access(peer, add, key.at(0), ones, Token(0)).unwrap();
        }
        let mut seen = Vec::new();
        for (node, _) in peers {
            let fetched: Vec<_> = (0..EACH).map(|_| world.completion(node).message().unwrap()[0]).collect();
            assert!(fetched.is_sorted(), "seed {seed}");
            seen.extend(fetched);
        }
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..2 * EACH as u8), "seed {seed}");
        assert_eq!(world[0].region(key.at(1), 2999).unwrap(), [(2 * EACH / 3) as u8; 2999]);
    }
}

#[test]
fn a_read_sees_the_write_before_it() {
    for (seed, length) in (0..60).zip([8, 41, 1500, 300_000].into_iter().cycle()) {
        let mut world = stormy_world(seed);
        let (peer, _) = world.connect(0, 1);
        let key = world[1].register(Bytes::blank(length), Rights::ReadWrite, seed).unwrap();
        world[0].access(peer, Verb::Write, key.at(0), Bytes::message(seed, length), Token(0)).unwrap();
        world[0].access(peer, Verb::Read, key.at(0), Bytes::blank(length), Token(1)).unwrap();
        assert_eq!(world.completion(0).result, Ok(()));
        assert_eq!(world.completion(0).message(), Ok(&Bytes::message(seed, length)[..]));
    }
}

#[test]
fn a_message_reported_as_received_needs_no_more_from_the_network() {
    for seed in 0..60 {
        let mut world = stormy_world(seed);
        let (peer, _) = world.connect(0, 1);
        let options = SendOptions::default().level(Level::Received).data(seed);
        world[0].send_with(peer, Label::Untagged, Bytes::message(seed, 20_000), Token(0), options).unwrap();
        assert_eq!(world.completion(0).result, Ok(()));
        world.set_gate(|_| false);
        let received = world.receive(1, Filter::untagged(), 20_000);
        assert_eq!((received.message(), received.data), (Ok(&Bytes::message(seed, 20_000)[..]), Some(seed)));
    }
}

#[test]
fn peers_whose_tables_are_full_of_writes_with_data_to_each_other_finish() {
    const EACH: usize = 3;
    let limits = Limits { operations: EACH, ..Setup::default().limits };
    let mut world = World::new(1, &[Setup { limits, ..Setup::default() }; 2]);
    for (node, other) in [(0, 1), (1, 0)] {
        let key = world[other].register(Bytes::blank(8), Rights::Write, 1).unwrap();
        let (peer, options) = (world.insert(node, other), SendOptions::default().data(7));
        for _ in 0..EACH {
            world[node].access_with(peer, Verb::Write, key.at(0).into(), Bytes::blank(8), Token(1), options).unwrap();
        }
    }
    for _ in 0..4 * EACH {
        let ended = world.run_until(|world| world[0].next_completion().or_else(|| world[1].next_completion()));
        assert_eq!(ended.result, Ok(()));
    }
}

#[test]
fn a_completion_that_one_queue_has_passed_over_comes_before_later_ones() {
    let mut world = stormy_world(1);
    let (peer, _) = world.connect(0, 1);
    world[0].send(peer, Label::Untagged, Bytes::blank(8), Token(1)).unwrap();
    assert!(world[0].next_completion_in(Queue::Receive).is_none());
    world[0].send(peer, Label::Untagged, Bytes::blank(8), Token(2)).unwrap();
    assert_eq!([(); 2].map(|()| world.completion(0).token), [Token(1), Token(2)]);
}

#[test]
fn messages_keep_their_order_as_every_number_wraps() {
    const COUNT: u64 = 1000;
    let mut setup = Setup { first_id: Some(u32::MAX), ..Setup::default() };
    setup.options.first_sequence = Some(Sequence(u32::MAX - 100));
    let message = |number| Bytes::message(number, 1000 + number as usize);
    for seed in 0..10 {
        let mut world = stormy_world(seed);
        (0..2).for_each(|place| world.start(place, &setup));
        world[0].set_count(Counter::Send, Count::successes(u64::MAX - 100));
        let peer = world.insert(0, 1);
        (0..COUNT).for_each(|number| world[0].send(peer, Label::Untagged, message(number), Token(0)).unwrap());
        for number in 0..COUNT {
            assert!(world.receive(1, Filter::untagged(), 2000).message() == Ok(&message(number)[..]), "seed {seed}");
        }
        world.settle(0);
        assert_eq!(world[1].peek(Filter::untagged()), Ok(None));
        assert_eq!(world[0].count(Counter::Send), Count::successes(COUNT - 101));
    }
}

#[test]
fn a_cancel_at_any_moment_gives_one_completion_and_loses_no_message() {
    for length in [8, 20_000, 300_000] {
        let (message, mut outcomes) = (Bytes::message(1, length), HashSet::new());
        for (seed, wait) in (0..4).flat_map(|seed| (0..18).map(move |power| (seed, (1 << power) - 1))) {
            let mut world = stormy_world(seed);
            let (peer, _) = world.connect(0, 1);
            world[1].receive(Filter::untagged(), Bytes::blank(length), Token(1)).unwrap();
            world[0].send(peer, Label::Untagged, message.clone(), Token(0)).unwrap();
            world.run_for(wait * MICROSECOND);
            let (has_ended, is_cancelled) = (world[1].has_completion(), world[1].cancel(Token(1)));
            outcomes.insert((has_ended, is_cancelled));
            let mut received = world.completion(1);
            if is_cancelled {
                assert_eq!((received.result, &received.buffer), (Err(Failure::Cancelled), &Bytes::blank(length)));
                received = world.receive(1, Filter::untagged(), length);
            }
            assert!(received.message() == Ok(&message[..]));
            world.settle(0);
            assert!(world[1].next_completion().is_none() && world[1].peek(Filter::untagged()) == Ok(None));
        }
        assert_eq!(outcomes.len(), if length == 8 { 2 } else { 3 }, "not all of before, during and after were met");
    }
}

#[test]
fn late_frames_for_a_restarted_peer_reach_neither_it_nor_its_successor() {
    for seed in 0..40 {
        let mut setup = Setup::default();
        setup.options.first_sequence = Some(Sequence(0));
        let mut world = World::new(seed, &[setup; 2]);
        let late = Rc::new(RefCell::new(Vec::new()));
        let copies = late.clone();
        world.set_gate(move |frame| {
            copies.borrow_mut().push(frame.clone());
            true
        });
        let (old, back) = world.connect(0, 1);
        world.fabric().cuts = vec![(0, 1), (1, 0)];
        world.inject(1, back, b"stale").unwrap();
        world.inject(0, old, b"stale").unwrap();
        world[0].send(old, Label::Untagged, Bytes::blank(1 << 20), Token(0)).unwrap();
        world.run_for(100 * MICROSECOND);
        // It is killed, so it says no farewell.
        world.set_gate(|_| false);
        world.start(1, &setup);
        world.set_gate(|_| true);
        world.fabric().cuts.clear();
        assert_eq!(world.completion(0).result, Err(Failure::PeerLost(Cause::Gone)));

        world[0].remove(old).unwrap();
        late.take().into_iter().for_each(|frame| world.fabric().deliver(frame, 2 * seed * MICROSECOND));
        let (new, back) = world.connect(0, 1);
        for (from, peer) in [(0, new), (1, back)] {
            world.inject(from, peer, b"fresh").unwrap();
            assert_eq!(world.receive(1 - from, Filter::untagged(), 8).message(), Ok(&b"fresh"[..]));
        }
        world.run_for(SECOND);
        assert!((0..2).all(|place| world[place].peek(Filter::untagged()) == Ok(None)), "seed {seed}");
    }
}
