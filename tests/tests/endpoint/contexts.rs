//! Scalable endpoints: several contexts behind one address, each with a thread of its own.

use crate::harness::traffic::*;
use flitwire::{Address, Error, Route};
use std::thread;

#[test]
fn each_context_talks_with_each_of_a_peers_and_of_its_own() {
    for (builder, route) in [(shm(), Route::Local), (udp(), Route::Remote), (tcp(), Route::Remote)] {
        let sides = [(); 2].map(|()| builder.clone().linger(PATIENCE).open_contexts(2).unwrap());
        // Any one context's address leads to the others.
        let known: [Address; 2] = [0, 1].map(|side| sides[side][side].address().to_string().parse().unwrap());
        thread::scope(|scope| {
            for (number, mut endpoint) in sides.into_iter().flatten().enumerate() {
                scope.spawn(move || {
                    for other in [1, 2, 3].map(|round| number ^ round) {
                        let peer = endpoint.insert(&known[other / 2].of_context(other as u16 % 2)).unwrap();
                        assert_eq!(endpoint.route(peer).unwrap(), route);
                        exchange(&mut endpoint, peer, &EACH_PROTOCOL.map(|length| length + (number ^ other)));
                    }
                });
            }
        });
    }
}

#[test]
fn a_context_that_is_not_there_fails_and_leaves_the_others() {
    for builder in [shm(), udp(), tcp()] {
        let (mut contexts, mut caller) = (builder.clone().open_contexts(2).unwrap(), builder.open().unwrap());
        let address = contexts.pop().unwrap().address();
        let gone = caller.insert(&address).unwrap();
        _ = caller.inject(gone, flitwire::Tag(0), &[]);
        caller.wait_until(PATIENCE, |caller| caller.peer_status(gone).err()).unwrap();
        let peer = caller.insert(&address.of_context(0)).unwrap();
        pass(&mut caller, peer, &mut contexts[0], 8);
    }
}

#[test]
fn the_number_of_contexts_is_checked() {
    assert!([0, 257].into_iter().all(|count| matches!(shm().open_contexts(count), Err(Error::Invalid(_)))));
}
