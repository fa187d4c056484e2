//! Nonsense on an endpoint's own port, socket and rings is counted, and never reaches the application.

use crate::harness::local::{dial, listening_name};
use crate::harness::process::{alone, descriptors};
use crate::harness::traffic::*;
use flitwire::{Address, Buffer, Cause, Endpoint, Error, Failure, Filter, HugePages, Offload, Tag, Token};
use nix::sys::socket::{self, ControlMessage, MsgFlags};
use std::fs::{self, File};
use std::io::IoSlice;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

fn noise(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| random.u8(..)).collect()
}

fn refusals(endpoint: &Endpoint) -> u64 {
    endpoint.statistics().malformed + endpoint.statistics().foreign
}

#[track_caller]
fn await_refusal(endpoint: &mut Endpoint, provoke: impl FnOnce()) {
    let before = refusals(endpoint);
    provoke();
    until(|| {
        endpoint.poll(|completion| panic!("{completion:?} came of nonsense"));
        refusals(endpoint) > before
    });
}

/// Runs `disturb` on an endpoint that has a peer and would take any message, then checks that the peer is unharmed.
fn withstand(mut endpoint: Endpoint, mut peer: Endpoint, disturb: impl FnOnce(&mut Endpoint)) {
    let to_endpoint = peer.insert(&endpoint.address()).unwrap();
    pass(&mut peer, to_endpoint, &mut endpoint, 8);
    endpoint.receive(Filter::any_tag(), Buffer::zeroed(64), Token(0)).unwrap();
    endpoint.receive(Filter::untagged(), Buffer::zeroed(64), Token(0)).unwrap();
    disturb(&mut endpoint);
    peer.send(to_endpoint, Tag(1), message(64, 1), Token(0)).unwrap();
    assert_message(&next_receive(&mut endpoint, &mut [&mut peer]), 64, 1);
    assert!(matches!(endpoint.wait(Duration::ZERO), Err(Error::TimedOut)));
}

#[test]
fn random_datagrams_are_counted() {
    withstand(udp().open().unwrap(), udp().open().unwrap(), |endpoint| {
        let (socket, port) = (UdpSocket::bind("127.0.0.1:0").unwrap(), endpoint.socket_address().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..600).chain([1472, 9000, 20_000, 65_507]) {
            await_refusal(endpoint, || _ = socket.send_to(&noise(&mut random, length), port).unwrap());
        }
    });
}

/// The datagrams that a caller sends to `endpoint` from first to last, gathered by standing between the two.
fn record_a_visit(endpoint: &mut Endpoint, relay: &UdpSocket) -> Vec<Vec<u8>> {
    let mut caller = udp().offload(Offload::Off).open().unwrap();
    let (near, far) = (caller.socket_address().unwrap(), endpoint.socket_address().unwrap());
    let by_relay = Address { locator: Some(relay.local_addr().unwrap().into()), ..endpoint.address() };
    let peer = caller.insert(&by_relay).unwrap();
    for length in [8, 1000, 20 * KIB, 300 * KIB] {
        caller.send(peer, Tag(0), message(length, 0), Token(0)).unwrap();
        endpoint.receive(Filter::any_tag(), Buffer::zeroed(length), Token(0)).unwrap();
    }
    let (mut recorded, mut received, mut packet) = (Vec::new(), Vec::new(), vec![0; 64 * KIB]);
    relay.set_nonblocking(true).unwrap();
    until(|| {
        caller.progress();
        while let Ok((length, from)) = relay.recv_from(&mut packet) {
            relay.send_to(&packet[..length], if from == near { far } else { near }).unwrap();
            recorded.extend((from == near).then(|| packet[..length].to_vec()));
        }
        endpoint.poll(|completion| received.push(completion));
        received.len() == 4
    });
    endpoint.remove(received[0].peer).unwrap();
    recorded
}

