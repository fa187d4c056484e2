//! The six counters and their error twins.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Atomic, Buffer, Count, Counter, Element, Error, Filter, Rights, SendOptions, Tag, Token, Update, Verb};
use std::time::Duration;

over_each_way!(
    messages_are_counted,
    accesses_are_counted_at_both_ends,
    an_allocated_region_counts_only_notices,
    retried_injects_count_once
);

fn messages_are_counted(way: Way) {
    let mut pair = Pair::new(way);
    for (seed, length) in (0..).zip(EACH_PROTOCOL) {
        pair.receive(Filter::any_tag(), length, seed);
        pair.send(Tag(0), length, seed);
    }
    pair.receive(Filter::any_tag(), 1, 7);
    pair.send(Tag(0), 2, 7);
    pair.receive(Filter::tag(Tag(9)), 1, 8);
    pair.receiver().cancel(Token(8));
    pair.send(Tag(1), 8, 9);
    // Reading them is all the polling there is, and no completion is taken.
    let expected = (Count::successes(9), Count { successes: 7, errors: 2 });
    let counts = |pair: &mut Pair| (pair.sender().count(Counter::Send), pair.receiver().count(Counter::Receive));
    until(|| counts(&mut pair) == expected && pair.receiver().peek(Filter::any_tag()).unwrap().is_some());
    let claim = pair.receiver().claim(Filter::any_tag()).unwrap().unwrap();
    pair.receiver().discard(claim).unwrap();
    received(&mut pair, 9);
    sent(&mut pair, 9);
    assert_eq!(counts(&mut pair), expected, "neither taking completions nor discarding counts");
}

fn accesses_are_counted_at_both_ends(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, key) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 100 * KIB], Rights::ReadWrite));
    let (sum, sender) = (Atomic::new(Update::Sum, Element::U8), pair.sender());
    for place in [key.at(0), key.at(1), key.at(100 * KIB as u64)] {
        sender.read(peer, place, Buffer::zeroed(99 * KIB), Token(0)).unwrap();
        sender.atomic(peer, place, sum.fetching(), [1], Token(0)).unwrap();
        sender.write(peer, place, [1], Token(0)).unwrap();
        sender.write(peer, place, Buffer::zeroed(99 * KIB), Token(0)).unwrap();
        sender.atomic(peer, place, sum, [1; 100], Token(0)).unwrap();
    }
    sent(&mut pair, 15);
    let expected = [Count { successes: 4, errors: 2 }, Count { successes: 6, errors: 3 }];
    assert_eq!([Counter::Read, Counter::Write].map(|counter| pair.sender().count(counter)), expected);
    assert_eq!([Counter::RemoteRead, Counter::RemoteWrite].map(|counter| pair.receiver().count(counter)), expected);
    assert_eq!([Counter::Send, Counter::Receive].map(|counter| pair.sender().count(counter)), [Count::default(); 2]);
}

fn an_allocated_region_counts_only_notices(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, key) = (pair.to_receiver, Region::Allocated.open(&mut pair, &[0; 8], Rights::ReadWrite));
    for options in [SendOptions::default(), SendOptions::default().data(1)] {
        pair.sender().access_with(peer, Verb::Write, key.at(0), [1; 8], Token(0), options).unwrap();
    }
    sent(&mut pair, 2);
    let counts = [Counter::RemoteRead, Counter::RemoteWrite].map(|counter| pair.receiver().count(counter));
    assert_eq!(counts, [0, 1].map(Count::successes));
}

fn retried_injects_count_once(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    let refusals: usize = (0..100).map(|_| retry(&mut pair, |sender| sender.inject(peer, Tag(0), &[0; 2000]))).sum();
    assert!(refusals > 0);
    assert_eq!(pair.sender().count(Counter::Send), Count::successes(100));
    assert_no_completion(&mut pair);
}

#[test]
fn sends_to_a_lost_peer_are_errors_that_end_a_wait() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut pair = Pair::new(way);
        (0..3).for_each(|seed| pair.send(Tag(0), MIB, seed));
        pair.let_arrive();
        pair.endpoints.pop();
        let outcome = pair.sender().wait_count(Counter::Send, 4, PATIENCE);
        assert!(matches!(outcome, Err(Error::Counted(Count { successes: 1, errors: 3 }))), "{outcome:?}");
        assert!(pair.sender().wait_count(Counter::Send, 1, Duration::ZERO).is_ok());
    }
}

#[test]
fn a_counter_goes_on_from_where_it_is_set() {
    let mut pair = Pair::new(Way::shm());
    let pass = |pair: &mut Pair| {
        pair.receive(Filter::any_tag(), 8, 0);
        pair.send(Tag(0), 8, 0);
        pair.received(0);
    };
    pass(&mut pair);
    for (side, counter) in [(0, Counter::Send), (1, Counter::Receive)] {
        pair.endpoints[side].set_count(counter, Count { successes: u64::MAX, errors: 2 });
        (0..2).for_each(|_| pass(&mut pair));
        let endpoint = &mut pair.endpoints[side];
        endpoint.add_count(counter, Count { successes: 10, errors: 1 });
        assert_eq!(endpoint.count(counter), Count { successes: 11, errors: 3 });
        endpoint.set_count(counter, Count::successes(5));
        assert_eq!(endpoint.wait_count(counter, 5, Duration::ZERO).unwrap(), Count::successes(5));
        assert!(matches!(endpoint.wait_count(counter, 6, Duration::from_millis(2)), Err(Error::TimedOut)));
    }
}
