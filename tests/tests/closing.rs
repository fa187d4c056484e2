//! What a peer sees when an endpoint removes it, is dropped, or does not poll for a long time.

use flitwire_core::network::{Delivery, Nanos};
use flitwire_core::{Cause, Error, Failure, Filter, Label, Limits, PeerId, Rights, Token, Verb};
use flitwire_pkt::frame::Kind;
use flitwire_tests::simulator::{Bytes, Faults, MICROSECOND, MILLISECOND, SECOND, Setup, World};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

const LENGTHS: [usize; 4] = [0, 8, 20_000, 400_000];

#[test]
fn a_receiver_that_leaves_at_once_has_acknowledged_its_last_message() {
    for (length, is_farewell_lost) in LENGTHS.into_iter().flat_map(|length| [(length, false), (length, true)]) {
        let mut world = World::new(1, &[Setup::default(); 2]);
        let (peer, _) = world.connect(0, 1);
        world.set_gate(move |frame| !is_farewell_lost || frame.header().kind != Kind::RESET);
        world[0].send(peer, Label::Untagged, Bytes::blank(length), Token(0)).unwrap();
        assert_eq!(world.receive(1, Filter::untagged(), length).result, Ok(()));
        world.settle(1);
        world.stop(1);
        let left_at = world.now();
        world.settle(0);
        assert!(world.now() - left_at < MILLISECOND, "the sender waited {} ns", world.now() - left_at);
        assert_eq!(world[0].next_completion().unwrap().result, Ok(()));
    }
}

#[test]
fn a_close_never_overtakes_data() {
    for seed in 0..400 {
        let mut world = World::new(seed, &[Setup::default(); 2]);
        world.fabric().faults = Faults { jitter: 50 * MICROSECOND, straggling: 0.1, loss: 0.2, ..Faults::NONE };
        let (peer, caller) = world.connect(0, 1);
        let messages = [0, 8, 4096, 4096].map(|length| Bytes::message(seed, length));
        messages.iter().for_each(|message| world.inject(0, peer, message).unwrap());
        if seed % 2 == 0 {
            world[0].remove(peer).unwrap();
        } else {
            world.settle(0);
            world.stop(0);
        }
        world.run_for(100 * MILLISECOND);
        for message in messages {
            assert_eq!(world.receive(1, Filter::untagged().from(caller), 4096).message(), Ok(&message[..]));
        }
    }
}

#[test]
fn a_peer_that_leaves_ends_every_operation_with_it_and_no_other() {
    let mut world = World::new(1, &[Setup::default(); 3]);
    let (leaver, _) = world.connect(0, 1);
    world[0].send(leaver, Label::Untagged, Bytes::blank(1 << 20), Token(1)).unwrap();
    world[0].receive(Filter::untagged().from(leaver), Bytes::blank(8), Token(2)).unwrap();
    world[0].receive(Filter::untagged(), Bytes::blank(8), Token(3)).unwrap();
    world.run_for(MILLISECOND);
    world.stop(1);
    for (token, length) in [(1, 1 << 20), (2, 8)] {
        let ended = world.completion(0);
        assert_eq!((ended.token, ended.peer, ended.buffer.len()), (Token(token), leaver, length));
        assert_eq!(ended.result, Err(Failure::PeerLost(Cause::Left)));
    }
    assert_eq!(world.inject(0, leaver, b""), Err(Error::PeerLost(Cause::Left)));
    let other = world.insert(2, 0);
    world.inject(2, other, b"other").unwrap();
    assert_eq!(world.completion(0).message(), Ok(&b"other"[..]));
}

