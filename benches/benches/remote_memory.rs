//! Reads, writes and atomics on another endpoint's regions: short ones on a mapped region whose owner never polls,
//! and page lists beside one contiguous access of the same length, with the owner polling in another thread.

use divan::Bencher;
use divan::counter::BytesCount;
use flitwire::{Atomic, Buffer, Element, Endpoint, Local, Page, Paging, PeerId, RemoteKey, Request, Rights, Token};
use flitwire::{Update, Verb};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, thread};

const PAGE: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

/// Runs `work` while another thread polls `owner`.
fn while_polled<T>(owner: &mut Endpoint, work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                owner.progress();
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn complete(client: &mut Endpoint, request: Request, buffer: Buffer) -> Buffer {
    client.submit(request, buffer, Token(0)).expect("the access is accepted");
    let completion = client.wait(PATIENCE).expect("the owner answers");
    assert_eq!(completion.result, Ok(()));
    completion.buffer
}

/// Times `start`, with its completion, on 8 mapped bytes that hold 1. Gives them and the buffer as they end up.
fn time_mapped(bencher: Bencher, start: impl Fn(&mut Endpoint, PeerId, RemoteKey, Buffer)) -> [u64; 2] {
    let [mut owner, mut client] = [(); 2].map(|()| Endpoint::open().expect("an endpoint opens"));
    let key = owner.alloc_region(8, Rights::ReadWrite).expect("there is memory");
    let peer = client.insert(&owner.address()).expect("the owner is on this host");
    let write = Request::access(peer, Verb::Write, key.at(0));
    while_polled(&mut owner, || complete(&mut client, write, 1_u64.to_le_bytes().into()));
    let mut buffer = Buffer::from(2_u64.to_le_bytes());
    bencher.bench_local(|| {
        start(&mut client, peer, key, mem::take(&mut buffer));
        client.poll(|completion| {
            assert!(completion.result.is_ok());
            buffer = completion.buffer;
        });
        assert!(!buffer.is_empty(), "it completes with no help from the owner");
    });
    [owner.deregister(key).expect("it is open"), buffer]
        .map(|word| u64::from_le_bytes(word[..].try_into().expect("8 bytes")))
}

#[divan::bench]
fn mapped_read(bencher: Bencher) {
    let ends = time_mapped(bencher, |client, peer, key, buffer| {
        client.read(peer, key.at(0), buffer, Token(0)).expect("the read is accepted");
    });
    assert_eq!(ends, [1, 1]);
}

#[divan::bench]
fn mapped_write(bencher: Bencher) {
    let ends = time_mapped(bencher, |client, peer, key, buffer| {
        client.write(peer, key.at(0), buffer, Token(0)).expect("the write is accepted");
    });
    assert_eq!(ends, [2, 2]);
}

#[divan::bench]
fn mapped_fetch_add(bencher: Bencher) {
    let [sum, fetched] = time_mapped(bencher, |client, peer, key, mut buffer| {
        buffer.copy_from_slice(&1_u64.to_le_bytes());
        let add = Atomic::new(Update::Sum, Element::U64).fetching();
        client.atomic(peer, key.at(0), add, buffer, Token(0)).expect("the atomic is accepted");
    });
    assert_eq!(sum, fetched + 1);
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Mapped,
    Shm,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Contiguous,
    Pages,
}

/// How, what, how many pages, and in which shape.
#[derive(Clone, Copy, Debug)]
struct Case(Way, Verb, usize, Shape);

fn cases() -> impl Iterator<Item = Case> {
    let verbs = [Way::Mapped, Way::Shm, Way::Udp].into_iter().flat_map(|way| [(way, Verb::Write), (way, Verb::Read)]);
    let counts = verbs.flat_map(|(way, verb)| [256, 2_000, 20_000].map(|count| (way, verb, count)));
    counts.flat_map(|(way, verb, count)| [Shape::Contiguous, Shape::Pages].map(|shape| Case(way, verb, count, shape)))
}

/// Each byte of a page is the low byte of that page's number.
fn numbered_pages(count: usize) -> Buffer {
    (0..count).flat_map(|page| [page as u8; PAGE]).collect::<Vec<_>>().into()
}

/// The pages of a list are in random order at both ends.
#[divan::bench(args = cases(), sample_count = 10, sample_size = 1, min_time = 0.2)]
fn bulk(bencher: Bencher, Case(way, verb, count, shape): Case) {
    let local = if let Way::Udp = way { Local::Off } else { Local::Shm };
    let [mut owner, mut client] = [(); 2].map(|()| Endpoint::builder().local(local).open().expect("an endpoint opens"));
    let (numbered, blank) = (numbered_pages(count), Buffer::from(vec![0xff; count * PAGE]));
    let (own, theirs) = if verb == Verb::Write { (numbered, blank) } else { (blank, numbered) };
    let remote = match way {
        Way::Mapped => owner
            .alloc_region(theirs.len(), Rights::ReadWrite)
            .and_then(|key| owner.copy_to_region(key.at(0), &theirs).map(|()| key)),
        _ => owner.register(theirs, Rights::ReadWrite).map_err(Into::into),
    };
    let (remote, peer) =
        (remote.expect("there is memory"), client.insert(&owner.address()).expect("it can be reached"));
    let mut pairs: Vec<_> = (0..count).map(|page| (page, page)).collect();
    let (request, mut buffer, local) = if shape == Shape::Pages {
        let [from, to] = [1, 2].map(fastrand::Rng::with_seed).map(|mut random| {
            let mut pages: Vec<_> = (0..count).collect();
            random.shuffle(&mut pages);
            pages
        });
        pairs = from.into_iter().zip(to).collect();
        let local = client.register(own, Rights::Read).expect("there is room");
        let list = pairs.iter().map(|&(own, theirs)| Page::new((own * PAGE) as u64, (theirs * PAGE) as u64)).collect();
        (Request::access(peer, verb, Paging { local, remote, page_size: PAGE }), list, Some(local))
    } else {
        (Request::access(peer, verb, remote.at(0)), own, None)
    };
    let mut once = || buffer = complete(&mut client, request, mem::take(&mut buffer));
    while_polled(&mut owner, || {
        once();
        bencher.counter(BytesCount::new(count * PAGE)).bench_local(once);
    });
    let own = local.map_or(buffer, |local| client.deregister(local).expect("the list has ended"));
    let theirs = owner.deregister(remote).expect("it is open");
    let is_moved = |&(here, there): &(usize, usize)| own[here * PAGE..][..PAGE] == theirs[there * PAGE..][..PAGE];
    assert!(pairs.iter().all(is_moved), "a page is in the wrong place");
}

fn main() {
    divan::main();
}
