//! Two endpoints at work while all the memory that they share is scribbled on. Payloads may come out wrong and the
//! connection may end, but nothing crashes, hangs, ends twice or is written out of bounds.
//!
//! `SCRIBBLE_SEEDS=7..8` chooses the runs.
#![allow(unsafe_code)]

use crate::harness::process::{alone, descriptors};
use crate::harness::traffic::*;
use fastrand::Rng;
use flitwire::{Atomic, Buffer, Completion, Element, Endpoint, Filter, Level, PeerId, RemoteKey, Request};
use flitwire::{Rights, SendOptions, Tag, Token, Update, Verb};
use flitwire_core::Buffer as _;
use flitwire_core::ring::{RING_SIZE, SLOTS};
use flitwire_hugepages::MappedRegion;
use flitwire_pkt::record::Kind;
use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{env, slice, thread};

const LENGTHS: [usize; 10] = [0, 8, 8, 8, 40, 100, 4 * KIB, 20 * KIB, 64 * KIB, 300 * KIB];
const REGION: usize = 64 * KIB;
const GUARD: [u8; 64] = [0x5a; 64];
/// The layout in docs/protocol.md, in words: `closed` with `parked`, `wants_room`, `consumed`, `claim`, `beacon`; and the slots.
const CONTROLS: [usize; 5] = [0, 1, 16, 32, 48];
const FIRST_SLOT: usize = 64;
const SEGMENT: usize = 2 * MIB;
const AREAS: usize = 768 * KIB;

/// Mappings of its own of every segment, doorbell and mapped region in the process.
struct Scribbler {
    regions: Vec<MappedRegion>,
    /// For each that is a segment, the word at which its ring in use starts.
    rings: Vec<Option<usize>>,
    random: Rng,
}

impl Scribbler {
    fn new(random: Rng) -> Self {
        let files = descriptors().into_iter().filter(|(_, file)| file.contains("memfd:flitwire"));
        let open = |(path, _)| MappedRegion::open(File::options().read(true).write(true).open(path).unwrap().into());
        let regions: Vec<_> = files.map(open).collect::<Result<_, _>>().unwrap();
        let rings = regions.iter().map(|region| (region.len() == SEGMENT).then(|| ring_in(words_of(region)))).collect();
        Self { regions, rings, random }
    }

    /// In the order that their endpoints were opened.
    fn rings(&self) -> impl Iterator<Item = &[AtomicU64]> {
        self.regions.iter().zip(&self.rings).filter_map(|(region, &ring)| Some(&words_of(region)[ring?..]))
    }

    fn scribble(&mut self) {
        let Self { regions, rings, random } = self;
        let chosen = random.usize(..regions.len());
        let words = words_of(&regions[chosen]);
        let index = match rings[chosen] {
            Some(ring) => place_in_segment(words, ring, random),
            // A doorbell is the first word, and a gate and a length are the first two of the last 128 bytes.
            None => [0, words.len() - 16, words.len() - 15][random.usize(..3)],
        };
        let (old, shift) = (words[index].load(Relaxed), 8 * random.u32(..8));
        let new = match random.u8(..8) {
            0 => random.u64(..),
            1 => [0, u64::MAX][random.usize(..2)],
            2 => old.wrapping_add(1 << shift),
            3 => old.wrapping_sub(1 << shift),
            4 => old ^ u64::from(random.u8(..)) << shift,
            5 => old & !(0xff << shift) | u64::from(random.u8(..20)) << shift,
            6 => words[index.saturating_sub(8)].load(Relaxed),
            _ => old ^ 1 << random.u32(..64),
        };
        words[index].store(new, Relaxed);
    }
}

fn words_of(region: &MappedRegion) -> &[AtomicU64] {
    // SAFETY: the mapping is aligned and lasts as long as it is borrowed, and any bits are valid for an atomic.
    unsafe { slice::from_raw_parts(region.as_ptr().as_ptr().cast(), region.len() / 8) }
}

/// A ring's count of what has been consumed does not start at zero.
fn ring_in(segment: &[AtomicU64]) -> usize {
    let mut rings = (AREAS..=SEGMENT - RING_SIZE).step_by(RING_SIZE).map(|offset| offset / 8);
    rings.find(|ring| segment[ring + CONTROLS[2]].load(Relaxed) != 0).expect("the endpoint has a peer")
}

