//! How connections open, how they are refused, and what size their frames settle on, on the simulated network.

use flitwire_core::inspect::{Change, Effort, PeerState};
use flitwire_core::{Cause, Error, Failure, Filter, Label, Limit, Limits, PeerId, Token};
use flitwire_pkt::frame::{self, ConnectionId, Header, Kind, Sequence};
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use flitwire_pkt::{Address, Secret};
use flitwire_tests::simulator::{Bytes, Datagram, Faults, Hardware, MILLISECOND, SECOND, Setup, World, locator};
use std::cell::RefCell;
use std::rc::Rc;
use zerocopy::IntoBytes;

fn pair() -> World {
    World::new(1, &[Setup::default(); 2])
}

/// Keeps a copy of every frame from now on.
fn record(world: &World) -> Rc<RefCell<Vec<Datagram>>> {
    let frames = Rc::new(RefCell::new(Vec::new()));
    let log = frames.clone();
    world.set_gate(move |frame| {
        log.borrow_mut().push(frame.clone());
        true
    });
    frames
}

#[track_caller]
fn assert_passes(world: &mut World, from: usize, peer: PeerId, to: usize) {
    world.inject(from, peer, b"again").unwrap();
    assert_eq!(world.receive(to, Filter::untagged(), 8).message(), Ok(&b"again"[..]));
}

#[test]
fn a_server_answers_a_caller_that_it_never_inserted() {
    let mut world = pair();
    let (_, caller) = world.connect(0, 1);
    assert_eq!(world[1].peer_address(caller), Ok(world[0].address()));
    assert_passes(&mut world, 1, caller, 0);
    assert_eq!(world.insert(1, 0), caller);
}

#[test]
fn any_one_or_two_frames_of_an_opening_may_be_lost() {
    for is_simultaneous in [false, true] {
        for lost in (0..8).flat_map(|first| (first..8).map(move |second| [first, second])) {
            let (mut world, mut numbers) = (pair(), 0..);
            world.set_gate(move |_| !lost.contains(&numbers.next().unwrap()));
            let (forth, back) = (world.insert(0, 1), world.insert(1, 0));
            world[0].connect(forth).unwrap();
            if is_simultaneous {
                world[1].connect(back).unwrap();
            }
            assert_passes(&mut world, 0, forth, 1);
            assert_passes(&mut world, 1, back, 0);
            assert!(world.now() < 20 * MILLISECOND, "losing {lost:?} took {} ns", world.now());
        }
    }
}

#[test]
fn a_wrong_secret_is_refused_and_takes_no_slot() {
    let narrow = Setup { limits: Limits { peers: 1, ..Setup::default().limits }, ..Setup::default() };
    let mut world = World::new(1, &[Setup::default(), narrow, Setup::default()]);
    let wrong = Address { secret: Secret::from_phrase("another"), ..*world[1].address() };
    let peer = world[0].insert(&wrong).unwrap();
    assert_eq!(world.inject(0, peer, b"no"), Err(Error::PeerLost(Cause::Gone)));
    assert_eq!(world[1].statistics().foreign, 1);
    world.connect(2, 1);
}

#[test]
fn versions_must_overlap() {
    for (oldest, expected) in [(Terms::VERSION, Ok(())), (Terms::VERSION + 1, Err(Error::PeerLost(Cause::Version)))] {
        let mut world = pair();
        let (caller, server) = (*world[0].address(), *world[1].address());
        world.set_gate(move |frame| {
            if (frame.from, frame.header().kind) == (0, Kind::HELLO) {
                let body = &mut frame.bytes[Header::SIZE..];
                let mut proposal: Proposal = zerocopy::FromBytes::read_from_prefix(body).unwrap().0;
                (proposal.terms.oldest_version, proposal.terms.newest_version) = (oldest.into(), 9.into());
                body.copy_from_slice(Greeting::new(proposal, &caller, &server).as_bytes());
            }
            true
        });
        let peer = world.insert(0, 1);
        assert_eq!(world.inject(0, peer, b"hello"), expected);
    }
}

