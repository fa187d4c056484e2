//! What is special to TCP: calls that cross or fail, strangers, streams cut at any byte, full sockets and resets.
#![allow(unsafe_code)]

mod harness;

use flitwire::{Address, Buffer, Cause, Endpoint, Error, Failure, Filter, Local, PeerEvent, PeerId, Rights, Route};
use flitwire::{Service, Tag, Token};
use flitwire_pkt::frame::Reason;
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::record::{Head, Kind};
use flitwire_pkt::{Instance, Secret, stream};
use harness::deaths;
use harness::pair::{Pair, UNTOUCHED, Way};
use harness::process::{Child, alone, descriptors, in_child, own_sockets};
use harness::traffic::*;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};
use zerocopy::IntoBytes;

fn record(head: Head, body: &[u8]) -> Vec<u8> {
    [head.to_words(body.len() as u16).map(u64::to_le_bytes).as_flattened(), body].concat()
}

fn message_head(length: usize) -> Head {
    Head::new(Kind::MESSAGE, length as u32, 0).tagged()
}

fn span(body: &[u8]) -> Vec<u8> {
    [&record(Head::new(stream::SPAN, body.len() as u32, 0), &[]), body].concat()
}

/// A connection to an endpoint on which the test writes the bytes itself.
struct Puppet(TcpStream);

impl Puppet {
    fn dial(endpoint: &Endpoint) -> Self {
        let socket = TcpStream::connect(endpoint.socket_address().unwrap()).unwrap();
        socket.set_nodelay(true).and_then(|()| socket.set_nonblocking(true)).unwrap();
        Self(socket)
    }

    /// Greets as the peer with this instance.
    fn greet(endpoint: &Endpoint, instance: u64, attempt: u64, terms: Terms) -> Self {
        Self::dial(endpoint).say_hello(endpoint, instance, attempt, terms)
    }

    fn say_hello(mut self, endpoint: &Endpoint, instance: u64, attempt: u64, terms: Terms) -> Self {
        let to = endpoint.address();
        let proposal = Proposal { terms, channel: 0.into(), attempt: attempt.into(), first_sequence: 0.into() };
        let greeting = Greeting::new(proposal, &Address { instance: Instance(instance), ..to }, &to);
        self.say(&record(Head::new(stream::HELLO, 0, 0), greeting.as_bytes()));
        self
    }

    fn join(endpoint: &mut Endpoint, instance: u64, attempt: u64) -> (Self, PeerId) {
        let mut puppet = Self::greet(endpoint, instance, attempt, Terms::new(0, 0, 0));
        assert_eq!(puppet.hear(endpoint).map(Head::kind), Some(stream::WELCOME));
        let joined = std::iter::from_fn(|| endpoint.next_event())
            .filter_map(|event| if let PeerEvent::Joined(peer) = event { Some(peer) } else { None });
        (puppet, joined.last().unwrap())
    }

