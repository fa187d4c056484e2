//! What is special to UDP: strangers and replays, killed peers, a stalled device, and the cost of a peer.

mod harness;

use flitwire::{Address, Buffer, Cause, Driver, Endpoint, Filter, HugePages, Offload, PeerEvent, Rights, Tag, Token};
use flitwire_core::network::{Capabilities, Device, Nanos};
use flitwire_drivers::udp::Udp;
use flitwire_pkt::frame::{Callsign, ConnectionId, Header, Kind, Reason, Sequence};
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::record::{self, Head};
use flitwire_pkt::{Instance, Locator, Secret};
use harness::deaths;
use harness::process::alone;
use harness::traffic::*;
use std::io;
use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use zerocopy::{FromBytes, IntoBytes};

/// What every puppet asks to be called.
fn own_callsign() -> Callsign {
    Callsign { id: ConnectionId::new(0, 1), first_sequence: Sequence(0) }
}

fn frame(header: Header, body: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0; Header::SIZE], body].concat();
    header.write(&mut bytes);
    bytes
}

fn record(head: Head, body: &[u8]) -> Vec<u8> {
    [head.to_words(body.len() as u16).map(u64::to_le_bytes).as_flattened(), body].concat()
}

fn message_record(body: &[u8]) -> Vec<u8> {
    record(Head::new(record::Kind::MESSAGE, body.len() as u32, 0).tagged(), body)
}

/// A greeting to the endpoint at `to`, from a peer with this instance.
fn greeting(to: &Address, instance: u64, attempt: u64) -> Greeting {
    let (terms, channel) = (Terms::new(0, 1472, 1 << 20), own_callsign().id.bits().into());
    let proposal = Proposal { terms, channel, attempt: attempt.into(), first_sequence: 0.into() };
    Greeting::new(proposal, &Address { instance: Instance(instance), ..*to }, to)
}

fn hello(greeting: &Greeting) -> Vec<u8> {
    frame(Header::new(Kind::HELLO, ConnectionId::NONE), greeting.as_bytes())
}

/// A socket on which the test writes the frames itself.
struct Puppet(UdpSocket);

impl Puppet {
    fn new(endpoint: &Endpoint) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(endpoint.socket_address().unwrap()).and_then(|()| socket.set_nonblocking(true)).unwrap();
        Self(socket)
    }

    fn hear(&self) -> Option<Vec<u8>> {
        let mut room = [0; 2048];
        self.0.recv(&mut room).ok().map(|length| room[..length].into())
    }

    /// Sends a packet, and gives all that comes back before the answer to a ping that follows it.
    fn ask(&self, endpoint: &mut Endpoint, packet: &[u8]) -> Vec<Vec<u8>> {
        let marker = Callsign { first_sequence: Sequence(77), ..own_callsign() };
        self.0.send(packet).unwrap();
        self.0.send(&frame(Header::new(Kind::PING, ConnectionId::NONE), &marker.to_bytes())).unwrap();
        let (end, mut answers) = (frame(Header::to(Kind::RESET, marker), &[Reason::UNKNOWN.0]), Vec::new());
        until(|| {
            endpoint.progress();
            answers.extend(std::iter::from_fn(|| self.hear()));
            answers.contains(&end)
        });
        answers.retain(|answer| *answer != end);
        answers
    }

    /// Opens a connection, and gives the endpoint's callsign for it.
    fn join(&self, endpoint: &mut Endpoint, greeting: &Greeting) -> Callsign {
        let answers = self.ask(endpoint, &hello(greeting));
        let welcome = answers.iter().find(|answer| Kind::of(answer) == Some(Kind::WELCOME)).unwrap();
        let callsign = Greeting::read_from_bytes(&welcome[Header::SIZE..]).unwrap().proposal.callsign();
        self.ask(endpoint, &frame(Header::to(Kind::WELCOME, callsign), greeting.as_bytes()));
        callsign
    }

    /// Passes the first message of a connection.
    fn deliver(&self, endpoint: &mut Endpoint, to: Callsign) {
        let header = Header { acknowledged: to.first_sequence, ..Header::new(Kind::RECORDS, to.id) };
        self.0.send(&frame(header, &message_record(b"true"))).unwrap();
        endpoint.receive(Filter::any_tag(), Buffer::zeroed(8), Token(0)).unwrap();
        assert_eq!(endpoint.wait(PATIENCE).unwrap().message(), Ok(&b"true"[..]));
    }
}