/// Mostly a word of one of the newest records, which may not have been read yet, or of its body.
fn place_in_segment(words: &[AtomicU64], ring: usize, random: &mut Rng) -> usize {
    let slot = |index: usize| ring + FIRST_SLOT + index % SLOTS * 8;
    let stamp = |index: usize| words[slot(index)].load(Relaxed);
    let newest =
        (0..SLOTS).find(|&index| stamp(index + 1) as u32 != (stamp(index) as u32).wrapping_add(1)).unwrap_or(0);
    let record = newest + SLOTS - random.usize(..3).saturating_sub(1) * random.usize(..6);
    match random.u8(..16) {
        0..3 => ring + CONTROLS[random.usize(..CONTROLS.len())],
        3..6 => ((stamp(record) >> 32) as usize / 8 + random.usize(..16)) % words.len(),
        6 => ring + random.usize(..RING_SIZE / 8),
        _ => slot(record) + random.usize(..8),
    }
}

/// Cuts a buffer of `length` bytes from between two guards.
fn guarded(mut whole: Buffer, length: usize) -> (Buffer, [Buffer; 2]) {
    whole.fill(GUARD[0]);
    let before = whole.split_front(GUARD.len()).unwrap();
    (whole.split_front(length).unwrap(), [before, whole])
}

struct Side {
    endpoint: Endpoint,
    peer: PeerId,
    keys: [RemoteKey; 2],
    region_guards: [Buffer; 2],
    /// The guards of each operation that has not ended.
    pending: HashMap<Token, [Buffer; 2]>,
    /// Buffers that have come back, filled with the guards' byte.
    returned: Vec<Buffer>,
}

impl Side {
    fn new(mut endpoint: Endpoint, peer: PeerId) -> Self {
        let (region, region_guards) = guarded(Buffer::zeroed(REGION + 2 * GUARD.len()), REGION);
        let registered = endpoint.register(region, Rights::ReadWrite).unwrap();
        let keys = [registered, endpoint.alloc_region(REGION, Rights::ReadWrite).unwrap()];
        Self { endpoint, peer, keys, region_guards, pending: HashMap::new(), returned: Vec::new() }
    }

    fn start(&mut self, token: Token, keys: [RemoteKey; 2], random: &mut Rng) {
        let (peer, mut length) = (self.peer, LENGTHS[random.usize(..LENGTHS.len())]);
        let place = keys[random.usize(..2)].at([0, 4, REGION as u64 - 8, 1 << 20][random.usize(..4)]);
        let options = [None, None, Some(SendOptions::default().data(1).level(Level::Placed))][random.usize(..3)];
        let request = match random.u8(..10) {
            0..3 => Request::Send { peer, label: Tag(0).into(), options },
            3..7 => {
                length = length.max(LENGTHS[random.usize(..LENGTHS.len())]);
                Request::receive(Filter::any_tag().from(peer))
            }
            7 => Request::access(peer, Verb::Read, place),
            8 => Request::access(peer, Verb::Write, place),
            _ => {
                length = 8;
                Request::access(peer, Verb::Atomic(Atomic::new(Update::Sum, Element::U64).fetching()), place)
            }
        };
        let room = length + 2 * GUARD.len();
        let whole =
            if length > KIB && random.u8(..4) == 0 { self.endpoint.alloc(room).unwrap() } else { Buffer::zeroed(room) };
        // A peer can write all of an engine buffer's region, and is sent only the middle.
        let is_on_heap = format!("{whole:?}").contains("heap");
        let (buffer, guards) = guarded(whole, length);
        if self.endpoint.submit(request, buffer, token).is_ok() {
            self.pending.insert(token, if is_on_heap { guards } else { Default::default() });
        }
    }

    fn poll(&mut self) {
        let Self { endpoint, pending, returned, .. } = self;
        endpoint.poll(|Completion { token, mut buffer, length, direction, .. }| {
            if direction != flitwire::Direction::RemoteWrite {
                let guards = pending.remove(&token).expect("it has ended before");
                assert!(length <= buffer.len() || buffer.is_empty());
                if !guards[0].is_empty() {
                    buffer.fill(GUARD[0]);
                    returned.extend([buffer].into_iter().chain(guards));
                }
            }
        });
    }

    fn finish(mut self) -> Endpoint {
        self.endpoint.remove(self.peer).unwrap();
        until(|| {
            self.poll();
            self.pending.is_empty()
        });
        for buffer in self.returned.iter().chain(&self.region_guards) {
            assert!(buffer.chunks(GUARD.len()).all(|bytes| *bytes == GUARD[..bytes.len()]), "{buffer:?} was written");
        }
        self.endpoint
    }
}

