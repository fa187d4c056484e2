//! Each kind of operation through a client, over each route.

use crate::harness::pair::Way;
use crate::harness::traffic::{EACH_PROTOCOL, MIB, PATIENCE, assert_outcome, message, until};
use crate::{Threads, assert_settled, next, over_each_route};
use flitwire::poll_thread::Client;
use flitwire::{Atomic, Buffer, Counter, Denial, Direction, Element, Endpoint, Error, Filter, Label};
use flitwire::{ReceiveOptions, Request, Rights, SendOptions, Tag, Token};
use flitwire::{Update, Verb};
use std::thread;
use std::time::Duration;

fn on_threads(test: fn(&Threads), way: Way) {
    test(&Threads::new(&way));
}

over_each_route!(
    on_threads:
    every_length_arrives_in_the_buffer_that_was_given,
    each_client_gets_just_its_own_outcomes,
    a_short_receive_reports_truncation_and_data,
    injects_beyond_the_credit_arrive_in_order,
    accesses_and_their_notices,
    a_multi_receive_outruns_its_client_and_loses_nothing,
    a_cancel_that_races_a_message_loses_nothing,
    a_dropped_client_still_sends_and_no_longer_receives,
    a_closure_waits_for_a_counter_and_a_claim,
);

pub fn every_length_arrives_in_the_buffer_that_was_given(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    for (seed, length) in (0..).zip(EACH_PROTOCOL.into_iter().chain(1..=33)) {
        let (outgoing, incoming) = (message(length, seed), Buffer::zeroed(length + seed as usize % 2));
        let places = (outgoing.as_ptr(), incoming.as_ptr());
        let (label, filter) =
            if seed % 3 == 0 { (Label::Untagged, Filter::untagged()) } else { (Tag(seed).into(), Filter::any_tag()) };
        receiver.receive(filter, incoming, Token(!seed)).unwrap();
        sender.send(peer, label, outgoing, Token(seed)).unwrap();
        let (sent, received) = (next(&mut sender), next(&mut receiver));
        assert_eq!((sent.token, sent.direction, sent.peer), (Token(seed), Direction::Send, Some(peer)));
        assert_eq!((received.token, received.direction, received.label), (Token(!seed), Direction::Receive, label));
        assert_eq!((sent.buffer.as_ptr(), received.buffer.as_ptr()), places);
        assert_outcome(&sent, length, seed);
        assert_outcome(&received, length, seed);
    }
}

fn each_client_gets_just_its_own_outcomes(threads: &Threads) {
    const COUNT: u64 = 1000;
    let length = |number: u64| [8, 8, 24, 300][number as usize % 4];
    let work = |mut client: Client, lane: u64, request: Request, buffer: &dyn Fn(u64) -> Buffer| {
        let (mut started, mut has_ended) = (0, vec![false; COUNT as usize]);
        for _ in 0..COUNT {
            while started < COUNT && client.submit(request, buffer(started), Token(started)).is_ok() {
                started += 1;
            }
            let outcome = next(&mut client);
            assert_outcome(&outcome, length(outcome.token.0), lane * COUNT + outcome.token.0);
            assert!(!std::mem::replace(&mut has_ended[outcome.token.0 as usize], true));
        }
        assert_settled(&mut client);
    };
    thread::scope(|scope| {
        for lane in 0..3 {
            let [sender, receiver] =
                [threads.sender(), threads.receiver()].map(|thread| thread.client_with_capacity(50));
            let (send, receive) =
                (Request::send(threads.to_receiver, Tag(lane)), Request::receive(Filter::tag(Tag(lane))));
            scope.spawn(move || work(sender.unwrap(), lane, send, &|n| message(length(n), lane * COUNT + n)));
            scope.spawn(move || work(receiver.unwrap(), lane, receive, &|n| Buffer::zeroed(length(n))));
        }
    });
}

fn a_short_receive_reports_truncation_and_data(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    sender.inject(peer, Tag(1), b"abcdefgh").unwrap();
    let options = Some(SendOptions::default().data(99));
    sender.submit(Request::Send { peer, label: Tag(2).into(), options }, "xy", Token(0)).unwrap();
    receiver.receive(Filter::tag(Tag(1)), *b"....", Token(1)).unwrap();
    receiver.receive(Filter::tag(Tag(2)), *b"....", Token(2)).unwrap();
    let (cut, noted) = (next(&mut receiver), next(&mut receiver));
    assert!(matches!(cut.result, Err(Error::Truncated { sent: 8 })), "{cut:?}");
    assert_eq!((&cut.buffer[..], &noted.buffer[..], noted.data), (&b"abcd"[..], &b"xy.."[..], Some(99)));
}

fn injects_beyond_the_credit_arrive_in_order(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    let length = |number: u64| if number.is_multiple_of(5) { Endpoint::INJECT_LIMIT } else { 8 };
    for number in 0..600 {
        until(|| {
            assert!(sender.next_outcome().is_none());
            sender.inject(peer, Tag(number), &message(length(number), number)).is_ok()
        });
    }
    for number in 0..600 {
        receiver.receive(Filter::any_tag(), Buffer::zeroed(length(number)), Token(0)).unwrap();
        assert_outcome(&next(&mut receiver), length(number), number);
    }
    until(|| sender.next_outcome().is_none() && sender.pending() == 0);
    assert_eq!(sender.run(|endpoint| endpoint.count(Counter::Send).successes).unwrap(), 600);
    assert!(matches!(sender.inject(peer, Tag(0), &[0; Endpoint::INJECT_LIMIT + 1]), Err(Error::LimitReached(_))));
}

