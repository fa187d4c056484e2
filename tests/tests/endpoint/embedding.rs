//! What a runtime on top of an endpoint needs: its own memory, keys and variables, and its own loop.
#![allow(unsafe_code)]

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{
    Atomic, Buffer, Cause, Completion, Denial, Direction, Element, Endpoint, Error, Failure, Filter, Limit, Loan,
};
use flitwire::{PeerEvent, Queue, ReceiveOptions, RemoteKey, Rights, SendOptions, Tag, Token, Update, Variable};
use std::ptr::NonNull;
use std::thread;
use std::time::Duration;

over_each_way!(
    a_chosen_key_and_base_name_a_region,
    an_atomic_takes_its_arguments_from_a_layout,
    short_sends_keep_their_data
);

/// The bytes are leaked, so they outlive anything.
fn lend(bytes: Vec<u8>, mark: u8) -> Loan {
    Loan { bytes: NonNull::from(bytes.leak()), mark }
}

fn borrow(loan: Loan) -> Buffer {
    // SAFETY: the bytes are never freed, and each test leaves them to its operations and regions.
    unsafe { Buffer::borrowed(loan) }
}

fn next_sent(pair: &mut Pair) -> Completion {
    until(|| {
        pair.poll();
        !pair.sent.is_empty()
    });
    pair.sent.remove(0)
}

fn a_chosen_key_and_base_name_a_region(way: Way) {
    let (mut pair, key) = (Pair::new(way), RemoteKey(0));
    let peer = pair.to_receiver;
    // The engine's own first key has the same place in its table as the chosen one seems to name.
    let other = pair.receiver().register([7; 8], Rights::ReadWrite).unwrap();
    pair.receiver().register_at([0; 8], Rights::ReadWrite, key.at(1000)).unwrap();
    for taken in [key, other] {
        let refused = pair.receiver().register_at([0; 8], Rights::Read, taken.at(0)).unwrap_err();
        assert_eq!(refused.error.to_string(), "an open region already has that key");
    }
    let out_of_range = Err(Failure::Denied(Denial::Range));
    for (offset, outcome) in [(0, out_of_range), (999, out_of_range), (1006, Ok(())), (1007, out_of_range)] {
        pair.sender().write(peer, key.at(offset), [1, 2], Token(0)).unwrap();
        assert_eq!(next_sent(&mut pair).result, outcome, "at {offset}");
    }
    pair.sender().read(peer, key.at(1006), [0; 2], Token(0)).unwrap();
    assert_eq!(next_sent(&mut pair).message(), Ok(&[1, 2][..]));
    assert_eq!([key, other].map(|key| pair.receiver().region_writes(key).unwrap()), [1, 0]);
    assert_eq!(*pair.receiver().deregister(key).unwrap(), [0, 0, 0, 0, 0, 0, 1, 2]);
    pair.receiver().register_at([0; 8], Rights::Read, key.at(0)).expect("the key is free again");
}

fn an_atomic_takes_its_arguments_from_a_layout(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, swap) = (pair.to_receiver, Atomic::new(Update::SwapIfEqual, Element::U8));
    // The shortest travels in its request. The second on a mapped region finds it mapped.
    for length in [8, 13, 4096] {
        let registered = pair.receiver().register(vec![0; length], Rights::ReadWrite).unwrap();
        for key in [registered, pair.receiver().alloc_region(length, Rights::ReadWrite).unwrap()] {
            for before in [0, 1] {
                let arguments = Buffer::vector([vec![before + 1; length], vec![before; length]]);
                pair.sender().atomic(peer, key.at(0), swap, arguments, Token(0)).unwrap();
                let completion = next_sent(&mut pair);
                assert_eq!((completion.result, completion.length), (Ok(()), length));
                assert_eq!(*completion.buffer.into_parts()[0], vec![before; length]);
            }
            assert_eq!(*pair.receiver().deregister(key).unwrap(), vec![2; length]);
        }
    }
}

/// Runs of one value take the express path, and each change leaves it.
fn short_sends_keep_their_data(way: Way) {
    let values = [Some(0), Some(0), Some(5), Some(5), None, Some(5), Some(5), Some(6), Some(6)];
    let mut pair = Pair::new(way);
    pair.let_arrive();
    (0..).zip(values).for_each(|(seed, _)| pair.receive(Filter::any_tag(), 8, seed));
    for (seed, data) in (0..).zip(values) {
        let (peer, options) =
            (pair.to_receiver, data.map_or(SendOptions::default(), |data| SendOptions::default().data(data)));
        pair.sender().send_with(peer, Tag(0), message(8, seed), Token(seed), options).unwrap();
    }
    for (seed, data) in (0..).zip(values) {
        let received = pair.received(seed);
        assert_message(&received, 8, seed);
        assert_eq!((received.data, next_sent(&mut pair).data), (data, data));
    }
}

