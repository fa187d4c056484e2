//! Finding a device, and the objects that an endpoint takes from it.

use super::control::{configure, count, counted};
use super::{connected, stream};
use crate::harness::rdma::efa;
use crate::harness::traffic::*;
use crate::opening::{assert_refused, without_library};
use flitwire::Tag;
use std::time::Duration;

on_double!(
    a_machine_with_no_device_says_so,
    endpoints_on_named_devices_reach_each_other,
    peers_at_one_gid_share_an_address_handle,
    running_out_of_address_handles_spares_the_other_peers,
    a_stranger_is_not_given_the_address_handle_of_a_peer,
    a_host_that_does_not_answer_is_left_alone,
    contexts_share_no_protection_domain,
    closing_gives_everything_back,
    an_open_that_fails_half_way_gives_everything_back,
);

#[test]
#[ignore = "needs the EFA double: tests/run efa"]
fn a_missing_libefa_is_named() {
    without_library("libefa.so.1", || _ = assert_refused(efa().builder, &["libefa", "install"]));
}

fn a_machine_with_no_device_says_so() {
    configure("devices=0");
    assert_refused(efa().builder, &["no ", "device"]);
}

fn endpoints_on_named_devices_reach_each_other() {
    configure("devices=2");
    assert_refused(efa().builder.rdma_device("efa_2"), &["efa_2", "efa_0", "efa_1"]);
    let [mut first, mut second] = ["efa_0", "efa_1"].map(|name| efa().open_with(|builder| builder.rdma_device(name)));
    let peer = first.insert(&second.address()).unwrap();
    let [read] = counted(["read_bytes"], || _ = pass(&mut first, peer, &mut second, MIB));
    assert_eq!((read, count("other_failures")), (MIB as u64, 0));
}

fn peers_at_one_gid_share_an_address_handle() {
    let (mut hub, mut spokes) = (efa().open(), (0..8).map(|_| efa().open()).collect::<Vec<_>>());
    for spoke in &mut spokes {
        let peer = hub.insert(&spoke.address()).unwrap();
        pass(&mut hub, peer, spoke, 8);
    }
    assert!(count("address_handles") <= 1 + spokes.len() as u64, "{} were made", count("address_handles"));
}

fn running_out_of_address_handles_spares_the_other_peers() {
    configure("devices=2");
    let mut pair = connected(efa());
    let mut stranger = efa().open_with(|builder| builder.rdma_device("efa_1"));
    configure(&format!("address_handles={}", count("address_handles")));
    if let Ok(peer) = pair.sender().insert(&stranger.address()) {
        _ = pair.sender().inject(peer, Tag(0), &[]);
    }
    for_ticks(5, || (pair.poll(), stranger.progress()).0);
    stream(&mut pair, 10, 200 * KIB);
}

fn a_stranger_is_not_given_the_address_handle_of_a_peer() {
    configure("devices=2");
    let mut pair = connected(efa());
    let mut stranger = efa().open_with(|builder| builder.rdma_device("efa_1").linger(Duration::ZERO));
    // It greets an endpoint that has gone, at a queue pair that another has now.
    let gone = efa().open().address();
    let mut stale = pair.sender().address();
    stale.instance = gone.instance;
    let peer = stranger.insert(&stale).unwrap();
    configure(&format!("address_handles={}", count("address_handles")));
    let made = counted(["address_handles"], || {
        _ = stranger.inject(peer, Tag(0), &[]);
        for_ticks(5, || (pair.poll(), stranger.progress()).0);
        stream(&mut pair, 10, 8);
    });
    assert_eq!(made, [0]);
}

fn a_host_that_does_not_answer_is_left_alone() {
    let (mut near, far) = (efa().open(), efa().open());
    configure("unreachable=500");
    let errors = [(); 3].map(|()| near.insert(&far.address()).unwrap_err().to_string());
    assert!(errors.iter().all(|error| error.contains("timed out")), "{errors:?}");
    assert_eq!(count("address_failures"), 1);
}

fn contexts_share_no_protection_domain() {
    let _contexts = efa().builder.open_contexts(3).unwrap();
    assert_eq!(count("domains"), 3);
}

fn closing_gives_everything_back() {
    let mut pair = connected(efa());
    EACH_PROTOCOL.into_iter().for_each(|length| stream(&mut pair, 3, length));
    // One is offered and never taken, and the other is in flight.
    pair.send(Tag(0), MIB, 0);
    pair.let_arrive();
    pair.send(Tag(0), 4 * KIB, 0);
    drop(pair);
    assert_eq!((count("objects"), count("pinned_bytes")), (0, 0));
}

fn an_open_that_fails_half_way_gives_everything_back() {
    configure("regions=0");
    assert_refused(efa().builder, &[]);
    assert_eq!(count("objects"), 0);
}
