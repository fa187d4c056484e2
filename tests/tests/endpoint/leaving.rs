//! Peers that close, are removed, come back or are killed.

use crate::harness::pair::{Memory, Pair, Way};
use crate::harness::process::{Child, in_child};
use crate::harness::seccomp::deny;
use crate::harness::traffic::*;
use flitwire::{Buffer, Cause, Direction, Endpoint, Error, Failure, Filter, Label, PeerId, Tag, Token};
use std::time::Duration;

pub fn await_loss(endpoint: &mut Endpoint, peer: PeerId) -> Error {
    until(|| {
        endpoint.progress();
        endpoint.peer_status(peer).is_err()
    });
    endpoint.peer_status(peer).unwrap_err()
}

#[test]
fn messages_outlive_a_sender_that_exits_before_the_receiver_has_polled() {
    const LENGTHS: [usize; 4] = [0, 8, 4 * KIB, 100];
    in_child(|_, line| {
        let mut sender = Endpoint::open().unwrap();
        let peer = line.meet(&mut sender);
        (0..).zip(LENGTHS).for_each(|(seed, length)| sender.inject(peer, Tag(0), &message(length, seed)).unwrap());
    });
    // A directed receive dials the sender, and finds it gone, before its call has been taken.
    for is_directed in [false, true] {
        let (mut receiver, mut child) = (shm().open().unwrap(), Child::start("sender"));
        let peer = child.line.meet(&mut receiver);
        child.finish();
        let filter = if is_directed { Filter::any_tag().from(peer) } else { Filter::any_tag() };
        for (seed, length) in (0..).zip(LENGTHS) {
            receiver.receive(filter, Buffer::zeroed(length), Token(0)).unwrap();
            assert_message(&receiver.wait(PATIENCE).unwrap(), length, seed);
        }
        assert!(matches!(await_loss(&mut receiver, peer), Error::PeerLost(Cause::Left)));
    }
}

#[test]
fn dropping_an_endpoint_delivers_what_it_had_queued() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let (mut sender, mut receiver) = (way.builder.clone().linger(PATIENCE).open().unwrap(), way.open());
        let peer = sender.insert(&receiver.address()).unwrap();
        let sending = std::thread::spawn(move || {
            for (seed, length) in (0..).zip(EACH_PROTOCOL) {
                sender.send(peer, Tag(0), message(length, seed), Token(0)).unwrap();
            }
        });
        for (seed, length) in (0..).zip(EACH_PROTOCOL) {
            receiver.receive(Filter::any_tag(), Buffer::zeroed(length), Token(0)).unwrap();
            assert_message(&receiver.wait(PATIENCE).unwrap(), length, seed);
        }
        until(|| {
            receiver.progress();
            sending.is_finished()
        });
        sending.join().unwrap();
    }
}

#[test]
fn a_message_that_its_sender_left_unfinished_fails_its_receive_in_its_turn() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let (mut sender, mut receiver) = (way.open_with(|builder| builder.linger(Duration::ZERO)), way.open());
        let peer = sender.insert(&receiver.address()).unwrap();
        for (seed, length) in [(0, 8), (1, MIB), (2, 8)] {
            sender.send(peer, Tag(seed), message(length, seed), Token(seed)).unwrap();
        }
        let mut last = None;
        until(|| {
            sender.progress();
            last = receiver.peek(Filter::tag(Tag(2))).unwrap();
            last.is_some()
        });
        drop(sender);
        await_loss(&mut receiver, last.unwrap().peer);
        let [first, second, third] = [(); 3].map(|()| {
            receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
            next_receive(&mut receiver, &mut [])
        });
        assert_message(&first, 8, 0);
        assert!(matches!(second.result, Err(Failure::PeerLost(_))), "{second:?}");
        assert_eq!((second.peer, second.label), (first.peer, Tag(1).into()));
        assert_message(&third, 8, 2);
    }
}

