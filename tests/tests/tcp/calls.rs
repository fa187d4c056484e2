//! Calls that cross, come late, are withdrawn or fail; and finding a listener by its phrase.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{alone, descriptors};
use crate::harness::traffic::*;
use crate::puppet::{Puppet, message_head, record};
use crate::steps::{at, await_loss, refusal};
use flitwire::{Address, Buffer, Cause, Error, Failure, Filter, Local, Route};
use flitwire::{Tag, Token};
use flitwire_pkt::frame::Reason;
use flitwire_pkt::handshake::{Greeting, Terms};
use flitwire_pkt::record::Head;
use flitwire_pkt::{Instance, Secret, stream};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

#[test]
fn calls_that_cross_become_one_connection_and_lose_nothing() {
    alone(|| {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut pair = Pair::new(Way::tcp());
            let before = descriptors().len();
            for side in 0..2 {
                for seed in [side, side + 2] {
                    pair.send(Tag(0), 100, seed);
                    pair.receive(Filter::any_tag(), 100, seed);
                }
                (0..random.usize(..3)).for_each(|_| pair.endpoints[random.usize(..2)].progress());
                pair.turn();
            }
            (0..random.usize(..6)).for_each(|_| pair.endpoints[random.usize(..2)].progress());
            (0..4).for_each(|seed| assert_message(&pair.received(seed), 100, seed));
            pair.finish(4);
            until(|| {
                pair.poll();
                descriptors().len() == before + 2
            });
            pair.let_arrive();
            assert!(pair.endpoints.iter_mut().all(|side| side.next_event().is_none()));
        }
    });
}

#[test]
fn a_side_whose_own_call_goes_nowhere_answers_its_peers() {
    for has_lower_rank in [true, false] {
        let mut sides = [(); 2].map(|()| tcp().peer_timeout(Duration::from_millis(300)).open().unwrap());
        sides.sort_by_key(|side| side.address().instance.0);
        sides.rotate_left(usize::from(!has_lower_rank));
        let [mut stuck, mut hidden] = sides;
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        let to_hidden = stuck.insert(&at(hidden.address(), &mute)).unwrap();
        stuck.send(to_hidden, Tag(0), message(100, 1), Token(0)).unwrap();
        let to_stuck = hidden.insert(&stuck.address()).unwrap();
        hidden.send(to_stuck, Tag(0), message(100, 2), Token(0)).unwrap();
        // Only the stuck side polls, so only its time runs out.
        assert_eq!(stuck.wait(PATIENCE).unwrap().result, Ok(()));
        for endpoint in [&mut stuck, &mut hidden] {
            endpoint.receive(Filter::any_tag(), Buffer::zeroed(100), Token(0)).unwrap();
        }
        assert_message(&next_receive(&mut hidden, &mut [&mut stuck]), 100, 1);
        assert_message(&next_receive(&mut stuck, &mut [&mut hidden]), 100, 2);
    }
}

#[test]
fn a_late_call_is_dropped_and_a_newer_one_follows_all_of_the_old_connection() {
    let mut endpoint = tcp().open().unwrap();
    let (mut old, peer) = Puppet::join(&mut endpoint, 1, 5);
    for attempt in [4, 5] {
        assert_eq!(Puppet::greet(&endpoint, 1, attempt, Terms::new(0, 0, 0)).hear(&mut endpoint), None);
    }
    assert!(endpoint.peer_status(peer).is_ok());
    // The call comes first, so that the endpoint finds it before the message.
    let mut new = Puppet::greet(&endpoint, 1, 6, Terms::new(0, 0, 0));
    old.say(&record(message_head(8), &message(8, 1)));
    assert_eq!(new.hear(&mut endpoint).map(Head::kind), Some(stream::WELCOME));
    new.say(&record(message_head(8), &message(8, 2)));
    for seed in 1..=2 {
        endpoint.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
        let receive = endpoint.wait(PATIENCE).unwrap();
        assert_message(&receive, 8, seed);
        assert_eq!(receive.peer == peer, seed == 1);
    }
    assert_eq!(await_loss(&mut endpoint, peer, &mut []), Cause::Left);
}

#[test]
fn a_caller_gets_the_place_of_a_peer_that_is_lost_in_the_same_tick() {
    let mut endpoint = tcp().max_peers(1).open().unwrap();
    let (mut old, _) = Puppet::join(&mut endpoint, 1, 1);
    for instance in 2..10 {
        let mut new = Puppet::greet(&endpoint, instance, 1, Terms::new(0, 0, 0));
        // Every other caller has found the table full once already.
        if instance % 2 == 1 {
            endpoint.progress();
        }
        drop(old);
        // The next poll starts with a tick.
        thread::sleep(Duration::from_millis(30));
        assert_eq!(new.hear(&mut endpoint).map(Head::kind), Some(stream::WELCOME), "caller {instance}");
        old = new;
    }
}