    fn say(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    /// The head of what the endpoint says next, with the rest dropped; `None` once it has hung up.
    #[track_caller]
    fn hear(&mut self, endpoint: &mut Endpoint) -> Option<Head> {
        let (mut bytes, mut length) = ([0; 512], None);
        until(|| {
            endpoint.progress();
            length = self.try_read(&mut bytes);
            length.is_some()
        });
        stream::head_of(&bytes[..length?])
    }

    fn try_read(&mut self, bytes: &mut [u8]) -> Option<usize> {
        match self.0.read(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            outcome => Some(outcome.unwrap_or(0)),
        }
    }
}

#[track_caller]
fn await_loss(endpoint: &mut Endpoint, peer: PeerId, others: &mut [&mut Endpoint]) -> Cause {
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
fn refusal(caller: &mut Endpoint, address: &Address, others: &mut [&mut Endpoint]) -> Cause {
    let peer = caller.insert(address).unwrap();
    caller.send(peer, Tag(0), [1], Token(0)).unwrap();
    let cause = await_loss(caller, peer, others);
    assert_eq!(caller.wait(PATIENCE).unwrap().result, Err(Failure::PeerLost(cause)));
    cause
}

fn at(address: Address, place: &TcpListener) -> Address {
    Address { locator: Some(place.local_addr().unwrap().into()), ..address }
}

fn connected(way: Way) -> Pair {
    let mut pair = Pair::new(way);
    pair.let_arrive();
    pair
}

/// Starts a write that is more than the kernel can hold, and polls only the sender until its socket is full.
fn fill_socket(pair: &mut Pair) -> flitwire::RemoteKey {
    let (peer, key) = (pair.to_receiver, pair.receiver().register(Buffer::zeroed(24 * MIB), Rights::Write).unwrap());
    pair.sender().write(peer, key.at(0), message(24 * MIB, 5), Token(5)).unwrap();
    for_ticks(5, || pair.sender().progress());
    key
}

fn is_signalled(endpoint: &mut Endpoint, within: Duration) -> bool {
    let mut file = libc::pollfd { fd: endpoint.descriptor().unwrap().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given one entry, which outlives the call.
    unsafe { libc::poll(&mut file, 1, within.as_millis() as i32) > 0 }
}

fn fall_asleep(endpoint: &mut Endpoint) {
    until(|| {
        endpoint.progress();
        endpoint.arm().unwrap()
    });
}

#[test]
fn a_stream_may_be_cut_at_any_byte() {
    const LENGTHS: [usize; 5] = [0, 8, 4096, 9000, 100];
    let bodies: Vec<_> = (0..).zip(LENGTHS).map(|(seed, length)| message(length, seed)).collect();
    let whole = |index: usize| record(message_head(LENGTHS[index]), &bodies[index]);
    let (long, hurry) = (&bodies[3], record(Head::new(stream::HURRY, 0, 0), &[]));
    let in_parts = [record(message_head(9000), &long[..10]), span(&long[10..5000]), span(&[]), hurry];
    let ending = [record(Head::MORE, &long[5000..6000]), span(&long[6000..])];
    let bytes = [whole(0), whole(1), whole(2), in_parts.concat(), ending.concat(), whole(4)].concat();
    let mut endpoint = tcp().open().unwrap();
    for (step, is_posted) in [1, 7, 4099, bytes.len()].into_iter().flat_map(|step| [(step, true), (step, false)]) {
        let (mut puppet, _) = Puppet::join(&mut endpoint, (2 * step + usize::from(is_posted)) as u64, 1);
        let post = |endpoint: &mut Endpoint| {
            LENGTHS.map(|length| endpoint.receive(Filter::any_tag(), Buffer::zeroed(length), Token(0)).unwrap())
        };
        is_posted.then(|| post(&mut endpoint));
        for piece in bytes.chunks(step) {
            puppet.say(piece);
            endpoint.progress();
        }
        (!is_posted).then(|| post(&mut endpoint));
        (0..).zip(LENGTHS).for_each(|(seed, length)| assert_message(&endpoint.wait(PATIENCE).unwrap(), length, seed));
    }
    assert_eq!(endpoint.statistics().malformed, 0);
}

#[test]
fn a_peer_that_breaks_the_rules_of_the_stream_is_lost() {
    let cases = [
        record(Head::new(Kind::PADDING, 0, 0), &[]),
        record(Head::new(Kind(99), 0, 0), &[]),
        record(Head::new(Kind(255), 0, 0), &[]),
        record(Head::new(stream::HELLO, 0, 0), &[]),
        record(Head::new(stream::SPAN, 1, 0), &[1]),
        record(message_head(4097), &[0; 4097]),
        record(message_head(4097), &[0; 4097])[..Head::SIZE].into(),
        span(&[1]),
        [record(message_head(100), &[]), span(&[1; 101])].concat(),
        [record(message_head(100), &[]), record(Head::new(stream::SPAN, u32::MAX, 0), &[]), vec![1; 200]].concat(),
    ];
    let mut pair = connected(Way::tcp());
    for (number, bytes) in (1..).zip(cases) {
        let (mut puppet, peer) = Puppet::join(pair.receiver(), number, 1);
        pair.receiver().receive(Filter::any_tag().from(peer), Buffer::zeroed(200), Token(0)).unwrap();
        // A poll between the heads and the rest has a span's bytes read straight into the receive.
        for piece in [&bytes[..bytes.len().min(2 * Head::SIZE)], &bytes[bytes.len().min(2 * Head::SIZE)..]] {
            _ = puppet.0.write_all(piece);
            pair.receiver().progress();
        }
        assert_eq!(await_loss(pair.receiver(), peer, &mut []), Cause::Protocol, "case {number}");
        let receive = pair.receiver().wait(PATIENCE).unwrap();
        assert!(receive.buffer[100..].iter().all(|&byte| byte == 0), "case {number} wrote past its message");
        assert_eq!(pair.receiver().statistics().malformed, number);
    }
    pair.let_arrive();
}

#[test]
fn random_records_end_only_their_own_connection() {
    let (mut pair, mut random) = (connected(Way::tcp()), fastrand::Rng::with_seed(1));
    for instance in 0..300 {
        let (mut puppet, peer) = Puppet::join(pair.receiver(), instance, instance + 1);
        for _ in 0..8 {
            let kind = Kind(if random.bool() { random.u8(1..18) } else { random.u8(128..135) });
            let length = [0, 0, 4, 16, 24, random.usize(..300)][random.usize(..6)];
            let body: Vec<_> = (0..length).map(|_| random.u8(..3)).collect();
            _ = puppet.0.write_all(&record(Head::new(kind, random.u32(..200), random.u64(..3)), &body));
            pair.receiver().progress();
        }
        drop(puppet);
        await_loss(pair.receiver(), peer, &mut []);
        pair.receiver().remove(peer).unwrap();
    }
    assert!(pair.receiver().statistics().malformed > 100);
    pair.let_arrive();
}

#[test]
fn strangers_are_counted_and_take_no_place() {
    let (mut endpoint, mut random) = (tcp().max_peers(1).open().unwrap(), fastrand::Rng::with_seed(2));
    let mut noise = |length| (0..length).map(|_| random.u8(..)).collect::<Vec<_>>();
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), None),
        (record(message_head(8), &[0; 8]), None),
        (record(Head::new(stream::LOOKUP, 0, 0), &noise(88)), None),
        (record(Head::new(stream::HELLO, 0, 0), &noise(257)), None),
        (record(Head::new(stream::HELLO, 0, 0), &noise(116)), Some(Reason::UNKNOWN)),
        (record(Head::new(stream::HELLO, 0, 0), &[]), Some(Reason::UNKNOWN)),
    ];
    for (count, (bytes, reason)) in (1..).zip(cases) {
        let mut stranger = Puppet::dial(&endpoint);
        stranger.say(&bytes);
        assert_eq!(stranger.hear(&mut endpoint), reason.map(stream::reset));
        assert_eq!((endpoint.statistics().foreign, endpoint.next_event()), (count, None));
    }
    let from_the_future = Terms { oldest_version: 9.into(), newest_version: 9.into(), ..Terms::new(0, 0, 0) };
    let mut caller = Puppet::greet(&endpoint, 1, 1, from_the_future);
    assert_eq!(caller.hear(&mut endpoint), Some(stream::reset(Reason::VERSION)));
    Puppet::join(&mut endpoint, 1, 1);
}