#[test]
fn nothing_is_read_from_a_sender_that_has_closed() {
    // The receiver may learn of the close first, at a tick.
    for _ in 0..10 {
        let (mut sender, mut receiver) = (shm().linger(Duration::ZERO).open().unwrap(), shm().open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        pass(&mut sender, peer, &mut receiver, 8);
        // The receiver maps this, so it could still be read after the close.
        let mut message = Memory::Engine.buffer(&mut sender, MIB);
        message.fill(1);
        sender.send(peer, Tag(1), message, Token(0)).unwrap();
        until(|| {
            receiver.progress();
            receiver.peek(Filter::any_tag()).unwrap().is_some()
        });
        drop(sender);
        receiver.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
        let failed = next_receive(&mut receiver, &mut []);
        assert!(failed.result.is_err() && failed.buffer.iter().all(|&byte| byte == 0));
    }
}

#[test]
fn close_reports_a_message_that_nobody_took() {
    let mut pair = Pair::new(Way::shm());
    pair.send(Tag(0), MIB, 0);
    assert!(matches!(pair.endpoints.remove(0).close(), Err(Error::TimedOut)));
}

#[test]
fn either_side_can_remove_the_other_and_either_can_come_back() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let (mut first, mut second) = (way.open(), way.open());
        let mut to_second = first.insert(&second.address()).unwrap();
        let mut to_first = pass(&mut first, to_second, &mut second, 8);
        for round in 0..8 {
            second.receive(Filter::untagged().from(to_first), Buffer::zeroed(8), Token(0)).unwrap();
            first.remove(to_second).unwrap();
            assert!(matches!(first.inject(to_second, Tag(0), &[]), Err(Error::UnknownPeer)));
            assert_eq!(next_receive(&mut second, &mut [&mut first]).result, Err(Failure::PeerLost(Cause::Left)));
            second.remove(to_first).unwrap();
            if round % 2 == 0 {
                std::mem::swap(&mut first, &mut second);
            }
            to_second = first.insert(&second.address()).unwrap();
            to_first = pass(&mut first, to_second, &mut second, MIB);
        }
    }
}

#[test]
fn a_peer_may_come_back_before_its_leaving_has_been_noticed() {
    let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
    for seed in 0..5 {
        let peer = sender.insert(&receiver.address()).unwrap();
        sender.inject(peer, Tag(0), &message(8, seed)).unwrap();
        sender.remove(peer).unwrap();
    }
    for seed in 0..5 {
        receiver.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
        assert_message(&receiver.wait(PATIENCE).unwrap(), 8, seed);
    }
    let peer = sender.insert(&receiver.address()).unwrap();
    pass(&mut sender, peer, &mut receiver, MIB);
}

#[test]
fn callers_come_and_go_past_max_peers() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut server = way.builder.clone().max_peers(2).open().unwrap();
        for _ in 0..12 {
            let mut caller = way.open();
            let to_server = caller.insert(&server.address()).unwrap();
            let to_caller = pass(&mut caller, to_server, &mut server, 100);
            pass(&mut server, to_caller, &mut caller, 100);
        }
    }
}

#[test]
fn local_callers_wait_for_room_and_do_not_keep_out_a_known_peer() {
    const CALLERS: u64 = 140;
    let mut server = shm().max_peers(1).open().unwrap();
    let mut known = shm().open().unwrap();
    let to_known = server.insert(&known.address()).unwrap();
    for seed in 0..CALLERS {
        let mut caller = shm().open().unwrap();
        let to_server = caller.insert(&server.address()).unwrap();
        caller.inject(to_server, Tag(0), &message(8, seed)).unwrap();
        server.progress();
    }
    let to_server = known.insert(&server.address()).unwrap();
    assert_eq!(pass(&mut known, to_server, &mut server, 8), to_known);
    server.remove(to_known).unwrap();
    for seed in 0..CALLERS {
        server.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
        assert_message(&server.wait(PATIENCE).unwrap(), 8, seed);
    }
}

