//! Callers that lack the secret, replay a greeting or say nothing.

use crate::harness::pair::Way;
use crate::harness::process::{alone, descriptors};
use crate::harness::traffic::*;
use crate::puppet::{Puppet, message_head, record};
use crate::steps::{await_loss, connected};
use flitwire::Tag;
use flitwire::{Address, Endpoint, Filter, Rights};
use flitwire_pkt::frame::Reason;
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::record::{Head, Kind};
use flitwire_pkt::{Secret, stream};
use std::time::Duration;
use zerocopy::IntoBytes;

#[test]
fn strangers_are_counted_and_take_no_place() {
    let (mut endpoint, mut random) = (tcp().max_peers(1).open().unwrap(), fastrand::Rng::with_seed(2));
    let mut noise = |length| (0..length).map(|_| random.u8(..)).collect::<Vec<_>>();
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), None),
        (record(message_head(8), &[0; 8]), None),
        (record(Head::new(stream::LOOKUP, 0, 0), &noise(88)), None),
        (record(Head::new(stream::HELLO, 0, 0), &noise(257)), None),
        (record(Head::new(stream::HELLO, 0, 0), &noise(116)), Some(Reason::UNKNOWN)),
        (record(Head::new(stream::HELLO, 0, 0), &[]), Some(Reason::UNKNOWN)),
    ];
    for (count, (bytes, reason)) in (1..).zip(cases) {
        let mut stranger = Puppet::dial(&endpoint);
        stranger.say(&bytes);
        assert_eq!(stranger.hear(&mut endpoint), reason.map(stream::reset));
        assert_eq!((endpoint.statistics().foreign, endpoint.next_event()), (count, None));
    }
    let from_the_future = Terms { oldest_version: 9.into(), newest_version: 9.into(), ..Terms::new(0, 0, 0) };
    let mut caller = Puppet::greet(&endpoint, 1, 1, from_the_future);
    assert_eq!(caller.hear(&mut endpoint), Some(stream::reset(Reason::VERSION)));
    Puppet::join(&mut endpoint, 1, 1);
}

#[test]
fn a_stranger_reaches_no_receive_region_or_connection_and_gets_no_more_than_it_sent() {
    let mut pair = connected(Way::tcp());
    let key = pair.receiver().register(message(64, 3), Rights::ReadWrite).unwrap();
    pair.receive(Filter::any_tag(), 8, 1);
    let own = pair.receiver().address();
    let proposal =
        Proposal { terms: Terms::new(0, 0, 0), channel: 0.into(), attempt: 99.into(), first_sequence: 0.into() };
    // It knows all of both addresses but the secret, and the region's key.
    let greeting = Greeting::new(proposal, &pair.sender().address(), &Address { secret: Secret([0; 16]), ..own });
    let access =
        |verb, given: &[u8]| record(Head::new(Kind::ACCESS, verb, key.0), &[[0u64, 8].as_bytes(), given].concat());
    let deeds = [
        record(message_head(8), &[0; 8]),
        access(1, &[]),
        access(2, &[0; 8]),
        record(stream::reset(Reason::CLOSED), &[]),
    ];
    let hello = [stream::HELLO, stream::WELCOME].map(|kind| record(Head::new(kind, 0, 0), greeting.as_bytes()));
    for (opening, deed) in hello.iter().chain([&Vec::new()]).flat_map(|it| deeds.iter().map(move |deed| (it, deed))) {
        let (mut stranger, mut answered) = (Puppet::dial(pair.receiver()), 0);
        stranger.say(&[&opening[..], deed].concat());
        until(|| (pair.poll(), stranger.try_read(&mut [0; 512]).inspect(|count| answered += count) == Some(0)).1);
        assert!(answered <= Head::SIZE, "{answered} bytes");
    }
    pair.send(Tag(0), 8, 1);
    assert_message(&pair.received(1), 8, 1);
    assert_filled(&pair.receiver().deregister(key).unwrap(), 3);
}

#[test]
fn a_greeting_opens_one_connection_and_a_true_caller_signs_another() {
    let mut endpoint = tcp().max_peers(1).open().unwrap();
    let mut caller = tcp().open().unwrap();
    // The two are not told apart once they have left.
    let instance = caller.address().instance.0 ^ 1 << 32;
    let (puppet, peer) = Puppet::join(&mut endpoint, instance, 1000);
    drop(puppet);
    await_loss(&mut endpoint, peer, &mut []);
    endpoint.remove(peer).unwrap();
    let mut replay = Puppet::greet(&endpoint, instance, 1000, Terms::new(0, 0, 0));
    assert_eq!(replay.hear(&mut endpoint).map(Head::kind), Some(stream::STALE));
    assert_eq!((replay.hear(&mut endpoint), endpoint.next_event()), (None, None));
    let to_endpoint = caller.insert(&endpoint.address()).unwrap();
    pass(&mut caller, to_endpoint, &mut endpoint, 8);
}

#[test]
fn mute_strangers_hold_few_descriptors_and_not_for_long() {
    alone(|| {
        let mut endpoint = tcp().max_peers(1).peer_timeout(Duration::from_secs(2)).open().unwrap();
        let mut peer = tcp().open().unwrap();
        let before = descriptors().len();
        let mut strangers: Vec<_> = (0..300).map(|_| Puppet::dial(&endpoint)).collect();
        strangers.iter_mut().step_by(2).for_each(|stranger| stranger.say(&[stream::HELLO.0]));
        let to_endpoint = peer.insert(&endpoint.address()).unwrap();
        pass(&mut peer, to_endpoint, &mut endpoint, 8);
        assert!(descriptors().len() <= before + strangers.len() + 128 + 2);
        // The endpoint has to wake by itself to hang up.
        let all_gone = |endpoint: &mut Endpoint| (endpoint.statistics().foreign == 300).then_some(());
        endpoint.wait_until(Duration::from_secs(10), all_gone).unwrap();
        assert_eq!(descriptors().len(), before + strangers.len() + 2);
    });
}

#[test]
fn a_caller_has_the_peer_timeout_to_greet_in() {
    let mut endpoint = tcp().peer_timeout(Duration::MAX).open().unwrap();
    let slow = Puppet::dial(&endpoint);
    for_ticks(250, || endpoint.progress());
    let mut slow = slow.say_hello(&endpoint, 1, 1, Terms::new(0, 0, 0));
    assert_eq!(slow.hear(&mut endpoint).map(Head::kind), Some(stream::WELCOME));
}
