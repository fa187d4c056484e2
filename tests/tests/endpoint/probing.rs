//! Peeking, claiming, discarding and cancelling, on every route.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{Buffer, Cause, Claim, Error, Failure, Filter, Tag, Token};

over_each_way!(
    a_peek_describes_and_leaves_a_message,
    a_claimed_message_is_matched_by_nothing_else,
    discarding_frees_both_sides,
    only_unmatched_receives_are_cancelled,
);

/// Claims a message as soon as its start has come.
fn claim(pair: &mut Pair, filter: Filter) -> Claim {
    let mut claim = None;
    until(|| {
        pair.sender().progress();
        claim = pair.receiver().claim(filter).unwrap();
        claim.is_some()
    });
    claim.unwrap()
}

fn a_peek_describes_and_leaves_a_message(way: Way) {
    let mut pair = Pair::new(way);
    assert_eq!(pair.receiver().peek(Filter::any_tag()).unwrap(), None);
    (0..).zip(EACH_PROTOCOL).for_each(|(seed, length)| pair.send(Tag(seed), length, seed));
    pair.let_arrive();
    for (seed, length) in EACH_PROTOCOL.into_iter().enumerate().rev() {
        let (seed, filter) = (seed as u64, Filter::tag(Tag(seed as u64)));
        let arrival = pair.receiver().peek(filter).unwrap().unwrap();
        assert_eq!((arrival.peer, arrival.label, arrival.length), (pair.to_sender, Tag(seed).into(), length));
        pair.receive(filter, length, seed);
        assert_message(&pair.received(seed), length, seed);
        assert_eq!(pair.receiver().peek(filter).unwrap(), None);
    }
    pair.finish(EACH_PROTOCOL.len());
}

fn a_claimed_message_is_matched_by_nothing_else(way: Way) {
    let mut pair = Pair::new(way);
    for length in EACH_PROTOCOL {
        pair.send(Tag(0), length, 1);
        let claim = claim(&mut pair, Filter::any_tag());
        pair.receive(Filter::any_tag(), 8, 2);
        pair.send(Tag(0), 8, 2);
        assert_message(&pair.received(2), 8, 2);

        pair.receiver().receive_claimed(claim, Buffer::zeroed(claim.arrival.length), Token(1)).unwrap();
        assert_message(&pair.received(1), length, 1);
        pair.finish(2);

        // Another message now has its place in the store.
        pair.inject(Tag(0), &[]);
        pair.let_arrive();
        assert!(matches!(pair.receiver().discard(claim), Err(Error::UnknownClaim)));
        pair.receive(Filter::any_tag(), 0, 3);
        pair.received(3);
    }
}

fn discarding_frees_both_sides(way: Way) {
    let mut pair = Pair::new(way);
    for length in EACH_PROTOCOL.into_iter().cycle().take(100) {
        pair.send(Tag(0), length, 0);
        let claim = claim(&mut pair, Filter::any_tag());
        pair.receiver().discard(claim).unwrap();
        pair.finish(1);
    }
    pair.let_arrive();
    pair.finish(0);
}

fn only_unmatched_receives_are_cancelled(way: Way) {
    let mut pair = Pair::new(way);
    let filters = [Filter::any_tag(), Filter::any_tag().from(pair.to_sender), Filter::tag(Tag(0))];
    (0..600).for_each(|token| pair.receive(filters[token as usize % 3], 8, token));
    // This passes over them all, so that they are hashed.
    pair.let_arrive();
    (600..1000).for_each(|token| pair.receive(filters[token as usize % 3], 8, token));
    for token in (0..1000).rev().filter(|token| token % 2 == 1) {
        assert!(pair.receiver().cancel(Token(token)));
        let cancelled = pair.received(token);
        assert_eq!((cancelled.result, cancelled.length, cancelled.buffer.len()), (Err(Failure::Cancelled), 0, 8));
        assert!(!pair.receiver().cancel(Token(token)));
    }
    for token in (0..1000).step_by(2) {
        pair.send(Tag(0), 8, token);
        assert_message(&pair.received(token), 8, token);
        assert!(!pair.receiver().cancel(Token(token)));
    }
    pair.finish(500);
}

#[test]
fn a_claim_outlives_its_sender_only_if_the_message_is_whole() {
    let mut pair = Pair::new(Way::shm());
    pair.send(Tag(0), 8, 0);
    pair.send(Tag(1), MIB, 1);
    let claims = [0, 1].map(|tag| claim(&mut pair, Filter::tag(Tag(tag))));
    let (to_receiver, to_sender) = (pair.to_receiver, pair.to_sender);
    pair.sender().remove(to_receiver).unwrap();
    until(|| matches!(pair.receiver().peek(Filter::any_tag().from(to_sender)), Err(Error::PeerLost(Cause::Left))));

    let refused = pair.receiver().receive_claimed(claims[1], Buffer::zeroed(MIB), Token(1)).unwrap_err();
    assert!(matches!((refused.error, refused.buffer.len()), (Error::PeerLost(Cause::Left), MIB)));
    pair.receiver().receive_claimed(claims[0], Buffer::zeroed(8), Token(0)).unwrap();
    assert_message(&pair.received(0), 8, 0);
}

#[test]
fn a_cancelled_receive_names_no_peer() {
    let mut pair = Pair::new(Way::shm());
    let to_sender = pair.to_sender;
    pair.receiver().remove(to_sender).unwrap();
    pair.receive(Filter::any_tag(), 8, 0);
    assert!(pair.receiver().cancel(Token(0)));
    let nobody = pair.received(0).peer;
    assert!(matches!(pair.receiver().peer_status(nobody), Err(Error::UnknownPeer)));
}

#[test]
fn several_claims_stand_at_once_and_discards_keep_no_room() {
    let mut pair = Pair::new(Way { builder: shm().max_operations(4), ..Way::shm() });
    for seed in 0..20 {
        pair.inject(Tag(0), &message(100, seed));
    }
    let claims: Vec<_> = (0..20).map(|_| claim(&mut pair, Filter::any_tag())).collect();
    claims[1..].iter().for_each(|&claim| pair.receiver().discard(claim).unwrap());
    pair.receiver().receive_claimed(claims[0], Buffer::zeroed(100), Token(0)).unwrap();
    assert_message(&pair.received(0), 100, 0);
}