/// Node 0 waits for an answer to its offer, for credit, for the rest of a message or for any message, with nothing unacknowledged.
#[test]
fn a_wait_for_a_peer_ends_though_its_farewell_was_lost() {
    let waits: [fn(&mut World, PeerId, PeerId); 4] = [
        |world, peer, _| world[0].receive(Filter::untagged().from(peer), Bytes::blank(8), Token(0)).unwrap(),
        |world, peer, _| world[0].send(peer, Label::Untagged, Bytes::blank(1 << 20), Token(0)).unwrap(),
        |world, peer, _| {
            world.flood(0, peer, b"");
            world[0].send(peer, Label::Untagged, Bytes::blank(8), Token(0)).unwrap();
        },
        |world, _, back| {
            world.set_gate(|frame| frame.header().kind != Kind::MORE);
            world[0].receive(Filter::untagged(), Bytes::blank(4096), Token(0)).unwrap();
            world.inject(1, back, &[0; 4096]).unwrap();
        },
    ];
    for wait in waits {
        let mut world = World::new(1, &[Setup::default(); 2]);
        let (peer, back) = world.connect(0, 1);
        wait(&mut world, peer, back);
        world.run_for(MILLISECOND);
        world.paused.push(1);
        world.run_for(100 * SECOND);
        assert_eq!(world[0].peer_status(peer), Ok(()), "a peer that is only busy is not lost");
        world.set_gate(|_| false);
        world.start(1, &Setup::default());
        world.set_gate(|_| true);
        world.paused.clear();
        let restarted_at = world.now();
        assert_eq!(world.completion(0).result, Err(Failure::PeerLost(Cause::Gone)));
        assert!(world.now() - restarted_at < SECOND);
    }
}

#[test]
fn a_removed_id_is_never_valid_again() {
    let mut world = World::new(1, &[Setup::default(); 2]);
    let (old, _) = world.connect(0, 1);
    world[0].remove(old).unwrap();
    assert_ne!(world.connect(0, 1).0, old);
    assert_eq!(world.inject(0, old, b""), Err(Error::UnknownPeer));
    assert_eq!(world[0].remove(old), Err(Error::UnknownPeer));
}

fn without_timeout(delivery: Delivery) -> Setup {
    let mut setup = Setup::default();
    (setup.options.peer_timeout, setup.hardware.delivery) = (Nanos::MAX, delivery);
    setup
}

/// Replaces node 1, with no farewell.
fn replace_unannounced(world: &mut World) {
    world.set_gate(|_| false);
    world.start(1, &Setup::default());
    world.set_gate(|_| true);
}

#[test]
fn a_receive_from_a_peer_that_was_never_connected_waits_for_it_and_ends_with_it() {
    let mut world = World::new(1, &[Setup::default(); 2]);
    let peer = world.insert(0, 1);
    world.paused.push(1);
    world[0].receive(Filter::untagged().from(peer), Bytes::blank(8), Token(0)).unwrap();
    world.run_for(100 * SECOND);
    // Now the peer is the one whose greeting has no answer.
    world.paused = vec![0];
    world.run_for(100 * SECOND);
    let back = world.insert(1, 0);
    assert_eq!((world[0].peer_status(peer), world[1].peer_status(back)), (Ok(()), Ok(())));
    world.paused.clear();
    replace_unannounced(&mut world);
    let start = world.now();
    assert_eq!(world.completion(0).result, Err(Failure::PeerLost(Cause::Gone)));
    assert!(world.now() - start < SECOND);
}

#[test]
fn a_sleeper_with_thousands_of_peers_checks_on_all_within_a_second() {
    let crowded = Setup { limits: Limits { peers: 3000, ..Setup::default().limits }, ..Setup::default() };
    let mut world = World::new(1, &[crowded, Setup::default()]);
    // Each is a predecessor of the endpoint that is at its place now.
    for instance in (0..3000).map(flitwire_pkt::Instance) {
        let address = flitwire_pkt::Address { instance, ..*world[1].address() };
        let peer = world[0].insert(&address).unwrap();
        world[0].receive(Filter::untagged().from(peer), Bytes::blank(0), Token(0)).unwrap();
    }
    let greeted = Rc::new(Cell::new(0));
    let count = greeted.clone();
    world.set_gate(move |frame| (count.set(count.get() + usize::from(frame.from == 0)), false).1);
    let rest = world[0].arm();
    assert!(rest.as_secs() == 0);
    world.fabric().advance_to(rest.as_nanos() as Nanos);
    world[0].tend();
    world[0].poll();
    assert_eq!(greeted.get(), 3000);
}

