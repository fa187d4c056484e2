//! What happens at the limits on unexpected messages, unexpected bytes and operations.

use flitwire_core::{Error, Filter, INJECT_LIMIT, Label, Limit, Limits, Tag, Token};
use flitwire_tests::simulator::{Bytes, MILLISECOND, Setup, World};
use std::cell::Cell;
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