#[test]
fn a_killed_peer_ends_each_of_its_operations_once_and_no_others() {
    in_child(|_, line| {
        let mut victim = shm().open().unwrap();
        let peer = line.meet(&mut victim);
        exchange(&mut victim, peer, &[8]);
        line.hear();
    });
    let (mut endpoint, mut bystander) = (shm().open().unwrap(), shm().open().unwrap());
    let mut child = Child::start("victim");
    let victim = child.line.meet(&mut endpoint);
    exchange(&mut endpoint, victim, &[8]);
    endpoint.receive(Filter::any_tag().from(victim), Buffer::zeroed(8), Token(0)).unwrap();
    // More than the victim has credit for, so that some are offered and some queued.
    (1..100).for_each(|token| endpoint.send(victim, Tag(0), Buffer::zeroed(MIB), Token(token)).unwrap());
    child.kill();

    let mut ended: Vec<_> = (0..100).map(|_| endpoint.wait(PATIENCE).unwrap()).collect();
    ended.sort_by_key(|completion| completion.token);
    for (token, completion) in (0..).zip(ended) {
        assert_eq!((completion.token, completion.result), (Token(token), Err(Failure::PeerLost(Cause::Gone))));
    }
    assert!(matches!(endpoint.inject(victim, Tag(0), &[]), Err(Error::PeerLost(Cause::Gone))));
    let peer = endpoint.insert(&bystander.address()).unwrap();
    pass(&mut endpoint, peer, &mut bystander, MIB);
}

#[test]
fn a_peer_that_is_killed_halfway_through_a_record_delivers_none_of_it() {
    let ways = [("shm", Way::shm()), ("shm without pidfd", Way::shm()), ("udp", Way::udp()), ("tcp", Way::tcp())];
    in_child(|role, line| {
        if role == "shm without pidfd" {
            deny(libc::SYS_pidfd_open, libc::EPERM);
        }
        let mut victim = ways.iter().find(|(name, _)| *name == role).unwrap().1.open();
        let peer = line.meet(&mut victim);
        exchange(&mut victim, peer, &[8]);
        line.hear_while(|| victim.progress());
        _ = victim.inject_in_place(peer, Tag(0), 4 * KIB, Default::default(), |room| {
            room[..KIB].fill(1);
            nix::sys::signal::raise(nix::sys::signal::SIGKILL).map(|()| 0).unwrap()
        });
    });
    for (role, way) in ways {
        let (mut endpoint, mut bystander, mut child) = (way.open(), way.open(), Child::start(role));
        let (victim, other) = (child.line.meet(&mut endpoint), endpoint.insert(&bystander.address()).unwrap());
        exchange(&mut endpoint, victim, &[8]);
        endpoint.receive(Filter::any_tag().from(victim), Buffer::zeroed(4 * KIB), Token(0)).unwrap();
        [victim, other].into_iter().for_each(|peer| endpoint.send(peer, Tag(0), message(MIB, 1), Token(1)).unwrap());
        child.line.say("die");
        for _ in 0..2 {
            let ended = endpoint.wait(PATIENCE).unwrap();
            assert_eq!((ended.peer, ended.result), (victim, Err(Failure::PeerLost(Cause::Gone))), "{role}");
        }
        bystander.receive(Filter::any_tag(), Buffer::zeroed(MIB), Token(0)).unwrap();
        assert_message(&next_receive(&mut bystander, &mut [&mut endpoint]), MIB, 1);
        let sent = endpoint.wait(PATIENCE).unwrap();
        assert_eq!((sent.peer, sent.result), (other, Ok(())));
    }
}

