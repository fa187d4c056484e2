//! Peers that are killed, busy or silent, and what a close or a reset leaves to be read.

use crate::harness::deaths;
use crate::harness::pair::Way;
use crate::harness::process::{Child, alone, in_child, own_sockets};
use crate::harness::traffic::*;
use crate::steps::{at, await_loss, connected, fall_asleep, fill_socket, is_signalled, refusal};
use flitwire::{Address, Buffer, Cause, Endpoint, Error, Failure, Filter, Route};
use flitwire::{Service, Tag, Token};
use flitwire_pkt::Instance;
use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

#[test]
fn each_wait_ends_with_a_kill() {
    deaths::be_the_victim(tcp());
    let survivor = tcp().peer_timeout(Duration::MAX).open().unwrap();
    deaths::each_wait_ends_with_a_kill(survivor, &[&deaths::WAITS[..], &deaths::FORKED].concat());
}

#[test]
fn a_receive_outwaits_a_busy_peer() {
    let [waiter, busy] = [(); 2].map(|()| tcp().peer_timeout(deaths::SHORT_TIMEOUT).open().unwrap());
    deaths::a_receive_outwaits_a_busy_peer(waiter, busy);
}

#[test]
fn a_receive_outwaits_a_peer_that_only_calls_out_and_then_takes_no_credit() {
    let [mut waiter, mut hidden] = [(); 2].map(|()| tcp().peer_timeout(deaths::SHORT_TIMEOUT).open().unwrap());
    // With its queue full, a listener drops each SYN as a firewall would.
    let wall = TcpListener::bind("127.0.0.1:0").unwrap();
    nix::sys::socket::listen(&wall, nix::sys::socket::Backlog::new(0).unwrap()).unwrap();
    let _queued = TcpStream::connect(wall.local_addr().unwrap()).unwrap();
    let to_hidden = waiter.insert(&at(hidden.address(), &wall)).unwrap();
    let post = |it: &mut Endpoint| it.receive(Filter::any_tag().from(to_hidden), Buffer::zeroed(8), Token(0)).unwrap();
    post(&mut waiter);
    assert!(matches!(waiter.wait(3 * deaths::SHORT_TIMEOUT), Err(Error::TimedOut)));

    let to_waiter = hidden.insert(&waiter.address()).unwrap();
    hidden.send(to_waiter, Tag(0), message(8, 0), Token(0)).unwrap();
    assert_message(&next_receive(&mut waiter, &mut [&mut hidden]), 8, 0);
    (0..40).for_each(|seed| hidden.send(to_waiter, Tag(0), message(8, seed), Token(0)).unwrap());
    hidden.progress();
    (0..41).for_each(|_| post(&mut waiter));
    (0..40).for_each(|seed| assert_message(&waiter.wait(PATIENCE).unwrap(), 8, seed));
    assert!(matches!(waiter.wait(3 * deaths::SHORT_TIMEOUT), Err(Error::TimedOut)));

    let to_nobody = Address { instance: Instance(1), ..at(hidden.address(), &wall) };
    assert_eq!(refusal(&mut waiter, &to_nobody, &mut []), Cause::Silent);
}

#[test]
fn a_peer_that_leaves_its_socket_full_is_silent() {
    let mut pair = connected(Way::new(tcp().peer_timeout(Duration::from_millis(500)), Route::Remote));
    fill_socket(&mut pair);
    assert_eq!(pair.sender().wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Silent)));
}

#[test]
fn only_a_peer_that_is_waited_for_is_probed_and_a_busy_one_is_kept() {
    alone(|| {
        let probed = || own_sockets("tcp", 9).iter().filter(|row| row[5].starts_with("02:")).count();
        let mut pair = connected(Way::new(tcp().peer_timeout(Duration::from_millis(500)), Route::Remote));
        for_ticks(40, || pair.poll());
        assert_eq!(probed(), 0);
        pair.send(Tag(0), MIB, 1);
        assert!(matches!(pair.sender().wait(Duration::from_secs(3)), Err(Error::TimedOut)));
        assert_eq!(probed(), 1);
        pair.receive(Filter::any_tag(), MIB, 1);
        assert_message(&pair.received(1), MIB, 1);
        pair.finish(1);
        assert_eq!(probed(), 0);
    });
}