#[test]
fn a_stranger_reaches_no_receive_region_or_connection_even_with_the_right_id() {
    let mut endpoint = udp().open().unwrap();
    let key = endpoint.register(message(64, 3), Rights::ReadWrite).unwrap();
    let (peer, stranger, own) = (Puppet::new(&endpoint), Puppet::new(&endpoint), endpoint.address());
    let callsign = peer.join(&mut endpoint, &greeting(&own, 1, 1));
    assert!(matches!(endpoint.next_event(), Some(PeerEvent::Joined(_))));
    let access = |verb, given: &[u8]| {
        record(Head::new(record::Kind::ACCESS, verb, key.0), &[[0u64, 8].as_bytes(), given].concat())
    };
    let bodies = [
        message_record(b"evil"),
        record(Head::new(record::Kind::DATAGRAM, 0, 0).tagged(), b"evil"),
        access(1, &[]),
        access(2, &[0; 8]),
        vec![Reason::CLOSED.0],
        own_callsign().to_bytes().into(),
        greeting(&Address { secret: Secret([0; 16]), ..own }, 1, 2).as_bytes().into(),
    ];
    // It has guessed the id, and that the peer's next frame is number 0, but not the number of this side's first.
    let acknowledged = callsign.first_sequence.plus(3 << 30);
    for (kind, body) in (0..16).flat_map(|kind| bodies.iter().map(move |body| (Kind(kind), body))) {
        let packet = frame(Header { acknowledged, ..Header::new(kind, callsign.id) }, body);
        assert!(stranger.ask(&mut endpoint, &packet).concat().len() <= packet.len());
    }
    peer.deliver(&mut endpoint, callsign);
    assert_eq!(endpoint.next_event(), None);
    assert_filled(&endpoint.deregister(key).unwrap(), 3);
}

#[test]
fn strangers_take_no_place_and_a_packet_of_questions_gets_one_short_answer() {
    let mut endpoint = udp().max_peers(1).open().unwrap();
    let (stranger, wrong) = (Puppet::new(&endpoint), Address { secret: Secret([0; 16]), ..endpoint.address() });
    let ping = frame(Header::new(Kind::PING, ConnectionId::NONE), &own_callsign().to_bytes());
    for question in (0..200).map(|instance| hello(&greeting(&wrong, instance, 1))).chain([ping]) {
        let answers = stranger.ask(&mut endpoint, &question.repeat(50));
        assert_eq!(answers, [frame(Header::to(Kind::RESET, own_callsign()), &[Reason::UNKNOWN.0])]);
    }
    assert_eq!(endpoint.next_event(), None);
    let mut caller = udp().open().unwrap();
    let peer = caller.insert(&endpoint.address()).unwrap();
    pass(&mut caller, peer, &mut endpoint, 8);
}

#[test]
fn a_greeting_opens_one_connection_and_a_true_caller_signs_another() {
    let (mut endpoint, mut caller) = (udp().max_peers(1).open().unwrap(), udp().open().unwrap());
    // The two are not told apart once they have left.
    let greeting = greeting(&endpoint.address(), caller.address().instance.0 ^ 1 << 32, 1000);
    let (peer, stranger) = (Puppet::new(&endpoint), Puppet::new(&endpoint));
    let callsign = peer.join(&mut endpoint, &greeting);
    assert_eq!(stranger.ask(&mut endpoint, &hello(&greeting)), Vec::<Vec<u8>>::new(), "it has learnt the callsign");
    peer.ask(&mut endpoint, &frame(Header::to(Kind::RESET, callsign), &[Reason::CLOSED.0]));
    assert_eq!(std::iter::from_fn(|| endpoint.next_event()).count(), 2);

    let answers = stranger.ask(&mut endpoint, &hello(&greeting));
    assert!(
        matches!(&answers[..], [only] if Kind::of(only) == Some(Kind::STALE) && only.len() < hello(&greeting).len())
    );
    for_ticks(3, || endpoint.progress());
    assert_eq!((stranger.hear(), endpoint.next_event()), (None, None));
    let to_endpoint = caller.insert(&endpoint.address()).unwrap();
    pass(&mut caller, to_endpoint, &mut endpoint, 8);
}