#[test]
fn a_send_that_waits_for_a_killed_network_peer_ends() {
    let open = |place: &str| udp().bind(place).peer_timeout(Duration::MAX).open().unwrap();
    in_child(|place, line| {
        let mut victim = open(place);
        let peer = line.meet(&mut victim);
        exchange(&mut victim, peer, &[8]);
        until(|| {
            victim.progress();
            false
        });
    });
    for place in ["127.0.0.1", "::1"] {
        let (mut endpoint, mut bystander) = (open(place), open(place));
        let mut child = Child::start(place);
        let victim = child.line.meet(&mut endpoint);
        exchange(&mut endpoint, victim, &[8]);
        endpoint.send(victim, Tag(1), Buffer::zeroed(MIB), Token(1)).unwrap();
        for_ticks(10, || endpoint.progress());
        child.kill();

        let ended = endpoint.wait(PATIENCE).unwrap();
        assert_eq!((ended.token, ended.result), (Token(1), Err(Failure::PeerLost(Cause::Gone))));
        let peer = endpoint.insert(&bystander.address()).unwrap();
        pass(&mut endpoint, peer, &mut bystander, MIB);
    }
}

#[test]
fn a_greeting_to_a_closed_port_is_refused() {
    let (mut endpoint, closed) = (udp().peer_timeout(Duration::MAX).open().unwrap(), udp().open().unwrap());
    let peer = endpoint.insert(&closed.address()).unwrap();
    drop(closed);
    endpoint.send(peer, Tag(0), "too late", Token(0)).unwrap();
    assert_eq!(endpoint.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Gone)));
}

/// The receiver polls too few times to take the whole message, and then one side is killed.
fn kill_during_a_copy(way: Way) {
    const LENGTH: usize = 48 * MIB;
    let start = |role: &str, endpoint: &mut Endpoint, peer| {
        if role == "sender" {
            let buffer = way.source.buffer(endpoint, LENGTH);
            endpoint.send(peer, Tag(0), buffer, Token(1)).unwrap();
            call(endpoint, peer);
        } else {
            await_caller(endpoint);
            let buffer = way.target.buffer(endpoint, LENGTH);
            endpoint.receive(Filter::tag(Tag(0)), buffer, Token(1)).unwrap();
            for _ in 0..4 {
                std::thread::sleep(Duration::from_millis(5));
                endpoint.progress();
            }
        }
    };
    in_child(|role, line| {
        let mut endpoint = way.open();
        let peer = line.meet(&mut endpoint);
        start(role, &mut endpoint, peer);
        if role == "sender" {
            _ = endpoint.wait(PATIENCE);
        } else {
            nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
        }
    });
    for (role, victim) in [("receiver", "sender"), ("sender", "receiver")] {
        let (mut endpoint, mut child) = (way.open(), Child::start(victim));
        let peer = child.line.meet(&mut endpoint);
        start(role, &mut endpoint, peer);
        if victim == "sender" {
            child.kill();
        }
        let ended = endpoint.wait(PATIENCE).unwrap();
        assert_eq!((ended.token, ended.buffer.len()), (Token(1), LENGTH));
        // What the sender had in an engine buffer is still mapped here, and may be read to its end.
        let may_finish = victim == "sender" && matches!(way.source, Memory::Engine);
        assert!(ended.result == Err(Failure::PeerLost(Cause::Gone)) || may_finish && ended.result.is_ok(), "{ended:?}");
        assert!(matches!(await_loss(&mut endpoint, peer), Error::PeerLost(Cause::Gone)));
    }
}

#[test]
fn a_kill_ends_a_copy_through_the_kernel() {
    kill_during_a_copy(Way::shm());
}

#[test]
fn a_kill_ends_a_copy_through_the_ring() {
    kill_during_a_copy(Way::shm_without_cross_memory());
}

#[test]
fn a_kill_ends_a_copy_between_engine_buffers() {
    kill_during_a_copy(Way::shm().between(Memory::Engine, Memory::Engine));
}

#[test]
fn a_send_to_a_local_endpoint_that_has_closed_fails() {
    let mut sender = shm().open().unwrap();
    let peer = sender.insert(&shm().open().unwrap().address()).unwrap();
    sender.send(peer, Label::Untagged, message(MIB, 0), Token(0)).unwrap();
    assert_eq!(sender.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Gone)));
}

