//! Completion data, completion levels and the promise of more, on every route.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{Buffer, Error, Filter, InjectOptions, Level, SendOptions, Tag, Token};

over_each_way!(data_arrives_with_its_own_message, each_level_completes_at_its_point, injects_with_more_arrive_in_order);

fn send_with(pair: &mut Pair, length: usize, seed: u64, options: SendOptions) {
    let peer = pair.to_receiver;
    pair.sender().send_with(peer, Tag(0), message(length, seed), Token(seed), options).unwrap();
}

fn inject_with(pair: &mut Pair, length: usize, seed: u64, options: InjectOptions) {
    let peer = pair.to_receiver;
    until(|| match pair.sender().inject_with(peer, Tag(0), &message(length, seed), options) {
        Err(Error::WouldBlock) => {
            pair.poll();
            false
        }
        outcome => outcome.map(|()| true).unwrap(),
    });
}

fn data_arrives_with_its_own_message(way: Way) {
    let values = [Some(0), Some(u64::MAX), None, Some(u64::MAX), Some(7)];
    let cases: Vec<_> = EACH_PROTOCOL.into_iter().flat_map(|length| values.map(|data| (length, data))).collect();
    let mut pair = Pair::new(way);
    for is_expected in [true, false] {
        let post = |pair: &mut Pair| {
            (0..).zip(&cases).for_each(|(seed, &(length, _))| pair.receive(Filter::any_tag(), length, seed));
        };
        if is_expected {
            post(&mut pair);
        }
        for (seed, &(length, data)) in (0..).zip(&cases) {
            match data {
                Some(data) if length == 100 => {
                    inject_with(&mut pair, length, seed, InjectOptions::default().data(data))
                }
                Some(data) => send_with(&mut pair, length, seed, SendOptions::default().data(data)),
                None => pair.send(Tag(0), length, seed),
            }
        }
        if !is_expected {
            pair.let_arrive();
            post(&mut pair);
        }
        for (seed, &(length, data)) in (0..).zip(&cases) {
            let completion = pair.received(seed);
            assert_message(&completion, length, seed);
            assert_eq!(completion.data, data, "message {seed}");
        }
        pair.finish(cases.len() - values.iter().flatten().count());
    }
}

fn each_level_completes_at_its_point(way: Way) {
    let mut pair = Pair::new(way);
    pair.let_arrive();
    for level in [Level::Received, Level::Matched, Level::Placed] {
        for length in EACH_PROTOCOL {
            send_with(&mut pair, length, 1, SendOptions::default().level(level));
            if pair.endpoints.len() == 2 {
                for_ticks(1, || pair.sender().poll(|_| panic!("{level:?} completed before the peer was polled")));
            }
            pair.let_arrive();
            if level != Level::Received {
                for_ticks(1, || pair.poll());
                assert!(pair.sent.is_empty(), "{level:?} completed with no receive");
            } else if length <= 20 * KIB {
                until(|| {
                    pair.poll();
                    !pair.sent.is_empty()
                });
            }
            pair.receive(Filter::any_tag(), length, 1);
            assert_message(&pair.received(1), length, 1);
            pair.finish(1);
        }
    }
}

#[test]
fn a_message_reported_as_there_outlives_its_sender() {
    for way in [Way::shm(), Way::shm_without_cross_memory(), Way::udp(), Way::tcp()] {
        for (level, length) in [(Level::Received, 20 * KIB), (Level::Placed, 4 * MIB)] {
            let mut pair = Pair::new(way.clone());
            let receive =
                |pair: &mut Pair| pair.receiver().receive(Filter::any_tag(), Buffer::zeroed(length), Token(0));
            if level == Level::Placed {
                receive(&mut pair).unwrap();
            }
            send_with(&mut pair, length, 3, SendOptions::default().level(level));
            until(|| {
                pair.receiver().progress();
                pair.sender().wait(std::time::Duration::ZERO).is_ok_and(|send| send.result.is_ok())
            });
            // Forgetting it stands for a sender that stops dead.
            std::mem::forget(pair.endpoints.remove(0));
            if level == Level::Received {
                receive(&mut pair).unwrap();
            }
            assert_message(&pair.receiver().wait(PATIENCE).unwrap(), length, 3);
        }
    }
}

fn injects_with_more_arrive_in_order(way: Way) {
    let mut pair = Pair::new(way);
    let length = |seed| [8, 8, 8, 8, 40, 41, 0, 3000][seed as usize % 8];
    (0..500).for_each(|seed| inject_with(&mut pair, length(seed), seed, InjectOptions::default().more()));
    for seed in 0..500 {
        pair.receive(Filter::any_tag(), length(seed), seed);
        assert_message(&pair.received(seed), length(seed), seed);
    }
}

#[test]
fn a_plain_inject_takes_the_waiting_ones_with_it() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut pair = Pair::new(way);
        pair.let_arrive();
        (0..9).for_each(|seed| inject_with(&mut pair, 8, seed, InjectOptions::default().more()));
        inject_with(&mut pair, 8, 9, InjectOptions::default());
        for seed in 0..10 {
            pair.receiver().receive(Filter::any_tag(), Buffer::zeroed(8), Token(seed)).unwrap();
            assert_message(&pair.receiver().wait(PATIENCE).unwrap(), 8, seed);
        }
    }
}

#[test]
fn a_receiver_that_stops_at_its_completion_has_given_its_receipt() {
    for way in [Way::shm_without_cross_memory(), Way::udp(), Way::tcp()] {
        let mut pair = Pair::new(way);
        // Lengths that end just as a ring or a window fills.
        for (level, length) in
            [Level::Received, Level::Placed].into_iter().flat_map(|level| (1..70).map(move |n| (level, n * 16 * KIB)))
        {
            pair.receive(Filter::any_tag(), length, 0);
            send_with(&mut pair, length, 0, SendOptions::default().level(level));
            let mut is_received = false;
            until(|| {
                pair.sender().progress();
                pair.receiver().poll(|_| is_received = true);
                is_received
            });
            assert_eq!(pair.sender().wait(PATIENCE).unwrap().result, Ok(()));
        }
    }
}

#[test]
fn a_waiting_receive_gets_a_short_synchronous_send_with_no_more_from_its_sender() {
    for (length, room) in [(1, 1), (16, 16), (17, 100), (100, 33), (4072, 4072)] {
        let mut pair = Pair::new(Way::shm_without_cross_memory());
        pair.let_arrive();
        pair.receive(Filter::any_tag(), room, 0);
        send_with(&mut pair, length, 0, SendOptions::default().level(Level::Matched));
        let completion = next_receive(pair.receiver(), &mut []);
        assert_eq!((completion.length, completion.result.is_ok()), (length.min(room), length <= room));
        assert_filled(&completion.buffer[..completion.length], 0);
        pair.finish(1);
    }
}
