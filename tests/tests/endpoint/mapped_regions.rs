//! Regions that the engine allocates, which local peers use without their owner.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Atomic, Buffer, Denial, Element, Endpoint, Failure, Local, PeerId, Place, RemoteKey, Rights, Route};
use flitwire::{SendOptions, Token, Update, Verb};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

over_each_way!(its_bounds_and_rights_hold, a_closed_key_never_reaches_a_successor, accesses_keep_their_order);

fn fetch_add(element: Element) -> Verb {
    Verb::Atomic(Atomic::new(Update::Sum, element).fetching())
}

fn start(endpoint: &mut Endpoint, peer: PeerId, verb: Verb, place: Place, bytes: impl Into<Buffer>) {
    endpoint.access_with(peer, verb, place, bytes, Token(0), SendOptions::default()).unwrap();
}

fn access(pair: &mut Pair, verb: Verb, place: Place, bytes: &[u8]) -> Result<Vec<u8>, Failure> {
    start(&mut pair.endpoints[0], pair.to_receiver, verb, place, bytes);
    next_sent(pair).message().map(Vec::from)
}

#[test]
fn its_owner_need_not_poll_after_the_first_access() {
    let mut pair = Pair::new(Way::shm());
    let (peer, key) = (pair.to_receiver, Region::Allocated.open(&mut pair, &vec![0; MIB], Rights::ReadWrite));
    let mut alone = |verb, bytes: Buffer| {
        start(pair.sender(), peer, verb, key.at(0), bytes);
        pair.sender().wait(Duration::ZERO).unwrap()
    };
    for count in 0..3_u64 {
        assert_eq!(*alone(fetch_add(Element::U64), 1_u64.to_le_bytes().into()).buffer, count.to_le_bytes());
    }
    alone(Verb::Write, message(MIB, 1));
    assert_message(&alone(Verb::Read, Buffer::zeroed(MIB)), MIB, 1);
    assert_filled(&pair.receiver().deregister(key).unwrap(), 1);
}

fn its_bounds_and_rights_hold(way: Way) {
    let mut pair = Pair::new(way);
    let keys = [Rights::Read, Rights::Write, Rights::ReadWrite];
    let keys = keys.map(|rights| Region::Allocated.open(&mut pair, &[9; 1000], rights));
    let ([readable, writable, open], add) = (keys, fetch_add(Element::U64));
    let mut cases = vec![(Verb::Write, readable.at(0), Denial::Rights), (Verb::Read, writable.at(0), Denial::Rights)];
    cases.extend([readable, writable].map(|key| (add, key.at(0), Denial::Rights)));
    for verb in [Verb::Read, Verb::Write, add] {
        cases.extend([993, 1000, 4096, u64::MAX].map(|offset| (verb, open.at(offset), Denial::Range)));
        cases.push((verb, RemoteKey(open.0 ^ 1 << 40).at(0), Denial::Key));
    }
    for (verb, place, denial) in cases {
        assert_eq!(access(&mut pair, verb, place, &[1; 8]), Err(Failure::Denied(denial)), "{verb:?} {place:?}");
    }
    assert_eq!(access(&mut pair, Verb::Read, readable.at(992), &[1; 8]), Ok(vec![9; 8]));
    keys.into_iter().for_each(|key| assert_eq!(*pair.receiver().deregister(key).unwrap(), [9; 1000]));
}

/// Each region is likely to get the address, and sure to get the place in the table, of the one before.
fn a_closed_key_never_reaches_a_successor(way: Way) {
    let mut pair = Pair::new(way);
    let mut closed: Option<RemoteKey> = None;
    for seed in 0..6 {
        let key = Region::Allocated.open(&mut pair, &message(8 * KIB, seed), Rights::ReadWrite);
        if let Some(closed) = closed.replace(key) {
            assert_eq!(access(&mut pair, Verb::Write, closed.at(0), &[1; 8]), Err(Failure::Denied(Denial::Key)));
        }
        assert_filled(&access(&mut pair, Verb::Read, key.at(0), &[0; 8 * KIB]).unwrap(), seed);
        pair.receiver().deregister(key).unwrap();
        for_ticks(seed as usize % 2, || progress(&mut pair));
    }
}

