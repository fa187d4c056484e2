//! Long messages that a device sends from its own memory: on the simulated network, and on real sockets.

mod harness;

use flitwire::{Endpoint, Offload, PeerId, Tag};
use flitwire_core::{Filter, Label, Token};
use flitwire_tests::simulator::{Bytes, Faults, Hardware, MILLISECOND, Setup, World};
use harness::hosts::joined_hosts;
use harness::process::{alone, descriptors, limit};
use harness::seccomp::deny;
use harness::signals::pester;
use harness::traffic::*;
use std::os::unix::fs::MetadataExt;

fn eager_world(nodes: usize, frame_size: usize) -> World {
    let hardware = Hardware { frame_size, zero_copy_after: Some(0), ..Hardware::USUAL };
    World::new(1, &vec![Setup { hardware, ..Setup::default() }; nodes])
}

/// Passes messages from node 0 to node `to`, and gives how many trains went without a copy.
fn transfer(world: &mut World, (to, peer): (usize, PeerId), lengths: impl IntoIterator<Item = usize>) -> u64 {
    let before = world.fabric().lent_trains;
    for length in lengths {
        let message = Bytes::message(world.now(), length);
        world[0].send(peer, Label::Untagged, message.clone(), Token(0)).unwrap();
        assert!(world.receive(to, Filter::untagged(), length).message() == Ok(&message[..]));
        assert_eq!(world.completion(0).result, Ok(()));
    }
    world.fabric().lent_trains - before
}

#[test]
fn most_of_a_long_message_goes_without_a_copy_whatever_the_size_of_frame() {
    for frame_size in [1232, 1452, 1472, 8972] {
        let mut world = eager_world(2, frame_size);
        let peer = (1, world.connect(0, 1).0);
        transfer(&mut world, peer, [4 * MIB]);
        assert!(transfer(&mut world, peer, [4 * MIB]) >= 50, "of 64 trains, with frames of {frame_size}");
        // Each way that a body can end in its last frame.
        let payload = frame_size / 64 * 64 - 16;
        let ends = (0..50).map(|past| 40 * KIB / payload * payload - 40 + past);
        assert_eq!(transfer(&mut world, peer, ends), 50);
        assert!(transfer(&mut world, peer, [32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB + 1]) >= 6);
        assert_eq!(world[0].statistics().retransmitted, 0);
    }
}

#[test]
fn so_do_short_ones_that_fill_a_train_together() {
    let mut world = eager_world(2, 1472);
    let peer = (1, world.connect(0, 1).0);
    transfer(&mut world, peer, [4 * MIB]);
    // The sender's credit grows as it goes.
    for length in [16 * KIB, 4 * KIB, 1000] {
        let before = world.fabric().lent_trains;
        let messages: Vec<_> = (0..60).map(|seed| Bytes::message(seed, length)).collect();
        for message in messages.iter().cycle().take(120) {
            world[0].send(peer.1, Label::Untagged, message.clone(), Token(0)).unwrap();
        }
        for message in messages.iter().cycle().take(120) {
            assert!(world.receive(1, Filter::untagged(), length).message() == Ok(&message[..]));
            assert_eq!(world.completion(0).result, Ok(()));
        }
        assert!(world.fabric().lent_trains - before >= (60 * length / (64 * KIB)).max(1) as u64, "of {length} bytes");
    }
}

#[test]
fn a_duplicate_that_is_read_after_its_place_was_used_again_does_no_harm() {
    let mut world = eager_world(3, 1472);
    let peers = [1, 2].map(|to| (to, world.connect(0, to).0));
    for turn in 0..4 {
        let peer = peers[turn % 2];
        // Only the second copies are late, or else their frames would be repeated and the memory given up.
        world.fabric().faults = Faults { duplication: 0.1, duplicate_lag: MILLISECOND, ..Faults::NONE };
        assert!(transfer(&mut world, peer, [3 * MIB; 3]) >= 100);
        assert!(world[peer.0].statistics().duplicates > 0 && world[peer.0].statistics().malformed == 0);
    }
    assert!(world.fabric().stale_frames > 100);
}

#[test]
fn trains_that_are_lost_late_or_refused_are_repeated_from_a_copy() {
    let none = Faults::NONE;
    for faults in
        [Faults { loss: 0.002, ..none }, Faults { straggling: 0.002, ..none }, Faults { refusal: 0.1, ..none }]
    {
        let mut world = eager_world(2, 1472);
        let peer = (1, world.connect(0, 1).0);
        world.fabric().faults = faults;
        assert!(transfer(&mut world, peer, [2 * MIB; 4]) > 10, "{faults:?}");
        assert!(world[0].statistics().retransmitted > 0, "{faults:?}");
    }
}