#[test]
fn a_stranger_reaches_no_receive_region_or_connection_and_gets_no_more_than_it_sent() {
    let mut pair = connected(Way::tcp());
    let key = pair.receiver().register(message(64, 3), Rights::ReadWrite).unwrap();
    pair.receive(Filter::any_tag(), 8, 1);
    let own = pair.receiver().address();
    let proposal =
        Proposal { terms: Terms::new(0, 0, 0), channel: 0.into(), attempt: 99.into(), first_sequence: 0.into() };
    // It knows all of both addresses but the secret, and the region's key.
    let greeting = Greeting::new(proposal, &pair.sender().address(), &Address { secret: Secret([0; 16]), ..own });
    let access =
        |verb, given: &[u8]| record(Head::new(Kind::ACCESS, verb, key.0), &[[0u64, 8].as_bytes(), given].concat());
    let deeds = [
        record(message_head(8), &[0; 8]),
        access(1, &[]),
        access(2, &[0; 8]),
        record(stream::reset(Reason::CLOSED), &[]),
    ];
    let hello = [stream::HELLO, stream::WELCOME].map(|kind| record(Head::new(kind, 0, 0), greeting.as_bytes()));
    for (opening, deed) in hello.iter().chain([&Vec::new()]).flat_map(|it| deeds.iter().map(move |deed| (it, deed))) {
        let (mut stranger, mut answered) = (Puppet::dial(pair.receiver()), 0);
        stranger.say(&[&opening[..], deed].concat());
        until(|| (pair.poll(), stranger.try_read(&mut [0; 512]).inspect(|count| answered += count) == Some(0)).1);
        assert!(answered <= Head::SIZE, "{answered} bytes");
    }
    pair.send(Tag(0), 8, 1);
    assert_message(&pair.received(1), 8, 1);
    assert_filled(&pair.receiver().deregister(key).unwrap(), 3);
}

