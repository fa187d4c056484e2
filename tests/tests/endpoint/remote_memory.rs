//! Reads, writes and atomics on a peer's region, on every route.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{ATOMIC_LIMIT, Atomic, Buffer, Cause, Completion, Denial, Direction, Element, Error, Failure, Filter};
use flitwire::{Place, Remote, RemoteKey, Rights, Tag, Token, Update};

over_each_way!(
    what_is_written_is_read_back,
    a_refused_access_touches_nothing,
    a_closed_region_is_left_alone,
    a_region_at_a_closed_ones_address_gives_its_own_bytes,
    atomics_apply_in_order,
    accesses_pass_sends_that_lack_credit,
    every_kind_of_traffic_shares_the_link,
);

const LENGTHS: [usize; 11] = [0, 1, 24, 25, 40, 41, 1000, 4 * KIB, 16 * KIB + 20, 300 * KIB, 3 * MIB + 1];

fn register(pair: &mut Pair, bytes: impl Into<Buffer>, rights: Rights) -> RemoteKey {
    pair.receiver().register(bytes, rights).unwrap()
}

fn start(pair: &mut Pair, direction: Direction, place: Place, buffer: impl Into<Buffer>) {
    let (peer, sum) = (pair.to_receiver, Atomic::new(Update::Sum, Element::U8));
    match direction {
        Direction::Read => pair.sender().read(peer, place, buffer, Token(0)),
        Direction::Write => pair.sender().write(peer, place, buffer, Token(0)),
        _ => pair.sender().atomic(peer, place, sum.fetching(), buffer, Token(0)),
    }
    .unwrap();
}

fn completions(pair: &mut Pair, count: usize) -> Vec<Completion> {
    until(|| {
        pair.poll();
        pair.sent.len() >= count
    });
    assert_eq!(pair.sent.len(), count);
    std::mem::take(&mut pair.sent)
}

fn access(pair: &mut Pair, direction: Direction, place: Place, buffer: impl Into<Buffer>) -> Completion {
    start(pair, direction, place, buffer);
    let completion = completions(pair, 1).remove(0);
    assert_eq!((completion.direction, completion.peer), (direction, pair.to_receiver));
    completion
}

fn what_is_written_is_read_back(way: Way) {
    let mut pair = Pair::new(way);
    for (seed, length) in (0..).zip(LENGTHS) {
        let key = register(&mut pair, vec![9; length + 6], Rights::ReadWrite);
        start(&mut pair, Direction::Write, key.at(3), message(length, seed));
        start(&mut pair, Direction::Read, key.at(3), Buffer::zeroed(length));
        completions(&mut pair, 2).iter().for_each(|completion| assert_message(completion, length, seed));

        let region = pair.receiver().deregister(key).unwrap();
        assert_filled(&region[3..][..length], seed);
        assert_eq!((&region[..3], &region[length + 3..]), (&[9; 3][..], &[9; 3][..]));
    }
}

fn a_refused_access_touches_nothing(way: Way) {
    use Direction::{Atomic, Read, Write};
    let mut pair = Pair::new(way);
    let keys = [Rights::Read, Rights::Write, Rights::ReadWrite].map(|rights| register(&mut pair, vec![9; MIB], rights));
    let [readable, writable, open] = keys;
    for length in [8, 4 * KIB] {
        let mut cases = vec![(Write, readable.at(0), Denial::Rights), (Read, writable.at(0), Denial::Rights)];
        cases.extend([readable, writable].map(|key| (Atomic, key.at(0), Denial::Rights)));
        for direction in [Read, Write, Atomic] {
            cases.push((direction, RemoteKey(open.0 ^ 1 << 40).at(0), Denial::Key));
            cases.extend(
                [(MIB - length + 1) as u64, u64::MAX].map(|offset| (direction, open.at(offset), Denial::Range)),
            );
        }
        for (direction, place, denial) in cases {
            let refused = access(&mut pair, direction, place, vec![1; length]);
            assert_eq!((refused.result, &*refused.buffer), (Err(Failure::Denied(denial)), &*vec![1; length]));
        }
    }
    assert_eq!(access(&mut pair, Write, open.at(1), vec![1; MIB]).result, Err(Failure::Denied(Denial::Range)));
    assert_eq!(access(&mut pair, Read, readable.at(0), vec![1; 2]).message(), Ok(&[9; 2][..]));
    keys.into_iter().for_each(|key| assert!(pair.receiver().deregister(key).unwrap().iter().all(|&byte| byte == 9)));
}

