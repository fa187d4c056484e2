//! What an endpoint says of itself: the figures for each peer, and the lists of what is waiting.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{alone, limit};
use crate::harness::traffic::*;
use crate::steps::{Region, drive, next_sent, pair_with, progress};
use flitwire::inspect::{self, Flow, Need, PacketKind, PeerFigures, PeerState, Report};
use flitwire::{Buffer, Cause, Direction, Endpoint, Filter, HugePages, Queue, ReceiveOptions, Rights, Route, Service};
use flitwire::{Tag, Token};
use nix::sys::resource::Resource;

over_each_way!(
    traffic_is_counted_exactly_at_both_ends,
    a_mismatched_tag_shows_at_both_ends,
    a_wait_for_credit_counts_once
);

fn only_peer(endpoint: &Endpoint) -> PeerFigures {
    let [peer] = endpoint.report(0).peers[..] else { panic!("there is one peer") };
    peer
}

fn counts(flow: Flow) -> (u64, u64, u64) {
    (flow.messages, flow.accesses, flow.bytes)
}

fn totals(report: &Report) -> [u64; 4] {
    let totals = report.endpoint.totals;
    [totals.transfers, totals.posted, totals.unmatched, totals.completions]
}

fn traffic_is_counted_exactly_at_both_ends(way: Way) {
    let mut pair = Pair::new(way.clone());
    assert_eq!(only_peer(pair.sender()).state, PeerState::Unused);
    // Enough for credit to be granted many times, and with receives both early and late.
    let lengths = [&EACH_PROTOCOL[..], &EACH_PROTOCOL, &[32, 33], &[8; 300]].concat();
    for (seed, &length) in (0..).zip(&lengths) {
        pair.send(Tag(0), length, seed);
        (0..seed % 2 * 20).for_each(|_| pair.poll());
        pair.receive(Filter::any_tag(), length, seed);
        pair.received(seed);
    }
    pair.finish(lengths.len());
    pair.receive(Filter::any_tag(), 700, 0);
    pair.inject(Tag(0), &[0; 700]);
    pair.received(0);
    let (peer, place) = (pair.to_receiver, Region::Registered.open(&mut pair, &[0; 5000], Rights::ReadWrite).at(0));
    pair.sender().write(peer, place, Buffer::zeroed(5000), Token(0)).unwrap();
    next_sent(&mut pair);
    pair.sender().read(peer, place, Buffer::zeroed(10), Token(0)).unwrap();
    next_sent(&mut pair);

    let bytes = lengths.iter().filter(|&&length| length > 32).sum::<usize>() as u64 + 700 + 5000;
    let (forth, back) = ((lengths.len() as u64 + 1, 2, bytes), (0, 0, 10));
    let (sender, receiver) = (only_peer(pair.sender()), only_peer(pair.receiver()));
    if way.route == Route::Own {
        return assert_eq!([sender.sent, sender.received].map(counts), [(forth.0, 2, bytes + 10); 2]);
    }
    assert_eq!(
        [sender.sent, receiver.received, sender.received, receiver.sent].map(counts),
        [forth, forth, back, back]
    );
    assert_eq!((sender.state, sender.name), (PeerState::Connected, pair.receiver().report(0).endpoint.name));
    assert_eq!(sender.link.pid, (way.route == Route::Local).then(std::process::id));

    // They outlast the connection.
    pair.endpoints.pop();
    pair.sender().receive(Filter::any_tag().from(peer), [], Token(0)).unwrap();
    drive(&mut pair, |pair| pair.sender().peer_status(peer).is_err());
    let lost = only_peer(pair.sender());
    assert!(matches!(lost.state, PeerState::Lost(Cause::Left | Cause::Gone | Cause::Silent)));
    assert_eq!([lost.sent, lost.received].map(counts), [forth, back]);
}