#[test]
fn a_greeting_opens_one_connection_and_a_true_caller_signs_another() {
    let mut endpoint = tcp().max_peers(1).open().unwrap();
    let mut caller = tcp().open().unwrap();
    // The two are not told apart once they have left.
    let instance = caller.address().instance.0 ^ 1 << 32;
    let (puppet, peer) = Puppet::join(&mut endpoint, instance, 1000);
    drop(puppet);
    await_loss(&mut endpoint, peer, &mut []);
    endpoint.remove(peer).unwrap();
    let mut replay = Puppet::greet(&endpoint, instance, 1000, Terms::new(0, 0, 0));
    assert_eq!(replay.hear(&mut endpoint).map(Head::kind), Some(stream::STALE));
    assert_eq!((replay.hear(&mut endpoint), endpoint.next_event()), (None, None));
    let to_endpoint = caller.insert(&endpoint.address()).unwrap();
    pass(&mut caller, to_endpoint, &mut endpoint, 8);
}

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
fn mute_strangers_hold_few_descriptors_and_not_for_long() {
    alone(|| {
        let mut endpoint = tcp().max_peers(1).peer_timeout(Duration::from_secs(2)).open().unwrap();
        let mut peer = tcp().open().unwrap();
        let before = descriptors().len();
        let mut strangers: Vec<_> = (0..300).map(|_| Puppet::dial(&endpoint)).collect();
        strangers.iter_mut().step_by(2).for_each(|stranger| stranger.say(&[stream::HELLO.0]));
        let to_endpoint = peer.insert(&endpoint.address()).unwrap();
        pass(&mut peer, to_endpoint, &mut endpoint, 8);
        assert!(descriptors().len() <= before + strangers.len() + 128 + 2);
        // The endpoint has to wake by itself to hang up.
        let all_gone = |endpoint: &mut Endpoint| (endpoint.statistics().foreign == 300).then_some(());
        endpoint.wait_until(Duration::from_secs(10), all_gone).unwrap();
        assert_eq!(descriptors().len(), before + strangers.len() + 2);
    });
}

#[test]
fn a_caller_has_the_peer_timeout_to_greet_in() {
    let mut endpoint = tcp().peer_timeout(Duration::MAX).open().unwrap();
    let slow = Puppet::dial(&endpoint);
    for_ticks(250, || endpoint.progress());
    let mut slow = slow.say_hello(&endpoint, 1, 1, Terms::new(0, 0, 0));
    assert_eq!(slow.hear(&mut endpoint).map(Head::kind), Some(stream::WELCOME));
}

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
fn a_sender_sleeps_on_a_full_socket_until_there_is_room() {
    let mut pair = connected(Way::tcp());
    let key = fill_socket(&mut pair);
    until(|| {
        fall_asleep(pair.sender());
        !is_signalled(pair.sender(), Duration::from_millis(100))
    });
    // Each round would take a quarter of a second if only the timer ended it.
    let mut is_done = false;
    while !is_done {
        for_ticks(1, || pair.receiver().progress());
        assert!(is_signalled(pair.sender(), Duration::from_millis(100)));
        until(|| {
            pair.sender().poll(|write| is_done = write.result.map(|()| true).unwrap());
            is_done || pair.sender().arm().unwrap()
        });
    }
    assert_filled(&pair.receiver().deregister(key).unwrap(), 5);
}

#[test]
fn messages_of_every_form_pass_a_full_socket_in_both_directions() {
    let edges = [4 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, MIB];
    let lengths: Vec<_> = edges.into_iter().flat_map(|edge| [edge - 1, 8, edge, edge + 1]).collect();
    let (mut pair, mut random) = (connected(Way::tcp()), fastrand::Rng::with_seed(4));
    let mut expected = Vec::new();
    for _ in 0..2 {
        fill_socket(&mut pair);
        for &length in lengths.iter().cycle().take(3 * lengths.len()) {
            let (seed, room) =
                (100 + expected.len() as u64, [length + 8, length / 2][usize::from(random.u8(..4) == 0)]);
            pair.receive(Filter::any_tag(), room, seed);
            pair.send(Tag(0), length, seed);
            expected.push((seed, length, room));
        }
        pair.turn();
    }
    for _ in 0..40 {
        let side = random.usize(..2);
        (0..random.usize(..8)).for_each(|_| pair.endpoints[side].progress());
    }
    for &(seed, length, room) in &expected {
        let receive = pair.received(seed);
        assert_eq!(receive.result, if room < length { Err(Failure::Truncated { sent: length }) } else { Ok(()) });
        assert_filled(&receive.buffer[..length.min(room)], seed);
        assert!(receive.buffer[length.min(room)..].iter().all(|&byte| byte == UNTOUCHED));
    }
    pair.finish(expected.len() + 2);
}

#[test]
fn a_long_send_moves_those_before_it_with_no_poll() {
    let mut pair = connected(Way::tcp());
    pair.receive(Filter::tag(Tag(1)), 300 * KIB, 1);
    pair.send(Tag(1), 300 * KIB, 1);
    let mut receive = None;
    for _ in 0..10 {
        for_ticks(1, || pair.receiver().poll(|completion| receive = Some(completion)));
        pair.send(Tag(2), 300 * KIB, 2);
    }
    assert_message(&receive.unwrap(), 300 * KIB, 1);
}