/// Node 1 takes in nothing, as when its socket is full.
#[test]
fn a_peer_that_does_not_poll_for_minutes_costs_few_repeats_and_is_served_at_once() {
    for delivery in [Delivery::Lossy, Delivery::Reliable] {
        let mut world = World::new(1, &[without_timeout(delivery); 2]);
        let (peer, _) = world.connect(0, 1);
        let (message, frames) = (Bytes::message(1, 20_000), Rc::new(Cell::new(0)));
        let count = frames.clone();
        world.set_gate(move |_| (count.set(count.get() + 1), false).1);
        world[0].send(peer, Label::Untagged, message.clone(), Token(0)).unwrap();
        world.run_for(600 * SECOND);
        assert!(world[0].statistics().retransmitted <= 8 && frames.get() < 4 * 610, "{} frames", frames.get());
        world.set_gate(|_| true);
        let start = world.now();
        assert!(world.receive(1, Filter::untagged(), 20_000).message() == Ok(&message[..]));
        let most = if delivery == Delivery::Lossy { 300 * MILLISECOND } else { SECOND };
        assert!(world.now() - start < most, "{} ns", world.now() - start);
    }
}

#[test]
fn the_end_of_such_a_peer_is_known_within_a_second() {
    for moment in 0..10 {
        let mut world = World::new(1, &[without_timeout(Delivery::Lossy); 2]);
        let (peer, _) = world.connect(0, 1);
        world.set_gate(|_| false);
        world[0].send(peer, Label::Untagged, Bytes::blank(1 << 20), Token(0)).unwrap();
        world.run_for(100 * SECOND + moment * 100 * MILLISECOND);
        replace_unannounced(&mut world);
        let start = world.now();
        assert_eq!(world.completion(0).result, Err(Failure::PeerLost(Cause::Gone)));
        assert!(world.now() - start < SECOND / 2);
    }
}

/// What is sent to node 1 queues, as in a socket from which each poll reads a batch.
#[test]
fn a_peer_that_is_slow_to_read_old_pings_is_not_taken_for_a_blocked_path() {
    let mut world = World::new(1, &[without_timeout(Delivery::Lossy); 2]);
    let (peer, _) = world.connect(0, 1);
    let socket = Rc::new(RefCell::new(VecDeque::new()));
    let queue = socket.clone();
    world.set_gate(move |frame| frame.to == 0 || (queue.borrow_mut().push_back(frame.clone()), false).1);
    world[0].receive(Filter::untagged().from(peer), Bytes::blank(8), Token(0)).unwrap();
    world.run_for(600 * SECOND);
    world.inject(0, peer, b"patience").unwrap();
    while !socket.borrow().is_empty() {
        world.run_for(SECOND);
        let batch = std::iter::from_fn(|| socket.borrow_mut().pop_front()).take(32);
        batch.for_each(|frame| world.fabric().deliver(frame, 0));
        assert_eq!(world[0].peer_status(peer), Ok(()));
    }
    assert_eq!(world.receive(1, Filter::untagged(), 8).message(), Ok(&b"patience"[..]));
}

/// Node 1 sends `count` messages and stops polling. Node 0 then posts receives for them, one at a time.
fn read_from_busy_sender(setup: Setup, count: usize, length: usize, capacity: usize) -> (World, PeerId) {
    let mut world = World::new(1, &[setup; 2]);
    let (peer, back) = world.connect(0, 1);
    (0..count).for_each(|_| world[1].send(back, Label::Untagged, Bytes::blank(length), Token(0)).unwrap());
    world[1].poll();
    world.paused.push(1);
    for _ in 0..count {
        world.run_for(10 * MILLISECOND);
        world[0].receive(Filter::untagged().from(peer), Bytes::blank(capacity), Token(0)).unwrap();
    }
    world.run_for(10 * MILLISECOND);
    assert!(!world[0].settle(), "node 0 has written nothing");
    (world, peer)
}

