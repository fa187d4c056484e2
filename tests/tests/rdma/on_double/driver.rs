//! The driver with no engine above it, for what an engine brings about only by chance.
#![allow(unsafe_code)]

use super::control::{configure, count};
use crate::harness::traffic::*;
use flitwire::HugePages;
use flitwire_core::link::{CopyWay, Ending, PullTarget};
use flitwire_core::network::{Copier, CopyError, Device};
use flitwire_drivers::rdma::{Options, Rdma, Transport, open_run};
use flitwire_drivers::{Driver, Lease};
use flitwire_pkt::Locator;
use flitwire_pkt::frame::{ConnectionId, Header, Kind, Reason};
use flitwire_pkt::record::Exposure;
use std::ptr::NonNull;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

on_double!(
    a_stranger_is_named_and_a_ping_to_nobody_comes_back,
    address_handles_give_way_to_each_other,
    resets_for_strangers_seldom_make_a_handle,
    peers_that_never_poll_leave_room_for_others,
    an_abandoned_exposure_is_revoked,
    an_abandoned_copy_leaves_its_target_alone,
);

fn open(device: &str) -> Rdma {
    let options = Options { transport: Transport::Efa, device: Some(device), address: None, pages: HugePages::Off };
    open_run(&options, 1).unwrap().remove(0)
}

fn frame(kind: Kind) -> [u8; 24] {
    let mut frame = [7; 24];
    Header::new(kind, ConnectionId::NONE).write(&mut frame);
    frame
}

fn send(device: &mut Rdma, to: Locator, kind: Kind) -> bool {
    device.transmit(&to, &frame(kind), 512) == 1
}

fn poll(device: &mut Rdma) -> Vec<(Locator, Vec<u8>)> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let mut arrived = Vec::new();
    device.receive(START.elapsed().as_nanos() as u64, &mut |from, bytes| arrived.push((*from, bytes.into())));
    arrived
}

/// Gives what the receiver saw.
fn greet(sender: &mut Rdma, receiver: &mut Rdma) -> (Locator, Vec<u8>) {
    until(|| (poll(sender), send(sender, receiver.locator(), Kind::HELLO)).1);
    let mut arrived = None;
    until(|| (poll(sender), arrived = poll(receiver).pop(), arrived.is_some()).2);
    arrived.unwrap()
}

fn a_stranger_is_named_and_a_ping_to_nobody_comes_back() {
    configure("devices=2,source_gid=0");
    let (mut caller, mut called) = (open("efa_0"), open("efa_1"));
    assert_eq!(greet(&mut caller, &mut called), (caller.locator(), frame(Kind::HELLO).into()));

    let (gone, mut bounced) = (called.locator(), Vec::new());
    drop(called);
    until(|| {
        assert!(send(&mut caller, gone, Kind::RECORDS) && send(&mut caller, gone, Kind::PING));
        for_ticks(1, || _ = poll(&mut caller));
        caller.bounces(&mut |frame, _| bounced.push(frame.to_vec()));
        !bounced.is_empty()
    });
    assert_eq!(bounced, [frame(Kind::PING)]);
}

fn resets_for_strangers_seldom_make_a_handle() {
    configure("unreachable=50");
    let (mut device, start) = (open("efa_0"), Instant::now());
    let mut answer = |host, reason: Reason| {
        let (mut to, mut reset) = (device.locator(), frame(Kind::RESET));
        (to.0[8], reset[Header::SIZE]) = (host, reason.0);
        device.transmit(&to, &reset, 512);
    };
    (1..=100).for_each(|host| answer(host, Reason::UNKNOWN));
    let attempts = count("address_failures");
    // Each takes 50 ms, and is followed by a rest of a hundred times that.
    assert!((1..=1 + start.elapsed().as_secs() / 5).contains(&attempts), "{attempts}");
    // Only a caller that has proved the secret is told of a full table.
    answer(200, Reason::FULL);
    assert_eq!(count("address_failures"), attempts + 1);
}

fn address_handles_give_way_to_each_other() {
    configure("devices=5,address_handles=2");
    let (mut hub, mut spokes) = (open("efa_0"), ["efa_1", "efa_2", "efa_3", "efa_4"].map(open));
    for _ in 0..3 {
        spokes.iter_mut().for_each(|spoke| assert_eq!(greet(&mut hub, spoke).0, hub.locator()));
    }
    assert_eq!(count("other_failures"), 0);
}

fn peers_that_never_poll_leave_room_for_others() {
    configure("send_depth=32,receive_depth=16");
    let (mut hub, mut healthy, deaf) = (open("efa_0"), open("efa_0"), ["efa_0"; 8].map(open));
    for_ticks(10, || {
        deaf.iter().for_each(|peer| _ = send(&mut hub, peer.locator(), Kind::RECORDS));
        poll(&mut hub);
    });
    assert!(count("not_ready_failures") > 0);
    assert_eq!(greet(&mut hub, &mut healthy).0, hub.locator());
}

/// Two devices that hold address handles for each other.
fn acquainted() -> (Rdma, Rdma) {
    let (mut first, mut second) = (open("efa_0"), open("efa_0"));
    greet(&mut first, &mut second);
    greet(&mut second, &mut first);
    (first, second)
}

fn copy(device: &mut Rdma, peer: &Rdma, way: CopyWay, remote: Exposure, local: &mut [u8]) -> Result<(), CopyError> {
    // SAFETY: The bytes stay borrowed until the copy has ended.
    let id = unsafe { device.start(&peer.locator(), way, remote, local.into()) }?;
    let mut outcome = Ok(());
    until(|| (poll(device), outcome = device.finish(id), outcome != Err(CopyError::NotYet)).2);
    outcome
}

fn an_abandoned_exposure_is_revoked() {
    let ((mut owner, mut peer), mut bytes, lease) = (acquainted(), vec![1; MIB], Arc::new(()));
    owner.keep(bytes.as_ptr().addr()..bytes.as_ptr().addr() + MIB, Arc::downgrade(&lease) as Lease);
    let cases =
        [(CopyWay::Read, Ending::Abandoned), (CopyWay::Write, Ending::Abandoned), (CopyWay::Write, Ending::Finished)];
    for (way, ending) in cases {
        // SAFETY: The bytes are not used until they have been concealed.
        let exposure = unsafe { owner.expose(NonNull::from(&mut bytes[..]), way) }.unwrap();
        assert_eq!(copy(&mut peer, &owner, way, exposure, &mut vec![1; MIB]), Ok(()));
        owner.conceal(exposure, ending);
        let mut local = vec![2; MIB];
        assert_eq!(copy(&mut peer, &owner, way, exposure, &mut local), Err(CopyError::Failed));
        assert!(!local.contains(&1) && !bytes.contains(&2));
    }
}

fn an_abandoned_copy_leaves_its_target_alone() {
    let ((mut owner, mut reader), mut source, mut target) = (acquainted(), vec![1; MIB], vec![0; MIB]);
    // SAFETY: The source stays until it is concealed.
    let exposure = unsafe { owner.expose(NonNull::from(&mut source[..]), CopyWay::Read) }.unwrap();
    for _ in 0..100 {
        // SAFETY: The target is not used until it is free.
        let id = unsafe { reader.start(&owner.locator(), CopyWay::Read, exposure, NonNull::from(&mut target[..])) };
        assert_eq!(reader.abandon(id.unwrap()), PullTarget::Free);
        target.fill(2);
        for _ in 0..20 {
            poll(&mut reader);
        }
        assert!(!target.contains(&1));
    }
    owner.conceal(exposure, Ending::Finished);
    assert_eq!(reader.status().ok(), Some(()));
}
