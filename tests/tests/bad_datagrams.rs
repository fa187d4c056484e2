//! Datagrams that are malformed, foreign or damaged are counted, and cost at most the peer that they name.

use fastrand::Rng;
use flitwire_core::{Filter, Label, Tag, Token};
use flitwire_pkt::frame::{ConnectionId, Header, Kind};
use flitwire_tests::simulator::{Bytes, Datagram, MILLISECOND, Setup, World};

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

/// Frames carry no checksum of their own, so damage that the device lets through can change that peer's messages.
#[test]
fn damaged_frames_cost_at_most_their_own_peer() {
    let mut counted = 0;
    for seed in 0..1000 {
        let (mut world, mut random) = (World::new(seed, &[Setup::default(); 3]), Rng::with_seed(seed));
        let (bystander, from_bystander) = world.connect(2, 0);
        let (mut damage, rate) = (random.fork(), random.f64() * 0.3);
        world.set_gate(move |frame| {
            while frame.from + frame.to == 1 && damage.f64() < rate {
                let reach = if damage.u8(..4) == 0 { frame.bytes.len() } else { frame.bytes.len().min(48) };
                frame.bytes[damage.usize(..reach)] ^= 1 << damage.u8(..8);
            }
            true
        });
        let peers = [world.insert(0, 1), world.insert(1, 0)];
        for _ in 0..40 {
            let (place, length) = (random.usize(..2), random.usize(..400_000) >> random.u32(..20));
            _ = world[place].send(peers[place], Tag(0).into(), Bytes::blank(length), Token(1));
            _ = world[place].receive(
                Filter::any_tag().from(peers[place]),
                Bytes::blank(random.usize(..9000)),
                Token(1),
            );
            world.run_for(MILLISECOND / 10);
        }
        world.inject(2, bystander, b"intact").unwrap();
        world[0].receive(Filter::untagged().from(from_bystander), Bytes::blank(8), Token(2)).unwrap();
        let received = world.run_until(|world| world[0].next_completion().filter(|done| done.token == Token(2)));
        assert_eq!(received.message(), Ok(&b"intact"[..]));
        counted += world[0].statistics().malformed;
    }
    assert!(counted > 100, "the damage was too light to show anything");
}