/// The replies are a `CREDIT`, a `DONE`, and more `ACCEPT`s than the window holds.
#[test]
fn a_busy_sender_need_not_acknowledge_the_replies_to_its_messages() {
    for (count, length, capacity) in [(40, 8, 8), (1, 1 << 20, 0), (10, 1 << 20, 1 << 20)] {
        let (mut world, peer) = read_from_busy_sender(Setup::default(), count, length, capacity);
        world[0].receive(Filter::untagged().from(peer), Bytes::blank(8), Token(1)).unwrap();
        world.run_for(100 * SECOND);
        assert_eq!(world[0].peer_status(peer), Ok(()), "{count} of {length} bytes");
        // The user's own message starts the clock, though it may find no room behind the replies.
        world[0].send(peer, Label::Untagged, Bytes::blank(8), Token(2)).unwrap();
        world.run_for(25 * SECOND);
        assert_eq!(world[0].peer_status(peer), Ok(()));
        world.run_for(15 * SECOND);
        assert_eq!(world[0].peer_status(peer), Err(Error::PeerLost(Cause::Silent)));
    }
}

/// The reader takes in some frames before it stops, so the oldest frame is a head or the middle of a body.
#[test]
fn a_busy_reader_need_not_acknowledge_what_it_has_asked_for() {
    const LENGTH: usize = 8 << 20;
    for frames_taken in [0, 3, 500] {
        let mut world = World::new(1, &[Setup::default(); 2]);
        let (peer, back) = world.connect(1, 0);
        let key = world[0].register(Bytes::message(1, LENGTH), Rights::Read, 1).unwrap();
        let mut count = 0..;
        world.set_gate(move |frame| frame.from == 1 || count.next() < Some(frames_taken));
        world[1].access(peer, Verb::Read, key.at(0), Bytes::blank(LENGTH), Token(0)).unwrap();
        world.run_for(MILLISECOND);
        world.paused.push(1);
        world.run_for(100 * SECOND);
        assert_eq!(world[0].peer_status(back), Ok(()), "after {frames_taken} frames");
        world.paused.clear();
        world.set_gate(|_| true);
        let read = world.completion(1);
        assert!(read.result.is_ok() && read.buffer[..] == Bytes::message(1, LENGTH)[..]);

        // The middle of the user's own message is still data.
        world.run_for(SECOND);
        let mut count = 0..;
        world.set_gate(move |frame| frame.from == 1 || count.next() < Some(frames_taken));
        world[0].send(back, Label::Untagged, Bytes::blank(20_000), Token(0)).unwrap();
        world.run_for(10 * MILLISECOND);
        world.paused.push(1);
        world.run_for(40 * SECOND);
        let expected = if frames_taken < 14 { Err(Error::PeerLost(Cause::Silent)) } else { Ok(()) };
        assert_eq!(world[0].peer_status(back), expected);
    }
}

/// Node 1 has acknowledged all that it was sent, and stops polling with the transfer unfinished.
#[test]
fn a_long_transfer_outwaits_a_busy_peer_that_owes_no_acknowledgement() {
    const LENGTH: usize = 8 << 20;
    for way in ["read", "receive", "send"] {
        let mut world = World::new(1, &[Setup::default(); 2]);
        let (peer, back) = world.connect(0, 1);
        let (message, room) = (Bytes::message(1, LENGTH), || Bytes::blank(LENGTH));
        match way {
            "read" => {
                let key = world[1].register(message, Rights::Read, 1).unwrap();
                world[0].access(peer, Verb::Read, key.at(0), room(), Token(0)).unwrap();
            }
            "receive" => {
                world[1].send(back, Label::Untagged, message, Token(0)).unwrap();
                world[0].receive(Filter::untagged(), room(), Token(0)).unwrap();
            }
            _ => world[0].send(peer, Label::Untagged, message, Token(0)).unwrap(),
        }
        let mut count = 0..;
        world.set_gate(move |frame| frame.from == 0 || count.next() < Some(500));
        world.run_for(10 * MILLISECOND);
        world.paused.push(1);
        world.run_for(100 * SECOND);
        assert!(world[0].peer_status(peer).is_ok() && world[0].next_completion().is_none(), "{way}");
        world.paused.clear();
        world.set_gate(|_| true);
        let arrived = if way == "send" { world.receive(1, Filter::untagged(), LENGTH) } else { world.completion(0) };
        assert!(arrived.result.is_ok() && arrived.buffer[..] == Bytes::message(1, LENGTH)[..], "{way}");
    }
}

