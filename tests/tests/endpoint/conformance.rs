//! What a sender and a receiver can count on, checked over every way that messages travel.

use crate::harness::pair::{Pair, UNTOUCHED, Way};
use crate::harness::traffic::*;
use flitwire::{Buffer, Endpoint, Error, Failure, Filter, Label, Limit, Route, Tag, Token};

over_each_way!(
    every_length_arrives_whole,
    masks_choose_messages,
    a_directed_receive_skips_other_senders,
    tagged_and_untagged_never_match,
    order_holds_across_protocols,
    truncation_gives_exact_lengths,
    truncation_writes_nothing_past_the_buffer,
    accepted_injects_arrive_with_no_help_from_their_sender,
    injects_stop_at_their_limit,
    back_pressure_loses_nothing,
    both_directions_run_at_once,
);

/// Every short length, and those round each power of two and round the sizes of frames.
fn lengths() -> impl Iterator<Item = usize> {
    let edges = (7..=21).map(|power| 1 << power).flat_map(|edge| edge - 1..=edge + 1);
    (0..=66).chain(edges).chain((8900..9000).step_by(4)).chain([5 * MIB + 3])
}

fn every_length_arrives_whole(way: Way) {
    let mut pair = Pair::new(way);
    for (seed, length) in (0..).zip(lengths()) {
        pair.receive(Filter::tag(Tag(1)), length + 9, 1);
        pair.send(Tag(1), length, seed);
        pair.send(Tag(2), length, seed + 1000);
        pair.let_arrive();
        pair.receive(Filter::tag(Tag(2)), length, 2);
        let (expected, unexpected) = (pair.received(1), pair.received(2));
        assert_message(&expected, length, seed);
        assert_message(&unexpected, length, seed + 1000);
        assert_eq!(expected.buffer[length..], [UNTOUCHED; 9]);
        assert_eq!((expected.peer, unexpected.peer), (pair.to_sender, pair.to_sender));
        pair.finish(2);
    }
}

/// Runs `post` before `send` and then after it, with `check` following each time.
fn early_and_late(pair: &mut Pair, post: impl Fn(&mut Pair), send: impl Fn(&mut Pair), check: impl Fn(&mut Pair)) {
    post(pair);
    send(pair);
    check(pair);
    send(pair);
    pair.let_arrive();
    post(pair);
    check(pair);
}

fn masks_choose_messages(way: Way) {
    const TAGS: [u64; 4] = [0x1_00, u64::MAX, 0x2_07, 0x2_08];
    let filters = [
        (Filter::tag(Tag(0x2_ff)).ignoring(0xff), 2),
        (Filter::tag(Tag(u64::MAX >> 1)).ignoring(1 << 63), 1),
        (Filter::any_tag(), 0),
        (Filter::tag(Tag(0x2_08)), 3),
    ];
    early_and_late(
        &mut Pair::new(way),
        |pair| filters.iter().for_each(|&(filter, token)| pair.receive(filter, 64, token)),
        |pair| (0..).zip(TAGS).for_each(|(seed, tag)| pair.send(Tag(tag), 64, seed)),
        |pair| {
            for (token, tag) in (0..).zip(TAGS) {
                let completion = pair.received(token);
                assert_eq!(completion.label, Label::Tagged(Tag(tag)));
                assert_message(&completion, 64, token);
            }
            pair.finish(TAGS.len());
        },
    );
}

fn a_directed_receive_skips_other_senders(way: Way) {
    let mut other = way.open();
    let mut pair = Pair::new(way);
    let to_receiver = other.insert(&pair.receiver().address()).unwrap();
    pair.receive(Filter::tag(Tag(5)).from(pair.to_sender), 8, 1);
    other.send(to_receiver, Tag(5), message(8, 2), Token(0)).unwrap();
    assert_eq!(next_send(&mut other, pair.receiver()), Ok(()));
    let to_other = pass(&mut other, to_receiver, pair.receiver(), 8);

    pair.send(Tag(5), 8, 1);
    assert_message(&pair.received(1), 8, 1);
    pair.send(Tag(5), 8, 3);
    pair.let_arrive();
    pair.receive(Filter::any_tag().from(pair.to_sender), 8, 3);
    assert_message(&pair.received(3), 8, 3);
    pair.receive(Filter::tag(Tag(5)), 8, 2);
    let from_other = pair.received(2);
    assert_message(&from_other, 8, 2);
    assert_eq!(from_other.peer, to_other);
    pair.finish(2);
}

fn next_send(sender: &mut Endpoint, receiver: &mut Endpoint) -> Result<(), Failure> {
    let mut result = None;
    until(|| {
        receiver.progress();
        sender.poll(|send| result = Some(send.result));
        result.is_some()
    });
    result.unwrap()
}

fn tagged_and_untagged_never_match(way: Way) {
    let mut pair = Pair::new(way);
    for length in EACH_PROTOCOL {
        pair.receive(Filter::any_tag(), length, 2);
        pair.send(Label::Untagged, length, 1);
        pair.send(Tag(0), length, 2);
        assert_message(&pair.received(2), length, 2);
        pair.receive(Filter::untagged(), length, 1);
        let untagged = pair.received(1);
        assert_message(&untagged, length, 1);
        assert_eq!(untagged.label, Label::Untagged);
        pair.finish(2);
    }
}