#[test]
fn both_sides_use_the_smaller_frame_size() {
    let sized =
        |frame_size| Setup { hardware: Hardware { frame_size, ..Setup::default().hardware }, ..Setup::default() };
    for sizes in [[9000, 700], [frame::SMALLEST, 1472]] {
        let mut world = World::new(1, &sizes.map(sized));
        let (forth, back) = world.connect(0, 1);
        let frames = record(&world);
        world.inject(0, forth, &[1; 4096]).unwrap();
        world.inject(1, back, &[2; 4096]).unwrap();
        for from in 0..2 {
            let longest =
                frames.borrow().iter().filter(|frame| frame.from == from).map(|frame| frame.bytes.len()).max();
            assert_eq!(longest, sizes.into_iter().min());
        }
    }
}

#[test]
fn a_full_peer_table_refuses_until_a_caller_leaves() {
    let narrow = Setup { limits: Limits { peers: 1, ..Setup::default().limits }, ..Setup::default() };
    let mut world = World::new(1, &[narrow, Setup::default(), Setup::default()]);
    let (first, _) = world.connect(1, 0);
    let second = world.insert(2, 0);
    assert_eq!(world.inject(2, second, b"no"), Err(Error::PeerLost(Cause::Full)));
    let address = *world[2].address();
    assert_eq!(world[0].insert(&address), Err(Error::LimitReached(Limit::Peers)));
    // The farewell and the next greeting arrive in the same poll.
    world[1].remove(first).unwrap();
    world.connect(2, 0);
}

#[test]
fn a_caller_can_come_back_to_a_full_table_though_its_farewell_was_lost() {
    let narrow = Setup { limits: Limits { peers: 1, ..Setup::default().limits }, ..Setup::default() };
    let mut world = World::new(1, &[narrow, Setup::default()]);
    world.set_gate(|frame| frame.header().kind != Kind::RESET || frame.from == 0);
    let (peer, before) = world.connect(1, 0);
    world[1].remove(peer).unwrap();
    assert_ne!(world.connect(1, 0).1, before);
}

#[test]
fn a_restarted_peer_is_told_from_its_predecessor() {
    let mut world = pair();
    let (old, _) = world.connect(0, 1);
    let old_address = *world[1].address();
    world.set_gate(|_| false);
    world.start(1, &Setup::default());
    world.set_gate(|_| true);
    let restarted_at = world.now();
    world.inject(0, old, b"stale").unwrap();
    assert_eq!(world.run_until(|world| world[0].peer_status(old).err()), Error::PeerLost(Cause::Gone));
    assert!(world.now() - restarted_at < 20 * MILLISECOND);
    let retry = world[0].insert(&old_address).unwrap();
    assert_eq!(world.inject(0, retry, b"stale"), Err(Error::PeerLost(Cause::Gone)));
    world.connect(0, 1);
}

#[test]
fn late_copies_of_an_old_connections_frames_do_not_harm_the_next() {
    let mut setup = Setup::default();
    setup.options.first_sequence = Some(Sequence(0));
    for (opener, moment) in (0..2).flat_map(|opener| (0..40).map(move |moment| (opener, moment))) {
        let mut world = World::new(1, &[setup; 2]);
        let frames = record(&world);
        let (forth, back) = world.connect(0, 1);
        world[0].remove(forth).unwrap();
        world[1].remove(back).unwrap();
        world.run_for(MILLISECOND);
        frames.take().into_iter().for_each(|frame| world.fabric().deliver(frame, moment * 1000));
        let peers = [world.insert(0, 1), world.insert(1, 0)];
        assert_passes(&mut world, opener, peers[opener], 1 - opener);
        assert_passes(&mut world, 1 - opener, peers[1 - opener], opener);
        world.run_for(SECOND);
        assert_eq!((world[0].peer_status(peers[0]), world[1].peer_status(peers[1])), (Ok(()), Ok(())));
    }
}

