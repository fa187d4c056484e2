//! A forked child has copies of an endpoint and its descriptors, which must neither harm nor prolong the endpoint.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, fork, in_child, in_fork};
use crate::harness::traffic::*;
use crate::leaving::await_loss;
use crate::steps::{Region, contents, next_sent};
use flitwire::poll_thread::{Core, PollThread};
use flitwire::{Atomic, Buffer, Cause, Claim, Counter, Element, Endpoint, Error, Filter, InjectOptions, PeerId, Place};
use flitwire::{Queue, Request, Rights, Tag, Token, Update, Verb, inspect};
use std::io::Read;

over_each_way!(a_child_is_refused_and_leaves_its_parent_alone);

/// Forks a child that holds every descriptor until the test hangs up the line.
fn fork_holder() {
    fork(|| _ = std::io::stdin().read(&mut [0]));
}

fn assert_every_call_is_refused(endpoint: &mut Endpoint, peer: PeerId, place: Place, claim: Claim) {
    let (address, any, plain) = (endpoint.address(), Filter::any_tag(), InjectOptions::default());
    let refusals = [
        endpoint.send(peer, Tag(0), "mine", Token(0)),
        endpoint.send_with(peer, Tag(0), "mine", Token(0), Default::default()),
        endpoint.receive(any, "mine", Token(0)),
        endpoint.receive_with(any, "mine", Token(0), Default::default()),
        endpoint.receive_claimed(claim, "mine", Token(0)),
        endpoint.read(peer, place, "mine", Token(0)),
        endpoint.write(peer, place, "mine", Token(0)),
        endpoint.atomic(peer, place, Atomic::new(Update::Sum, Element::U8), "mine", Token(0)),
        endpoint.access_with(peer, Verb::Write, place, "mine", Token(0), Default::default()),
        endpoint.submit(Request::access(peer, Verb::Write, place), "mine", Token(0)),
        endpoint.register("mine", Rights::Read).map(drop),
    ];
    for (index, refused) in refusals.map(Result::unwrap_err).iter().enumerate() {
        assert!(matches!(refused.error, Error::Forked) && *refused.buffer == *b"mine", "{index}: {refused:?}");
    }
    let outcomes = [
        endpoint.inject(peer, Tag(0), &[1]),
        endpoint.inject_with(peer, Tag(0), &[1], plain),
        endpoint.inject_in_place(peer, Tag(0), 1, plain, |_| 1),
        endpoint.inject_access(peer, Verb::Write, place, &[1], plain),
        endpoint.datagram_limit(peer).map(drop),
        endpoint.peek(any).map(drop),
        endpoint.claim(any).map(drop),
        endpoint.discard(claim),
        endpoint.consume(any, |_, _| panic!("the child consumed a message")),
        endpoint.insert(&address).map(drop),
        endpoint.remove(peer),
        endpoint.peer_status(peer),
        endpoint.device_status(),
        endpoint.alloc(1).map(drop),
        endpoint.alloc_region(1, Rights::Read).map(drop),
        endpoint.deregister(place.key).map(drop),
        endpoint.copy_to_region(place, &[1]),
        endpoint.copy_from_region(place, &mut [1]),
        endpoint.wait(PATIENCE).map(drop),
        endpoint.wait_count(Counter::Send, 0, PATIENCE).map(drop),
        endpoint.waker().map(drop),
        endpoint.descriptor().map(drop),
        endpoint.arm().map(drop),
    ];
    for (index, outcome) in outcomes.iter().enumerate() {
        assert!(matches!(outcome, Err(Error::Forked)), "{index}: {outcome:?}");
    }
    assert!(!endpoint.cancel(Token(2)) && endpoint.next_event().is_none());
}

