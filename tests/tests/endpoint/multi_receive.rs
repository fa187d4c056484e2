//! One buffer that takes many messages.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Buffer, Cause, Count, Counter, Failure, Filter, Level, ReceiveOptions, SendOptions, Tag, Token};

over_each_way!(
    messages_of_every_protocol_share_a_buffer,
    the_last_message_may_be_truncated,
    it_keeps_its_place_among_receives,
    a_cancel_waits_for_the_pieces,
    a_silent_one_is_only_counted,
);

fn post(pair: &mut Pair, filter: Filter, buffer: Buffer, longest: usize) {
    pair.receiver().receive_with(filter, buffer, Token(9), ReceiveOptions::default().many(longest)).unwrap();
}

fn messages_of_every_protocol_share_a_buffer(way: Way) {
    let mut pair = Pair::new(way.clone());
    // The last is short, so it is there while long ones are still coming.
    let lengths: Vec<_> = EACH_PROTOCOL.into_iter().chain([33, 300 * KIB, 1]).collect();
    let size = lengths.iter().map(|length| length.next_multiple_of(8)).sum();
    let mut buffer = way.target.buffer(pair.receiver(), size);
    let start = buffer.as_ptr().addr();
    for stored in [0, 5, lengths.len()] {
        let send = |pair: &mut Pair, seed: usize| pair.send(Tag(seed as u64), lengths[seed], seed as u64);
        (0..stored).for_each(|seed| send(&mut pair, seed));
        pair.let_arrive();
        post(&mut pair, Filter::any_tag(), buffer, 8);
        (stored..lengths.len()).for_each(|seed| send(&mut pair, seed));
        let mut pieces = received(&mut pair, lengths.len());
        assert!(pieces.iter().rev().skip(1).all(|piece| piece.has_more) && !pieces.last().unwrap().has_more);
        pieces.sort_by_key(|piece| (piece.buffer.as_ptr().addr(), piece.length));
        let mut offset = 0;
        for ((seed, &length), piece) in (0..).zip(&lengths).zip(&pieces) {
            assert_message(piece, length, seed);
            assert_eq!((piece.token, piece.label, piece.peer), (Token(9), Tag(seed).into(), pair.to_sender));
            assert_eq!(piece.buffer.as_ptr().addr() - start, offset);
            offset += length.next_multiple_of(8);
        }
        let last = pieces.pop().unwrap().buffer.rejoin().expect_err("other pieces are in use");
        drop(pieces);
        buffer = last.rejoin().unwrap();
        assert_eq!((buffer.as_ptr().addr(), buffer.len()), (start, size));
        buffer.fill(0);
        pair.finish(lengths.len());
    }
}

fn the_last_message_may_be_truncated(way: Way) {
    let mut pair = Pair::new(way);
    for length in [100, 300 * KIB] {
        post(&mut pair, Filter::any_tag(), Buffer::zeroed(64), 16);
        [20, length, 8].into_iter().for_each(|length| pair.send(Tag(0), length, 1));
        assert_message(&next_received(&mut pair), 20, 1);
        let last = next_received(&mut pair);
        assert_eq!((last.result, last.length, last.has_more), (Err(Failure::Truncated { sent: length }), 40, false));
        assert_filled(&last.buffer, 1);
        pair.receive(Filter::any_tag(), 8, 0);
        assert_message(&next_received(&mut pair), 8, 1);
    }
}

fn it_keeps_its_place_among_receives(way: Way) {
    let mut pair = Pair::new(way);
    for filter in [Filter::any_tag(), Filter::tag(Tag(3)), Filter::tag(Tag(3)).from(pair.to_sender)] {
        pair.receive(Filter::tag(Tag(3)), 8, 1);
        post(&mut pair, filter, Buffer::zeroed(24), 8);
        pair.receive(Filter::tag(Tag(3)), 8, 2);
        (0..5).for_each(|seed| pair.send(Tag(3), 8, seed));
        let all = received(&mut pair, 5);
        assert_eq!(tokens(&all), [1, 9, 9, 9, 2]);
        (0..).zip(&all).for_each(|(seed, receive)| assert_message(receive, 8, seed));
    }
}

fn a_cancel_waits_for_the_pieces(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    pair.sender()
        .send_with(peer, Tag(0), message(MIB, 1), Token(0), SendOptions::default().level(Level::Placed))
        .unwrap();
    pair.let_arrive();
    post(&mut pair, Filter::any_tag(), Buffer::zeroed(2 * MIB), 8);
    assert_eq!([(); 2].map(|()| pair.receiver().cancel(Token(9))), [true, false]);
    assert_message(&next_received(&mut pair), MIB, 1);
    let last = next_received(&mut pair);
    assert_eq!((last.result, last.has_more), (Err(Failure::Cancelled), false));
    let whole = last.buffer.rejoin().unwrap();
    let (start, bytes) = (whole.as_ptr(), Vec::from(whole));
    assert_eq!((bytes.as_ptr(), bytes.len()), (start, 2 * MIB), "it is the vector that was posted");
}

fn a_silent_one_is_only_counted(way: Way) {
    let mut pair = Pair::new(way);
    let options = ReceiveOptions::default().many(8).silent();
    pair.receiver().receive_with(Filter::any_tag(), [0; 32], Token(0), options).unwrap();
    (0..4).for_each(|seed| pair.send(Tag(0), 8, seed));
    sent(&mut pair, 4);
    drive(&mut pair, |pair| pair.receiver().count(Counter::Receive) == Count::successes(4));
    assert_no_completion(&mut pair);
}

#[test]
fn it_ends_with_the_peer_that_it_names() {
    for (way, is_posted_first) in
        [Way::shm(), Way::udp(), Way::tcp()].into_iter().flat_map(|way| [(way.clone(), true), (way, false)])
    {
        let mut pair = Pair::new(way);
        let peer = pair.to_sender;
        pair.send(Tag(0), 100, 1);
        pair.send(Tag(0), MIB, 2);
        pair.let_arrive();
        pair.endpoints.remove(0);
        if !is_posted_first {
            drive(&mut pair, |pair| pair.receiver().peer_status(peer).is_err());
        }
        post(&mut pair, Filter::any_tag().from(peer), Buffer::zeroed(2 * MIB), 8);
        assert_message(&next_received(&mut pair), 100, 1);
        // The long message's piece, and then the whole.
        let failures = received(&mut pair, 2);
        assert!(failures.iter().all(|failure| failure.result == Err(Failure::PeerLost(Cause::Left))));
        assert!(!failures.last().unwrap().has_more);
        assert_no_completion(&mut pair);
    }
}

#[test]
fn a_full_table_of_operations_ends_it_early_and_loses_nothing() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut pair = pair_with(way, |builder| builder.max_operations(3));
        (0..9).for_each(|seed| pair.inject(Tag(0), &message(8, seed)));
        pair.let_arrive();
        for round in 0..3 {
            post(&mut pair, Filter::any_tag(), Buffer::zeroed(KIB), 8);
            for (number, piece) in (0..).zip(received(&mut pair, 3)) {
                assert_message(&piece, 8, round * 3 + number);
                assert_eq!(piece.has_more, number < 2);
            }
        }
    }
}