/// Node 0 sends to many nodes that do not poll, and waits for them. Node 1 does poll, and loses some frames.
#[test]
fn a_crowd_of_busy_peers_draws_few_repeats_and_slows_no_other() {
    const BUSY: usize = 200;
    for is_open in [false, true] {
        let mut setups = [Setup::default(); BUSY + 2];
        setups[0].limits.peers = BUSY + 1;
        let mut world = World::new(1, &setups);
        let (active, _) = world.connect(0, 1);
        let meet = |place| if is_open { world.connect(0, place).0 } else { world.insert(0, place) };
        let peers: Vec<_> = (2..BUSY + 2).map(meet).collect();
        world.paused.extend(2..BUSY + 2);
        let (frames, mut losses) = (Rc::new(Cell::new(0)), 0..3);
        let count = frames.clone();
        world.set_gate(move |frame| {
            count.set(count.get() + usize::from(frame.to > 1));
            frame.to != 1 || frame.header().kind != Kind::RECORDS || losses.next().is_none()
        });
        for &peer in &peers {
            world[0].send(peer, Label::Untagged, Bytes::blank(8), Token(0)).unwrap();
            world[0].receive(Filter::untagged().from(peer), Bytes::blank(8), Token(0)).unwrap();
        }
        world.run_for(SECOND);
        assert!(frames.replace(0) < 5 * BUSY);
        world.run_for(10 * SECOND);
        assert!((5 * BUSY..8 * BUSY).contains(&frames.get()), "{} frames", frames.get());

        let start = world.now();
        world.inject(0, active, b"urgent").unwrap();
        assert_eq!(world.receive(1, Filter::untagged(), 8).result, Ok(()));
        assert!(world.now() - start < 20 * MILLISECOND, "{} ns", world.now() - start);
        world.paused.clear();
        (2..BUSY + 2).for_each(|place| assert_eq!(world.receive(place, Filter::untagged(), 8).result, Ok(())));
    }
}

#[test]
fn a_removed_peer_that_acknowledges_no_reply_gives_up_its_place() {
    let (mut world, peer) = read_from_busy_sender(Setup::default(), 40, 8, 8);
    world[0].remove(peer).unwrap();
    let address = *world[1].address();
    assert_eq!(world[0].insert(&address), Err(Error::WouldBlock));
    world.run_for(40 * SECOND);
    world[0].insert(&address).unwrap();
}

/// Node 1 is busy, and node 2 dies: after it has been served, or halfway through its greeting.
#[test]
fn a_full_table_finds_its_dead_callers_and_keeps_its_busy_ones() {
    for is_served in [true, false] {
        let usual = Setup::default();
        let mut world = World::new(1, &[Setup { limits: Limits { peers: 2, ..usual.limits }, ..usual }, usual, usual]);
        let (_, busy) = world.connect(1, 0);
        world.paused.push(1);
        world.set_gate(move |frame| is_served || frame.to != 2);
        let call = |world: &mut World| {
            let server = world.insert(2, 0);
            world[2].send(server, Label::Untagged, Bytes::blank(0), Token(0)).unwrap();
            world.run_for(SECOND);
            world[2].peer_status(server)
        };
        assert_eq!(call(&mut world), Ok(()));
        if is_served {
            assert_eq!(world.receive(0, Filter::untagged(), 0).result, Ok(()));
        }
        world.set_gate(|_| false);
        world.start(2, &usual);
        world.set_gate(|_| true);
        assert_eq!(call(&mut world), Err(Error::PeerLost(Cause::Full)));
        assert_eq!(call(&mut world), Ok(()));
        assert_eq!(world.receive(0, Filter::untagged(), 0).result, Ok(()));
        world.run_for(100 * SECOND);
        assert_eq!(world[0].peer_status(busy), Ok(()));
        world.set_gate(|frame| panic!("the checks go on: {frame:?}"));
        world.run_for(SECOND);
        world.set_gate(|_| true);
    }
}
