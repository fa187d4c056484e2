//! Formats, queues, silent operations and bulk posting, and that each accepted operation ends exactly once.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::format::{ContextEntry, DataEntry, MessageEntry};
use flitwire::{Buffer, Completion, Count, Counter, Denial, Direction, Error, Failure, Filter, Limit, Queue};
use flitwire::{ReceiveOptions, Request, Rights, SendOptions, Tag, Token, Verb};
use std::time::Duration;

over_each_way!(
    each_format_keeps_an_error_in_its_place,
    only_the_failures_of_silent_operations_show,
    defaults_hold_until_they_are_overridden,
    every_kind_of_request_can_be_submitted,
    a_tiny_table_ends_each_operation_once,
);

fn entries<F: From<Completion>>(pair: &mut Pair) -> Vec<F> {
    let peer = pair.to_receiver;
    pair.receiver().set_count(Counter::Receive, Count::default());
    for (token, room) in [(0, 8), (1, 4), (2, 8)] {
        pair.receive(Filter::any_tag(), room, token);
        pair.sender().send_with(peer, Tag(0), [1; 8], Token(7), SendOptions::default().data(token)).unwrap();
    }
    drive(pair, |pair| pair.receiver().count(Counter::Receive) == Count { successes: 2, errors: 1 });
    let mut entries = Vec::new();
    pair.receiver().wait_many(Some(Queue::Receive), &mut entries, 3, PATIENCE).unwrap();
    entries
}

fn each_format_keeps_an_error_in_its_place(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, results) = (pair.to_sender, [Ok(()), Err(Failure::Truncated { sent: 8 }), Ok(())]);
    let contexts: Vec<ContextEntry> = entries(&mut pair);
    let messages: Vec<MessageEntry> = entries(&mut pair);
    let with_data: Vec<DataEntry> = entries(&mut pair);
    for (number, length) in [8, 4, 8].into_iter().enumerate() {
        let (context, message, data) = (&contexts[number], &messages[number], &with_data[number]);
        assert_eq!([context.result, message.result, data.result], [results[number]; 3]);
        assert_eq!([context.token, message.token, data.token], [Token(number as u64); 3]);
        assert_eq!((message.direction, message.peer, message.length), (Direction::Receive, peer, length));
        assert_eq!((data.data, data.has_more, &*context.buffer), (Some(number as u64), false, &[1; 8][..length]));
    }
}

/// Reads of one queue and of both are mixed at random, and checked against a plain list.
#[test]
fn any_read_gives_the_oldest_completion_that_it_may() {
    let mut pair = Pair::new(Way::shm());
    pair.let_arrive();
    // Credit flows once both sides have finished meeting, and then each send completes at once.
    for_ticks(2, || progress(&mut pair));
    let (mut random, mut waiting, peer) = (fastrand::Rng::with_seed(1), Vec::new(), pair.to_receiver);
    for token in 0..3000 {
        pair.receiver().consume(Filter::any_tag(), |_, _| ()).unwrap();
        let endpoint = pair.sender();
        endpoint.progress();
        match random.u8(0..7) {
            0 | 1 => {
                endpoint.send(peer, Tag(0), [0; 8], Token(token)).unwrap();
                waiting.push((Queue::Send, Token(token)));
            }
            2 => {
                endpoint.receive(Filter::untagged(), [], Token(token)).unwrap();
                endpoint.cancel(Token(token));
                waiting.push((Queue::Receive, Token(token)));
            }
            _ => {
                let queue = random.choice([None, Some(Queue::Send), Some(Queue::Receive)]).unwrap();
                let oldest = waiting.iter().position(|(its, _)| queue.is_none_or(|queue| queue == *its));
                let taken = endpoint.next_completion(queue).map(|taken| (taken.direction.queue(), taken.token));
                assert_eq!(taken, oldest.map(|oldest| waiting.remove(oldest)), "a read of {queue:?}");
            }
        }
    }
}

#[test]
fn a_queue_that_is_not_read_keeps_its_completions() {
    let mut pair = Pair::new(Way::own());
    let mut taken = Vec::new();
    for token in 0..300 {
        pair.receive(Filter::any_tag(), 8, token);
        pair.send(Tag(token), 8, token);
        pair.receiver().poll_queue(Queue::Receive, |receive| taken.push(receive));
    }
    let more = pair.receiver().wait_many(Some(Queue::Receive), &mut taken, 301, Duration::ZERO);
    assert!(matches!(more, Err(Error::TimedOut)) && !pair.receiver().arm().unwrap());
    pair.sender().poll_queue(Queue::Send, |send| taken.push(send));
    assert_eq!(tokens(&taken), (0..300).chain(0..300).collect::<Vec<_>>());
    taken.iter().for_each(|completion| assert_message(completion, 8, completion.token.0));
}

fn only_the_failures_of_silent_operations_show(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, silent) = (pair.to_receiver, SendOptions::default().silent());
    let key = Region::Registered.open(&mut pair, &[0; 8], Rights::Write);
    for (token, length) in (0..).zip(EACH_PROTOCOL) {
        let room = Buffer::zeroed(if token == 2 { 1 } else { length });
        pair.receiver()
            .receive_with(Filter::any_tag(), room, Token(token), ReceiveOptions::default().silent())
            .unwrap();
        pair.sender().send_with(peer, Tag(0), message(length, 0), Token(token), silent).unwrap();
    }
    for offset in 0..2 {
        pair.sender().access_with(peer, Verb::Write, key.at(offset), [1; 8], Token(offset), silent).unwrap();
    }
    let (write, receive) = (next_sent(&mut pair), next_received(&mut pair));
    assert_eq!((write.token, write.result), (Token(1), Err(Failure::Denied(Denial::Range))));
    assert_eq!((receive.token, receive.result), (Token(2), Err(Failure::Truncated { sent: 100 })));
    drive(&mut pair, |pair| {
        (pair.sender().count(Counter::Send).successes, pair.receiver().count(Counter::Receive).successes) == (7, 6)
    });
    assert_no_completion(&mut pair);
}