#[test]
fn a_lookup_succeeds_whichever_side_starts_first() {
    for listener_starts_at in [0, 3 * SECOND] {
        let mut world = World::new(1, &[Setup { secret: Secret::from_phrase("own"), ..Setup::default() }]);
        let look_up = |world: &mut World| world[0].look_up(&locator(1), &Setup::default().secret);
        while world.now() < listener_starts_at {
            assert_eq!(look_up(&mut world), None);
            world.step();
        }
        world.start(1, &Setup::default());
        assert_eq!(world.run_until(look_up), *world[1].address());
        assert!(world.now() < listener_starts_at + 200 * MILLISECOND);
        world.connect(0, 1);
    }
}

#[test]
fn a_lookup_with_the_wrong_secret_gets_no_answer() {
    let mut world = pair();
    let frames = record(&world);
    while world.now() < SECOND {
        assert_eq!(world[0].look_up(&locator(1), &Secret::from_phrase("another")), None);
        world.step();
    }
    assert!(world[1].statistics().foreign > 0);
    assert!(frames.borrow().iter().all(|frame| frame.from == 0));
}

#[test]
fn a_stranger_gets_no_more_bytes_than_it_sent() {
    let mut world = pair();
    let frames = record(&world);
    for (kind, length) in (0..16).flat_map(|kind| (Header::SIZE..200).map(move |length| (Kind(kind), length))) {
        let mut bytes = vec![7; length];
        Header::new(kind, ConnectionId::NONE).write(&mut bytes);
        world.fabric().deliver(Datagram { from: 9, to: 1, bytes }, 0);
        world.step();
        assert!(frames.take().iter().map(|frame| frame.bytes.len()).sum::<usize>() <= length);
    }
}

#[test]
fn callers_that_are_taken_for_replays_get_in_whatever_is_lost() {
    for seed in 0..20 {
        let mut world = World::new(seed, &[Setup::default(); 2]);
        world.fabric().faults = Faults { jitter: 30_000, loss: 0.2, duplication: 0.2, straggling: 0.1, ..Faults::NONE };
        let frames = record(&world);
        // Sooner or later a caller falls in the group of an earlier one.
        for round in 0..80 {
            world.start(1, &Setup::default());
            let peers = [world.insert(0, 1), world.insert(1, 0)];
            if round % 3 == 0 {
                world[1 - round % 2].connect(peers[1 - round % 2]).unwrap();
            }
            assert_passes(&mut world, round % 2, peers[round % 2], 1 - round % 2);
            assert_passes(&mut world, 1 - round % 2, peers[1 - round % 2], round % 2);
            world.settle(0);
            world[0].remove(peers[0]).unwrap();
        }
        assert!(frames.borrow().iter().any(|frame| frame.header().kind == Kind::STALE));
    }
}

/// Two nodes with frames of 8,972 bytes and no timeout.
fn jumbo_pair(seed: u64) -> (World, PeerId) {
    let mut setup = Setup::default();
    (setup.hardware.frame_size, setup.options.peer_timeout) = (8972, u64::MAX);
    setup.options.held_frames = [4096, 0][seed as usize % 2];
    let mut world = World::new(seed, &[setup; 2]);
    let (peer, _) = world.connect(0, 1);
    (world, peer)
}

#[track_caller]
fn transfer(world: &mut World, peer: PeerId, length: usize) {
    let message = Bytes::message(length as u64, length);
    world[0].send(peer, Label::Untagged, message.clone(), Token(0)).unwrap();
    assert!(world.receive(1, Filter::untagged(), length).message() == Ok(&message[..]));
    assert_eq!(world.completion(0).result, Ok(()));
}

#[test]
fn a_path_that_drops_long_frames_is_adapted_to_whenever_it_narrows() {
    for (seed, widest) in (0..30).flat_map(|seed| [4000, 1400, 600].map(|widest| (seed, widest))) {
        let (mut world, peer) = jumbo_pair(seed);
        let mut random = fastrand::Rng::with_seed(seed);
        if seed >= 10 {
            let faults = Faults { delay: 10_000, jitter: 20_000, bursts: 0.0, ..Faults::random(&mut random) };
            world.fabric().faults = Faults { loss: faults.loss / 4.0, refusal: faults.refusal / 8.0, ..faults };
        }
        let mut unharmed = random.usize(..200) * (seed as usize % 3);
        world.set_gate(move |frame| {
            unharmed = unharmed.saturating_sub(1);
            unharmed > 0 || frame.bytes.len() <= widest
        });
        let start = world.now();
        [700, 8, 4096, 1 << 20, 1300, 30_000, 1 << 20]
            .into_iter()
            .for_each(|length| transfer(&mut world, peer, length));
        assert!(seed >= 10 || world.now() - start < 2 * SECOND, "{} ns at {widest}", world.now() - start);
        assert!(seed >= 10 || world[1].statistics().malformed == 0);
    }
}