#[test]
fn a_killed_peer_is_gone_and_writing_to_it_raises_no_signal() {
    in_child(|role, line| {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let mut endpoint = tcp().open().unwrap();
        let peer = line.meet(&mut endpoint);
        exchange(&mut endpoint, peer, &[8, 200 * KIB, 200 * KIB]);
        line.say("met");
        line.hear();
        // The first write brings a reset, and those after it would bring the signal.
        for _ in 0..4 {
            match role {
                "short" => _ = endpoint.inject(peer, Tag(0), &[]),
                _ => endpoint.send(peer, Tag(0), Buffer::zeroed(40 * KIB), Token(0)).unwrap(),
            }
        }
        assert_eq!(await_loss(&mut endpoint, peer, &mut []), Cause::Gone);
    });
    for role in ["short", "long"] {
        let [mut victim, mut survivor] = ["victim", role].map(Child::start);
        survivor.line.say(victim.line.hear());
        victim.line.say(survivor.line.hear());
        assert_eq!([victim.line.hear(), survivor.line.hear()], ["met", "met"]);
        victim.kill();
        survivor.line.say("go");
        survivor.finish();
    }
}

#[test]
fn a_reset_after_a_close_takes_no_message_with_it() {
    let mut pair = connected(Way::new(tcp().linger(PATIENCE), Route::Remote));
    pair.turn();
    assert!(pair.try_inject(Tag(9), b"never read"));
    pair.turn();
    (0..30).for_each(|seed| pair.send(Tag(0), 1000, seed));
    pair.endpoints.remove(0).close().unwrap();
    // The first of these is answered with a reset, and the others fail.
    let peer = pair.to_sender;
    (0..3).for_each(|_| _ = pair.receiver().inject(peer, Tag(0), &[]));
    assert_eq!(await_loss(pair.receiver(), peer, &mut []), Cause::Left);
    for seed in 0..30 {
        pair.receive(Filter::any_tag(), 1000, seed);
        assert_message(&pair.received(seed), 1000, seed);
    }
}

#[test]
fn close_waits_for_what_the_kernel_has_not_delivered() {
    // Datagrams need no credit, so they are all that can be sent and completed yet not fit the peer's socket.
    let flood = |linger| {
        let mut pair = connected(Way::new(tcp().service(Service::Datagrams).linger(linger), Route::Remote));
        (0..200).for_each(|seed| assert!(pair.try_inject(Tag(0), &message(4 * KIB, seed))));
        (pair.endpoints.remove(0), pair)
    };
    let (sender, _unpolled) = flood(Duration::from_millis(100));
    assert!(matches!(sender.close(), Err(Error::TimedOut)));

    let (sender, mut pair) = flood(PATIENCE);
    let (closing, peer) = (thread::spawn(move || sender.close()), pair.to_sender);
    for seed in 0..200 {
        _ = pair.receiver().inject(peer, Tag(0), &[]);
        pair.receive(Filter::any_tag(), 4 * KIB, seed);
        assert_message(&pair.received(seed), 4 * KIB, seed);
    }
    closing.join().unwrap().unwrap();
}

#[test]
fn a_forked_child_keeps_neither_a_connection_nor_the_port_open() {
    alone(|| {
        let mut pair = connected(Way::tcp());
        let (address, place) = (pair.sender().address(), pair.sender().socket_address().unwrap());
        let (mut held, holder) = std::io::pipe().unwrap();
        // SAFETY: the process runs this test alone, and the child makes only system calls.
        if unsafe { nix::unistd::fork() }.unwrap().is_child() {
            drop(holder);
            _ = held.read(&mut [0]);
            // SAFETY: it takes no pointer and does not return.
            unsafe { libc::_exit(0) }
        }
        drop(pair.endpoints.remove(0));
        let peer = pair.to_sender;
        assert_eq!(await_loss(pair.receiver(), peer, &mut []), Cause::Left);
        // The child still has the socket that has ended, which must not signal here.
        fall_asleep(pair.receiver());
        assert!(!is_signalled(pair.receiver(), Duration::from_millis(50)));
        assert_eq!(refusal(pair.receiver(), &address, &mut []), Cause::Gone);
        tcp().listen(&place.to_string(), "phrase").unwrap();
    });
}