fn a_closed_region_is_left_alone(way: Way) {
    let mut pair = Pair::new(way);
    pair.let_arrive();
    for direction in [Direction::Write, Direction::Read] {
        let key = register(&mut pair, Buffer::zeroed(32 * MIB), Rights::ReadWrite);
        start(&mut pair, direction, key.at(0), vec![1; 32 * MIB]);
        (0..3).for_each(|_| pair.poll());
        // A device that has begun to copy by itself holds the region open, and finishes.
        while matches!(pair.receiver().deregister(key), Err(Error::RegionInUse)) {
            pair.poll();
        }
        // It has the closed one's place in the table.
        let successor = register(&mut pair, vec![7; 32 * MIB], Rights::ReadWrite);

        let cut_short = completions(&mut pair, 1).remove(0);
        let has_finished = pair.receiver().remote() == Remote::Efa && cut_short.result.is_ok();
        assert!(has_finished || cut_short.result == Err(Failure::Denied(Denial::Key)), "{:?}", cut_short.result);
        assert!(!cut_short.buffer.contains(&7));
        assert!(matches!(pair.receiver().copy_to_region(key.at(0), &[1]), Err(Error::Denied(Denial::Key))));
        assert!(!pair.receiver().deregister(successor).unwrap().contains(&1));
    }
}

/// A device that kept the first registration would go on reading the pages that were unmapped.
fn a_region_at_a_closed_ones_address_gives_its_own_bytes(way: Way) {
    const LENGTH: usize = 2 * MIB;
    let (mut pair, mut buffer, mut closed) = (Pair::new(way), Buffer::zeroed(LENGTH), None::<RemoteKey>);
    for seed in 0..3 {
        fill(&mut buffer, seed);
        let key = register(&mut pair, buffer, Rights::Read);
        for key in closed.into_iter().chain([key]) {
            start(&mut pair, Direction::Read, key.at(0), vec![0; LENGTH]);
        }
        let mut reads = completions(&mut pair, closed.iter().count() + 1);
        assert_message(&reads.pop().unwrap(), LENGTH, seed);
        assert!(reads.iter().all(|read| read.result == Err(Failure::Denied(Denial::Key))), "{reads:?}");
        (buffer, closed) = (pair.receiver().deregister(key).unwrap(), Some(key));
        map_anew(&mut buffer);
    }
}