fn a_child_is_refused_and_leaves_its_parent_alone(way: Way) {
    alone(|| {
        let mut pair = Pair::new(way.clone());
        let place = Region::Allocated.open(&mut pair, &[7; 8], Rights::ReadWrite).at(0);
        pair.send(Tag(1), MIB, 1);
        pair.inject(Tag(3), &message(8, 3));
        pair.let_arrive();
        let claim = pair.receiver().claim(Filter::tag(Tag(3))).unwrap().unwrap();
        // The child could take this one from the ring or the socket.
        pair.receive(Filter::tag(Tag(2)), 8, 2);
        pair.inject(Tag(2), &message(8, 2));

        let peers = [pair.to_receiver, pair.to_sender];
        let boards = || {
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            (inspect::last_known(std::process::id()).unwrap().len(), maps.matches("inspect-flitwire").count())
        };
        assert_eq!(boards(), (pair.endpoints.len(), pair.endpoints.len()));
        in_fork(|| {
            assert_eq!(boards(), (0, 0), "`flitwire stat` would take the child for its parent");
            for (endpoint, peer) in pair.endpoints.iter_mut().zip(peers) {
                assert_every_call_is_refused(endpoint, peer, place, claim);
                for_ticks(2, || {
                    endpoint.poll(|completion| panic!("the child got {completion:?}"));
                    endpoint.poll_queue(Queue::Receive, |completion| panic!("the child got {completion:?}"));
                });
            }
            let refused = PollThread::start(pair.endpoints.remove(0), Core::Any).unwrap_err();
            assert!(matches!(refused.error, Error::Forked));
            refused.into_endpoint().close().unwrap();
            pair.endpoints.clear();

            let mut own = Pair::new(way);
            own.receive(Filter::any_tag(), MIB, 9);
            own.send(Tag(0), MIB, 9);
            assert_message(&own.received(9), MIB, 9);
        });

        for_ticks(3, || pair.poll());
        pair.receive(Filter::tag(Tag(1)), MIB, 1);
        pair.receiver().receive_claimed(claim, Buffer::zeroed(8), Token(3)).unwrap();
        for (seed, length) in [(1, MIB), (2, 8), (3, 8)] {
            assert_message(&pair.received(seed), length, seed);
        }
        pair.finish(1);
        pair.sender().write(peers[0], place, [8], Token(0)).unwrap();
        next_sent(&mut pair).result.unwrap();
        assert_eq!(contents(pair.receiver(), place, 8), [8, 7, 7, 7, 7, 7, 7, 7]);
    });
}

#[test]
fn a_child_talks_with_its_parent_through_an_endpoint_of_its_own() {
    alone(|| {
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            let open = || way.open_with(|builder| builder.linger(PATIENCE));
            let mut parent = open();
            let address = parent.address();
            let child = fork(|| {
                let mut own = open();
                let peer = own.insert(&address).unwrap();
                call(&mut own, peer);
                exchange(&mut own, peer, &EACH_PROTOCOL);
            });
            let peer = await_caller(&mut parent);
            exchange(&mut parent, peer, &EACH_PROTOCOL);
            assert!(matches!(await_loss(&mut parent, peer), Error::PeerLost(Cause::Left)));
            assert_eq!(nix::sys::wait::waitpid(child, None), Ok(nix::sys::wait::WaitStatus::Exited(child, 0)));
        }
    });
}

/// A fork makes each page copy-on-write, also one that the sender is writing to just then through the kernel.
#[test]
fn forks_at_any_moment_lose_no_byte_of_a_direct_copy() {
    const LENGTHS: [usize; 4] = [MIB + 1; 4];
    const ROUNDS: usize = 40;
    let run = |endpoint: &mut Endpoint, peer| (0..ROUNDS).for_each(|_| exchange(endpoint, peer, &LENGTHS));
    in_child(|_, line| {
        let mut endpoint = shm().linger(PATIENCE).open().unwrap();
        let peer = line.meet(&mut endpoint);
        std::thread::scope(|scope| {
            let transfers = scope.spawn(|| run(&mut endpoint, peer));
            while !transfers.is_finished() {
                in_fork(|| std::thread::sleep(std::time::Duration::from_micros(300)));
            }
        });
        assert!(endpoint.statistics().direct_bytes > 0);
    });
    let (mut endpoint, mut child) = (shm().linger(PATIENCE).open().unwrap(), Child::start("forker"));
    let peer = child.line.meet(&mut endpoint);
    run(&mut endpoint, peer);
    drop(endpoint);
    child.finish();
}

/// `end` is how the endpoint goes. One peer has met it, one has dialled unanswered, and one dials afterwards.
fn peers_see_the_end(end: &str) {
    in_child(|end, line| {
        let mut endpoint = shm().open().unwrap();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &[8]);
        line.say("quiet");
        line.hear();
        fork_holder();
        if end == "close" {
            drop(endpoint);
        }
        line.say("ready");
        line.hear();
    });
    let [mut met, mut early, mut late] = [(); 3].map(|()| shm().open().unwrap());
    let mut child = Child::start(end);
    let to_child = child.line.meet(&mut met);
    let address = met.peer_address(to_child).unwrap();
    exchange(&mut met, to_child, &[8]);
    let dial = |endpoint: &mut flitwire::Endpoint| {
        let peer = endpoint.insert(&address).unwrap();
        endpoint.send(peer, Tag(0), [], Token(0)).unwrap();
        peer
    };
    child.line.hear();
    let from_early = dial(&mut early);
    child.line.say("fork");
    child.line.hear();
    if end == "kill" {
        child.kill();
    }
    let from_late = dial(&mut late);
    for (endpoint, peer) in [(&mut met, to_child), (&mut early, from_early), (&mut late, from_late)] {
        assert!(matches!(await_loss(endpoint, peer), Error::PeerLost(Cause::Gone | Cause::Left)));
    }
}

#[test]
fn a_child_does_not_hide_that_its_parent_closed() {
    peers_see_the_end("close");
}

#[test]
fn a_child_does_not_hide_that_its_parent_was_killed() {
    peers_see_the_end("kill");
}