fn a_mismatched_tag_shows_at_both_ends(way: Way) {
    let mut pair = Pair::new(way.clone());
    let from = pair.to_sender;
    pair.let_arrive();
    pair.receive(Filter::tag(Tag(0x70)).ignoring(0xf).from(from), 64, 1);
    pair.inject(Tag(8), &[0; 100]);
    drive(&mut pair, |pair| pair.receiver().report(0).endpoint.totals.unmatched == 1);
    pair.send(Tag(9), MIB, 2);
    drive(&mut pair, |pair| pair.receiver().report(0).endpoint.totals.unmatched == 2);
    pair.receive(Filter::untagged(), 5, 3);

    let (sender, receiver) = (pair.sender().report(10), pair.receiver().report(10));
    let [send] = sender.transfers[..] else { panic!("{sender:?}") };
    assert_eq!((send.operation, send.tag, send.length, send.token), (Direction::Send, Some(9), MIB as u64, 2));
    assert_eq!((send.peer, send.waits_for), (pair.to_receiver.number(), Need::Match));
    let posted = receiver.posted.iter().map(|at| (at.peer, at.tag, at.ignored, at.length, at.token));
    assert_eq!(Vec::from_iter(posted), [(Some(from.number()), Some(0x70), 0xf, 64, 1), (None, None, 0, 5, 3)]);
    let unmatched = receiver.unmatched.iter().map(|at| (at.tag, at.length, at.at_sender));
    assert_eq!(Vec::from_iter(unmatched), [(Some(8), 100, false), (Some(9), MIB as u64, true)]);
    assert_eq!(totals(&receiver), [(way.route == Route::Own).into(), 2, 2, 0]);
    assert_eq!((receiver.peers[0].unexpected_messages, receiver.peers[0].unexpected_bytes), (2, 100));

    if way.route != Route::Own {
        for (report, way) in [(sender, inspect::Way::Sent), (receiver, inspect::Way::Received)] {
            let tagged = report.packets.iter().filter(|packet| packet.way == way && packet.tag.is_some());
            let tagged = Vec::from_iter(tagged.map(|packet| (packet.kind, packet.tag, packet.length)));
            assert_eq!(tagged, [(PacketKind::Message, Some(8), Some(100)), (PacketKind::Offer, Some(9), None)]);
        }
    }
}

fn a_wait_for_credit_counts_once(way: Way) {
    let mut pair = Pair::new(way.limited());
    (0..64).for_each(|_| pair.inject(Tag(0), &[]));
    assert_eq!(only_peer(pair.sender()).credit_stalls, 0);
    for _ in 0..10 {
        assert!(!pair.try_inject(Tag(0), &[]));
        progress(&mut pair);
    }
    pair.send(Tag(1), 8, 0);
    let report = pair.sender().report(1);
    assert_eq!((report.peers[0].credit_stalls, report.transfers[0].waits_for), (1, Need::Credit));

    (0..64).for_each(|token| pair.receive(Filter::tag(Tag(0)), 0, token));
    drive(&mut pair, |pair| pair.sender().report(0).endpoint.totals.transfers == 0);
    // The link may refuse some first, which is no wait for credit.
    drive(&mut pair, |pair| !pair.try_inject(Tag(0), &[]) && only_peer(pair.sender()).credit_stalls == 2);
}

#[test]
fn datagrams_are_counted() {
    let mut pair = pair_with(Way::shm(), |builder| builder.service(Service::Datagrams));
    pair.inject(Tag(1), &[0; 100]);
    pair.send(Tag(2), 8, 0);
    drive(&mut pair, |pair| only_peer(pair.receiver()).unexpected_messages == 2);
    let (sender, receiver) = (only_peer(pair.sender()), only_peer(pair.receiver()));
    assert_eq!((counts(sender.sent), counts(receiver.received)), ((2, 0, 100), (2, 0, 100)));
    assert_eq!(receiver.unexpected_bytes, 108);
}

#[test]
fn completions_count_wherever_they_wait() {
    let mut pair = Pair::new(Way::own());
    let options = ReceiveOptions::default().many(8);
    pair.receiver().receive_with(Filter::tag(Tag(1)), Buffer::zeroed(64), Token(0), options).unwrap();
    pair.let_arrive();
    (0..3).for_each(|seed| pair.send(Tag(1), 8, seed));
    drive(&mut pair, |pair| totals(&pair.sender().report(0)) == [0, 1, 0, 6]);
    // This sets the sends' aside.
    pair.receiver().poll_queue(Queue::Receive, drop);
    assert_eq!(totals(&pair.sender().report(0)), [0, 1, 0, 3]);
    pair.receiver().cancel(Token(0));
    assert_eq!(totals(&pair.sender().report(0)), [0, 0, 0, 4]);
    pair.poll();
    assert_eq!(totals(&pair.sender().report(0)), [0; 4]);
}