#[test]
fn damaged_copies_of_real_datagrams_deliver_nothing() {
    let (mut endpoint, relay) = (udp().open().unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (recorded, port) = (record_a_visit(&mut endpoint, &relay), endpoint.socket_address().unwrap());
    withstand(endpoint, udp().open().unwrap(), |endpoint| {
        let mut random = fastrand::Rng::with_seed(2);
        for datagram in &recorded {
            await_refusal(endpoint, || _ = relay.send_to(&datagram[..random.usize(..datagram.len())], port).unwrap());
            for _ in 0..200 {
                let mut damaged = datagram.clone();
                (0..random.usize(1..4))
                    .for_each(|_| damaged[random.usize(..datagram.len().min(160))] ^= random.u8(1..));
                relay.send_to(&damaged, port).unwrap();
                endpoint.poll(|completion| panic!("{completion:?} came of {damaged:?}"));
            }
        }
    });
}

#[test]
fn nonsense_on_the_unix_socket_is_counted_and_its_descriptors_closed() {
    alone(|| {
        let endpoint = shm().open().unwrap();
        let name = listening_name(&endpoint.address());
        withstand(endpoint, shm().open().unwrap(), |endpoint| {
            let (mut random, file) = (fastrand::Rng::with_seed(3), File::open("/dev/null").unwrap());
            let before = descriptors().len();
            await_refusal(endpoint, || drop(dial(&name)));
            for (length, files) in
                [1, 8, 100, 128, 256, 257, 5000].into_iter().flat_map(|length| [0, 3, 20].map(|files| (length, files)))
            {
                let (socket, bytes, files) = (dial(&name), noise(&mut random, length), vec![file.as_raw_fd(); files]);
                let (bytes, rights) = ([IoSlice::new(&bytes)], [ControlMessage::ScmRights(&files)]);
                let send = || socket::sendmsg::<()>(socket.as_raw_fd(), &bytes, &rights, MsgFlags::empty(), None);
                await_refusal(endpoint, || _ = send().unwrap());
            }
            assert_eq!(descriptors().len(), before);
        });
    });
}

/// Overwrites a part of the head of the record that has this tag, which is the head's last eight bytes.
fn scribble(tag: u64, offset: usize, bytes: &[u8]) {
    let mut regions = descriptors().into_iter().filter(|(_, file)| file.contains("memfd:flitwire"));
    let found = regions.find_map(|(path, _)| {
        let word = fs::read(&path).unwrap().chunks(8).position(|word| word == tag.to_le_bytes())?;
        Some((path, (word - 1) * 8))
    });
    let (path, head) = found.unwrap();
    File::options().write(true).open(path).unwrap().write_all_at(bytes, (head + offset) as u64).unwrap();
}

#[test]
fn a_scribbled_ring_record_fails_that_one_peer() {
    const TAG: u64 = 0x5c21_bb1e_d0ff_ee42;
    alone(|| {
        // An unknown kind, kinds that fit nothing pending, a body longer than its message, and one beyond all credit.
        for (offset, bytes) in [(0, &[0xee][..]), (0, &[2]), (0, &[5]), (0, &[6]), (2, &[0xff; 2]), (4, &[0xff; 4])] {
            withstand(shm().open().unwrap(), shm().open().unwrap(), |endpoint| {
                let mut broken = shm().huge_pages(HugePages::Off).open().unwrap();
                let (to_broken, peer) =
                    (endpoint.insert(&broken.address()).unwrap(), broken.insert(&endpoint.address()).unwrap());
                endpoint.receive(Filter::tag(Tag(0)).from(to_broken), Buffer::default(), Token(9)).unwrap();
                broken.inject(peer, Tag(TAG), b"scribble").unwrap();
                scribble(TAG, offset, bytes);
                let ended = endpoint.wait(PATIENCE).unwrap();
                assert_eq!((ended.token, ended.result), (Token(9), Err(Failure::PeerLost(Cause::Protocol))));
                assert_eq!(endpoint.statistics().malformed, 1);
            });
        }
    });
}
