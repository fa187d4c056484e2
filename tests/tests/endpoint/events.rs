//! News of peers that join, leave and fail.

use crate::harness::pair::Way;
use crate::harness::traffic::*;
use flitwire::{Cause, Endpoint, PeerEvent, Tag, Token};

fn next_event(endpoint: &mut Endpoint) -> PeerEvent {
    let mut event = None;
    until(|| {
        endpoint.progress();
        event = endpoint.next_event();
        event.is_some()
    });
    event.unwrap()
}

#[test]
fn a_caller_joins_and_leaves_once_each() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let (mut server, mut caller) = (way.open(), way.open());
        let to_server = caller.insert(&server.address()).unwrap();
        let to_caller = pass(&mut caller, to_server, &mut server, 8);
        assert_eq!(caller.next_event(), None, "an inserted peer does not join");
        caller.remove(to_server).unwrap();
        until(|| {
            caller.progress();
            server.progress();
            server.peer_status(to_caller).is_err()
        });
        assert_eq!(next_event(&mut server), PeerEvent::Joined(to_caller));
        assert_eq!(next_event(&mut server), PeerEvent::Left(to_caller));
        assert_eq!((server.next_event(), caller.next_event()), (None, None));
    }
}

#[test]
fn a_failure_comes_after_its_operations_have_ended() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let mut endpoint = way.open();
        let peer = endpoint.insert(&way.open().address()).unwrap();
        endpoint.send(peer, Tag(0), message(MIB, 0), Token(0)).unwrap();
        assert_eq!(next_event(&mut endpoint), PeerEvent::Failed(peer, Cause::Gone));
        assert!(endpoint.wait(std::time::Duration::ZERO).unwrap().result.is_err());
    }
}

#[test]
fn a_server_that_keeps_up_misses_no_event_when_slots_are_reused() {
    let mut server = shm().max_peers(3).open().unwrap();
    let mut previous = None;
    for _ in 0..10 {
        let mut caller = shm().open().unwrap();
        let to_server = caller.insert(&server.address()).unwrap();
        let to_caller = pass(&mut caller, to_server, &mut server, 8);
        if let Some(previous) = previous.replace(to_caller) {
            assert_eq!(next_event(&mut server), PeerEvent::Left(previous));
        }
        assert_eq!(next_event(&mut server), PeerEvent::Joined(to_caller));
        drop(caller);
        until(|| {
            server.progress();
            server.peer_status(to_caller).is_err()
        });
    }
}