fn accesses_and_their_notices(threads: &Threads) {
    let (mut initiator, peer, mut target) = threads.clients();
    let key = target.run(|endpoint| endpoint.register([0; 16], Rights::ReadWrite)).unwrap().unwrap();
    let options = Some(SendOptions::default().data(5));
    let write = Request::Access { peer, verb: Verb::Write, scope: key.at(0).into(), options };
    initiator.submit_quietly(write, 40_u64.to_le_bytes(), Token(0)).unwrap();
    let add = Verb::Atomic(Atomic::new(Update::Sum, Element::U64).fetching());
    initiator.submit(Request::access(peer, add, key.at(0)), 2_u64.to_le_bytes(), Token(1)).unwrap();
    initiator.submit(Request::access(peer, Verb::Read, key.at(0)), [0; 8], Token(2)).unwrap();
    initiator.submit_quietly(Request::access(peer, Verb::Write, key.at(9)), [0; 8], Token(3)).unwrap();
    assert_eq!(next(&mut initiator).message().unwrap(), 40_u64.to_le_bytes());
    assert_eq!(next(&mut initiator).message().unwrap(), 42_u64.to_le_bytes());
    let denied = next(&mut initiator);
    assert!(matches!((denied.token, denied.result), (Token(3), Err(Error::Denied(Denial::Range)))));

    assert_settled(&mut target);
    target.take_notices().unwrap();
    let notice = next(&mut target);
    assert_eq!((notice.direction, notice.data, notice.length), (Direction::RemoteWrite, Some(5), 8));
    assert_settled(&mut initiator);
}

fn a_multi_receive_outruns_its_client_and_loses_nothing(threads: &Threads) {
    let (mut sender, mut receiver) = (threads.sender().client(), threads.receiver().client_with_capacity(1).unwrap());
    let request = Request::Receive { filter: Filter::any_tag(), options: ReceiveOptions::default().many(8) };
    receiver.submit(request, Buffer::zeroed(100 * 8), Token(7)).unwrap();
    (0..100).for_each(|number| sender.inject(threads.to_receiver, Tag(0), &message(8, number)).unwrap());
    receiver
        .wait_until(PATIENCE, |endpoint| (endpoint.count(Counter::Receive).successes == 100).then_some(()))
        .unwrap();
    // The thread goes to sleep on the replies that have no room.
    thread::sleep(Duration::from_millis(20));
    for number in 0..100 {
        let piece = next(&mut receiver);
        assert_outcome(&piece, 8, number);
        assert_eq!((piece.token, piece.has_more), (Token(7), number < 99));
    }
    assert_settled(&mut receiver);
}

fn a_cancel_that_races_a_message_loses_nothing(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    receiver.receive(Filter::any_tag(), "mine", Token(1)).unwrap();
    sender.cancel(Token(1));
    assert!(matches!(receiver.wait(Duration::from_millis(20)), Err(Error::TimedOut)));
    receiver.cancel(Token(1));
    let cancelled = next(&mut receiver);
    assert!(matches!(cancelled.result, Err(Error::Cancelled)) && &cancelled.buffer[..] == b"mine");
    for number in 0..100 {
        sender.inject(peer, Tag(0), &message(8, number)).unwrap();
        until(|| {
            receiver.receive(Filter::any_tag(), [0; 8], Token(1)).unwrap();
            receiver.cancel(Token(1));
            let outcome = next(&mut receiver);
            let has_come = !matches!(outcome.result, Err(Error::Cancelled));
            has_come.then(|| assert_outcome(&outcome, 8, number)).is_some()
        });
    }
    assert_settled(&mut receiver);
}

fn a_dropped_client_still_sends_and_no_longer_receives(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
    drop(receiver);
    // A cancelled receive counts as an error.
    let mut receiver = threads.receiver().client();
    receiver.wait_until(PATIENCE, |endpoint| (endpoint.count(Counter::Receive).errors == 1).then_some(())).unwrap();
    sender.send(peer, Tag(0), message(MIB, 1), Token(0)).unwrap();
    drop(sender);
    let mut successor = threads.sender().client();
    successor.take_notices().unwrap();
    receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
    assert_outcome(&next(&mut receiver), MIB, 1);
    successor.wait_until(PATIENCE, |endpoint| (endpoint.count(Counter::Send).successes == 1).then_some(())).unwrap();
    assert_settled(&mut successor);
}

pub fn a_closure_waits_for_a_counter_and_a_claim(threads: &Threads) {
    let (mut sender, peer, mut receiver) = threads.clients();
    let claim = |endpoint: &mut Endpoint| endpoint.claim(Filter::any_tag()).unwrap();
    assert!(matches!(receiver.wait_until(Duration::from_millis(5), claim), Err(Error::TimedOut)));
    sender.inject(peer, Tag(3), b"abc").unwrap();
    let claim = receiver.wait_until(PATIENCE, claim).unwrap();
    receiver.submit(Request::ReceiveClaimed(claim), [0; 3], Token(0)).unwrap();
    assert_eq!(next(&mut receiver).message().unwrap(), b"abc");
    assert_eq!(receiver.run(|endpoint| endpoint.count(Counter::Receive).successes).unwrap(), 1);
}