#[test]
fn a_ring_that_was_another_peers_shows_none_of_its_records() {
    let mut hub = shm().open().unwrap();
    for count in [20, 1] {
        let mut spoke = shm().open().unwrap();
        let peer = hub.insert(&spoke.address()).unwrap();
        (0..count).for_each(|tag| hub.inject(peer, Tag(tag), &[]).unwrap());
        let tags = hub.report(1).packets.into_iter().map(|packet| packet.tag.unwrap());
        assert_eq!(Vec::from_iter(tags), Vec::from_iter(count.saturating_sub(8)..count));
        assert_eq!(only_peer(&hub).state, PeerState::Connecting);
        spoke.progress();
        drop(spoke);
        hub.remove(peer).unwrap();
        for_ticks(3, || hub.progress());
    }
}

#[test]
fn a_local_peer_has_its_page_size_and_says_what_it_does_without() {
    let mut sender = shm().huge_pages(HugePages::Off).open().unwrap();
    let mut receiver = Way::shm_without_cross_memory().open();
    let peer = sender.insert(&receiver.address()).unwrap();
    pass(&mut sender, peer, &mut receiver, MIB);
    let [to_receiver, to_sender] = [&sender, &receiver].map(|endpoint| only_peer(endpoint).link);
    assert_eq!(to_receiver.page_size, sender.ring_pages().map(|pages| pages.size() as u64));
    // What was switched off is no fallback.
    assert!(to_receiver.fallbacks.no_cross_memory && !to_sender.fallbacks.no_cross_memory);
    assert!(!to_receiver.fallbacks.base_pages);
}

#[test]
fn another_process_is_told_of_more_peers_than_a_summary_holds() {
    alone(|| {
        let mut hub = udp().open().unwrap();
        let far = udp().open().unwrap().address();
        (0..2000).for_each(|context| _ = hub.insert(&flitwire::Address { context, ..far }).unwrap());
        // Its summary is from when it had none, so the first answer finds too little room.
        let watcher = std::thread::spawn(|| inspect::look(std::process::id(), 1, PATIENCE).unwrap());
        for_ticks(10, || {});
        until(|| {
            hub.progress();
            watcher.is_finished()
        });
        assert_eq!(watcher.join().unwrap()[0].report.peers, hub.report(0).peers);
        for_ticks(200, || hub.progress());
        let summary = inspect::last_known(std::process::id()).unwrap().remove(0).report;
        assert_eq!((summary.peers.len(), summary.endpoint.peer_count), (32, 2000));
    });
}

#[test]
fn a_summary_does_not_search_a_table_that_peers_have_left() {
    alone(|| {
        let (mut hub, far) = (udp().open().unwrap(), udp().open().unwrap().address());
        let peers = Vec::from_iter((0..2000).map(|context| hub.insert(&flitwire::Address { context, ..far }).unwrap()));
        peers[1..1999].iter().for_each(|&peer| hub.remove(peer).unwrap());
        for_ticks(200, || hub.progress());
        let summary = inspect::last_known(std::process::id()).unwrap().remove(0).report;
        assert_eq!((summary.peers.len(), summary.endpoint.peer_count, hub.report(0).peers.len()), (1, 2, 2));
    });
}

#[test]
fn an_endpoint_that_may_make_no_file_works_unseen() {
    alone(|| {
        let builder = udp().huge_pages(HugePages::Off);
        limit(Resource::RLIMIT_FSIZE, 4096);
        let mut pair = Pair::new(Way { builder, ..Way::udp() });
        pair.let_arrive();
        assert_eq!(only_peer(pair.sender()).sent.messages, 1);
        assert!(inspect::last_known(std::process::id()).unwrap().is_empty());
    });
}
