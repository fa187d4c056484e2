//! Writes that tell their target, and writes and atomics that are injected.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Atomic, Count, Counter, Denial, Direction, Element, Endpoint, Error, Failure, InjectOptions, Rights};
use flitwire::{Filter, ReceiveOptions, SendOptions, Tag, Token, Update, Verb};

over_each_way!(
    a_notice_follows_the_last_byte,
    a_refused_write_gives_no_notice,
    injected_accesses_land_once_through_a_full_link,
    first_injects_land_at_their_own_peers,
    a_run_of_short_writes_keeps_each_outcome_and_count,
);

fn sum() -> Verb {
    Verb::Atomic(Atomic::new(Update::Sum, Element::U32))
}

fn a_notice_follows_the_last_byte(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    for region in Region::BOTH {
        let key = region.open(&mut pair, &vec![0; 3 * MIB], Rights::Write);
        pair.receiver().set_count(Counter::RemoteWrite, Count::default());
        let cases = EACH_PROTOCOL.map(|length| (length, false)).into_iter().chain([(8, true), (4 * KIB, true)]);
        for (seed, (length, is_injected)) in (0..).zip(cases) {
            let (bytes, place) = (message(length, seed), key.at(1));
            if is_injected {
                let options = InjectOptions::default().data(seed);
                retry(&mut pair, |sender| sender.inject_access(peer, Verb::Write, place, &bytes, options));
            } else {
                let options = SendOptions::default().data(seed);
                pair.sender().access_with(peer, Verb::Write, place, bytes, Token(seed), options).unwrap();
            }
            let notice = next_received(&mut pair);
            assert_filled(&contents(pair.receiver(), place, length), seed);
            assert_eq!((notice.direction, notice.peer), (Direction::RemoteWrite, pair.to_sender));
            assert_eq!((notice.data, notice.length, notice.message()), (Some(seed), length, Ok(&[][..])));
        }
        assert!(sent(&mut pair, 7).iter().all(|write| write.result.is_ok()));
        assert_eq!(pair.receiver().count(Counter::RemoteWrite), Count::successes(9));
        assert_no_completion(&mut pair);
    }
}

fn a_refused_write_gives_no_notice(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    for (region, length) in Region::BOTH.into_iter().flat_map(|region| [(region, 8), (region, 2000)]) {
        let key = region.open(&mut pair, &vec![0; length], Rights::Write);
        let (bytes, place) = (vec![1; length], key.at(1));
        for options in [InjectOptions::default(), InjectOptions::default().data(1)] {
            retry(&mut pair, |sender| sender.inject_access(peer, Verb::Write, place, &bytes, options));
        }
        pair.sender().access_with(peer, Verb::Write, place, bytes, Token(5), SendOptions::default().data(1)).unwrap();
        let refused = sent(&mut pair, 3);
        assert!(refused.iter().all(|write| write.result == Err(Failure::Denied(Denial::Range))));
        assert_eq!((tokens(&refused), contents(pair.receiver(), key.at(0), length)), (vec![0, 0, 5], vec![0; length]));
        assert_no_completion(&mut pair);
    }
}

fn injected_accesses_land_once_through_a_full_link(way: Way) {
    const ROUNDS: u32 = 300;
    let mut pair = Pair::new(way);
    let (peer, limit) = (pair.to_receiver, Endpoint::INJECT_LIMIT);
    let ones = 1_u32.to_le_bytes().repeat(limit / 4);
    for region in Region::BOTH {
        let (sums, log) = (vec![0; limit], vec![0; limit * ROUNDS as usize]);
        let (sums, log) = (region.open(&mut pair, &sums, Rights::Write), region.open(&mut pair, &log, Rights::Write));
        let (options, mut refusals) = (InjectOptions::default(), 0);
        pair.sender().set_count(Counter::Write, Count::default());
        for round in 0..ROUNDS.into() {
            // Messages take the room for long bodies, so a request may go and its bytes be refused.
            while round % 10 == 0 && pair.try_inject(Tag(0), &ones) {
                let silent = ReceiveOptions::default().silent();
                pair.receiver().receive_with(Filter::any_tag(), &*ones, Token(0), silent).unwrap();
            }
            let (bytes, place) = (message(limit, round), log.at(round * limit as u64));
            refusals +=
                retry(&mut pair, |sender| sender.inject_access(peer, Verb::Write, place, &bytes, options.more()));
            if round % 30 == 0 {
                retry(&mut pair, |sender| sender.inject_access(peer, sum(), sums.at(0), &ones, options));
            }
            retry(&mut pair, |sender| sender.inject_access(peer, sum(), sums.at(0), &ones[..4], options));
        }
        drive(&mut pair, |pair| pair.sender().count(Counter::Write) == Count::successes(610));
        assert!(refusals > 0 || region == Region::Allocated);
        let expected = [(ROUNDS + 10).to_le_bytes().to_vec(), 10_u32.to_le_bytes().repeat(limit / 4 - 1)].concat();
        assert_eq!(contents(pair.receiver(), sums.at(0), limit), expected);
        let log = pair.receiver().deregister(log).unwrap();
        (0..).zip(log.chunks(limit)).for_each(|(round, bytes)| assert_filled(bytes, round));
        assert_no_completion(&mut pair);
    }
}

fn first_injects_land_at_their_own_peers(way: Way) {
    let (mut sender, mut targets) = (way.open(), [way.open(), way.open()]);
    let keys = targets.each_mut().map(|target| target.register([0; 4], Rights::Write).unwrap());
    let peers = targets.each_ref().map(|target| sender.insert(&target.address()).unwrap());
    let mut left = [100, 100];
    until(|| {
        for (side, amount) in [1_u32, 1000].into_iter().enumerate() {
            if left[side] > 0 {
                let (place, options) = (keys[side].at(0), InjectOptions::default());
                match sender.inject_access(peers[side], sum(), place, &amount.to_le_bytes(), options) {
                    Err(Error::WouldBlock) => {}
                    outcome => left[side] -= outcome.map(|()| 1).unwrap(),
                }
            }
        }
        targets.iter_mut().for_each(Endpoint::progress);
        sender.count(Counter::Write) == Count::successes(200)
    });
    for (side, total) in [100_u32, 100_000].into_iter().enumerate() {
        assert_eq!(*targets[side].deregister(keys[side]).unwrap(), total.to_le_bytes());
    }
}

fn a_run_of_short_writes_keeps_each_outcome_and_count(way: Way) {
    let mut pair = Pair::new(way);
    pair.let_arrive();
    let peer = pair.to_receiver;
    let keys = [(); 2].map(|()| Region::Registered.open(&mut pair, &[0; 8], Rights::Write));
    let places = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 8), (1, 1), (0, 3)];
    for (token, (region, offset)) in (0..).zip(places) {
        pair.sender().write(peer, keys[region].at(offset), [token as u8 + 1], Token(token)).unwrap();
    }
    let outcomes: Vec<_> = sent(&mut pair, places.len()).iter().map(|write| (write.token.0, write.result)).collect();
    let outcome = |token| (token, if token == 4 { Err(Failure::Denied(Denial::Range)) } else { Ok(()) });
    assert_eq!(outcomes, (0..7).map(outcome).collect::<Vec<_>>());
    assert_eq!(keys.map(|key| contents(pair.receiver(), key.at(0), 4)), [[1, 2, 3, 7], [4, 6, 0, 0]]);
    assert_eq!(keys.map(|key| pair.receiver().region_writes(key).unwrap()), [4, 2]);
    assert_eq!(pair.receiver().count(Counter::RemoteWrite), Count { successes: 6, errors: 1 });
}
