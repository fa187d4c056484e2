//! A stream's bytes: cut anywhere, breaking the rules, and filling the socket.

use crate::harness::pair::{UNTOUCHED, Way};
use crate::harness::traffic::*;
use crate::puppet::{Puppet, message_head, record, span};
use crate::steps::{await_loss, connected, fall_asleep, fill_socket, is_signalled};
use flitwire::{Buffer, Cause, Endpoint, Failure, Filter};
use flitwire::{Tag, Token};
use flitwire_pkt::record::{Head, Kind};
use flitwire_pkt::stream;
use std::io::Write;
use std::time::Duration;

#[test]
fn a_stream_may_be_cut_at_any_byte() {
    const LENGTHS: [usize; 5] = [0, 8, 4096, 9000, 100];
    let bodies: Vec<_> = (0..).zip(LENGTHS).map(|(seed, length)| message(length, seed)).collect();
    let whole = |index: usize| record(message_head(LENGTHS[index]), &bodies[index]);
    let (long, hurry) = (&bodies[3], record(Head::new(stream::HURRY, 0, 0), &[]));
    let in_parts = [record(message_head(9000), &long[..10]), span(&long[10..5000]), span(&[]), hurry];
    let ending = [record(Head::MORE, &long[5000..6000]), span(&long[6000..])];
    let bytes = [whole(0), whole(1), whole(2), in_parts.concat(), ending.concat(), whole(4)].concat();
    let mut endpoint = tcp().open().unwrap();
    for (step, is_posted) in [1, 7, 4099, bytes.len()].into_iter().flat_map(|step| [(step, true), (step, false)]) {
        let (mut puppet, _) = Puppet::join(&mut endpoint, (2 * step + usize::from(is_posted)) as u64, 1);
        let post = |endpoint: &mut Endpoint| {
            LENGTHS.map(|length| endpoint.receive(Filter::any_tag(), Buffer::zeroed(length), Token(0)).unwrap())
        };
        is_posted.then(|| post(&mut endpoint));
        for piece in bytes.chunks(step) {
            puppet.say(piece);
            endpoint.progress();
        }
        (!is_posted).then(|| post(&mut endpoint));
        (0..).zip(LENGTHS).for_each(|(seed, length)| assert_message(&endpoint.wait(PATIENCE).unwrap(), length, seed));
    }
    assert_eq!(endpoint.statistics().malformed, 0);
}

#[test]
fn a_peer_that_breaks_the_rules_of_the_stream_is_lost() {
    let cases = [
        record(Head::new(Kind::PADDING, 0, 0), &[]),
        record(Head::new(Kind(99), 0, 0), &[]),
        record(Head::new(Kind(255), 0, 0), &[]),
        record(Head::new(stream::HELLO, 0, 0), &[]),
        record(Head::new(stream::SPAN, 1, 0), &[1]),
        record(message_head(4097), &[0; 4097]),
        record(message_head(4097), &[0; 4097])[..Head::SIZE].into(),
        span(&[1]),
        [record(message_head(100), &[]), span(&[1; 101])].concat(),
        [record(message_head(100), &[]), record(Head::new(stream::SPAN, u32::MAX, 0), &[]), vec![1; 200]].concat(),
    ];
    let mut pair = connected(Way::tcp());
    for (number, bytes) in (1..).zip(cases) {
        let (mut puppet, peer) = Puppet::join(pair.receiver(), number, 1);
        pair.receiver().receive(Filter::any_tag().from(peer), Buffer::zeroed(200), Token(0)).unwrap();
        // A poll between the heads and the rest has a span's bytes read straight into the receive.
        for piece in [&bytes[..bytes.len().min(2 * Head::SIZE)], &bytes[bytes.len().min(2 * Head::SIZE)..]] {
            _ = puppet.0.write_all(piece);
            pair.receiver().progress();
        }
        assert_eq!(await_loss(pair.receiver(), peer, &mut []), Cause::Protocol, "case {number}");
        let receive = pair.receiver().wait(PATIENCE).unwrap();
        assert!(receive.buffer[100..].iter().all(|&byte| byte == 0), "case {number} wrote past its message");
        assert_eq!(pair.receiver().statistics().malformed, number);
    }
    pair.let_arrive();
}