#[test]
fn borrowed_bytes_and_their_pieces_come_back_with_their_mark() {
    let (mut pair, whole) = (Pair::new(Way::shm()), lend(vec![0; 24], 200));
    pair.receiver()
        .receive_with(Filter::any_tag(), borrow(whole), Token(0), ReceiveOptions::default().many(16))
        .unwrap();
    for (offset, room) in [(0, 8), (8, 16)] {
        pair.inject(Tag(0), b"8 bytes.");
        let piece = pair.received(0);
        assert_eq!(piece.message(), Ok(&b"8 bytes."[..]));
        assert!(piece.buffer.is_borrowed_with(200) && !piece.buffer.is_borrowed_with(0));
        let Loan { bytes, mark } = piece.buffer.into_loan().unwrap();
        assert_eq!((bytes.addr().get() - whole.bytes.addr().get(), bytes.len(), mark), (offset, room, 200));
    }
    let mut grown = borrow(lend(vec![1; 2], 0));
    grown.resize(3);
    assert_eq!(*grown.into_loan().unwrap_err(), [1, 1, 0]);
}

#[test]
fn atomics_through_two_endpoints_on_the_same_bytes_lose_nothing() {
    const EACH: u64 = 20_000;
    struct Shared(Loan);
    // SAFETY: the threads only give the bytes to their endpoints, as regions.
    unsafe impl Sync for Shared {}

    for element in [Element::U64, Element::U128] {
        let (shared, place) = (&Shared(lend(vec![0; 16], 0)), RemoteKey(1).at(0));
        let add = move || {
            let mut pair = Pair::new(Way::own());
            let (peer, one) = (pair.to_receiver, &1_u128.to_le_bytes()[..element.size()]);
            pair.receiver().register_at(borrow(shared.0), Rights::ReadWrite, place).unwrap();
            for _ in 0..EACH {
                pair.sender().atomic(peer, place, Atomic::new(Update::Sum, element), one, Token(0)).unwrap();
            }
            pair.finish(EACH as usize);
        };
        thread::scope(|scope| {
            [scope.spawn(add), scope.spawn(add)].into_iter().for_each(|thread| thread.join().unwrap())
        });
        assert_eq!(*borrow(shared.0), u128::from(2 * EACH).to_le_bytes());
    }
}

#[test]
fn completions_are_taken_only_as_far_as_asked() {
    let mut endpoint = shm().open().unwrap();
    let own = endpoint.insert(&endpoint.address()).unwrap();
    for token in 0..3 {
        endpoint.receive(Filter::any_tag(), [0], Token(token)).unwrap();
        endpoint.send(own, Tag(0), [0], Token(token)).unwrap();
        endpoint.progress();
    }
    let mut take = |queue, most| {
        let mut taken = Vec::new();
        endpoint.take_completions_while(queue, |completion| {
            taken.push((completion.direction, completion.token.0));
            taken.len() < most
        });
        taken
    };
    use Direction::{Receive, Send};
    assert_eq!(take(Some(Queue::Receive), 2), [(Receive, 0), (Receive, 1)]);
    assert_eq!(take(None, 1), [(Send, 0)]);
    assert_eq!(take(Some(Queue::Send), 9), [(Send, 1), (Send, 2)]);
    until(|| endpoint.arm_for_work().unwrap());
    assert!(endpoint.has_completion() && !endpoint.arm().unwrap());
}

#[test]
fn a_released_peer_goes_on_talking_and_frees_its_place_when_it_leaves() {
    let (mut endpoint, mut first, second) =
        (shm().max_peers(1).open().unwrap(), shm().open().unwrap(), shm().open().unwrap());
    let unused = endpoint.insert(&second.address()).unwrap();
    endpoint.release(unused).unwrap();

    let peer = endpoint.insert(&first.address()).unwrap();
    let back = pass(&mut endpoint, peer, &mut first, 8);
    endpoint.release(peer).unwrap();
    assert_eq!(pass(&mut first, back, &mut endpoint, 8), peer);
    assert!(matches!(endpoint.insert(&second.address()), Err(Error::LimitReached(Limit::Peers))));
    drop(first);
    until(|| {
        endpoint.progress();
        endpoint.next_event() == Some(PeerEvent::Left(peer))
    });
    endpoint.insert(&second.address()).unwrap();
}

#[test]
fn ending_a_queues_operations_removes_only_a_peer_that_holds_one_up() {
    let (mut endpoint, mut silent) = (shm().linger(Duration::from_millis(20)).open().unwrap(), shm().open().unwrap());
    let peer = endpoint.insert(&silent.address()).unwrap();
    pass(&mut endpoint, peer, &mut silent, 8);
    endpoint.poll(drop);
    endpoint.receive(Filter::any_tag().from(peer), [0], Token(0)).unwrap();
    endpoint.send(peer, Tag(0), Buffer::zeroed(MIB), Token(1)).unwrap();
    for (queue, removed, failure) in
        [(Queue::Receive, vec![], Failure::Cancelled), (Queue::Send, vec![peer], Failure::PeerLost(Cause::Removed))]
    {
        assert_eq!(endpoint.end_operations(queue).unwrap(), removed);
        assert_eq!(endpoint.next_completion(None).unwrap().result, Err(failure));
        assert!(!endpoint.has_completion());
    }
}

#[test]
fn variables_can_come_from_another_source() {
    let with = |setting: &'static str, value: &'static str| {
        Endpoint::builder()
            .variables(|name| (name == setting).then(|| Variable { name: "OURS".into(), value: value.into() }))
    };
    assert_eq!(with("remote", " OFF ").unwrap().open().unwrap().socket_address(), None);
    assert!(with("peer_timeout", "Never").is_ok());
    assert!(with("max_peers", "many").unwrap_err().to_string().starts_with(r#"OURS is "many""#));
}