/// Both dial, and the first removes the second before either has polled. The second then finds that out.
fn cross_calls_and_remove(
    first: &mut Endpoint,
    second: &mut Endpoint,
    before_second_polls: impl FnOnce(&mut Endpoint),
) {
    let (to_second, to_first) = (first.insert(&second.address()).unwrap(), second.insert(&first.address()).unwrap());
    first.inject(to_second, Tag(1), &message(8, 1)).unwrap();
    second.inject(to_first, Tag(2), &[]).unwrap();
    first.remove(to_second).unwrap();
    before_second_polls(first);
    second.receive(Filter::tag(Tag(1)), Buffer::zeroed(8), Token(0)).unwrap();
    assert_message(&second.wait(PATIENCE).unwrap(), 8, 1);
    assert!(matches!(await_loss(second, to_first), Error::PeerLost(Cause::Left)));
    for_ticks(3, || second.progress());
}

#[test]
fn a_call_from_a_removed_peer_does_not_lead_to_a_ring_that_is_now_anothers() {
    let [mut first, mut second, mut third] = [(); 3].map(|()| shm().open().unwrap());
    cross_calls_and_remove(&mut first, &mut second, |_| {});
    let to_third = second.insert(&third.address()).unwrap();
    pass(&mut second, to_third, &mut third, 8);
    first.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
    for_ticks(3, || first.poll(|completion| panic!("{completion:?} was not for this endpoint")));
}

#[test]
fn a_call_from_a_removed_peer_does_not_spoil_the_next_connection() {
    let [mut first, mut second] = [(); 2].map(|()| shm().open().unwrap());
    let (address, mut again) = (second.address(), None);
    cross_calls_and_remove(&mut first, &mut second, |first| {
        let peer = *again.insert(first.insert(&address).unwrap());
        first.inject(peer, Tag(3), &[]).unwrap();
        for_ticks(2, || first.progress());
    });
    pass(&mut first, again.unwrap(), &mut second, MIB);
}

#[test]
fn two_endpoints_that_keep_removing_each_other_never_mix_their_connections() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let (mut sides, mut random) = ([way.open(), way.open()], fastrand::Rng::with_seed(4));
        let addresses = [sides[1].address(), sides[0].address()];
        let (mut sends, mut received) = (0, 0);
        let mut take = |completion: flitwire::Completion, sends: &mut usize| {
            assert_ne!(completion.result, Err(Failure::PeerLost(Cause::Protocol)));
            *sends -= usize::from(completion.direction == Direction::Send);
            if let (Direction::Receive, Label::Tagged(Tag(seed)), Ok(())) =
                (completion.direction, completion.label, completion.result)
            {
                assert_message(&completion, EACH_PROTOCOL[seed as usize % 7].min(300 * KIB), seed);
                received += 1;
            }
        };
        for seed in 0..4000 {
            let index = random.usize(..2);
            let side = &mut sides[index];
            match (random.u8(..16), side.insert(&addresses[index])) {
                (0, Ok(peer)) => side.remove(peer).unwrap(),
                (1..4, Ok(peer)) => {
                    let buffer = message(EACH_PROTOCOL[seed as usize % 7].min(300 * KIB), seed);
                    sends += usize::from(side.send(peer, Tag(seed), buffer, Token(0)).is_ok());
                    sides[1 - index].receive(Filter::any_tag(), Buffer::zeroed(300 * KIB), Token(0)).unwrap();
                }
                (4, _) => std::thread::sleep(Duration::from_millis(2)),
                _ => side.poll(|completion| take(completion, &mut sends)),
            }
        }
        until(|| {
            sides.iter_mut().for_each(|side| side.poll(|completion| take(completion, &mut sends)));
            sends == 0
        });
        assert!(received > 0);
        assert_eq!(sides.map(|side| side.statistics().malformed), [0, 0]);
    }
}
