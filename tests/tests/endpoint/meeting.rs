//! How endpoints find each other.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, in_child};
use crate::harness::traffic::*;
use flitwire::{Address, Builder, Error, Filter, Remote, Route, Tag};
use std::net::UdpSocket;
use std::thread;
use std::time::Duration;

#[test]
fn a_printed_address_reaches_its_endpoint() {
    for builder in [shm(), shm().remote(Remote::Off), udp(), udp().bind("::1"), tcp(), tcp().bind("::1")] {
        let [mut sender, mut receiver] = [(); 2].map(|()| builder.clone().open().unwrap());
        let address: Address = format!("  {}\r\n", receiver.address()).to_uppercase().parse().unwrap();
        assert_eq!(address, receiver.address());
        let peer = sender.insert(&address).unwrap();
        assert_eq!((sender.insert(&address).unwrap(), sender.peer_address(peer).unwrap()), (peer, address));
        pass(&mut sender, peer, &mut receiver, 100);
    }
}

#[test]
fn an_address_with_no_way_to_it_is_refused() {
    for (near, far) in [
        (shm().remote(Remote::Off), udp()),
        (udp(), shm().remote(Remote::Off)),
        (udp(), udp().bind("::1")),
        (tcp(), tcp().bind("::1")),
        (udp(), tcp()),
    ] {
        let refused = near.open().unwrap().insert(&far.open().unwrap().address());
        assert!(matches!(refused, Err(Error::NoRoute(_))), "{refused:?}");
    }
}

#[test]
fn a_server_answers_a_sender_that_it_never_inserted() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        let (mut client, mut server) = (way.open(), way.open());
        let to_server = client.insert(&server.address()).unwrap();
        let to_client = pass(&mut client, to_server, &mut server, 8);
        assert_eq!(pass(&mut server, to_client, &mut client, MIB), to_server);
        assert_eq!(server.insert(&client.address()).unwrap(), to_client);
    }
}

#[test]
fn both_sides_may_send_first() {
    for way in [Way::shm(), Way::udp(), Way::tcp()] {
        for length in EACH_PROTOCOL {
            let mut pair = Pair::new(way.clone());
            for seed in 0..2 {
                pair.send(Tag(0), length, seed);
                pair.receive(Filter::any_tag(), length, seed);
                pair.turn();
            }
            (0..2).for_each(|seed| assert_message(&pair.received(seed), length, seed));
            pair.finish(2);
        }
    }
}

fn meet_by_secret(builder: Builder, host: &str, route: Route) {
    let builder = builder.linger(PATIENCE);
    in_child(|place, _| {
        let (mut caller, listener) = builder.clone().connect(place, "open sesame\n").unwrap();
        assert_eq!(caller.route(listener).unwrap(), route);
        call(&mut caller, listener);
        exchange(&mut caller, listener, &EACH_PROTOCOL);
    });
    let serve = |mut listener| {
        let caller = await_caller(&mut listener);
        exchange(&mut listener, caller, &EACH_PROTOCOL);
    };

    let listener = builder.clone().listen(&format!("{host}:0"), "open sesame").unwrap();
    let bound = listener.socket_address().unwrap();
    let place = format!("{host}:{}", bound.port());
    let child = Child::start(&place);
    serve(listener);
    child.finish();

    // The port is held until the caller has been heard asking for a listener that is not there yet.
    let placeholder = UdpSocket::bind((bound.ip(), 0)).unwrap();
    placeholder.set_read_timeout(Some(PATIENCE)).unwrap();
    let place = format!("{host}:{}", placeholder.local_addr().unwrap().port());
    let child = Child::start(&place);
    placeholder.recv(&mut [0; 512]).unwrap();
    drop(placeholder);
    // A child that another test is starting holds a copy of the placeholder until it executes.
    let mut listener = None;
    until(|| {
        listener = builder.clone().listen(&place, "open sesame").ok();
        listener.is_some()
    });
    serve(listener.unwrap());
    child.finish();
}

#[test]
fn a_secret_joins_two_processes_in_either_order_over_shm() {
    meet_by_secret(shm(), "localhost", Route::Local);
}

#[test]
fn a_secret_joins_two_processes_in_either_order_over_udp() {
    meet_by_secret(udp(), "127.0.0.1", Route::Remote);
}

#[test]
fn a_secret_joins_two_processes_in_either_order_over_udp_v6() {
    meet_by_secret(udp(), "[::1]", Route::Remote);
}

#[test]
fn a_wrong_secret_gets_no_answer() {
    let mut listener = shm().listen("127.0.0.1:0", "right").unwrap();
    let place = listener.socket_address().unwrap().to_string();
    let caller = thread::spawn(move || shm().connect_timeout(Duration::from_millis(100)).connect(&place, "wrong"));
    until(|| {
        listener.progress();
        caller.is_finished() && listener.statistics().foreign > 0
    });
    let error = caller.join().unwrap().unwrap_err();
    assert!(matches!(error, Error::NoRoute(_)) && error.to_string().contains("secret"), "{error}");
}

#[test]
fn a_place_or_a_secret_that_cannot_work_is_named() {
    let listener = shm().listen("127.0.0.1:0", "secret").unwrap();
    let taken = listener.socket_address().unwrap().to_string();
    for (outcome, expected) in [
        (shm().listen("127.0.0.1:0", " \n").map(drop), "the secret"),
        (shm().listen("127.0.0.1:70000", "secret").map(drop), "127.0.0.1:70000"),
        (shm().listen(&taken, "secret").map(drop), &taken),
        (shm().remote(Remote::Off).listen("127.0.0.1:0", "secret").map(drop), "remote"),
        (shm().connect("127.0.0.1", "secret").map(drop), "host:port"),
        (shm().connect_timeout(Duration::ZERO).connect("127.0.0.1:0", "secret").map(drop), "port 0"),
    ] {
        let text = outcome.unwrap_err().to_string();
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn local_peers_meet_in_a_few_polls_and_not_in_ticks() {
    for _ in 0..10 {
        let (mut caller, mut callee) = (shm().open().unwrap(), shm().open().unwrap());
        callee.progress();
        let peer = caller.insert(&callee.address()).unwrap();
        caller.inject(peer, Tag(0), b"hello").unwrap();
        let sender = (0..300).find_map(|_| callee.peek(Filter::any_tag()).unwrap()).expect("the call is heard").peer;
        callee.inject(sender, Tag(0), b"hello").unwrap();
        assert!((0..300).any(|_| caller.peek(Filter::any_tag()).unwrap().is_some()), "the answer is heard");
    }
}