#[test]
fn an_idle_peer_costs_under_a_kibibyte() {
    const PEERS: u64 = 10_000;
    alone(|| {
        // A huge page would count for peers that are not there.
        rustix::thread::disable_transparent_huge_pages(true).unwrap();
        let resident = || {
            let status = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
            let line = status.lines().find_map(|line| line.strip_prefix("Rss:")).unwrap();
            line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
        };
        let mut endpoint = udp().max_peers(PEERS as usize + 1).open().unwrap();
        let (puppet, own, mut before) = (Puppet::new(&endpoint), endpoint.address(), 0);
        for instance in 0..=PEERS {
            let callsign = puppet.join(&mut endpoint, &greeting(&own, instance, 1));
            puppet.deliver(&mut endpoint, callsign);
            if instance == 0 {
                before = resident();
            }
        }
        let each = (resident() - before) / PEERS;
        eprintln!("{each} bytes for each peer");
        assert!((100..1024).contains(&each));
    });
}

#[test]
fn each_wait_ends_with_a_kill() {
    deaths::be_the_victim(udp());
    let survivor = udp().peer_timeout(Duration::MAX).open().unwrap();
    deaths::each_wait_ends_with_a_kill(survivor, &[&deaths::WAITS[..], &deaths::FORKED].concat());
}

#[test]
fn a_receive_outwaits_a_busy_peer() {
    let [waiter, busy] = [(); 2].map(|()| udp().peer_timeout(deaths::SHORT_TIMEOUT).open().unwrap());
    deaths::a_receive_outwaits_a_busy_peer(waiter, busy);
}

/// A port that can be made to take frames and send none, and that then says so.
struct Stalling(Udp, Arc<AtomicBool>);

impl Device for Stalling {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn frame_limit(&mut self, to: &Locator) -> usize {
        self.0.frame_limit(to)
    }

    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        if self.1.load(Relaxed) { train.len().div_ceil(stride) } else { self.0.transmit(to, train, stride) }
    }

    fn receive(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        self.0.receive(now, take);
    }
}

impl Driver for Stalling {
    fn locator(&self) -> Locator {
        self.0.locator()
    }

    fn status(&self) -> io::Result<()> {
        if self.1.load(Relaxed) { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }
}

#[test]
fn a_send_that_waits_only_for_credit_times_out_once_the_device_stalls() {
    let (port, is_stalled) = (Udp::bind("127.0.0.1:0".parse().unwrap(), Offload::On, HugePages::Off), Arc::default());
    let builder = udp().peer_timeout(deaths::SHORT_TIMEOUT);
    let mut sender = builder.open_on(Stalling(port.unwrap(), Arc::clone(&is_stalled))).unwrap();
    let mut receiver = udp().unexpected_messages(0).open().unwrap();
    let peer = sender.insert(&receiver.address()).unwrap();
    pass(&mut sender, peer, &mut receiver, 8);
    for_ticks(10, || {
        while sender.inject(peer, Tag(0), &[]).is_ok() {}
        sender.progress();
        receiver.progress();
    });
    sender.send(peer, Tag(0), [1], Token(0)).unwrap();
    assert!(sender.wait(3 * deaths::SHORT_TIMEOUT).is_err(), "the receiver is only busy");
    is_stalled.store(true, Relaxed);
    deaths::assert_ends(&mut sender, peer, Cause::Silent);
}
