//! Datagrams into a real engine's network link, from someone between two nodes who knows their secrets.
//!
//! Frames carry no checksum of their own, so that can change those nodes' messages to each other. But each of their
//! operations ends once, and a third node's connection is not harmed.

use super::Verdict;
use super::choices::Choices;
use crate::simulator::{Bytes, Datagram, MICROSECOND, MILLISECOND, Setup, World};
use flitwire_core::{Direction, Filter, Limits, PeerId, RemoteKey, Rights, SendOptions, Service, Tag, Token, Verb};
use flitwire_pkt::frame::{Header, Kind};
use flitwire_pkt::handshake::{Greeting, Proposal};
use std::cell::RefCell;
use std::rc::Rc;
use zerocopy::{FromBytes, IntoBytes};

const BYSTANDER: usize = 2;
const REGION: usize = 9000;

fn setup() -> Setup {
    let limits = Limits { peers: 4, operations: 64, unexpected_messages: 16, unexpected_bytes: 0 };
    let mut setup = Setup { limits, ..Setup::default() };
    (setup.options.send_memory, setup.options.held_frames) = (128 << 10, 16);
    setup.options.peer_timeout = 20 * MILLISECOND;
    setup
}

/// Traffic between nodes 0 and 1, whose frames the input passes, drops, repeats, damages and forges.
pub fn datagrams(input: &[u8]) -> Verdict {
    let (mut world, choices) = (World::new(1, &[setup(); 3]), &mut Choices(input));
    let (bystander, from_bystander) = world.connect(BYSTANDER, 0);
    if choices.one_in(4) {
        world[1].configure(Service::Datagrams, SendOptions::default());
    }
    let keys = [0, 1].map(|place| world[place].register(Bytes::blank(REGION), Rights::ReadWrite, 1).expect("it fits"));
    let (peers, mut pending) = ([world.insert(0, 1), world.insert(1, 0)], [Vec::new(), Vec::new()]);
    let caught = Rc::new(RefCell::new(Vec::new()));
    let trap = caught.clone();
    world.set_gate(move |frame| {
        let is_between_them = frame.from + frame.to == 1;
        trap.borrow_mut().extend(is_between_them.then(|| frame.clone()));
        !is_between_them
    });

    let damage_one_in = choices.pick(&[100, 30, 10, 3]);
    for token in (0..60).map(Token) {
        if choices.0.is_empty() {
            break;
        }
        let place = choices.below(2);
        pending[place].extend(start(&mut world, place, peers[place], keys[1 - place], token, choices));
        for frame in caught.take() {
            if choices.one_in(damage_one_in) {
                tamper(&mut world, frame, choices)
            } else {
                world.fabric().deliver(frame, 0)
            }
        }
        world.run_for(choices.pick(&[2, 2, 20, 200]) * MICROSECOND);
    }

    for (place, pending) in pending.iter_mut().enumerate() {
        world[place].remove(peers[place]).expect("the id is valid");
        while !pending.is_empty() {
            let ended = world.completion(place);
            // Damage can give a write completion data.
            if ended.direction != Direction::RemoteWrite {
                pending.remove(pending.binary_search(&ended.token).expect("an operation ends once"));
            }
        }
    }
    world.inject(BYSTANDER, bystander, b"intact").expect("the bystander is still connected");
    world[0].take_completions(|ended| assert_eq!(ended.direction, Direction::RemoteWrite));
    assert_eq!(world.receive(0, Filter::untagged().from(from_bystander), 8).message(), Ok(&b"intact"[..]));
    Verdict::refused_if([0, 1].iter().any(|&place| world[place].statistics().malformed > 0))
}

fn start(
    world: &mut World,
    place: usize,
    peer: PeerId,
    key: RemoteKey,
    token: Token,
    choices: &mut Choices,
) -> Option<Token> {
    let (node, buffer) = (&mut world[place], Bytes::blank(choices.below(40_000) >> choices.below(12)));
    let outcome = match choices.below(3) {
        0 => node.send(peer, Tag(0).into(), buffer, token),
        1 => node.receive(Filter::any_tag().from(peer), buffer, token),
        _ => node.access(peer, choices.pick(&[Verb::Read, Verb::Write]), key.at(0), buffer, token),
    };
    outcome.ok().map(|()| token)
}

fn tamper(world: &mut World, mut frame: Datagram, choices: &mut Choices) {
    let header = frame.header();
    let is_greeting = matches!(header.kind, Kind::HELLO | Kind::WELCOME);
    if choices.one_in(2) {
        world.fabric().deliver(frame.clone(), choices.pick(&[0, 0, 50, 1000]) * MICROSECOND);
    }
    match choices.below(6) {
        0 => return,
        1 => frame.bytes.truncate(choices.below(frame.bytes.len())),
        2 if is_greeting => {
            let body = &mut frame.bytes[Header::SIZE..];
            let mut proposal = Proposal::read_from_prefix(body).expect("it is a whole greeting").0;
            proposal.as_mut_bytes()[choices.below(size_of::<Proposal>())] = choices.byte();
            body.copy_from_slice(
                Greeting::new(proposal, world[frame.from].address(), world[frame.to].address()).as_bytes(),
            );
        }
        3 | 4 => {
            let mut near =
                || if choices.one_in(2) { choices.number() as u32 } else { (choices.below(4) as u32).wrapping_neg() };
            let (sequence, acknowledged) = (header.sequence.plus(near()), header.acknowledged.plus(near()));
            let forged = Header { kind: Kind(choices.below(16) as u8), sequence, acknowledged, ..header };
            if choices.one_in(2) {
                let length = choices.below(200);
                frame.bytes.splice(Header::SIZE.., choices.bytes(length).iter().copied());
            }
            forged.write(&mut frame.bytes);
        }
        _ => choices.flip_in(&mut frame.bytes),
    }
    world.fabric().deliver(frame, 0);
}