/// Puts new pages at the addresses of those that lie wholly in `bytes`.
#[allow(unsafe_code)]
fn map_anew(bytes: &mut [u8]) {
    const LARGEST_PAGE: usize = 64 * KIB;
    let skip = bytes.as_ptr().align_offset(LARGEST_PAGE);
    let length = (bytes.len() - skip) / LARGEST_PAGE * LARGEST_PAGE;
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED);
    // SAFETY: the range is within `bytes`, and is the same kind of memory afterwards.
    let start = unsafe { libc::mmap(bytes[skip..].as_mut_ptr().cast(), length, access, kind, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
}

fn atomics_apply_in_order(way: Way) {
    let mut pair = Pair::new(way);
    let key = register(&mut pair, Buffer::zeroed(ATOMIC_LIMIT), Rights::ReadWrite);
    let length = |number: usize| [1, 24, 25, 1, ATOMIC_LIMIT, 41][number % 6];
    (0..250).for_each(|number| start(&mut pair, Direction::Atomic, key.at(0), vec![1; length(number)]));
    let mut model = vec![0; ATOMIC_LIMIT];
    for (number, completion) in completions(&mut pair, 250).iter().enumerate() {
        assert_eq!(completion.message(), Ok(&model[..length(number)]), "atomic {number}");
        model[..length(number)].iter_mut().for_each(|element| *element += 1);
    }
    let mut region = vec![0; ATOMIC_LIMIT];
    pair.receiver().copy_from_region(key.at(0), &mut region).unwrap();
    assert_eq!(region, model);
}

fn accesses_pass_sends_that_lack_credit(way: Way) {
    let mut pair = Pair::new(way.limited());
    let key = register(&mut pair, *b"open", Rights::Read);
    (0..200).for_each(|seed| pair.send(Tag(0), MIB / 2, seed));
    assert_eq!(access(&mut pair, Direction::Read, key.at(0), [0; 4]).message(), Ok(&b"open"[..]));
}

fn every_kind_of_traffic_shares_the_link(way: Way) {
    let mut pair = Pair::new(way);
    let mut keys = Vec::new();
    for _ in 0..2 {
        keys.push(register(&mut pair, message(MIB, 5), Rights::ReadWrite));
        pair.turn();
    }
    for (seed, length) in (0..66).zip(LENGTHS.into_iter().cycle()) {
        let key = keys[seed as usize % 2];
        pair.receive(Filter::tag(Tag(seed)), length, seed);
        pair.send(Tag(seed), length, seed);
        start(&mut pair, Direction::Read, key.at(0), Buffer::zeroed(MIB));
        start(&mut pair, Direction::Write, key.at(0), message(MIB, 5));
        pair.turn();
    }
    (0..66)
        .zip(LENGTHS.into_iter().cycle())
        .for_each(|(seed, length)| assert_message(&pair.received(seed), length, seed));
    for completion in completions(&mut pair, 3 * 66).iter().filter(|done| done.direction != Direction::Send) {
        assert_message(completion, MIB, 5);
    }
}

#[test]
fn each_update_gives_its_result() {
    use Update::*;
    let mut pair = Pair::new(Way::shm());
    let mut apply = |update, element, target: Vec<u8>, arguments: Vec<u8>| {
        let (peer, key) = (pair.to_receiver, register(&mut pair, target.clone(), Rights::ReadWrite));
        pair.sender().atomic(peer, key.at(0), Atomic::new(update, element).fetching(), arguments, Token(0)).unwrap();
        assert_eq!(completions(&mut pair, 1)[0].message(), Ok(&target[..]));
        Vec::from(pair.receiver().deregister(key).unwrap())
    };
    let (targets, operands, comparands) = ([6, 6, 6, 0], [3, 12, 0, 5], [5, 6, 7, 0]);
    let results: [(Update, [u8; 4]); 19] = [
        (Min, [3, 6, 0, 0]),
        (Max, [6, 12, 6, 5]),
        (Sum, [9, 18, 6, 5]),
        (Product, [18, 72, 0, 0]),
        (LogicalOr, [1, 1, 1, 1]),
        (LogicalAnd, [1, 1, 0, 0]),
        (LogicalXor, [0, 0, 1, 1]),
        (BitOr, [7, 14, 6, 5]),
        (BitAnd, [2, 4, 0, 0]),
        (BitXor, [5, 10, 6, 5]),
        (Read, [6, 6, 6, 0]),
        (Write, [3, 12, 0, 5]),
        (SwapIfEqual, [6, 12, 6, 5]),
        (SwapIfNotEqual, [3, 6, 0, 0]),
        (SwapIfLessOrEqual, [3, 12, 6, 5]),
        (SwapIfLess, [3, 6, 6, 0]),
        (SwapIfGreaterOrEqual, [6, 12, 0, 5]),
        (SwapIfGreater, [6, 6, 0, 0]),
        (MaskedSwap, [3, 4, 0, 0]),
    ];
    for element in Element::ALL {
        let encode = |values: [u8; 4]| -> Vec<u8> {
            let widen = |value: u8| match element {
                Element::F32 | Element::ComplexF32 => u128::from(f32::from(value).to_bits()),
                Element::F64 | Element::ComplexF64 => u128::from(f64::from(value).to_bits()),
                _ => value.into(),
            };
            values.into_iter().flat_map(|value| widen(value).to_le_bytes().into_iter().take(element.size())).collect()
        };
        for (update, expected) in results.into_iter().filter(|(update, _)| update.suits(element)) {
            let arguments =
                [encode(operands), if update.compares() { encode(comparands) } else { Vec::new() }].concat();
            assert_eq!(apply(update, element, encode(targets), arguments), encode(expected), "{update:?} {element:?}");
        }
    }
    assert_eq!(apply(Min, Element::I8, vec![1], vec![0xff]), [0xff]);
    assert_eq!(apply(Min, Element::U8, vec![1], vec![0xff]), [1]);
    assert_eq!(apply(Sum, Element::I8, vec![0x7f], vec![1]), [0x80]);
    let complex = |parts: [f64; 2]| parts.map(f64::to_le_bytes).concat();
    assert_eq!(apply(Product, Element::ComplexF64, complex([1.0, 2.0]), complex([3.0, 4.0])), complex([-5.0, 10.0]));
}

#[test]
fn an_atomic_that_makes_no_sense_is_handed_back() {
    let mut pair = Pair::new(Way::shm());
    let peer = pair.to_receiver;
    for (update, element, length) in [
        (Update::BitOr, Element::F32, 4),
        (Update::Min, Element::ComplexF32, 8),
        (Update::Sum, Element::U64, 12),
        (Update::SwapIfEqual, Element::U8, 3),
        (Update::Sum, Element::U8, ATOMIC_LIMIT + 1),
    ] {
        let atomic = Atomic::new(update, element);
        let refused = pair.sender().atomic(peer, RemoteKey(0).at(0), atomic, vec![0; length], Token(0)).unwrap_err();
        assert!(matches!(refused.error, Error::Invalid(_)) && refused.buffer.len() == length);
    }
}

#[test]
fn accesses_end_when_their_peer_leaves() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut pair = Pair::new(way);
        pair.let_arrive();
        let (key, to_sender) = (register(&mut pair, Buffer::zeroed(8), Rights::ReadWrite), pair.to_sender);
        (0..100).for_each(|_| start(&mut pair, Direction::Read, key.at(0), [0; 8]));
        pair.receiver().remove(to_sender).unwrap();
        assert!(completions(&mut pair, 100).iter().all(|read| read.result == Err(Failure::PeerLost(Cause::Left))));
    }
}

#[test]
fn a_flow_of_writes_does_not_starve_an_answer() {
    let mut pair = Pair::new(Way::shm());
    for _ in 0..2 {
        pair.let_arrive();
        pair.turn();
    }
    let readable = register(&mut pair, Buffer::zeroed(4 * MIB), Rights::Read);
    start(&mut pair, Direction::Read, readable.at(0), Buffer::zeroed(4 * MIB));
    pair.turn();
    let writable = register(&mut pair, Buffer::zeroed(MIB), Rights::Write);
    let mut is_read = false;
    for _ in 0..100 {
        start(&mut pair, Direction::Write, writable.at(0), Buffer::zeroed(MIB));
        // The second poll finds the link full, and must not cost the answer its turn.
        (0..2).for_each(|_| pair.sender().poll(drop));
        pair.receiver().poll(|_| is_read = true);
    }
    assert!(is_read);
}
