//! Many operations between two polls: batches of short sends, and more than the express queues hold.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{Buffer, Completion, Direction, Endpoint, Error, Filter, Label, PeerId, Tag, Token};

/// Enough for several batches and the start of another, within a new connection's credit.
const RUN: u64 = 60;

fn send_run(sender: &mut Endpoint, peer: PeerId) {
    (0..RUN).for_each(|seed| sender.send(peer, Tag(seed), message(seed as usize % 41, seed), Token(seed)).unwrap());
}

fn receive_run(receiver: &mut Endpoint) {
    for seed in 0..RUN {
        receiver.receive(Filter::any_tag(), Buffer::zeroed(40), Token(seed)).unwrap();
        let received = next_receive(receiver, &mut []);
        assert_eq!(received.label, Label::Tagged(Tag(seed)));
        assert_message(&received, seed as usize % 41, seed);
    }
}

#[test]
fn a_batch_leaves_with_no_poll_when_its_sender_moves_on() {
    type Step = fn(Endpoint, PeerId) -> Option<Endpoint>;
    let steps: [Step; 5] = [
        |_, _| None,
        |sender, _| sender.close().map(|()| None).unwrap(),
        |mut sender, peer| sender.remove(peer).map(|()| Some(sender)).unwrap(),
        |mut sender, peer| sender.inject(peer, Label::Untagged, &[]).map(|()| Some(sender)).unwrap(),
        |mut sender, _| {
            let other = sender.insert(&shm().open().unwrap().address()).unwrap();
            sender.send(other, Tag(0), [0; 8], Token(0)).map(|()| Some(sender)).unwrap()
        },
    ];
    for step in steps {
        let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        send_run(&mut sender, peer);
        let _sender = step(sender, peer);
        receive_run(&mut receiver);
    }
}

#[test]
fn a_batch_for_a_peer_that_has_gone_harms_no_other() {
    let [mut sender, mut leaver, mut stayer] = [(); 3].map(|()| shm().open().unwrap());
    let [to_leaver, to_stayer] = [&leaver, &stayer].map(|peer| sender.insert(&peer.address()).unwrap());
    pass(&mut sender, to_leaver, &mut leaver, 8);
    drop(leaver);
    send_run(&mut sender, to_leaver);
    until(|| {
        sender.poll(drop);
        sender.peer_status(to_leaver).is_err()
    });
    send_run(&mut sender, to_stayer);
    sender.progress();
    receive_run(&mut stayer);
}

/// One of the sender's peers, with the length of each message that it has been sent.
struct Target {
    endpoint: Endpoint,
    peer: PeerId,
    lengths: Vec<usize>,
    posted: usize,
    received: usize,
}

impl Target {
    /// Posts up to `count` receives and polls. Order shows in which receive gets which message.
    fn catch_up(&mut self, count: usize) {
        for (number, &length) in self.lengths.iter().enumerate().skip(self.posted).take(count) {
            self.endpoint.receive(Filter::any_tag(), Buffer::zeroed(length), Token(number as u64)).unwrap();
            self.posted += 1;
        }
        self.endpoint.poll(|completion| {
            let Token(number) = completion.token;
            assert_eq!(completion.label, Label::Tagged(Tag(number)));
            assert_message(&completion, self.lengths[number as usize], number);
            self.received += 1;
        });
    }
}

/// Runs of short sends to three peers, broken at random by injects, longer sends and polls.
fn mixed_runs(way: Way) {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut sender = way.open();
        let mut targets = [(); 3].map(|()| {
            let endpoint = way.open();
            let peer = sender.insert(&endpoint.address()).unwrap();
            Target { endpoint, peer, lengths: Vec::new(), posted: 0, received: 0 }
        });
        let mut pending = 0;
        for _ in 0..600 {
            let target = &mut targets[random.usize(..3)];
            for _ in 0..random.choice([1, 2, 3, 4, 20, 300]).unwrap() {
                let (number, kind) = (target.lengths.len() as u64, random.u32(..1000));
                let length = match kind {
                    0 => random.usize(..400 * KIB),
                    1..20 => random.usize(..=4 * KIB),
                    _ => random.usize(..=41),
                };
                if kind % 10 == 1 {
                    match sender.inject(target.peer, Tag(number), &message(length, number)) {
                        Err(Error::WouldBlock) => continue,
                        outcome => outcome.unwrap(),
                    }
                } else {
                    sender.send(target.peer, Tag(number), message(length, number), Token(number)).unwrap();
                    pending += 1;
                }
                target.lengths.push(length);
            }
            for _ in 0..random.usize(..4) {
                targets[random.usize(..3)].catch_up(random.usize(..400));
                if random.bool() {
                    sender.poll(|send| pending -= send.result.map(|()| 1).unwrap());
                }
            }
        }
        until(|| {
            sender.poll(|send| pending -= send.result.map(|()| 1).unwrap());
            targets.iter_mut().for_each(|target| target.catch_up(usize::MAX));
            pending == 0 && targets.iter().all(|target| target.received == target.lengths.len())
        });
    }
}

#[test]
fn mixed_runs_keep_their_order_over_shm() {
    mixed_runs(Way::shm());
}

#[test]
fn mixed_runs_keep_their_order_through_the_rings_alone() {
    mixed_runs(Way::shm_without_cross_memory());
}

#[test]
fn mixed_runs_keep_their_order_over_udp() {
    mixed_runs(Way::udp());
}

#[test]
fn mixed_runs_keep_their_order_over_tcp() {
    mixed_runs(Way::tcp());
}

/// Lets completions pile up, and then takes `count` of them.
fn all_completions(pair: &mut Pair, count: usize) -> Vec<Completion> {
    let mut completions = Vec::new();
    for_ticks(5, || pair.endpoints.iter_mut().for_each(Endpoint::progress));
    until(|| {
        pair.endpoints.iter_mut().for_each(|endpoint| endpoint.poll(|completion| completions.push(completion)));
        completions.len() >= count
    });
    completions
}

#[test]
fn receives_and_completions_keep_their_order_past_the_express_queues() {
    for way in [Way::shm(), Way::udp(), Way::tcp(), Way::own()] {
        let mut pair = Pair::new(way);
        pair.let_arrive();
        for count in [255, 256, 257, 1000, 3] {
            let from = pair.to_sender;
            for seed in 0..count {
                let filters = [Filter::any_tag(), Filter::tag(Tag(seed)), Filter::any_tag().from(from)];
                pair.receive(filters[seed as usize % 3], 32, seed);
            }
            (0..count).for_each(|seed| pair.send(Tag(seed), seed as usize % 33, seed));
            let completions = all_completions(&mut pair, 2 * count as usize);
            for direction in [Direction::Send, Direction::Receive] {
                let ended: Vec<_> = completions.iter().filter(|ended| ended.direction == direction).collect();
                assert!(ended.iter().map(|ended| ended.token.0).eq(0..count), "{direction:?} of {count}");
                (0..).zip(ended).for_each(|(seed, ended)| assert_message(ended, seed as usize % 33, seed));
            }
        }
    }
}

#[test]
fn a_panic_in_the_poll_closure_loses_only_the_completion_that_it_was_given() {
    let mut pair = Pair::new(Way::shm());
    (0..300).for_each(|seed| pair.send(Tag(seed), 8, seed));
    let poll = std::panic::AssertUnwindSafe(|| pair.sender().poll(|_| panic!("on purpose")));
    assert!(std::panic::catch_unwind(poll).is_err());
    for seed in 0..300 {
        pair.receive(Filter::any_tag(), 8, seed);
        assert_message(&pair.received(seed), 8, seed);
    }
    pair.finish(299);
}
