//! Messages that are written, or read, in the link's own memory.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Body, Buffer, Cause, Count, Counter, Endpoint, Error, Filter, InjectOptions, Label, Level, Limit};
use flitwire::{SendOptions, Tag, Token};

over_each_way!(
    what_is_committed_arrives,
    messages_are_consumed_in_order,
    posted_receives_come_before_a_consumer,
    consuming_gives_credit_back,
    a_consumed_message_gives_its_receipt,
);

fn what_is_committed_arrives(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, limit) = (pair.to_receiver, Endpoint::INJECT_LIMIT);
    let cases = [(0, 0), (8, 8), (40, 33), (41, 41), (41, 40), (limit, 0), (limit, 32), (1400, 1399), (limit, limit)];
    let case = |seed: u64| (cases[seed as usize % cases.len()], (seed % 4 == 1).then_some(seed));
    let mut fills = 0;
    for seed in 0..400 {
        let ((room, length), data) = case(seed);
        let options = if seed % 5 == 0 { InjectOptions::default().more() } else { InjectOptions::default() };
        let options = data.map_or(options, |data| options.data(data));
        pair.receiver().receive(Filter::any_tag(), Buffer::zeroed(limit), Token(seed)).unwrap();
        retry(&mut pair, |sender| {
            sender.inject_in_place(peer, Tag(seed), room, options, |bytes| {
                assert_eq!(bytes.len(), room);
                fill(bytes, seed);
                fills += 1;
                length
            })
        });
    }
    assert_eq!(fills, 400, "a refused inject is not filled");
    for (seed, receive) in (0..).zip(received(&mut pair, 400)) {
        assert_message(&receive, case(seed).0.1, seed);
        assert_eq!((receive.label, receive.data), (Tag(seed).into(), case(seed).1));
    }
    let too_long = pair.sender().inject_in_place(peer, Tag(0), limit + 1, InjectOptions::default(), |_| unreachable!());
    assert!(matches!(too_long, Err(Error::LimitReached(Limit::InjectSize))));
}

#[test]
fn committing_more_than_the_room_panics_and_sends_nothing() {
    for way in [Way::shm(), Way::udp(), Way::tcp(), Way::own()] {
        let mut pair = Pair::new(way);
        pair.let_arrive();
        let peer = pair.to_receiver;
        let overrun = || pair.sender().inject_in_place(peer, Tag(0), 100, InjectOptions::default(), |_| 101);
        assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(overrun)).is_err());
        pair.send(Tag(1), 100, 1);
        pair.receive(Filter::any_tag(), 200, 0);
        assert_message(&pair.received(0), 100, 1);
    }
}

/// Consumes `count` messages whose tags are their seeds, checks them, and gives their tags and lengths in order.
fn consume(pair: &mut Pair, filter: Filter, count: usize) -> Vec<(u64, usize)> {
    let (mut seen, mut claims, peer) = (Vec::new(), Vec::new(), pair.to_sender);
    until(|| {
        if pair.endpoints.len() == 2 {
            pair.sender().progress();
        }
        let outcome = pair.receiver().consume(filter, |arrival, body| {
            let Label::Tagged(Tag(seed)) = arrival.label else { panic!("{arrival:?}") };
            assert_eq!((arrival.peer, arrival.data.unwrap_or(seed)), (peer, seed));
            seen.push((seed, arrival.length));
            match body {
                Body::Here(bytes) => assert_eq!(bytes, &*message(arrival.length, seed)),
                Body::Claimed(claim) => claims.push((claim, seed)),
            }
        });
        outcome.unwrap();
        for (claim, seed) in claims.drain(..) {
            pair.receiver().receive_claimed(claim, Buffer::zeroed(claim.arrival.length), Token(seed)).unwrap();
            assert_message(&pair.received(seed), claim.arrival.length, seed);
        }
        seen.len() >= count
    });
    seen
}

fn messages_are_consumed_in_order(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    let messages: Vec<_> = (0..21).zip(EACH_PROTOCOL.into_iter().cycle()).collect();
    for is_stored in [false, true] {
        for &(seed, length) in &messages {
            let options = if seed % 2 == 0 { SendOptions::default().data(seed) } else { SendOptions::default() };
            pair.sender().send_with(peer, Tag(seed), message(length, seed), Token(0), options).unwrap();
        }
        if is_stored {
            pair.let_arrive();
        }
        pair.receiver().set_count(Counter::Receive, Count::default());
        assert_eq!(consume(&mut pair, Filter::any_tag(), messages.len()), messages);
        assert_eq!(pair.receiver().count(Counter::Receive), Count::successes(21));
        pair.finish(21);
    }
}

fn posted_receives_come_before_a_consumer(way: Way) {
    let mut pair = Pair::new(way);
    let even = Filter::tag(Tag(0)).ignoring(!1);
    pair.receive(Filter::tag(Tag(4)), 8, 4);
    pair.receive(even, 8, 0);
    (0..8).for_each(|seed| pair.send(Tag(seed), 8, seed));
    assert_eq!(consume(&mut pair, even, 2), [(2, 8), (6, 8)]);
    [0, 4].into_iter().for_each(|seed| assert_message(&pair.received(seed), 8, seed));
    assert_eq!(consume(&mut pair, Filter::any_tag(), 4), [(1, 8), (3, 8), (5, 8), (7, 8)]);
}

fn consuming_gives_credit_back(way: Way) {
    let mut pair = Pair::new(way.limited());
    let messages: Vec<_> = (0..1000).zip([8, 1000, 0, 300].into_iter().cycle()).collect();
    let peer = pair.to_receiver;
    for &(seed, length) in &messages {
        pair.sender().send(peer, Tag(seed), message(length, seed), Token(0)).unwrap();
    }
    assert_eq!(consume(&mut pair, Filter::any_tag(), 1000), messages);
    pair.finish(1000);
}

fn a_consumed_message_gives_its_receipt(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    for level in [Level::Received, Level::Matched, Level::Placed] {
        pair.sender().send_with(peer, Tag(1), message(8, 1), Token(0), SendOptions::default().level(level)).unwrap();
        assert_eq!(consume(&mut pair, Filter::any_tag(), 1), [(1, 8)]);
        pair.finish(1);
    }
}

#[test]
fn a_consumer_hears_of_its_peers_loss_after_its_messages() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut pair = Pair::new(way);
        (0..3).for_each(|seed| pair.send(Tag(seed), 8, seed));
        pair.let_arrive();
        let (filter, mut count, mut outcome) = (Filter::any_tag().from(pair.to_sender), 0, Ok(()));
        pair.endpoints.remove(0);
        until(|| {
            outcome = pair.receiver().consume(filter, |_, _| count += 1);
            outcome.is_err()
        });
        assert!(matches!((outcome, count), (Err(Error::PeerLost(Cause::Left)), 3)));
    }
}
