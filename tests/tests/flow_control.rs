//! What happens at the limits on unexpected messages, unexpected bytes, operations and peers.

use flitwire_core::{Cause, Error, Filter, INJECT_LIMIT, InjectOptions, Label, Limit, Limits, Tag, Token};
use flitwire_tests::simulator::{Bytes, MILLISECOND, SECOND, Setup, World};
use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

/// The messages that each peer may always send.
const BASE: usize = 64;

/// A receiver with these limits at place 0, and two other nodes.
fn world(unexpected_messages: usize, unexpected_bytes: usize) -> World {
    let limits = Limits { unexpected_messages, unexpected_bytes, ..Setup::default().limits };
    World::new(1, &[Setup { limits, ..Setup::default() }, Setup::default(), Setup::default()])
}

#[test]
fn past_the_byte_budget_only_envelopes_travel() {
    const LENGTH: usize = 10_000;
    let mut world = world(1000, 64 << 10);
    let (peer, _) = world.connect(1, 0);
    let carried = Rc::new(Cell::new(0));
    let count = carried.clone();
    world.set_gate(move |frame| {
        count.set(count.get() + frame.bytes.len());
        true
    });
    (0..200).for_each(|tag| world[1].send(peer, Tag(tag).into(), Bytes::message(tag, LENGTH), Token(tag)).unwrap());
    world.run_for(100 * MILLISECOND);
    assert!(carried.get() < (32 + 64 + 16) << 10, "{} bytes", carried.get());
    for tag in (0..200).rev() {
        assert!(world.receive(0, Filter::tag(Tag(tag)), LENGTH).message() == Ok(&Bytes::message(tag, LENGTH)[..]));
    }
    assert!((0..200).all(|_| world.completion(1).result.is_ok()));
}

#[test]
fn past_the_envelope_limit_the_sender_is_held_back_and_nothing_is_lost() {
    let mut world = world(100, 0);
    let peer = world.insert(1, 0);
    assert_eq!(world.flood(1, peer, b"early"), BASE + 100);
    world[1].send(peer, Label::Untagged, Bytes(b"late".to_vec()), Token(0)).unwrap();
    world.run_for(100 * MILLISECOND);
    assert!(world[1].next_completion().is_none() && !world[1].settle());
    for expected in [&b"early"[..]; BASE + 100].into_iter().chain([&b"late"[..]]) {
        assert_eq!(world.receive(0, Filter::untagged(), 8).message(), Ok(expected));
    }
    assert_eq!(world.completion(1).result, Ok(()));
}

#[test]
fn a_matched_transfer_moves_while_its_sender_is_trying_to_inject_without_credit() {
    let mut world = world(0, 0);
    let (peer, message) = (world.insert(1, 0), Bytes::message(1, 3 << 20));
    world[1].send(peer, Tag(1).into(), message.clone(), Token(0)).unwrap();
    assert_eq!(world.flood(1, peer, b""), BASE - 1);
    world[0].receive(Filter::tag(Tag(1)), Bytes::blank(message.len()), Token(0)).unwrap();
    let received = world.run_until(|world| {
        _ = world[1].inject(peer, Label::Untagged, b"");
        world[0].next_completion()
    });
    assert!(received.message() == Ok(&message[..]));
}

#[test]
fn an_inject_does_not_overtake_a_queued_send() {
    for steps in 0..40 {
        let mut world = world(1000, 1 << 20);
        let (peer, _) = world.connect(1, 0);
        world[0].receive(Filter::tag(Tag(1)), Bytes::blank(2 << 20), Token(0)).unwrap();
        world[1].send(peer, Tag(1).into(), Bytes::blank(2 << 20), Token(0)).unwrap();
        world.run_for(MILLISECOND / 20);
        world[1].send(peer, Label::Untagged, Bytes(b"sent".to_vec()), Token(0)).unwrap();
        // The long transfer goes first and stops at the end of each train, which leaves room while the send waits.
        (0..steps).for_each(|_| world.step());
        world.inject(1, peer, b"injected").unwrap();
        assert_eq!(world.completion(0).result, Ok(()));
        assert_eq!(world.receive(0, Filter::untagged(), 8).message(), Ok(&b"sent"[..]));
    }
}