#[test]
fn a_call_that_is_withdrawn_before_it_is_answered_leaves_no_trace() {
    let [mut caller, mut endpoint] = [(); 2].map(|()| tcp().open().unwrap());
    let peer = caller.insert(&endpoint.address()).unwrap();
    assert!(matches!(caller.inject(peer, Tag(0), &[]), Err(Error::WouldBlock)));
    caller.remove(peer).unwrap();
    for_ticks(3, || endpoint.progress());
    assert_eq!(endpoint.next_event(), None);
}

#[test]
fn a_caller_that_is_hung_up_on_calls_again() {
    let (mut caller, place) = (tcp().open().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let peer = caller.insert(&at(tcp().open().unwrap().address(), &place)).unwrap();
    caller.send(peer, Tag(0), [1], Token(0)).unwrap();
    let answering = thread::spawn(move || {
        place.incoming().take(3).for_each(drop);
        let mut last = place.accept().unwrap().0;
        last.read_exact(&mut [0; Head::SIZE + size_of::<Greeting>()]).unwrap();
        last.write_all(&record(stream::reset(Reason::VERSION), &[])).unwrap();
    });
    assert_eq!(caller.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Version)));
    answering.join().unwrap();
}

#[test]
fn a_refused_call_says_why() {
    let mut caller = tcp().peer_timeout(Duration::MAX).open().unwrap();
    let closed = tcp().open().unwrap().address();
    assert_eq!(refusal(&mut caller, &closed, &mut []), Cause::Gone);

    let mut server = tcp().max_peers(1).open().unwrap();
    let address = server.address();
    for wrong in [Address { secret: Secret([1; 16]), ..address }, Address { instance: Instance(1), ..address }] {
        assert_eq!(refusal(&mut caller, &wrong, &mut [&mut server]), Cause::Gone);
    }
    server.insert(&closed).unwrap();
    assert_eq!(refusal(&mut caller, &address, &mut [&mut server]), Cause::Full);

    for answer in [b"220 this is a mail server\r\n".to_vec(), record(Head::new(stream::WELCOME, 0, 0), &[7; 116])] {
        let place = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = at(closed, &place);
        let answering =
            thread::spawn(move || place.accept().and_then(|(mut it, _)| it.write_all(&answer).map(|()| it)));
        assert_eq!(refusal(&mut caller, &address, &mut []), Cause::Gone);
        answering.join().unwrap().unwrap();
    }
}

#[test]
fn a_call_times_out_only_while_its_side_polls() {
    const TIMEOUT: Duration = Duration::from_millis(200);
    let [mut caller, mut late, unpolled] = [(); 3].map(|()| tcp().peer_timeout(TIMEOUT).open().unwrap());
    let peer = caller.insert(&late.address()).unwrap();
    caller.send(peer, Tag(0), [1], Token(0)).unwrap();
    thread::sleep(2 * TIMEOUT);
    caller.progress();
    late.receive(Filter::any_tag(), [0], Token(0)).unwrap();
    until(|| {
        late.progress();
        late.next_event().is_some()
    });
    assert_eq!(caller.wait(PATIENCE).unwrap().result, Ok(()));

    let (peer, start) = (caller.insert(&unpolled.address()).unwrap(), Instant::now());
    caller.send(peer, Tag(0), [1], Token(0)).unwrap();
    assert_eq!(caller.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(Cause::Silent)));
    assert!(start.elapsed() >= TIMEOUT);
}

#[test]
fn a_phrase_joins_a_caller_to_a_listener_that_starts_later() {
    for (host, local, route) in [
        ("127.0.0.1", Local::Off, Route::Remote),
        ("[::1]", Local::Off, Route::Remote),
        ("localhost", Local::Shm, Route::Local),
    ] {
        let builder = tcp().local(local).linger(PATIENCE);
        let first = builder.clone().listen(&format!("{host}:0"), "another phrase").unwrap();
        let place = format!("{host}:{}", first.socket_address().unwrap().port());
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut caller, listener) = builder.clone().connect(&place, "open sesame").unwrap();
                assert_eq!(caller.route(listener).unwrap(), route);
                call(&mut caller, listener);
                exchange(&mut caller, listener, &EACH_PROTOCOL);
            });
            let mut first = first;
            first.wait_until(PATIENCE, |it| (it.statistics().foreign > 1).then_some(())).unwrap();
            // Its connections have only just ended, which must not keep the port from the next.
            drop(first);
            thread::sleep(Duration::from_millis(50));
            let mut listener = builder.clone().listen(&place, "open sesame").unwrap();
            let caller = await_caller(&mut listener);
            exchange(&mut listener, caller, &EACH_PROTOCOL);
        });
    }
}

#[test]
fn a_lookup_that_times_out_gives_its_descriptor_back() {
    alone(|| {
        let mute = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut caller = tcp().connect_timeout(Duration::from_millis(50)).open().unwrap();
        let before = descriptors().len();
        let outcome = caller.connect(&mute.local_addr().unwrap().to_string(), "phrase");
        assert!(matches!(outcome, Err(Error::NoRoute(_))), "{outcome:?}");
        caller.wait_until(PATIENCE, |_| (descriptors().len() == before).then_some(())).unwrap();
    });
}
