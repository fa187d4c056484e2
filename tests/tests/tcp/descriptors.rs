//! A process that has no descriptor left.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::alone;
use crate::harness::traffic::*;
use crate::puppet::Puppet;
use crate::steps::{await_loss, fall_asleep};
use flitwire::{Buffer, Cause, Filter};
use flitwire::{Tag, Token};
use flitwire_pkt::handshake::Terms;
use flitwire_pkt::record::Head;
use flitwire_pkt::stream;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::fs::File;
use std::time::Duration;

/// Takes all that the process has left.
fn hoard_descriptors() -> Vec<File> {
    setrlimit(Resource::RLIMIT_NOFILE, 64, getrlimit(Resource::RLIMIT_NOFILE).unwrap().1).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_stranger_gives_up_its_descriptor_for_a_call() {
    alone(|| {
        let [mut caller, mut far] = [(); 2].map(|()| tcp().open().unwrap());
        let (peer, mut stranger) = (caller.insert(&far.address()).unwrap(), Puppet::dial(&caller));
        for_ticks(3, || caller.progress());
        let hoard = hoard_descriptors();
        caller.send(peer, Tag(0), message(100, 1), Token(0)).unwrap();
        for_ticks(3, || caller.progress());
        caller.peer_status(peer).unwrap();
        assert_eq!(stranger.hear(&mut caller), None);
        drop(hoard);
        far.receive(Filter::any_tag(), Buffer::zeroed(100), Token(0)).unwrap();
        assert_message(&next_receive(&mut far, &mut [&mut caller]), 100, 1);
    });
}

#[test]
fn a_stranger_gives_up_its_descriptor_for_a_lookup() {
    alone(|| {
        let mut caller = tcp().connect_timeout(Duration::from_secs(1)).open().unwrap();
        let closed = tcp().open().unwrap().socket_address().unwrap().to_string();
        let (mut stranger, mut hoard) = (Puppet::dial(&caller), hoard_descriptors());
        // The stranger gets this one as soon as the lookup's first try has been refused.
        hoard.pop();
        assert!(caller.connect(&closed, "phrase").is_err());
        assert_eq!((stranger.try_read(&mut [0]), caller.statistics().foreign), (Some(0), 1));
    });
}

#[test]
fn the_last_descriptor_is_taken_from_a_caller_only_for_another() {
    alone(|| {
        let mut endpoint = tcp().peer_timeout(4 * PATIENCE).open().unwrap();
        let (mut stranger, slow) = (Puppet::dial(&endpoint), Puppet::dial(&endpoint));
        let mut hoard = hoard_descriptors();
        hoard.pop();
        assert_eq!(stranger.hear(&mut endpoint), None);
        for_ticks(3, || endpoint.progress());
        assert_eq!(endpoint.statistics().foreign, 1);
        let mut slow = slow.say_hello(&endpoint, 1, 1, Terms::new(0, 0, 0));
        assert_eq!(slow.hear(&mut endpoint).map(Head::kind), Some(stream::WELCOME));
    });
}

#[test]
fn a_want_of_descriptors_fails_a_call_and_only_delays_an_answer() {
    alone(|| {
        let mut pair = Pair::new(Way::tcp());
        let mut third = tcp().open().unwrap();
        let peer = third.insert(&pair.receiver().address()).unwrap();
        pair.send(Tag(0), 100, 1);
        pair.receive(Filter::any_tag(), 100, 1);
        pair.receiver().descriptor().unwrap();
        let hoard = hoard_descriptors();
        third.send(peer, Tag(0), [1], Token(0)).unwrap();
        assert_eq!(await_loss(&mut third, peer, &mut []), Cause::System(libc::EMFILE));
        for_ticks(3, || pair.poll());
        fall_asleep(pair.receiver());
        drop(hoard);
        assert_message(&pair.received(1), 100, 1);
    });
}
