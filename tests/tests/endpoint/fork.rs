//! A forked child has copies of an endpoint's descriptors, which must neither harm nor prolong the endpoint.
#![allow(unsafe_code)]

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, in_child};
use crate::harness::traffic::*;
use crate::leaving::await_loss;
use flitwire::{Cause, Error, Filter, Tag};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid};
use std::io::Read;

/// Runs `body` in a forked child, which then exits.
fn fork(body: impl FnOnce()) -> Pid {
    // SAFETY: the process runs this test alone, and its only other thread is waiting for it with no lock held.
    match unsafe { nix::unistd::fork() }.unwrap() {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            let has_failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
            // SAFETY: it takes no pointer and does not return.
            unsafe { libc::_exit(has_failed.into()) }
        }
    }
}

/// Forks a child that holds every descriptor until the test hangs up the line.
fn fork_holder() {
    fork(|| _ = std::io::stdin().read(&mut [0]));
}

#[test]
fn a_child_that_drops_its_copy_leaves_the_parent_alone() {
    alone(|| {
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            let mut pair = Pair::new(way);
            pair.send(Tag(0), MIB, 1);
            pair.let_arrive();
            let child = fork(|| pair.endpoints.clear());
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
            for_ticks(3, || pair.poll());
            pair.receive(Filter::any_tag(), MIB, 1);
            assert_message(&pair.received(1), MIB, 1);
            pair.finish(1);
        }
    });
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
        endpoint.inject(peer, Tag(0), &[]).unwrap();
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
