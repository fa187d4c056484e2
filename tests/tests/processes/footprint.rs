//! The formula for memory in docs/limits.md, term by term, against what a process really takes.

use crate::harness::pair::{Pair, Way};
use crate::harness::process::{Child, alone, descriptors, in_child, limit, memory};
use crate::harness::traffic::*;
use flitwire::{Buffer, Filter, HugePages, Rights, Route, Tag, Token};
use flitwire_core::Limits;
use nix::sys::resource::Resource;
use std::fs;
use std::os::unix::fs::MetadataExt;

const ENDPOINT: usize = 640 * KIB;
const SEGMENT: usize = 2 * MIB;
const PEERS_IN_SEGMENT: usize = 52;
const PEER: usize = 8 * KIB;
const OPERATION: usize = 512;
const REGION: usize = 128;
const UNEXPECTED_MESSAGE: usize = 512;

fn stored(bytes: usize) -> usize {
    bytes * 103 / 100
}

fn burst(bytes: usize) -> usize {
    bytes.next_multiple_of(4 * KIB).min(64 * KIB)
}

fn address_space(Limits { peers, operations, unexpected_messages, unexpected_bytes }: Limits) -> usize {
    let unexpected = unexpected_messages * UNEXPECTED_MESSAGE + stored(unexpected_bytes);
    128 * MIB + peers * 160 * KIB + operations * (OPERATION + REGION) + unexpected
}

/// Private memory, and the shared memory that this process made.
fn resident() -> usize {
    let own = descriptors().into_iter().filter(|(_, file)| file.contains("memfd:flitwire"));
    let boards = descriptors().into_iter().filter(|(_, file)| file.contains("memfd:inspect-flitwire"));
    let boards = boards.map(|(path, _)| fs::metadata(path).unwrap().blocks() as usize * 512).sum::<usize>();
    memory(&["RssAnon"]) + boards + own.map(|(path, _)| fs::metadata(path).unwrap().len() as usize).sum::<usize>()
}

/// The manual's figure has to be enough, and not three times too much.
#[track_caller]
fn assert_costs(what: &str, stated: usize, measure: fn() -> usize, body: impl FnOnce()) {
    let before = measure();
    body();
    let taken = measure() - before;
    eprintln!("{what}: {taken} bytes, and the formula gives {stated}");
    assert!((stated / 3..=stated).contains(&taken));
}

#[test]
fn operations_regions_and_unexpected_messages_cost_what_is_stated() {
    const COUNT: usize = 100_000;
    alone(|| {
        let mut pairs = [(); 5].map(|()| Pair::new(Way::own()));
        let [receives, sends, regions, short, long] = &mut pairs;
        assert_costs("receives", COUNT * OPERATION, resident, || {
            for tag in 0..COUNT as u64 {
                receives.receiver().receive(Filter::tag(Tag(tag)), Buffer::default(), Token(tag)).unwrap();
            }
            // They are hashed once a message passes them over, and once one is cancelled.
            receives.let_arrive();
            receives.receiver().cancel(Token(0));
        });
        assert_costs("accesses", COUNT * OPERATION, resident, || {
            let (peer, place) = (sends.to_receiver, sends.receiver().register([], Rights::Read).unwrap().at(0));
            (0..COUNT).for_each(|_| sends.sender().read(peer, place, Buffer::default(), Token(0)).unwrap());
        });
        assert_costs("regions", COUNT * REGION, resident, || {
            (0..COUNT).for_each(|_| _ = regions.receiver().register(Buffer::default(), Rights::Read).unwrap());
        });
        for (pair, length, bytes) in [(short, 32, 0), (long, KIB, KIB)] {
            assert_costs("unexpected messages", COUNT * (UNEXPECTED_MESSAGE + stored(bytes)), resident, || {
                (0..COUNT as u64).for_each(|tag| pair.inject(Tag(tag), &[0; KIB][..length]));
                pair.let_arrive();
                // Each mask that they are searched by has an index of its own.
                for ignored in 0..4 {
                    assert!(pair.receiver().peek(Filter::tag(Tag(u64::MAX)).ignoring(ignored)).unwrap().is_none());
                }
            });
        }
    });
}

fn peers_cost(way: Way, bytes_each: usize, descriptors_each: usize) {
    const PEERS: usize = 2 * PEERS_IN_SEGMENT;
    let segments = usize::from(way.route == Route::Local);
    in_child(|role, line| {
        limit(Resource::RLIMIT_NOFILE, u64::MAX);
        if let Ok(hub) = role.parse() {
            let mut spokes: Vec<_> =
                (0..PEERS).map(|_| way.open_with(|builder| builder.huge_pages(HugePages::Off))).collect();
            for spoke in &mut spokes {
                let peer = spoke.insert(&hub).unwrap();
                call(spoke, peer);
                exchange(spoke, peer, &[8]);
            }
            return drop(line.hear_while(|| spokes.iter_mut().for_each(flitwire::Endpoint::progress)));
        }
        let mut hub = None;
        assert_costs("an endpoint", ENDPOINT + segments * SEGMENT, resident, || hub = Some(way.open()));
        let mut hub = hub.unwrap();
        let (_spokes, before) = (Child::start(&hub.address().to_string()), descriptors().len());
        assert_costs("peers", PEERS * bytes_each + segments * SEGMENT, resident, || {
            for _ in 0..PEERS {
                let peer = await_caller(&mut hub);
                exchange(&mut hub, peer, &[8]);
            }
        });
        assert_eq!(descriptors().len() - before, PEERS * descriptors_each + segments);
    });
    Child::start("hub").finish();
}

#[test]
fn local_peers_cost_what_is_stated() {
    peers_cost(Way::shm(), PEER, 2);
}

#[test]
fn udp_peers_cost_what_is_stated() {
    // None has acknowledged the hub's answer yet.
    peers_cost(Way::udp(), PEER + burst(8), 0);
}

#[test]
fn tcp_peers_cost_what_is_stated() {
    peers_cost(Way::tcp(), PEER, 1);
}

#[test]
fn the_limits_reserve_the_address_space_that_is_stated() {
    alone(|| {
        let least = Limits { peers: 1, operations: 1, unexpected_messages: 0, unexpected_bytes: 0 };
        for limits in [
            least,
            Limits { peers: 1 << 16, ..least },
            Limits { operations: 1 << 22, ..least },
            Limits { unexpected_messages: 1 << 23, ..least },
            Limits { unexpected_bytes: 1 << 32, ..least },
            Limits::default(),
        ] {
            let builder = shm().max_peers(limits.peers).max_operations(limits.operations);
            let builder =
                builder.unexpected_messages(limits.unexpected_messages).unexpected_bytes(limits.unexpected_bytes);
            let (mut endpoint, reserved) = (None, || memory(&["VmSize"]));
            assert_costs(&format!("{limits:?}"), address_space(limits), reserved, || endpoint = builder.open().ok());
        }
    });
}
