//! A peer that breaks the record protocol is failed, and touches nothing that belongs to another.

use fastrand::Rng;
use flitwire_core::link::Slot;
use flitwire_core::{Cause, Engine, Error, Failure, Filter, Limits, PeerId, Rights, Tag, Token};
use flitwire_pkt::record::{Extent, Head, Kind, Offer};
use flitwire_pkt::{Address, Instance, Secret};
use flitwire_tests::simulator::{Bytes, Hosted, Script, locator};
use zerocopy::IntoBytes;

const ROGUE: Slot = Slot(0);
const HONEST: Slot = Slot(1);
const LONG: usize = 2000;
/// Of the engine's one region.
const KEY: u64 = 0;

type Record = (Head, Vec<u8>);

fn record(kind: Kind, argument: u32, word: u64, body: &[u8]) -> Record {
    (Head::new(kind, argument, word).tagged(), body.to_vec())
}

fn offer(tag: u64, length: u64) -> Record {
    record(Kind::OFFER, 0, tag, Offer { length: length.into(), ..Offer::default() }.as_bytes())
}

/// A read with verb 1, a write with 2, and with 3 a minimum of bytes.
fn access(verb: u32, length: u64, inline: &[u8]) -> Record {
    record(Kind::ACCESS, verb, KEY, &[Extent { offset: 0.into(), length: length.into() }.as_bytes(), inline].concat())
}

/// An engine with two peers. Tickets 0 and 1 are its offers to them, and 2 and 3 its accepted receives from them.
struct Bench {
    script: Script,
    engine: Hosted<Engine<'static, Script, Script, Bytes>>,
    peers: [PeerId; 2],
}

impl Bench {
    fn new() -> Self {
        let (secret, locator) = (Secret([0; 16]), Some(locator(0)));
        let address = |number| Address { instance: Instance(number), context: 0, secret, host: None, locator };
        let script = Script::default();
        let limits = Limits { peers: 2, operations: 64, unexpected_messages: 0, unexpected_bytes: 0 };
        let mut engine = script.engine(&limits, &address(0));
        let peers = [1, 2].map(|number| engine.insert(&address(number)).unwrap());
        for (peer, token) in peers.into_iter().zip(0..) {
            engine.send(peer, Tag(0).into(), Bytes::blank(LONG), Token(token)).unwrap();
        }
        for (peer, token) in peers.into_iter().zip(2..) {
            engine.receive(Filter::any_tag().from(peer), Bytes::blank(LONG), Token(token)).unwrap();
        }
        assert_eq!(engine.register(Bytes::blank(LONG), Rights::ReadWrite, 0).unwrap().0, KEY);
        let mut bench = Self { script, engine, peers };
        [ROGUE, HONEST].into_iter().for_each(|slot| bench.hear(slot, [offer(0, LONG as u64)]));
        bench
    }

    fn hear(&mut self, from: Slot, records: impl IntoIterator<Item = Record>) {
        self.script.incoming.borrow_mut().extend(records.into_iter().map(|(head, body)| (from, head, body)));
        self.engine.poll();
    }

    fn assert_honest_peer_is_served(&mut self) {
        let message = Bytes::message(1, LONG);
        self.hear(HONEST, [record(Kind::DONE, 1, 0, &[]), record(Kind::DATA, 3, 0, &message)]);
        let [sent, received] = [(); 2].map(|()| self.engine.next_completion().unwrap());
        assert_eq!((sent.token, sent.result), (Token(1), Ok(())));
        assert_eq!((received.token, received.message()), (Token(3), Ok(&message[..])));
    }
}

