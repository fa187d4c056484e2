//! Datagrams that are malformed, foreign or damaged are counted, and cost at most the peer that they name.

use fastrand::Rng;
use flitwire_core::{Cause, Error, Failure, Filter, Label, Limits, RemoteKey, Tag, Token, Verb};
use flitwire_pkt::frame::{ConnectionId, Header, Kind};
use flitwire_pkt::handshake::{Greeting, Proposal};
use flitwire_pkt::record::{self, Head};
use flitwire_tests::simulator::{Bytes, Datagram, MILLISECOND, Setup, World};
use std::cell::Cell;
use std::rc::Rc;
use zerocopy::{FromBytes, IntoBytes};

#[test]
fn noise_is_counted_and_reaches_nobody() {
    let (mut world, mut random) = (World::new(1, &[Setup::default(); 2]), Rng::with_seed(1));
    let (peer, _) = world.connect(0, 1);
    world[1].receive(Filter::untagged(), Bytes::blank(8), Token(0)).unwrap();
    world[1].receive(Filter::any_tag(), Bytes::blank(8), Token(1)).unwrap();
    let counted = |world: &World| world[1].statistics().malformed + world[1].statistics().foreign;
    for _ in 0..50_000 {
        let Bytes(mut bytes) = Bytes::message(random.u64(..), random.usize(..300));
        if bytes.len() >= Header::SIZE && random.bool() {
            Header::new(Kind(random.u8(..16)), ConnectionId::new(random.u32(..2), random.u64(..))).write(&mut bytes);
        }
        let (before, datagram) = (counted(&world), Datagram { from: 0, to: 1, bytes });
        world.fabric().deliver(datagram.clone(), 0);
        world.step();
        assert!(counted(&world) > before, "{datagram:?} was not counted");
    }
    assert!(world[1].next_completion().is_none());
    world.inject(0, peer, b"real").unwrap();
    assert_eq!(world.completion(1).message(), Ok(&b"real"[..]));
}

#[test]
fn frames_that_are_cut_short_are_counted_and_sent_again() {
    let (mut world, mut random) = (World::new(1, &[Setup::default(); 2]), Rng::with_seed(1));
    world.set_gate(move |frame| {
        frame.bytes.truncate(random.usize(..frame.bytes.len() * 5));
        true
    });
    let (peer, message) = (world.insert(0, 1), Bytes::message(1, 1 << 20));
    world[0].send(peer, Label::Untagged, message.clone(), Token(0)).unwrap();
    assert!(world.receive(1, Filter::untagged(), message.len()).message() == Ok(&message[..]));
    assert!(world[1].statistics().malformed > 100);
}

/// Connects node 0 to node 1, and gives a header for a `DATAGRAM` frame on that connection.
fn datagram_header(world: &mut World) -> Header {
    let last = Rc::new(Cell::new(None));
    let seen = last.clone();
    world.set_gate(move |frame| {
        seen.set((frame.from == 0).then(|| frame.header()).or(seen.get()));
        true
    });
    world.connect(0, 1);
    // Node 1 has sent no frame, so its first is the next that is acknowledged.
    last.get().map(|last| Header { kind: Kind::DATAGRAM, sequence: last.acknowledged, ..last }).unwrap()
}

fn record_bytes(head: Head, body: &[u8]) -> Vec<u8> {
    [head.to_words(body.len() as u16).map(u64::to_le_bytes).as_flattened(), body].concat()
}

fn forge(world: &mut World, header: Header, body: &[u8]) {
    let mut bytes = [&[0; Header::SIZE], body].concat();
    header.write(&mut bytes);
    world.fabric().deliver(Datagram { from: 0, to: 1, bytes }, 0);
    world.step();
}

/// Such a frame has no number, so any other record in it would jump the reliable ones.
#[test]
fn a_datagram_frame_holds_one_whole_datagram_and_nothing_else() {
    let mut world = World::new(1, &[Setup::default(); 2]);
    let (header, head) = (datagram_header(&mut world), Head::new(record::Kind::DATAGRAM, 0, 0));
    world[1].receive(Filter::untagged(), Bytes::blank(8), Token(0)).unwrap();
    let good = record_bytes(head, b"good");
    let others = (0..=u8::MAX).map(record::Kind).filter(|&kind| kind != record::Kind::DATAGRAM);
    let bodies = (others.map(|kind| record_bytes(Head::new(kind, 4, 0), b"evil")))
        .chain((0..good.len()).map(|length| good[..length].to_vec()))
        .chain([good.repeat(2), [&good[..], &[0]].concat()]);
    for (body, count) in bodies.zip(1..) {
        forge(&mut world, header, &body);
        assert_eq!(world[1].statistics().malformed, count, "{body:?}");
    }
    forge(&mut world, header, &good);
    let received = world.completion(1);
    assert_eq!(received.message(), Ok(&b"good"[..]));

    forge(&mut world, header, &record_bytes(head.with_data_if(true), b"short"));
    assert_eq!(world[1].peer_status(received.peer), Err(Error::PeerLost(Cause::Protocol)));
}

#[test]
fn a_flood_of_datagrams_of_any_length_takes_no_room_from_messages() {
    let limits = Limits { unexpected_messages: 20, unexpected_bytes: 100_000, ..Setup::default().limits };
    let mut world = World::new(1, &[Setup { limits, ..Setup::default() }; 2]);
    let (header, head) = (datagram_header(&mut world), Head::new(record::Kind::DATAGRAM, u32::MAX, 7).tagged());
    let lengths = [16_000, 16_000, 4097, 33, 32, 0].repeat(50);
    for &length in &lengths {
        forge(&mut world, header, &record_bytes(head.with_receipt(), &Bytes::message(1, length)));
    }
    assert_eq!(world[1].statistics().dropped as usize, lengths.len() - limits.unexpected_messages);
    let peer = world.insert(0, 1);
    assert_eq!(world.flood(0, peer, &[]), 64 + limits.unexpected_messages);
    assert!(world.receive(1, Filter::tag(Tag(7)), 16_000).message() == Ok(&Bytes::message(1, 16_000)[..]));
}

#[test]
fn a_newer_peer_is_met_on_common_terms_and_its_unknown_request_is_an_error() {
    let mut world = World::new(1, &[Setup::default(); 2]);
    let (newer, older) = (*world[0].address(), *world[1].address());
    world.set_gate(move |frame| {
        if frame.from == 0 && matches!(frame.header().kind, Kind::HELLO | Kind::WELCOME) {
            let body = &mut frame.bytes[Header::SIZE..];
            let mut proposal = Proposal::read_from_prefix(body).unwrap().0;
            (proposal.terms.newest_version, proposal.terms.features) = (9.into(), u32::MAX.into());
            body.copy_from_slice(Greeting::new(proposal, &newer, &older).as_bytes());
        }
        true
    });
    let (peer, caller) = world.connect(0, 1);
    world.set_gate(|frame| {
        if frame.from == 0 && frame.header().kind == Kind::RECORDS {
            frame.bytes[Header::SIZE] = 99;
        }
        true
    });
    let start = world.now();
    world[0].access(peer, Verb::Read, RemoteKey(0).at(0), Bytes::blank(8), Token(0)).unwrap();
    assert!(matches!(world.completion(0).result, Err(Failure::PeerLost(_))));
    assert!(world.now() - start < MILLISECOND, "it took a timeout");
    assert_eq!(world[1].peer_status(caller), Err(Error::PeerLost(Cause::Protocol)));
}