#[test]
fn a_starved_peer_resumes_when_anothers_messages_are_consumed() {
    let mut world = world(500, 0);
    let ((greedy, from_greedy), (starved, _)) = (world.connect(1, 0), world.connect(2, 0));
    assert_eq!(world.flood(1, greedy, b""), BASE + 500);
    assert_eq!(world.flood(2, starved, b""), BASE);
    for _ in 0..BASE + 500 {
        assert_eq!(world.receive(0, Filter::untagged().from(from_greedy), 0).result, Ok(()));
    }
    assert!(world.flood(2, starved, b"") >= 400);
}

#[test]
fn a_full_operation_table_hands_the_buffer_back() {
    let limits = Limits { operations: 2, ..Setup::default().limits };
    let mut world = World::new(1, &[Setup { limits, ..Setup::default() }]);
    let (own, message) = (world.insert(0, 0), Bytes::message(1, 100));
    (0..2).for_each(|token| world[0].send(own, Label::Untagged, message.clone(), Token(token)).unwrap());
    let send = world[0].send(own, Label::Untagged, message.clone(), Token(2));
    let receive = world[0].receive(Filter::untagged(), message.clone(), Token(3));
    for refused in [send.unwrap_err(), receive.unwrap_err()] {
        assert_eq!((refused.error, &refused.buffer), (Error::LimitReached(Limit::Operations), &message));
    }
    assert_eq!([world.completion(0).token, world.completion(0).token], [Token(0), Token(1)]);
    assert_eq!(world.receive(0, Filter::untagged(), 100).message(), Ok(&message[..]));
}

#[test]
fn an_inject_past_its_limit_is_refused() {
    let mut world = world(0, 0);
    let peer = world.insert(1, 0);
    assert_eq!(world.inject(1, peer, &[0; INJECT_LIMIT + 1]), Err(Error::LimitReached(Limit::InjectSize)));
    assert_eq!(world.inject(1, peer, &[0; INJECT_LIMIT]), Ok(()));
    assert_eq!(world.receive(0, Filter::untagged(), 2 * INJECT_LIMIT).length, INJECT_LIMIT);
}

#[test]
fn a_flood_of_unmatched_messages_stops_at_the_budget_and_holds_up_no_other_peer() {
    const COUNT: u64 = 100_000;
    const LENGTH: usize = 1 << 10;
    const BUDGET: usize = 8 << 20;
    let mut world = world(COUNT as usize, BUDGET);
    let limits = Limits { operations: COUNT as usize, ..Setup::default().limits };
    world.start(1, &Setup { limits, ..Setup::default() });
    let ((flooder, _), (other, from_other)) = (world.connect(1, 0), world.connect(2, 0));
    (0..COUNT)
        .for_each(|tag| world[1].send(flooder, Tag(tag).into(), Bytes::message(tag, LENGTH), Token(tag)).unwrap());
    world.run_for(SECOND);
    // A send completes once its bytes have left.
    let stored = std::iter::from_fn(|| world[1].next_completion()).count();
    assert!((BUDGET / 4..=BUDGET + (32 << 10)).contains(&(stored * LENGTH)), "{stored} messages were stored");

    let message = Bytes::message(1, 1 << 20);
    world[2].send(other, Label::Untagged, message.clone(), Token(0)).unwrap();
    assert!(world.receive(0, Filter::untagged().from(from_other), message.len()).message() == Ok(&message[..]));

    for batch in (0..COUNT).step_by(1000) {
        (0..1000).for_each(|_| world[0].receive(Filter::any_tag(), Bytes::blank(LENGTH), Token(0)).unwrap());
        let mut received: Vec<_> = (0..1000).map(|_| world.completion(0)).collect();
        received.sort_by_key(|it| if let Label::Tagged(Tag(tag)) = it.label { tag } else { u64::MAX });
        assert!(received.iter().zip(batch..).all(|(it, tag)| it.message() == Ok(&Bytes::message(tag, LENGTH)[..])));
    }
    assert!((stored as u64..COUNT).all(|_| world.completion(1).result.is_ok()));
}