fn order_holds_across_protocols(way: Way) {
    let lengths = [MIB, 8, 300 * KIB, 0, 5000, 600 * KIB, 33, 100 * KIB, 1];
    early_and_late(
        &mut Pair::new(way),
        |pair| (0..lengths.len() as u64).for_each(|token| pair.receive(Filter::tag(Tag(9)), MIB, token)),
        |pair| (0..).zip(lengths).for_each(|(seed, length)| pair.send(Tag(9), length, seed)),
        |pair| {
            (0..).zip(lengths).for_each(|(token, length)| assert_message(&pair.received(token), length, token));
            pair.finish(lengths.len());
        },
    );
}

fn truncation_gives_exact_lengths(way: Way) {
    let mut pair = Pair::new(way);
    for sent in EACH_PROTOCOL.into_iter().skip(1) {
        for room in [0, 1, sent / 2, sent - 1] {
            early_and_late(
                &mut pair,
                |pair| {
                    [(room, 1), (50, 2)]
                        .into_iter()
                        .for_each(|(room, token)| pair.receive(Filter::any_tag(), room, token))
                },
                |pair| [(sent, 1), (50, 2)].into_iter().for_each(|(length, seed)| pair.send(Tag(0), length, seed)),
                |pair| {
                    let cut = pair.received(1);
                    assert_eq!((cut.result, cut.length), (Err(Failure::Truncated { sent }), room));
                    assert_filled(&cut.buffer, 1);
                    assert_message(&pair.received(2), 50, 2);
                    pair.finish(2);
                },
            );
        }
    }
}

fn truncation_writes_nothing_past_the_buffer(way: Way) {
    const MARGIN: usize = 64;
    let mut pair = Pair::new(way);
    for sent in EACH_PROTOCOL.into_iter().skip(1) {
        let room = sent / 2 + 1;
        // The receive's buffer is the front of a longer one.
        let post = |pair: &mut Pair| {
            let mut buffer = Buffer::from(vec![UNTOUCHED; room + MARGIN]);
            let front = flitwire_core::Buffer::split_front(&mut buffer, room).unwrap();
            pair.receiver().receive(Filter::any_tag(), front, Token(1)).unwrap();
        };
        early_and_late(
            &mut pair,
            post,
            |pair| pair.send(Tag(0), sent, 1),
            |pair| {
                let whole = pair.received(1).buffer.rejoin().unwrap();
                assert_filled(&whole[..room], 1);
                assert_eq!(whole[room..], [UNTOUCHED; MARGIN]);
                pair.finish(1);
            },
        );
    }
}

fn accepted_injects_arrive_with_no_help_from_their_sender(way: Way) {
    if way.loses_frames() {
        return;
    }
    let mut pair = Pair::new(way.clone());
    for is_first in [true, false] {
        let accepted = (0..2).take_while(|&seed| pair.try_inject(Tag(0), &message(100, seed))).count() as u64;
        assert!(accepted == 2 || is_first && way.route == Route::Remote);
        for seed in 0..accepted {
            pair.receiver().receive(Filter::any_tag(), Buffer::zeroed(100), Token(0)).unwrap();
            assert_message(&pair.receiver().wait(PATIENCE).unwrap(), 100, seed);
        }
        pair.let_arrive();
    }
}

fn injects_stop_at_their_limit(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    let refused = pair.sender().inject(peer, Tag(0), &[0; Endpoint::INJECT_LIMIT + 1]);
    assert!(matches!(refused, Err(Error::LimitReached(Limit::InjectSize))), "{refused:?}");
    for (seed, length) in (0..).zip(lengths().filter(|&length| length <= Endpoint::INJECT_LIMIT)) {
        pair.inject(Tag(seed), &message(length, seed));
        pair.receive(Filter::any_tag(), length, seed);
        assert_message(&pair.received(seed), length, seed);
    }
    pair.finish(0);
}

fn back_pressure_loses_nothing(way: Way) {
    const QUEUED: u64 = 200;
    let builder = way.builder.unexpected_messages(100).unexpected_bytes(64 * KIB);
    let mut pair = Pair::new(Way { builder, ..way });
    pair.let_arrive();
    let mut accepted = 0;
    for _ in 0..2000 {
        accepted += u64::from(pair.try_inject(Tag(0), &message(16, accepted)));
        pair.poll();
    }
    assert!((1..=164).contains(&accepted), "{accepted} injects were accepted");

    // These are past both limits, so they wait at the sender.
    (accepted..accepted + QUEUED).for_each(|seed| pair.send(Tag(0), 3000, seed));
    for seed in 0..accepted + QUEUED {
        pair.receive(Filter::any_tag(), 3000, seed);
        assert_message(&pair.received(seed), if seed < accepted { 16 } else { 3000 }, seed);
    }
    pair.let_arrive();
    pair.finish(QUEUED as usize);
}

fn both_directions_run_at_once(way: Way) {
    let mut pair = Pair::new(way);
    let messages = || (0..).zip(EACH_PROTOCOL.repeat(4).into_iter().flat_map(|length| [length; 2]));
    for (seed, length) in messages() {
        pair.send(Tag(seed), length, seed);
        pair.receive(Filter::tag(Tag(seed)), length, seed);
        pair.turn();
    }
    messages().for_each(|(seed, length)| assert_message(&pair.received(seed), length, seed));
    pair.finish(messages().count());
}