#[test]
fn each_breach_is_counted_and_fails_that_peer_alone() {
    let start = || record(Kind::MESSAGE, 100, 0, &[0; 50]);
    let breaches = [
        ("an unknown kind", vec![record(Kind(99), 0, 0, &[])]),
        ("more of nothing", vec![record(Kind::MORE, 0, 0, &[1])]),
        ("a body past its length", vec![record(Kind::MESSAGE, 1, 0, &[0; 2])]),
        ("a short message in parts", vec![record(Kind::MESSAGE, 8, 0, &[0; 4])]),
        ("too much more", vec![start(), record(Kind::MORE, 0, 0, &[0; 51])]),
        ("a message inside a message", vec![start(), start()]),
        ("bytes past the credit", vec![record(Kind::MESSAGE, u32::MAX, 0, &[0; 50])]),
        ("messages past the credit", vec![record(Kind::MESSAGE, 0, 0, &[]); 65]),
        ("an offer with no body", vec![record(Kind::OFFER, 0, 0, &[])]),
        ("done with another's offer", vec![record(Kind::DONE, 1, 0, &[])]),
        ("done with a receive", vec![record(Kind::DONE, 2, 0, &[])]),
        ("accepting another's offer", vec![record(Kind::ACCEPT, 1, 1, &[0; 4])]),
        ("accepting too much", vec![record(Kind::ACCEPT, 0, LONG as u64 + 1, &[0; 4])]),
        ("data for another's receive", vec![record(Kind::DATA, 3, 0, &[0])]),
        ("data for no operation", vec![record(Kind::DATA, u32::MAX, 0, &[0])]),
        ("data at the wrong offset", vec![record(Kind::DATA, 2, 1, &[0])]),
        ("too much data", vec![record(Kind::DATA, 2, 0, &[0; LONG + 1])]),
        ("a receipt for nothing", vec![record(Kind::RECEIPT, 1, 0, &[])]),
        ("an answer to nothing", vec![record(Kind::ANSWER, 0, 0, &[])]),
        ("bytes fetched for nothing", vec![record(Kind::FETCHED, 0, 0, &[0])]),
        ("bytes put for nothing", vec![record(Kind::PUT, 0, 0, &[0])]),
        ("an unknown verb", vec![access(9, 1, &[])]),
        ("a short write with no bytes", vec![access(2, 8, &[])]),
        ("too much put", vec![access(2, 100, &[]), record(Kind::PUT, 0, 0, &[0; 101])]),
        ("a request inside a request", vec![access(2, 100, &[]), record(Kind::PUT, 0, 0, &[0]), access(1, 1, &[])]),
        ("an unknown part of a page list", vec![access(1 | 4 << 8, 1, &[])]),
        ("a datagram too short for its data", vec![(Head::new(Kind::DATAGRAM, 0, 0).with_data_if(true), vec![0; 7])]),
        ("an atomic past the limit", vec![access(3, u64::MAX, &[])]),
        ("two long atomics at once", vec![access(3, 30, &[]), record(Kind::PUT, 0, 0, &[0; 30]), access(3, 30, &[])]),
        ("requests past the window", vec![access(1, 1, &[]); 65]),
        ("credit past counting", vec![record(Kind::CREDIT, 0, u64::MAX, &[])]),
    ];
    for (breach, records) in breaches {
        let mut bench = Bench::new();
        bench.hear(ROGUE, records);
        assert_eq!(bench.engine.peer_status(bench.peers[0]), Err(Error::PeerLost(Cause::Protocol)), "{breach}");
        assert_eq!(bench.engine.statistics().malformed, 1, "{breach}");
        for token in [0, 2] {
            let ended = bench.engine.next_completion().unwrap();
            assert_eq!((ended.token, ended.result), (Token(token), Err(Failure::PeerLost(Cause::Protocol))));
            assert_eq!(ended.buffer, Bytes::blank(LONG), "{breach}");
        }
        bench.assert_honest_peer_is_served();
    }
}

/// Mostly plausible, so that a run gets some way into the protocol before it is stopped.
fn arbitrary_record(random: &mut Rng) -> Record {
    let mut number = || [0, 0, 1, 2, 4, 5, 32, 100, 300, LONG as u64, 1 << 32, u64::MAX][random.usize(..12)];
    let (argument, word, body) = (number() as u32, number(), vec![1; number().min(500) as usize]);
    match random.u8(..15) {
        0..3 => record(Kind::MESSAGE, body.len() as u32, word, &body),
        3..6 => offer(argument.into(), word),
        6 => record(Kind::ACCEPT, 0, word, &[0; 4]),
        7 => record(Kind::DATA, 2, 0, &body),
        8..10 => access(random.u32(1..4), word, &body[..body.len().min(if word <= 24 { 24 } else { 0 })]),
        _ => record(Kind(random.u8(..18)), argument, word, &body),
    }
}

#[test]
fn arbitrary_records_leave_one_completion_for_each_operation() {
    for seed in 0..30_000 {
        let (mut bench, mut random) = (Bench::new(), Rng::with_seed(seed));
        let (rogue, mut pending) = (bench.peers[0], vec![Token(0), Token(2)]);
        for token in (4..random.u64(4..30)).map(Token) {
            let (filter, buffer) = (Filter::any_tag().from(rogue), Bytes::blank(random.usize(..400)));
            pending.extend((random.bool() && bench.engine.receive(filter, buffer, token).is_ok()).then_some(token));
            bench.hear(ROGUE, (0..random.u8(..3)).map(|_| arbitrary_record(&mut random)));
        }
        bench.engine.remove(rogue).unwrap();
        let mut ended: Vec<_> = std::iter::from_fn(|| bench.engine.next_completion()).map(|done| done.token).collect();
        ended.sort();
        assert_eq!(ended, pending, "seed {seed}");
        bench.assert_honest_peer_is_served();
    }
}