#[test]
fn a_favourite_does_not_hide_other_peers_or_its_own_end() {
    let [mut hub, mut favourite, mut other] = [(); 3].map(|()| tcp().open().unwrap());
    let [from_favourite, from_other] = [&mut favourite, &mut other].map(|it| it.insert(&hub.address()).unwrap());
    let mut to_favourite = None;
    for _ in 0..3 {
        (0..40).for_each(|_| to_favourite = Some(pass(&mut favourite, from_favourite, &mut hub, 8)));
        pass(&mut other, from_other, &mut hub, 8);
    }
    fall_asleep(&mut hub);
    favourite.inject(from_favourite, Tag(1), &[]).unwrap();
    assert!(is_signalled(&mut hub, Duration::from_millis(100)));
    (0..40).for_each(|_| _ = pass(&mut favourite, from_favourite, &mut hub, 8));
    drop(favourite);
    assert_eq!(await_loss(&mut hub, to_favourite.unwrap(), &mut []), Cause::Left);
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

/// Takes all that the process has left.
fn hoard_descriptors() -> Vec<File> {
    setrlimit(Resource::RLIMIT_NOFILE, 64, getrlimit(Resource::RLIMIT_NOFILE).unwrap().1).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_stranger_gives_up_its_descriptor_for_a_call() {
    alone(|| {
        let [mut caller, mut far] = [(); 2].map(|()| tcp().open().unwrap());
        let (peer, mut stranger) = (caller.insert(&far.address()).unwrap(), Puppet::dial(&caller));
        for_ticks(3, || caller.progress());
        let hoard = hoard_descriptors();
        caller.send(peer, Tag(0), message(100, 1), Token(0)).unwrap();
        for_ticks(3, || caller.progress());
        caller.peer_status(peer).unwrap();
        assert_eq!(stranger.hear(&mut caller), None);
        drop(hoard);
        far.receive(Filter::any_tag(), Buffer::zeroed(100), Token(0)).unwrap();
        assert_message(&next_receive(&mut far, &mut [&mut caller]), 100, 1);
    });
}

#[test]
fn a_stranger_gives_up_its_descriptor_for_a_lookup() {
    alone(|| {
        let mut caller = tcp().connect_timeout(Duration::from_secs(1)).open().unwrap();
        let closed = tcp().open().unwrap().socket_address().unwrap().to_string();
        let (mut stranger, mut hoard) = (Puppet::dial(&caller), hoard_descriptors());
        // The stranger gets this one as soon as the lookup's first try has been refused.
        hoard.pop();
        assert!(caller.connect(&closed, "phrase").is_err());
        assert_eq!((stranger.try_read(&mut [0]), caller.statistics().foreign), (Some(0), 1));
    });
}

#[test]
fn the_last_descriptor_is_taken_from_a_caller_only_for_another() {
    alone(|| {
        let mut endpoint = tcp().peer_timeout(4 * PATIENCE).open().unwrap();
        let (mut stranger, slow) = (Puppet::dial(&endpoint), Puppet::dial(&endpoint));
        let mut hoard = hoard_descriptors();
        hoard.pop();
        assert_eq!(stranger.hear(&mut endpoint), None);
        for_ticks(3, || endpoint.progress());
        assert_eq!(endpoint.statistics().foreign, 1);
        let mut slow = slow.say_hello(&endpoint, 1, 1, Terms::new(0, 0, 0));
        assert_eq!(slow.hear(&mut endpoint).map(Head::kind), Some(stream::WELCOME));
    });
}

#[test]
fn a_want_of_descriptors_fails_a_call_and_only_delays_an_answer() {
    alone(|| {
        let mut pair = Pair::new(Way::tcp());
        let mut third = tcp().open().unwrap();
        let peer = third.insert(&pair.receiver().address()).unwrap();
        pair.send(Tag(0), 100, 1);
        pair.receive(Filter::any_tag(), 100, 1);
        pair.receiver().descriptor().unwrap();
        let hoard = hoard_descriptors();
        third.send(peer, Tag(0), [1], Token(0)).unwrap();
        assert_eq!(await_loss(&mut third, peer, &mut []), Cause::System(libc::EMFILE));
        for_ticks(3, || pair.poll());
        fall_asleep(pair.receiver());
        drop(hoard);
        assert_message(&pair.received(1), 100, 1);
    });
}