/// Gives whether the scribbles were noticed.
fn run(seed: u64, is_concurrent: bool) -> bool {
    let mut random = Rng::with_seed(seed);
    let [mut first, mut second] = [(); 2].map(|()| shm().open().unwrap());
    let to_second = first.insert(&second.address()).unwrap();
    first.inject(to_second, Tag(0), &[]).unwrap();
    let to_first = second.insert(&first.address()).unwrap();
    let mut sides = [Side::new(first, to_second), Side::new(second, to_first)];
    // Arming has the next poll look for calls, with no wait for a tick.
    for index in [1, 0] {
        sides[index].endpoint.arm().unwrap();
        sides[index].poll();
    }
    let (scribbler, is_over) = (&mut Scribbler::new(random.fork()), &AtomicBool::new(false));
    let mut work = |between: &mut dyn FnMut()| {
        for step in 0..600 {
            let index = random.usize(..2);
            let (keys, side) = (sides[1 - index].keys, &mut sides[index]);
            match random.u8(..16) {
                0..9 => side.start(Token(step), keys, &mut random),
                9 => _ = side.endpoint.arm().unwrap(),
                _ => side.poll(),
            }
            if step > seed % 100 {
                between();
            }
            if sides.iter().all(|side| side.endpoint.peer_status(side.peer).is_err()) {
                break;
            }
        }
    };
    if is_concurrent {
        thread::scope(|scope| {
            scope.spawn(|| {
                until(|| {
                    (0..1 + seed % 4).for_each(|_| scribbler.scribble());
                    is_over.load(Relaxed)
                })
            });
            work(&mut thread::yield_now);
            is_over.store(true, Relaxed);
        });
    } else {
        work(&mut || scribbler.scribble());
    }
    let was_noticed = sides.iter().any(|side| side.endpoint.statistics().malformed > 0);
    let [mut endpoint, _] = sides.map(Side::finish);
    if seed.is_multiple_of(16) {
        let mut newcomer = shm().open().unwrap();
        let peer = endpoint.insert(&newcomer.address()).unwrap();
        pass(&mut endpoint, peer, &mut newcomer, MIB);
    }
    was_noticed
}

fn run_seeds(is_concurrent: bool) {
    alone(|| {
        let seeds = env::var("SCRIBBLE_SEEDS").unwrap_or("0..150".into());
        let (first, end) = seeds.split_once("..").unwrap();
        let seeds: std::ops::Range<u64> = first.parse().unwrap()..end.parse().unwrap();
        let each = |&seed: &u64| {
            std::panic::catch_unwind(|| run(seed, is_concurrent))
                .unwrap_or_else(|_| panic!("SCRIBBLE_SEEDS={seed}..{}", seed + 1))
        };
        let noticed = seeds.clone().filter(each).count();
        eprintln!("{noticed} of {} runs ended for a record that made no sense", seeds.count());
        assert!(noticed > 0);
    });
}

/// Random scribbles seldom hit the few words that say where the sender writes, and whether it still may.
#[test]
fn no_bit_of_a_request_for_help_or_of_its_claim_leads_the_sender_astray() {
    const LENGTH: usize = 300 * KIB;
    alone(|| {
        let (mut sender, mut receiver) = (shm().open().unwrap(), shm().open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        let back = pass(&mut sender, peer, &mut receiver, 8);
        pass(&mut receiver, back, &mut sender, 8);
        let scribbler = Scribbler::new(Rng::new());
        let ring = scribbler.rings().nth(1).unwrap();
        let claim = &ring[CONTROLS[3]];
        for (word, bit) in (0..64).flat_map(|bit| [(Word::Claim, bit), (Word::Address, bit)]) {
            sender.send(peer, Tag(0), message(LENGTH, 1), Token(0)).unwrap();
            let (buffer, guards) = guarded(Buffer::zeroed(LENGTH + 2 * GUARD.len()), LENGTH);
            receiver.receive(Filter::any_tag(), buffer, Token(0)).unwrap();
            // The receiver does both halves, and its request stays unread in the ring.
            let mut buffer = receiver.wait(PATIENCE).unwrap().buffer;
            buffer.fill(GUARD[0]);
            let slots = ring[FIRST_SLOT..].chunks(8).take(SLOTS);
            let requests = slots.filter(|slot| slot[1].load(Relaxed) as u8 == Kind::ASSIST.0);
            let request = requests.max_by_key(|slot| slot[6].load(Relaxed)).unwrap();
            match word {
                Word::Claim => _ = claim.fetch_xor(1 << bit, Relaxed),
                Word::Address => {
                    // As if the sender had come to it in time.
                    claim.store(request[6].load(Relaxed) << 2 | 1, Relaxed);
                    request[3].fetch_xor(1 << bit, Relaxed);
                }
            }
            sender.wait(PATIENCE).unwrap().result.unwrap();
            assert!(
                guards.iter().chain([&buffer]).all(|bytes| bytes.iter().all(|&byte| byte == GUARD[0])),
                "{word:?} {bit}"
            );
        }
    });
}

#[derive(Debug)]
enum Word {
    Claim,
    Address,
}

#[test]
fn between_calls() {
    run_seeds(false);
}

#[test]
fn during_calls() {
    run_seeds(true);
}
