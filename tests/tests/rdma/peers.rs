//! Peers that are near, on another network, or in another process.

use crate::harness::deaths;
use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, Line, in_child};
use crate::harness::traffic::*;
use flitwire::{Buffer, Error, Failure, Filter, Local, Route, Tag, Token};
use std::time::Duration;

on_each_device!(
    a_peer_on_the_same_host_is_reached_by_shared_memory,
    a_udp_address_has_no_route,
    each_context_is_found_from_the_first,
    two_processes_exchange_every_kind_of_message,
    a_peer_that_is_killed_in_long_transfers_fails_each_once,
    an_acknowledged_offer_waits_for_a_live_peer_and_fails_with_a_killed_one,
    a_receive_outwaits_a_busy_peer,
);

/// UD has no evidence to give.
mod each_wait_ends_with_a_kill {
    use crate::harness::{deaths, rdma};

    #[test]
    #[ignore = "needs EFA or its double: tests/run efa"]
    fn efa() {
        deaths::be_the_victim(rdma::efa().builder);
        let survivor = rdma::efa().open_with(|builder| builder.peer_timeout(std::time::Duration::MAX));
        deaths::each_wait_ends_with_a_kill(survivor, &deaths::WAITS);
    }
}

fn a_receive_outwaits_a_busy_peer(way: Way) {
    let [waiter, busy] = [(); 2].map(|()| way.open_with(|builder| builder.peer_timeout(deaths::SHORT_TIMEOUT)));
    deaths::a_receive_outwaits_a_busy_peer(waiter, busy);
}

fn a_peer_on_the_same_host_is_reached_by_shared_memory(way: Way) {
    let mut pair = Pair::new(Way::new(way.builder.clone().local(Local::Shm), Route::Local));
    let mut distant = way.open();
    let [sender, receiver] = &mut pair.endpoints[..] else { unreachable!() };
    let to_distant = sender.insert(&distant.address()).unwrap();
    assert_eq!(sender.route(to_distant).unwrap(), Route::Remote);
    for length in [8, 200 * KIB] {
        pass(sender, pair.to_receiver, receiver, length);
        pass(sender, to_distant, &mut distant, length);
    }
}

fn a_udp_address_has_no_route(way: Way) {
    let (mut device, mut socket) = (way.open(), udp().open().unwrap());
    assert!(matches!(device.insert(&socket.address()), Err(Error::NoRoute(_))));
    assert!(matches!(socket.insert(&device.address()), Err(Error::NoRoute(_))));
}

fn two_processes_exchange_every_kind_of_message(way: Way) {
    let open = || way.open_with(|builder| builder.linger(PATIENCE));
    in_child(|_, line| {
        let mut endpoint = open();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &EACH_PROTOCOL);
    });
    let (mut child, mut endpoint) = (Child::start(""), open());
    let peer = child.line.meet(&mut endpoint);
    exchange(&mut endpoint, peer, &EACH_PROTOCOL);
    drop(endpoint);
    child.finish();
}

fn a_peer_that_is_killed_in_long_transfers_fails_each_once(way: Way) {
    const EACH_WAY: u64 = 4;
    let begin = |line: &mut Line| {
        let mut endpoint = way.open_with(|builder| builder.peer_timeout(Duration::from_secs(5)));
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &[8]);
        for number in 0..EACH_WAY {
            endpoint.send(peer, Tag(0), Buffer::zeroed(4 * MIB), Token(number)).unwrap();
        }
        (endpoint, peer)
    };
    in_child(|_, line| {
        let (mut endpoint, _) = begin(line);
        until(|| (endpoint.progress(), false).1);
    });
    let mut child = Child::start("");
    let (mut endpoint, peer) = begin(&mut child.line);
    until(|| endpoint.peek(Filter::any_tag()).unwrap().is_some());
    child.kill();
    // The offers stand, so the device is asked to read from a process that has gone.
    for number in EACH_WAY..2 * EACH_WAY {
        endpoint.receive(Filter::any_tag().from(peer), Buffer::zeroed(4 * MIB), Token(number)).unwrap();
    }
    let mut ended: Vec<_> = (0..2 * EACH_WAY).map(|_| endpoint.wait(PATIENCE).unwrap()).collect();
    ended.sort_by_key(|completion| completion.token.0);
    for (number, completion) in (0..).zip(ended) {
        assert!(
            completion.token.0 == number && matches!(completion.result, Err(Failure::PeerLost(_))),
            "{completion:?}"
        );
    }
}

fn each_context_is_found_from_the_first(way: Way) {
    // Those that are closed leave gaps among the device's numbers.
    let _others: Vec<_> = [(); 4].map(|()| way.open()).into_iter().step_by(2).collect();
    let (mut contexts, mut caller) = (way.builder.clone().open_contexts(3).unwrap(), way.open());
    let first = contexts[0].address();
    for (number, context) in (0..).zip(&mut contexts) {
        let peer = caller.insert(&first.of_context(number)).unwrap();
        pass(&mut caller, peer, context, 8);
    }
}

fn an_acknowledged_offer_waits_for_a_live_peer_and_fails_with_a_killed_one(way: Way) {
    const TIMEOUT: Duration = Duration::from_secs(2);
    in_child(|_, line| {
        let mut endpoint = way.open();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &[8]);
        until(|| (endpoint.progress(), false).1);
    });
    let (mut child, mut endpoint) = (Child::start(""), way.open_with(|builder| builder.peer_timeout(TIMEOUT)));
    let peer = child.line.meet(&mut endpoint);
    exchange(&mut endpoint, peer, &[8]);
    endpoint.send(peer, Tag(0), Buffer::zeroed(4 * MIB), Token(0)).unwrap();
    assert!(matches!(endpoint.wait(2 * TIMEOUT), Err(Error::TimedOut)));
    child.kill();
    let ended = endpoint.wait(PATIENCE).unwrap();
    assert!(matches!(ended.result, Err(Failure::PeerLost(_))), "{ended:?}");
}