/// A search from the oldest for each would take half a million million steps, and so pass the test's timeout.
#[test]
fn a_million_messages_are_received_last_first() {
    const COUNT: u64 = 1_000_000;
    let mut world = world(Limits::default().unexpected_messages, 0);
    let (peer, _) = world.connect(1, 0);
    world[0].receive(Filter::tag(Tag(COUNT - 1)), Bytes::blank(8), Token(0)).unwrap();
    for tag in 0..COUNT {
        let (message, options) = (tag.to_le_bytes(), InjectOptions::default().more());
        world.run_until(|world| world[1].inject_with(peer, Tag(tag).into(), &message, options).ok());
    }
    assert_eq!(world.completion(0).message(), Ok(&(COUNT - 1).to_le_bytes()[..]));
    for tag in (0..COUNT - 1).rev() {
        assert_eq!(world.receive(0, Filter::tag(Tag(tag)), 8).message(), Ok(&tag.to_le_bytes()[..]));
    }
}

/// The callers come a few at a time. Most are then dropped with no farewell, which to the hub is the same as idling.
#[test]
fn a_hub_holds_a_hundred_thousand_peers() {
    const PEERS: usize = 100_000;
    const AT_ONCE: usize = 25;
    let hub = Setup { limits: Limits { peers: PEERS, ..Setup::default().limits }, ..Setup::default() };
    let limits = Limits { peers: 1, operations: 2, unexpected_messages: 0, unexpected_bytes: 0 };
    let mut caller = Setup { limits, ..Setup::default() };
    (caller.options.send_memory, caller.options.held_frames) = (0, 0);
    let mut world = World::new(1, &[hub, caller]);
    let mut ids = vec![world.connect(1, 0).1];
    while ids.len() < PEERS {
        let places = 2..2 + AT_ONCE.min(PEERS - ids.len());
        world.set_gate(|_| false);
        places.clone().for_each(|place| world.start(place, &caller));
        world.set_gate(|_| true);
        let hubs: Vec<_> = places.map(|place| (place, world.insert(place, 0))).collect();
        hubs.iter().for_each(|&(place, hub)| world[place].connect(hub).unwrap());
        hubs.iter().for_each(|&(place, hub)| world.inject(place, hub, &[place as u8]).unwrap());
        for _ in &hubs {
            let question = world.receive(0, Filter::untagged(), 1);
            world.inject(0, question.peer, question.message().unwrap()).unwrap();
            ids.push(question.peer);
        }
        for &(place, _) in &hubs {
            assert_eq!(world.receive(place, Filter::untagged(), 1).message(), Ok(&[place as u8][..]));
        }
        hubs.iter().for_each(|&(place, _)| world.settle(place));
        world.run_until(|world| world.is_quiet().then_some(()));
    }

    // The first inject had to wait, for which the hub is asked once whether it is there.
    world.run_for(SECOND);
    world.set_gate(|frame| panic!("an idle connection sent {frame:?}"));
    world.run_for(SECOND);
    world.set_gate(|_| true);
    assert!(ids.iter().all(|&id| world[0].peer_status(id).is_ok()));
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), PEERS);
    world.inject(0, ids[0], b"still").unwrap();
    assert_eq!(world.receive(1, Filter::untagged(), 8).message(), Ok(&b"still"[..]));

    world.start(2 + AT_ONCE, &caller);
    let hub = world.insert(2 + AT_ONCE, 0);
    assert_eq!(world.inject(2 + AT_ONCE, hub, b"one more"), Err(Error::PeerLost(Cause::Full)));
}