#[test]
fn a_receiver_that_is_held_up_is_asked_and_gets_no_train_twice() {
    let mut world = eager_world(2, 1472);
    let peer = (1, world.connect(0, 1).0);
    transfer(&mut world, peer, [4 * MIB]);
    let (message, before) = (Bytes::message(1, 8 * MIB), world.fabric().lent_trains);
    world[1].receive(Filter::untagged(), Bytes::message(0, 8 * MIB), Token(0)).unwrap();
    world[0].send(peer.1, Label::Untagged, message.clone(), Token(0)).unwrap();
    world.run_until(|world| (world.fabric().lent_trains > before + 8).then_some(()));
    world.paused.push(1);
    world.run_for(20 * MILLISECOND);
    world.paused.clear();
    assert!(world.completion(1).message() == Ok(&message[..]));
    assert_eq!(world.fabric().train_memories, 1);
}

/// Which file trains are being sent from.
fn train_file() -> Option<u64> {
    let (path, _) = descriptors().into_iter().find(|(_, name)| name.contains("flitwire-sendable"))?;
    Some(path.metadata().unwrap().ino())
}

/// A train that the kernel refuses or spoils is repeated, and its file closed. So one that lasts shows that none was.
fn send_until_one_file_lasts(sender: &mut Endpoint, peer: PeerId, receiver: &mut Endpoint) {
    until(|| {
        let before = train_file();
        pass(sender, peer, receiver, 3 * MIB + 1);
        before.is_some() && train_file() == before
    });
    assert_eq!(receiver.statistics().malformed, 0);
    // The socket must not go on cutting frames to the trains' length.
    (1380..1480).chain(8900..9000).for_each(|length| _ = pass(sender, peer, receiver, length));
    assert_eq!(receiver.statistics().malformed, 0);
}

#[test]
#[ignore = "needs root, and Linux 6.6"]
fn sockets_send_from_a_file_over_ipv4_and_ipv6() {
    alone(|| {
        for (mtu, prefix) in [1280, 1500, 9000].into_iter().flat_map(|mtu| [(mtu, "10.77.0."), (mtu, "fd77::")]) {
            eprintln!("at an MTU of {mtu}, from {prefix}1");
            let hosts = joined_hosts([mtu; 2]);
            // A receiver that merges datagrams would not show where they were cut.
            let open = |(side, offload): (usize, _)| {
                hosts[side].inside(|| udp().offload(offload).bind(&format!("{prefix}{}", side + 1)).open().unwrap())
            };
            let [mut sender, mut receiver] = [(0, Offload::On), (1, Offload::Off)].map(open);
            let address = receiver.address();
            let peer = hosts[0].inside(|| sender.insert(&address).unwrap());
            // Each asks the namespace that it is polled in for the MTU.
            until(|| {
                hosts[1].inside(|| receiver.progress());
                hosts[0].inside(|| sender.inject(peer, Tag(0), &[]).inspect_err(|_| sender.progress()).is_ok())
            });
            hosts[0].inside(|| send_until_one_file_lasts(&mut sender, peer, &mut receiver));
            assert_eq!(hosts[0].count("Ip", "FragCreates"), 0);
            sender.remove(peer).unwrap();
            until(|| {
                sender.progress();
                receiver.progress();
                train_file().is_none()
            });
        }
    });
}

#[test]
#[ignore = "needs root, and Linux 6.6"]
fn a_train_that_a_signal_cuts_short_is_not_continued_by_the_next_send() {
    use nix::fcntl::{FcntlArg, fcntl};
    alone(|| {
        // Past a user's allowance, a new pipe has two pages. So has the one by which `sendfile` then goes, in pieces.
        nix::unistd::setuid(61_234.into()).unwrap();
        let pipes = std::iter::repeat_with(|| nix::unistd::pipe().unwrap().0).take(500);
        let widen = |pipe: &_| fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1 << 20)).or(fcntl(pipe, FcntlArg::F_GETPIPE_SZ));
        let _pipes: Vec<_> = pipes.take_while(|pipe| widen(pipe).unwrap() >= 64 << 10).collect();

        let _timer = pester();
        // A cut puts off the next try, so each pair has only a few.
        for _ in 0..20 {
            let [mut sender, mut receiver] = [(); 2].map(|()| udp().open().unwrap());
            let peer = sender.insert(&receiver.address()).unwrap();
            (0..8).for_each(|_| _ = pass(&mut sender, peer, &mut receiver, 4 * MIB));
        }
    });
}

fn long_messages_arrive_after(hindrance: fn()) {
    alone(|| {
        let [mut sender, mut receiver] = [(); 2].map(|()| udp().open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        hindrance();
        (0..16).for_each(|_| _ = pass(&mut sender, peer, &mut receiver, 4 * MIB));
    });
}

#[test]
fn long_messages_arrive_when_sendfile_is_denied() {
    long_messages_arrive_after(|| deny(libc::SYS_sendfile, libc::EPERM));
}

#[test]
fn long_messages_arrive_when_no_file_can_be_made() {
    long_messages_arrive_after(|| limit(nix::sys::resource::Resource::RLIMIT_FSIZE, 1 << 20));
}