#[test]
fn a_report_has_the_round_trip_the_resends_and_a_narrow_path() {
    thread_local!(static CHANGES: RefCell<Vec<Change>> = const { RefCell::new(Vec::new()) });
    let (mut world, peer) = jumbo_pair(0);
    let link = |world: &World| world[0].peer_figures(Effort::Least).next().unwrap().link;
    world[0].set_witness(|incident| CHANGES.with_borrow_mut(|changes| changes.push(incident.change)));
    world.fabric().faults.delay = MILLISECOND;
    transfer(&mut world, peer, 4 << 20);
    let wide = link(&world);
    assert!(wide.round_trip_ns.unwrap().abs_diff(2 * MILLISECOND) < MILLISECOND / 10, "{wide:?}");
    assert_eq!((wide.frame_size, wide.fallbacks.narrow_path), (Some(8972), false));

    world.set_gate(|frame| frame.bytes.len() <= 1400);
    transfer(&mut world, peer, 1 << 20);
    let narrow = link(&world);
    assert_eq!((narrow.frame_size, narrow.fallbacks.narrow_path), (Some(1232), true));
    assert!(narrow.resends > wide.resends && narrow.resends == Some(world[0].statistics().retransmitted));
    assert_eq!(CHANGES.take(), [1452, 1232].map(Change::Narrowed));
}

#[test]
fn a_peer_is_reported_as_connecting_until_it_answers() {
    let mut world = pair();
    let address = *world[1].address();
    let peer = world[0].insert(&address).unwrap();
    let state = |world: &World| world[0].peer_figures(Effort::Least).next().unwrap().state;
    world[0].send(peer, Label::Untagged, Bytes::message(0, 8), Token(0)).unwrap();
    assert_eq!(state(&world), PeerState::Connecting);
    world.run_for(SECOND);
    assert_eq!(state(&world), PeerState::Connected);
}

#[test]
fn long_frames_come_back_when_the_path_has_widened() {
    let (mut world, peer) = jumbo_pair(0);
    world.set_gate(|frame| frame.bytes.len() <= 1400);
    (0..2).for_each(|_| transfer(&mut world, peer, 1 << 20));
    for (pause, longest) in [(SECOND, 1232), (60 * SECOND, 8972)] {
        world.run_for(pause);
        let frames = record(&world);
        (0..2).for_each(|_| transfer(&mut world, peer, 100_000));
        assert_eq!(frames.borrow().iter().map(|frame| frame.bytes.len()).max(), Some(longest));
    }
}

#[test]
fn plain_loss_does_not_shorten_frames() {
    let (mut world, peer) = jumbo_pair(0);
    world.fabric().faults.loss = 0.2;
    let frames = record(&world);
    (0..2000).for_each(|_| transfer(&mut world, peer, 4096));
    assert!(frames.borrow().iter().all(|frame| frame.header().kind != Kind::PIECE));
}

#[test]
fn a_path_that_no_frame_fits_fails_the_peer_with_a_hint() {
    let (mut world, peer) = jumbo_pair(0);
    world.set_gate(|frame| frame.bytes.len() <= 200);
    world[0].send(peer, Label::Untagged, Bytes::blank(1 << 20), Token(0)).unwrap();
    world[1].receive(Filter::untagged(), Bytes::blank(1 << 20), Token(0)).unwrap();
    assert_eq!(world.completion(0).result, Err(Failure::PeerLost(Cause::Path)));
    assert!(Cause::Path.to_string().contains("MTU") && world.completion(1).result.is_err());
}