#[test]
fn random_records_end_only_their_own_connection() {
    let (mut pair, mut random) = (connected(Way::tcp()), fastrand::Rng::with_seed(1));
    for instance in 0..300 {
        let (mut puppet, peer) = Puppet::join(pair.receiver(), instance, instance + 1);
        for _ in 0..8 {
            let kind = Kind(if random.bool() { random.u8(1..18) } else { random.u8(128..135) });
            let length = [0, 0, 4, 16, 24, random.usize(..300)][random.usize(..6)];
            let body: Vec<_> = (0..length).map(|_| random.u8(..3)).collect();
            _ = puppet.0.write_all(&record(Head::new(kind, random.u32(..200), random.u64(..3)), &body));
            pair.receiver().progress();
        }
        drop(puppet);
        await_loss(pair.receiver(), peer, &mut []);
        pair.receiver().remove(peer).unwrap();
    }
    assert!(pair.receiver().statistics().malformed > 100);
    pair.let_arrive();
}

#[test]
fn a_sender_sleeps_on_a_full_socket_until_there_is_room() {
    let mut pair = connected(Way::tcp());
    let key = fill_socket(&mut pair);
    until(|| {
        fall_asleep(pair.sender());
        !is_signalled(pair.sender(), Duration::from_millis(100))
    });
    // Each round would take a quarter of a second if only the timer ended it.
    let mut is_done = false;
    while !is_done {
        // On a busy machine, one round of polls may not read enough for the socket to be writable.
        let mut is_woken = || {
            for_ticks(1, || pair.receiver().progress());
            is_signalled(pair.sender(), Duration::from_millis(10))
        };
        assert!((0..5).any(|_| is_woken()));
        until(|| {
            pair.sender().poll(|write| is_done = write.result.map(|()| true).unwrap());
            is_done || pair.sender().arm().unwrap()
        });
    }
    assert_filled(&pair.receiver().deregister(key).unwrap(), 5);
}

#[test]
fn messages_of_every_form_pass_a_full_socket_in_both_directions() {
    let edges = [4 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, MIB];
    let lengths: Vec<_> = edges.into_iter().flat_map(|edge| [edge - 1, 8, edge, edge + 1]).collect();
    let (mut pair, mut random) = (connected(Way::tcp()), fastrand::Rng::with_seed(4));
    let mut expected = Vec::new();
    for _ in 0..2 {
        fill_socket(&mut pair);
        for &length in lengths.iter().cycle().take(3 * lengths.len()) {
            let (seed, room) =
                (100 + expected.len() as u64, [length + 8, length / 2][usize::from(random.u8(..4) == 0)]);
            pair.receive(Filter::any_tag(), room, seed);
            pair.send(Tag(0), length, seed);
            expected.push((seed, length, room));
        }
        pair.turn();
    }
    for _ in 0..40 {
        let side = random.usize(..2);
        (0..random.usize(..8)).for_each(|_| pair.endpoints[side].progress());
    }
    for &(seed, length, room) in &expected {
        let receive = pair.received(seed);
        assert_eq!(receive.result, if room < length { Err(Failure::Truncated { sent: length }) } else { Ok(()) });
        assert_filled(&receive.buffer[..length.min(room)], seed);
        assert!(receive.buffer[length.min(room)..].iter().all(|&byte| byte == UNTOUCHED));
    }
    pair.finish(expected.len() + 2);
}

#[test]
fn a_long_send_moves_those_before_it_with_no_poll() {
    let mut pair = connected(Way::tcp());
    pair.receive(Filter::tag(Tag(1)), 300 * KIB, 1);
    pair.send(Tag(1), 300 * KIB, 1);
    let mut receive = None;
    for _ in 0..10 {
        for_ticks(1, || pair.receiver().poll(|completion| receive = Some(completion)));
        pair.send(Tag(2), 300 * KIB, 2);
    }
    assert_message(&receive.unwrap(), 300 * KIB, 1);
}

#[test]
fn a_favourite_does_not_hide_other_peers_or_its_own_end() {
    let [mut hub, mut favourite, mut other] = [(); 3].map(|()| tcp().open().unwrap());
    let [from_favourite, from_other] = [&mut favourite, &mut other].map(|it| it.insert(&hub.address()).unwrap());
    let mut to_favourite = None;
    for _ in 0..3 {
        (0..40).for_each(|_| to_favourite = Some(pass(&mut favourite, from_favourite, &mut hub, 8)));
        pass(&mut other, from_other, &mut hub, 8);
    }
    fall_asleep(&mut hub);
    favourite.inject(from_favourite, Tag(1), &[]).unwrap();
    assert!(is_signalled(&mut hub, Duration::from_millis(100)));
    (0..40).for_each(|_| _ = pass(&mut favourite, from_favourite, &mut hub, 8));
    drop(favourite);
    assert_eq!(await_loss(&mut hub, to_favourite.unwrap(), &mut []), Cause::Left);
}
