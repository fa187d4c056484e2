//! A peer that breaks the record protocol is failed, and touches nothing that belongs to another.

use fastrand::Rng;
use flitwire_core::link::Slot;
use flitwire_core::{
    Atomic, Body, Cause, Claim, Direction, Element, Engine, Error, Failure, Filter, InjectOptions, Level,
};
use flitwire_core::{
    Limits, Page, Paging, PeerId, ReceiveOptions, RemoteKey, Rights, SendOptions, Service, Tag, Token,
};
use flitwire_core::{Scope, Update, Verb};
use flitwire_pkt::record::{Extent, Head, Kind, Offer};
use flitwire_pkt::{Address, Instance, Medium, Secret};
use flitwire_tests::simulator::{Bytes, Hosted, Script, locator};
use zerocopy::IntoBytes;

const ROGUE: Slot = Slot(0);
const HONEST: Slot = Slot(1);
const LONG: usize = 2000;
/// Of the engine's one region.
const KEY: u64 = 0;
/// Added to a verb, for the first and the last request of a page list.
const CHECK: u32 = 1 << 8;
const SUMMARY: u32 = 3 << 8;

type Record = (Head, Vec<u8>);
type Scripted = Engine<'static, Script, Script, Bytes>;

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
    engine: Hosted<Scripted>,
    peers: [PeerId; 2],
}