/// Some need the owner and some do not, and the region comes to be mapped while they are under way.
fn accesses_keep_their_order(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, key) = (pair.to_receiver, pair.receiver().alloc_region(16, Rights::ReadWrite).unwrap());
    let (mut random, mut value, mut expected) = (fastrand::Rng::with_seed(4), 0_u128, Vec::new());
    for _ in 0..1000 {
        let verbs = [Verb::Read, Verb::Write, fetch_add(Element::U64), fetch_add(Element::U128)];
        let (verb, operand) = (random.choice(verbs).unwrap(), u128::from(random.u32(..)));
        start(pair.sender(), peer, verb, key.at(0), operand.to_le_bytes());
        expected.push(if verb == Verb::Write { operand } else { value });
        value = match verb {
            Verb::Read => value,
            Verb::Write => operand,
            Verb::Atomic(_) => value + operand,
        };
        (0..random.u8(0..8).saturating_sub(5)).for_each(|_| progress(&mut pair));
    }
    for (completion, value) in sent(&mut pair, 1000).iter().zip(expected) {
        assert_eq!(completion.message(), Ok(&value.to_le_bytes()[..]));
    }
}

#[test]
fn closing_under_a_writer_keeps_each_write_that_succeeded() {
    for _ in 0..10 {
        let mut pair = Pair::new(Way::shm());
        let (peer, key) = (pair.to_receiver, Region::Allocated.open(&mut pair, &[0; 8], Rights::Write));
        let ([writer, owner], done) = (&mut pair.endpoints[..], AtomicU64::new(0)) else { unreachable!() };
        let kept = thread::scope(|scope| {
            scope.spawn(|| {
                let refusal = (1_u64..).find_map(|number| {
                    start(writer, peer, Verb::Write, key.at(0), number.to_le_bytes());
                    writer.wait(PATIENCE).unwrap().result.map(|()| done.store(number, SeqCst)).err()
                });
                assert_eq!(refusal, Some(Failure::Denied(Denial::Key)));
            });
            until(|| done.load(SeqCst) > 100);
            owner.deregister(key).unwrap()
        });
        let (kept, done) = (u64::from_le_bytes(kept[..].try_into().unwrap()), done.into_inner());
        assert!(kept == done || kept == done + 1, "{done} succeeded, and the region has {kept}");
    }
}

fn encode(element: Element, value: u32) -> Vec<u8> {
    let bits = match element {
        Element::F32 | Element::ComplexF32 => (value as f32).to_bits().into(),
        Element::F64 | Element::ComplexF64 => f64::from(value).to_bits().into(),
        _ => u128::from(value),
    };
    bits.to_le_bytes()[..element.size()].to_vec()
}

#[test]
fn atomics_from_every_kind_of_peer_lose_no_update() {
    const ROUNDS: u32 = 1001;
    // Each type has an aligned element and an unaligned one.
    let cells: Vec<_> = (0..).step_by(64).zip(Element::ALL).flat_map(|(at, its)| [(at, its), (at + 17, its)]).collect();
    let mut endpoints =
        [Local::Shm, Local::Shm, Local::Shm, Local::Off].map(|local| shm().local(local).open().unwrap());
    let (address, key) = (endpoints[0].address(), endpoints[0].alloc_region(KIB, Rights::ReadWrite).unwrap());
    let finished = AtomicU64::new(0);
    let add = |endpoint: &mut Endpoint, route| {
        let peer = endpoint.insert(&address).unwrap();
        assert_eq!(endpoint.route(peer).unwrap(), route);
        let mut done: Vec<flitwire::Completion> = Vec::new();
        for &(offset, element) in &cells {
            (0..ROUNDS).for_each(|_| start(endpoint, peer, fetch_add(element), key.at(offset), encode(element, 1)));
            endpoint.wait_many(None, &mut done, ROUNDS as usize, PATIENCE).unwrap();
            done.drain(..).for_each(|atomic| atomic.result.unwrap());
        }
        finished.fetch_add(1, SeqCst);
        until(|| {
            _ = endpoint.wait(Duration::from_millis(2));
            finished.load(SeqCst) == 4
        });
    };
    thread::scope(|scope| {
        for (endpoint, route) in endpoints.iter_mut().zip([Route::Own, Route::Local, Route::Local, Route::Remote]) {
            scope.spawn(move || add(endpoint, route));
        }
    });
    for &(offset, element) in &cells {
        let total = contents(&mut endpoints[0], key.at(offset), element.size());
        assert_eq!(total, encode(element, 4 * ROUNDS), "{element:?} at {offset}");
    }
}

#[test]
fn an_atomic_that_fetches_nothing_gives_its_operands_back() {
    let mut pair = Pair::new(Way::shm());
    let key = pair.receiver().alloc_region(8, Rights::Write).unwrap();
    let add = Verb::Atomic(Atomic::new(Update::Sum, Element::U64));
    for _ in 0..4 {
        assert_eq!(access(&mut pair, add, key.at(0), &5_u64.to_le_bytes()), Ok(5_u64.to_le_bytes().into()));
    }
    assert_eq!(*pair.receiver().deregister(key).unwrap(), 20_u64.to_le_bytes());
}
