//! What every network device has to make of a peer that is killed, and of one that is only busy.
#![allow(unsafe_code)]

use super::process::{Child, in_child};
use super::traffic::*;
use flitwire::{Buffer, Builder, Cause, Endpoint, Error, Failure, Filter, PeerId, Tag, Token};
use std::io::Read;
use std::time::Duration;

/// Each is a way to wait for a peer while it owes no acknowledgement.
pub const WAITS: [&str; 6] = ["receive", "unconnected", "claim", "probe", "inject", "send"];
/// A receive, from a peer whose forked child outlives it.
pub const FORKED: [&str; 1] = ["forked"];

/// The child's part in [`each_wait_ends_with_a_kill`]. Call it first.
pub fn be_the_victim(builder: Builder) {
    in_child(|wait, line| {
        let mut victim = builder.unexpected_messages(0).open().unwrap();
        let peer = line.meet(&mut victim);
        if wait != "unconnected" {
            exchange(&mut victim, peer, &[8]);
            if wait == "claim" {
                victim.send(peer, Tag(1), Buffer::zeroed(MIB), Token(0)).unwrap();
            }
        }
        // SAFETY: the process runs this test alone, and its only other thread is waiting for it with no lock held.
        if wait == "forked" && unsafe { nix::unistd::fork() }.unwrap().is_child() {
            _ = std::io::stdin().read(&mut [0]);
            // SAFETY: it takes no pointer and does not return.
            unsafe { libc::_exit(0) }
        }
        line.say("ready");
        if wait == "unconnected" {
            line.hear();
        }
        _ = victim.wait(PATIENCE);
    });
}

/// The `survivor` has no timeout, so only evidence can end its waits. It sleeps in those that let it.
pub fn each_wait_ends_with_a_kill(mut survivor: Endpoint, waits: &[&str]) {
    for &wait in waits {
        let mut child = Child::start(wait);
        let peer = child.line.meet(&mut survivor);
        if wait != "unconnected" {
            exchange(&mut survivor, peer, &[8]);
        }
        let filter = Filter::tag(Tag(1)).from(peer);
        let mut claim = None;
        match wait {
            "claim" => claim = survivor.wait_until(PATIENCE, |it| it.claim(filter).unwrap()).ok(),
            "send" => survivor.send(peer, Tag(1), Buffer::zeroed(MIB), Token(1)).unwrap(),
            // The victim posts no receive, so this uses up all the credit that it will give.
            "inject" => for_ticks(30, || while (survivor.progress(), survivor.inject(peer, Tag(1), &[])).1.is_ok() {}),
            "probe" => {}
            _ => survivor.receive(filter, Buffer::zeroed(8), Token(1)).unwrap(),
        }
        // All is acknowledged by the end of this, and any check that was still due has been answered.
        assert!(matches!(survivor.wait(Duration::from_millis(600)), Err(Error::TimedOut)), "{wait}");
        assert_eq!(child.line.hear(), "ready");
        child.kill();

        let refusal = |it: &mut Endpoint| match wait {
            "probe" => it.peek(filter).err(),
            "inject" => it.inject(peer, Tag(1), &[]).err().filter(|error| !matches!(error, Error::WouldBlock)),
            _ => it.peer_status(peer).err(),
        };
        let error = survivor.wait_until(PATIENCE, refusal).unwrap_or_else(|_| panic!("{wait} never ended"));
        assert!(matches!(error, Error::PeerLost(Cause::Gone)), "{wait}: {error}");
        match (wait, claim) {
            ("probe" | "inject", _) => {}
            (_, Some(claim)) => assert!(matches!(survivor.discard(claim), Err(Error::PeerLost(Cause::Gone)))),
            _ => assert_ends(&mut survivor, peer, Cause::Gone),
        }
        survivor.remove(peer).unwrap();
    }
}

/// The next completion is a failure that names `peer`.
#[track_caller]
pub fn assert_ends(endpoint: &mut Endpoint, peer: PeerId, cause: Cause) {
    let ended = endpoint.wait(PATIENCE).unwrap();
    assert_eq!((ended.peer, ended.result), (peer, Err(Failure::PeerLost(cause))));
}

/// The `peer_timeout` of the endpoints in [`a_receive_outwaits_a_busy_peer`].
pub const SHORT_TIMEOUT: Duration = Duration::from_millis(500);

/// The peer does not poll for three timeouts: before the two have met, and again afterwards.
pub fn a_receive_outwaits_a_busy_peer(mut waiter: Endpoint, mut busy: Endpoint) {
    let (to_busy, to_waiter) = (waiter.insert(&busy.address()).unwrap(), busy.insert(&waiter.address()).unwrap());
    for seed in 0..2 {
        waiter.receive(Filter::any_tag().from(to_busy), Buffer::zeroed(8), Token(0)).unwrap();
        assert!(matches!(waiter.wait(3 * SHORT_TIMEOUT), Err(Error::TimedOut)));
        busy.send(to_waiter, Tag(0), message(8, seed), Token(0)).unwrap();
        assert_message(&next_receive(&mut waiter, &mut [&mut busy]), 8, seed);
        for_ticks(3, || (waiter.progress(), busy.progress()).0);
    }
}
