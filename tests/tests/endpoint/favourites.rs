//! The second UDP socket, which is connected to the peer that an endpoint sends to most.

use crate::harness::process::{Child, in_child};
use crate::harness::traffic::*;
use flitwire::{Cause, Endpoint, Error, Failure, Label, PeerId, Token};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::Duration;

/// More transmits in a row than it takes to become the favourite.
const STREAK: usize = 300;

fn favour(hub: &mut Endpoint, peer: PeerId, spoke: &mut Endpoint) {
    (0..STREAK).for_each(|_| _ = pass(hub, peer, spoke, 8));
}

#[track_caller]
fn assert_taken(place: SocketAddr) {
    assert!(matches!(udp().listen(&place.to_string(), "secret"), Err(Error::System(_))));
    let family = if place.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let sharer = socket::socket(family, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None).unwrap();
    socket::setsockopt(&sharer, sockopt::ReusePort, &true).unwrap();
    assert_eq!(socket::bind(sharer.as_raw_fd(), &SockaddrStorage::from(place)), Err(nix::Error::EADDRINUSE));
}

#[test]
fn the_favourite_changes_while_others_talk_and_the_port_stays_taken() {
    for place in ["127.0.0.1", "::1"] {
        let mut hub = udp().bind(place).open().unwrap();
        let mut spokes = [(); 3].map(|()| udp().bind(place).open().unwrap());
        let peers = spokes.each_ref().map(|spoke| hub.insert(&spoke.address()).unwrap());
        let to_hub = spokes.each_mut().map(|spoke| spoke.insert(&hub.address()).unwrap());
        for favourite in [0, 1, 2, 0] {
            favour(&mut hub, peers[favourite], &mut spokes[favourite]);
            assert_taken(hub.socket_address().unwrap());
            for (number, spoke) in spokes.iter_mut().enumerate() {
                for length in [8, 200 * KIB] {
                    assert_eq!(pass(spoke, to_hub[number], &mut hub, length), peers[number]);
                    assert_eq!(pass(&mut hub, peers[number], spoke, length), to_hub[number]);
                }
            }
        }
        assert_eq!((hub.statistics().malformed, hub.statistics().foreign), (0, 0));
    }
}

#[test]
fn a_favourite_that_falls_silent_is_lost_and_holds_up_no_other() {
    let mut hub = udp().peer_timeout(Duration::from_millis(500)).open().unwrap();
    let mut other = udp().open().unwrap();
    let mut favourite = udp().open().unwrap();
    let [to_favourite, to_other] = [&favourite, &other].map(|spoke| hub.insert(&spoke.address()).unwrap());
    favour(&mut hub, to_favourite, &mut favourite);
    hub.inject(to_favourite, Label::Untagged, &[]).unwrap();
    until(|| {
        pass(&mut hub, to_other, &mut other, 8);
        hub.peer_status(to_favourite).is_err()
    });
    assert!(matches!(hub.peer_status(to_favourite), Err(Error::PeerLost(Cause::Silent))));
}

#[test]
fn a_favourite_that_is_killed_is_lost() {
    in_child(|_, line| {
        let mut endpoint = udp().open().unwrap();
        let peer = line.meet(&mut endpoint);
        (0..STREAK).for_each(|_| exchange(&mut endpoint, peer, &[8]));
        _ = endpoint.wait(PATIENCE);
    });
    let mut child = Child::start("favourite");
    let mut hub = udp().open().unwrap();
    let peer = child.line.meet(&mut hub);
    (0..STREAK).for_each(|_| exchange(&mut hub, peer, &[8]));
    child.kill();
    hub.send(peer, Label::Untagged, message(MIB, 0), Token(0)).unwrap();
    assert_eq!(hub.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Gone)));
}
