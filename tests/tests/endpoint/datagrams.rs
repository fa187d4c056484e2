//! Endpoints whose messages may be lost.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Buffer, Completion, Count, Counter, Error, Failure, Filter, InjectOptions, Limit, Queue};
use flitwire::{ReceiveOptions, Remote, Rights, SendOptions, Service, Tag, Token};

over_each_way!(
    datagrams_up_to_the_limit_arrive_whole,
    a_datagram_past_the_limit_is_not_sent,
    those_with_no_room_are_dropped_and_counted,
    a_datagram_endpoint_talks_with_a_reliable_one,
);

fn datagram_pair(way: Way) -> (Pair, usize) {
    let mut pair = pair_with(way, |builder| builder.service(Service::Datagrams).unexpected_messages(10));
    let peer = pair.to_receiver;
    // The limit is final once the connection is made.
    retry(&mut pair, |sender| sender.inject(peer, Tag(u64::MAX), &[]));
    let limit = pair.sender().datagram_limit(peer).unwrap();
    (pair, limit)
}

/// Repeats `send` until the receive that has been posted ends, as a program on a lossy device has to.
fn get_through(pair: &mut Pair, mut send: impl FnMut(&mut Pair)) -> Completion {
    let mut receive = None;
    until(|| {
        send(pair);
        (0..100).any(|_| {
            progress(pair);
            receive = pair.receiver().next_completion(Some(Queue::Receive));
            receive.is_some()
        })
    });
    receive.unwrap()
}

fn datagrams_up_to_the_limit_arrive_whole(way: Way) {
    let (mut pair, limit) = datagram_pair(way);
    let peer = pair.to_receiver;
    let cases =
        [(0, None), (0, Some(1)), (32, Some(0)), (33, None), (41, Some(u64::MAX)), (limit - 8, Some(2)), (limit, None)];
    for (seed, (manner, (length, data))) in (0..).zip((0..4).flat_map(|manner| cases.map(|case| (manner, case)))) {
        let send = data.map_or(SendOptions::default(), |data| SendOptions::default().data(data)).silent();
        let inject = data.map_or(InjectOptions::default(), |data| InjectOptions::default().data(data));
        let (bytes, tag) = (message(length, seed), Tag(seed));
        let in_place = |room: &mut [u8]| {
            fill(room, seed);
            length
        };
        pair.receive(Filter::tag(tag), limit, seed);
        let receive = get_through(&mut pair, |pair| match manner {
            0 => _ = retry(pair, |sender| sender.inject_with(peer, tag, &bytes, inject)),
            1 => _ = retry(pair, |sender| sender.inject_in_place(peer, tag, length, inject, in_place)),
            2 => pair.sender().send_with(peer, tag, &*bytes, Token(0), send).unwrap(),
            _ => pair.sender().send_with(peer, tag, Buffer::vector(bytes.chunks(7)), Token(0), send).unwrap(),
        });
        assert_message(&receive, length, seed);
        assert_eq!((receive.data, receive.peer), (data, pair.to_sender));
    }
    pair.receiver().receive_with(Filter::tag(Tag(99)), [0; 12], Token(0), ReceiveOptions::default().many(4)).unwrap();
    for (result, has_more) in [(Ok(()), true), (Err(Failure::Truncated { sent: 8 }), false)] {
        let piece = get_through(&mut pair, |pair| _ = pair.try_inject(Tag(99), &[1; 8]));
        assert_eq!((piece.result, piece.has_more), (result, has_more));
    }
}

fn a_datagram_past_the_limit_is_not_sent(way: Way) {
    let (mut pair, limit) = datagram_pair(way);
    let (peer, bytes) = (pair.to_receiver, vec![0; limit - 7]);
    pair.receive(Filter::tag(Tag(0)), MIB, 0);
    let inject = pair.sender().inject_with(peer, Tag(0), &bytes, InjectOptions::default().data(1));
    assert!(matches!(inject, Err(Error::LimitReached(Limit::DatagramSize))));
    pair.sender().send_with(peer, Tag(0), bytes, Token(0), SendOptions::default().data(1)).unwrap();
    pair.send(Tag(0), limit + 1, 0);
    assert!(sent(&mut pair, 2).iter().all(|send| send.result == Err(Failure::DatagramSize)));
    assert_eq!(pair.sender().count(Counter::Send), Count { successes: 1, errors: 2 });
    assert_no_completion(&mut pair);
}

fn those_with_no_room_are_dropped_and_counted(way: Way) {
    let (mut pair, _) = datagram_pair(way);
    for _ in 0..2 {
        let before = pair.receiver().statistics().dropped;
        // It is more than any credit would allow.
        drive(&mut pair, |pair| {
            pair.try_inject(Tag(0), &message(500, 1));
            pair.receiver().statistics().dropped >= before + 200
        });
        for_ticks(2, || progress(&mut pair));
        let mut kept = 0;
        while let Some(claim) = pair.receiver().claim(Filter::any_tag()).unwrap() {
            pair.receiver().receive_claimed(claim, Buffer::zeroed(500), Token(0)).unwrap();
            assert_message(&next_received(&mut pair), claim.arrival.length, 1);
            kept += 1;
        }
        // A device that delays frames may add a few while the others are taken.
        assert!((10..20).contains(&kept), "{kept} were kept");
    }
}

fn a_datagram_endpoint_talks_with_a_reliable_one(way: Way) {
    let (mut other, mut pair) = (way.open_with(|builder| builder.service(Service::Datagrams)), Pair::new(way));
    let (address, key) = (pair.receiver().address(), pair.receiver().register(message(MIB, 3), Rights::Read).unwrap());
    if other.remote() == Remote::Efa {
        // They have different kinds of queue pair there.
        return assert!(matches!(other.insert(&address), Err(Error::NoRoute(_))));
    }
    let (back, peer) = (other.insert(&address).unwrap(), pair.receiver().insert(&other.address()).unwrap());

    // Reliable messages and accesses are under way in both directions while the datagrams pass.
    pair.receiver().send(peer, Tag(0), message(MIB, 1), Token(0)).unwrap();
    other.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(1)).unwrap();
    other.read(back, key.at(0), Buffer::zeroed(MIB), Token(3)).unwrap();
    pair.receive(Filter::any_tag().from(peer), 100, 0);
    let mut done = Vec::new();
    drive(&mut pair, |_| {
        _ = other.inject(back, Tag(0), &message(100, 2));
        other.poll(|completion| done.push(completion));
        done.len() == 2
    });
    done.iter().for_each(|completion| assert_message(completion, MIB, completion.token.0));
    assert_message(&next_received(&mut pair), 100, 2);
}
