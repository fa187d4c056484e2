//! Steps that several of these tests take.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{Address, Buffer, Cause, Endpoint, Error, Failure, PeerId, Rights};
use flitwire::{Tag, Token};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::time::Duration;

#[track_caller]
pub fn await_loss(endpoint: &mut Endpoint, peer: PeerId, others: &mut [&mut Endpoint]) -> Cause {
    until(|| {
        others.iter_mut().for_each(|other| other.progress());
        endpoint.progress();
        endpoint.peer_status(peer).is_err()
    });
    let Err(Error::PeerLost(cause)) = endpoint.peer_status(peer) else { panic!("the peer is unknown") };
    cause
}

/// Why a first send to `address` fails.
#[track_caller]
pub fn refusal(caller: &mut Endpoint, address: &Address, others: &mut [&mut Endpoint]) -> Cause {
    let peer = caller.insert(address).unwrap();
    caller.send(peer, Tag(0), [1], Token(0)).unwrap();
    let cause = await_loss(caller, peer, others);
    assert_eq!(caller.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(cause)));
    cause
}

pub fn at(address: Address, place: &TcpListener) -> Address {
    Address { locator: Some(place.local_addr().unwrap().into()), ..address }
}

pub fn connected(way: Way) -> Pair {
    let mut pair = Pair::new(way);
    pair.let_arrive();
    pair
}

/// Starts a write that is more than the kernel can hold, and polls only the sender until its socket is full.
pub fn fill_socket(pair: &mut Pair) -> flitwire::RemoteKey {
    let (peer, key) = (pair.to_receiver, pair.receiver().register(Buffer::zeroed(24 * MIB), Rights::Write).unwrap());
    pair.sender().write(peer, key.at(0), message(24 * MIB, 5), Token(5)).unwrap();
    for_ticks(5, || pair.sender().progress());
    key
}

pub fn is_signalled(endpoint: &mut Endpoint, within: Duration) -> bool {
    let mut file = libc::pollfd { fd: endpoint.descriptor().unwrap().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one entry, which outlives the call.
    unsafe { libc::poll(&mut file, 1, within.as_millis() as i32) > 0 }
}

pub fn fall_asleep(endpoint: &mut Endpoint) {
    until(|| {
        endpoint.progress();
        endpoint.arm().unwrap()
    });
}