impl Bench {
    fn new() -> Self {
        let (secret, locator) = (Secret([0; 16]), Some(locator(0)));
        let address = |number| Address {
            instance: Instance(number),
            context: 0,
            medium: Medium::Udp,
            secret,
            host: None,
            locator,
        };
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
        ("an unknown part of a page list", vec![access(1 | 5 << 8, 1, &[])]),
        ("a datagram too short for its data", vec![(Head::new(Kind::DATAGRAM, 0, 0).with_data_if(true), vec![0; 7])]),
        ("an unknown update", vec![access(3 | 99 << 8, 1, &[0])]),
        ("an unknown element", vec![access(3 | 99 << 16, 1, &[0])]),
        ("half an element", vec![access(3 | (Element::U16 as u32) << 16, 1, &[0])]),
        ("a request with no extent", vec![record(Kind::ACCESS, 1, KEY, &[0; 15])]),
        ("bytes with a page list's check", vec![access(2 | CHECK, 8, &[0; 8])]),
        ("bytes put for a page list's summary", vec![access(2 | SUMMARY, 100, &[]), record(Kind::PUT, 0, 0, &[0])]),
        ("more of a datagram", vec![record(Kind::DATAGRAM, 100, 0, &[0; 50]), record(Kind::MORE, 0, 0, &[0; 50])]),
        ("a note inside a message", vec![start(), record(Kind::NOTE, 0, 0, &[])]),
        ("a loan, which only shared memory has", vec![record(Kind::LENT, 0, KEY, &[])]),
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

fn list_of(pages: impl Iterator<Item = Page>) -> Bytes {
    Bytes(pages.flat_map(Page::to_bytes).collect())
}

#[test]
fn each_bad_answer_fails_the_access_and_writes_nothing_outside_it() {
    const PAGE: usize = 100;
    let answer = |outcome, length| record(Kind::ANSWER, outcome, 0, &vec![0; length]);
    let fetched = |length| record(Kind::FETCHED, 0, 0, &vec![0; length]);
    let (whole, pages) = (None, Some(Paging { local: RemoteKey(KEY), remote: RemoteKey(7), page_size: PAGE }));
    let sum = Atomic::new(Update::Sum, Element::U8);
    let breaches = [
        ("an unknown outcome", Verb::Write, whole, vec![answer(4, 0)]),
        ("bytes for a write", Verb::Write, whole, vec![answer(0, 1)]),
        ("bytes for an atomic that fetches none", Verb::Atomic(sum), whole, vec![fetched(1)]),
        ("too few bytes for one that does", Verb::Atomic(sum.fetching()), whole, vec![answer(0, 15)]),
        ("too many bytes", Verb::Read, whole, vec![fetched(10), answer(0, 7)]),
        ("too much more", Verb::Read, whole, vec![fetched(10), record(Kind::MORE, 0, 0, &[0; 7])]),
        ("a receipt for an access", Verb::Write, whole, vec![record(Kind::RECEIPT, 1, 0, &[])]),
        ("done with an access", Verb::Read, whole, vec![record(Kind::DONE, 4, 0, &[])]),
        ("data for an access", Verb::Read, whole, vec![record(Kind::DATA, 4, 0, &[0])]),
        ("bytes for a list's check", Verb::Read, pages, vec![answer(0, 1)]),
        ("too much of a page", Verb::Read, pages, vec![answer(0, 0), fetched(PAGE + 1)]),
        ("too little of a page", Verb::Read, pages, vec![answer(0, 0), answer(0, 1)]),
        ("bytes for a list's summary", Verb::Read, pages, vec![answer(0, 0), fetched(PAGE), answer(0, 0), fetched(1)]),
        ("bytes for a page that is written", Verb::Write, pages, vec![answer(0, 0), fetched(1)]),
    ];
    for (breach, verb, paging, records) in breaches {
        let mut bench = Bench::new();
        let scope = paging.map_or(RemoteKey(7).at(0).into(), Scope::Pages);
        let buffer = list_of([Page::new(0, 0)].into_iter());
        bench.engine.access(bench.peers[0], verb, scope, buffer, Token(4)).unwrap();
        bench.hear(ROGUE, records);
        for token in [0, 2, 4] {
            let ended = bench.engine.next_completion().expect(breach);
            assert_eq!(
                (ended.token, ended.result),
                (Token(token), Err(Failure::PeerLost(Cause::Protocol))),
                "{breach}"
            );
        }
        let region = bench.engine.deregister(RemoteKey(KEY)).expect(breach);
        assert_eq!(region[PAGE..], *Bytes::blank(LONG - PAGE), "{breach}");
        bench.assert_honest_peer_is_served();
    }
}

/// Mostly plausible, so that a run gets some way into the protocol before it is stopped.
fn arbitrary_record(random: &mut Rng) -> Record {
    let mut number = || [0, 0, 1, 2, 4, 5, 32, 100, 300, LONG as u64, 1 << 32, u64::MAX][random.usize(..12)];
    let (argument, word, body) = (number() as u32, number(), vec![1; number().min(500) as usize]);
    match random.u8(..17) {
        0..3 => record(Kind::MESSAGE, body.len() as u32, word, &body),
        3..6 => offer(argument.into(), word),
        6 => record(Kind::ACCEPT, 0, word, &[0; 4]),
        7 => record(Kind::DATA, 2, 0, &body),
        8..10 => access(random.u32(1..4), word, &body[..body.len().min(if word <= 24 { 24 } else { 0 })]),
        10 => access(random.u32(1..3) | random.u32(..4) << 8, word, &[]),
        11 => record(Kind::DATAGRAM, argument, word, &body),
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

/// Does one thing of any kind with `peer`, and gives whether that started an operation with this token.
fn act(engine: &mut Scripted, peer: PeerId, claims: &mut Vec<Claim>, token: Token, random: &mut Rng) -> bool {
    let length = [0, 8, 24, 40, 48, 400, 1600][random.usize(..7)];
    let (buffer, filter, key) = (Bytes::blank(length), Filter::any_tag().from(peer), RemoteKey(KEY));
    let (verb, place) = ([Verb::Read, Verb::Write][random.usize(..2)], key.at(random.u64(..500)));
    let options = SendOptions::default().level([Level::Reusable, Level::Received, Level::Placed][random.usize(..3)]);
    let options = if random.bool() && verb == Verb::Write { options.data(random.u64(..3)) } else { options };
    match random.u8(..14) {
        0..3 => return engine.send_with(peer, Tag(0).into(), buffer, token, options).is_ok(),
        3 => return engine.receive(filter, buffer, token).is_ok(),
        4 => {
            return engine.receive_with(filter, Bytes::blank(LONG), token, ReceiveOptions::default().many(400)).is_ok();
        }
        5 => return engine.access_with(peer, verb, place.into(), buffer, token, options).is_ok(),
        6 => {
            let atomic = Atomic::new(random.choice(Update::ALL).unwrap(), random.choice(Element::ALL).unwrap());
            return engine.access(peer, Verb::Atomic(atomic), place, buffer, token).is_ok();
        }
        7 => {
            let list = list_of((0..random.u64(..4)).map(|number| Page::new(number * 100, random.u64(..500))));
            let paging = Paging { local: key, remote: key, page_size: length };
            return engine.access_with(peer, verb, paging.into(), list, token, options).is_ok();
        }
        8 => return claims.pop().is_some_and(|claim| engine.receive_claimed(claim, buffer, token).is_ok()),
        9 => claims.extend(engine.claim(filter).ok().flatten()),
        10 => {
            _ = engine.consume(filter, |_, body| {
                if let Body::Claimed(claim) = body {
                    claims.push(claim)
                }
            })
        }
        11 => _ = claims.pop().map(|claim| engine.discard(claim)),
        12 => _ = engine.inject_with(peer, Tag(0).into(), &buffer, InjectOptions::default().data(token.0)),
        _ => _ = engine.cancel(Token(random.u64(4..=token.0))),
    }
    false
}

/// What a record becomes with one thing wrong: none, two, or another.
fn damage((head, mut body): Record, random: &mut Rng) -> Vec<Record> {
    let mut words = head.to_words(0);
    match random.u8(..7) {
        0 => return Vec::new(),
        1 => return vec![(head, body); 2],
        2 => words[0] = words[0] & !0xff | random.u64(..18),
        3 => words[0] ^= 1 << [random.u8(8..11), random.u8(32..44), random.u8(32..64)][random.usize(..3)],
        4 => words[1] ^= 1 << random.u8(..64),
        5 if !body.is_empty() => *random.choice(body.iter_mut().take(16)).unwrap() ^= 1 << random.u8(..8),
        _ => body.resize(random.usize(..body.len() + 9), 0),
    }
    vec![(Head::from_words(words), body)]
}

/// Arbitrary records seldom get far. Those of a real engine reach every state, and then one is wrong.
#[test]
fn damage_to_a_real_conversation_leaves_one_completion_for_each_operation() {
    let mut failed = 0;
    for seed in 0..10_000 {
        let (mut benches, mut random) = ([Bench::new(), Bench::new()], Rng::with_seed(seed));
        if random.u8(..4) == 0 {
            benches[0].engine.configure(Service::Datagrams, SendOptions::default());
        }
        benches.iter().for_each(|bench| bench.script.written.borrow_mut().clear());
        let (mut claims, mut pending) = ([Vec::new(), Vec::new()], [(); 2].map(|()| vec![Token(0), Token(2)]));
        for token in (4..60).map(Token) {
            let side = random.usize(..2);
            let Bench { engine, peers, script } = &mut benches[side];
            pending[side].extend(act(engine, peers[0], &mut claims[side], token, &mut random).then_some(token));
            if random.bool() {
                engine.poll();
            }
            let written = script.written.take().into_iter().map(|(_, head, body)| (head, body));
            let heard = written.flat_map(|it| if random.u8(..25) == 0 { damage(it, &mut random) } else { vec![it] });
            benches[1 - side].script.incoming.borrow_mut().extend(heard.map(|(head, body)| (ROGUE, head, body)));
        }
        for (mut bench, pending) in benches.into_iter().zip(pending) {
            bench.engine.poll();
            failed += bench.engine.statistics().malformed;
            bench.engine.remove(bench.peers[0]).unwrap();
            let ended = std::iter::from_fn(|| bench.engine.next_completion());
            let ended = ended.filter(|done| !done.has_more && done.direction != Direction::RemoteWrite);
            let mut ended: Vec<_> = ended.map(|done| done.token).collect();
            ended.sort();
            assert_eq!(ended, pending, "seed {seed}");
            bench.engine.deregister(RemoteKey(KEY)).expect("no page list is left");
            bench.assert_honest_peer_is_served();
        }
    }
    assert!(failed > 1000, "the damage was too light to show anything");
}