fn defaults_hold_until_they_are_overridden(way: Way) {
    let mut pair = pair_with(way, |builder| builder.defaults(SendOptions::default().silent().data(5)));
    let (peer, key) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 8], Rights::ReadWrite));
    (0..3).for_each(|token| pair.receive(Filter::any_tag(), 8, token));
    pair.send(Tag(0), 8, 0);
    pair.sender().submit(Request::send(peer, Tag(0)), [0; 8], Token(1)).unwrap();
    pair.sender().send_with(peer, Tag(0), [0; 8], Token(2), SendOptions::default()).unwrap();
    pair.sender().write(peer, key.at(0), [3; 8], Token(3)).unwrap();
    pair.sender().read(peer, key.at(0), [0; 8], Token(4)).unwrap();
    assert_eq!(tokens(&sent(&mut pair, 2)), [2, 4]);
    assert!(received(&mut pair, 3).iter().map(|receive| receive.data).eq([Some(5), Some(5), None]));
    assert_no_completion(&mut pair);
}

fn every_kind_of_request_can_be_submitted(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, key) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 8], Rights::ReadWrite));
    let numbered = |(request, token)| (request, message(8, token), Token(token));
    let with_data = Some(SendOptions::default().data(6));
    let requests = [
        Request::send(peer, Tag(0)),
        Request::Send { peer, label: Tag(1).into(), options: with_data },
        Request::access(peer, Verb::Write, key.at(0)),
        Request::Access { peer, verb: Verb::Read, scope: key.at(0).into(), options: with_data },
        Request::access(peer, Verb::Read, key.at(0)),
    ];
    let mut requests = requests.into_iter().zip(0..).map(numbered);
    let (token, refused) = pair.sender().submit_all(requests.by_ref()).unwrap_err();
    assert!(token == Token(3) && matches!(refused.error, Error::Invalid(_)) && *refused.buffer == *message(8, 3));
    pair.sender().submit_all(requests).unwrap();
    let done = sent(&mut pair, 4);
    assert_eq!(tokens(&done), [0, 1, 2, 4]);
    assert_message(&done[3], 8, 2);

    let claim = pair.receiver().claim(Filter::tag(Tag(1))).unwrap().unwrap();
    let requests = [Request::ReceiveClaimed(claim), Request::receive(Filter::any_tag())];
    pair.receiver().submit_all(requests.into_iter().zip(10..).map(numbered)).unwrap();
    received(&mut pair, 2).iter().zip([1, 0]).for_each(|(receive, seed)| assert_message(receive, 8, seed));
}

fn a_tiny_table_ends_each_operation_once(way: Way) {
    const COUNT: u64 = 300;
    let mut pair = pair_with(way, |builder| builder.max_operations(4));
    let (peer, key) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 40 * KIB], Rights::ReadWrite));
    let (mut random, mut next, mut ends, mut refusals) = (fastrand::Rng::with_seed(2), 0, [0; 2 * COUNT as usize], 0);
    let (mut posted, mut matched, mut notices) = (0, 0, 0);
    until(|| {
        let length = [8, 100, 40 * KIB][next as usize / 3 % 3];
        let options = Some(SendOptions::default().data(next));
        let request = match next % 3 {
            0 => Request::send(peer, Tag(next)),
            1 => Request::access(peer, Verb::Read, key.at(0)),
            _ => Request::Access { peer, verb: Verb::Write, scope: key.at(0).into(), options },
        };
        // An endpoint that is its own peer needs room for a receive or a notice beside its sends.
        let pending = next - ends[..COUNT as usize].iter().sum::<u64>();
        if next < COUNT && (pair.endpoints.len() == 2 || pending < 2) {
            match pair.sender().submit(request, message(length, next), Token(next)).map_err(Error::from) {
                Err(Error::LimitReached(Limit::Operations)) => refusals += 1,
                outcome => next += outcome.map(|()| 1).unwrap(),
            }
        }
        if posted == matched && posted < COUNT / 3 {
            let receive = pair.receiver().receive(Filter::any_tag(), Buffer::zeroed(40 * KIB), Token(COUNT + posted));
            posted += u64::from(receive.is_ok());
        }
        progress(&mut pair);
        let side = random.usize(..pair.endpoints.len());
        if let Some(completion) = pair.endpoints[side].next_completion(None) {
            assert_eq!(completion.result, Ok(()));
            matched += u64::from(completion.direction == Direction::Receive);
            match completion.direction {
                Direction::RemoteWrite => notices += 1,
                _ => ends[completion.token.0 as usize] += 1,
            }
        }
        ends.iter().sum::<u64>() + notices >= COUNT + 2 * COUNT / 3
    });
    assert_no_completion(&mut pair);
    assert!(ends[..(COUNT + COUNT / 3) as usize].iter().all(|&count| count == 1));
    assert!(refusals > 0 || pair.endpoints.len() == 1);
}
