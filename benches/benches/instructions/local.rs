//! The cases on shared memory, through endpoints with the default settings.

use crate::Case;
use crate::counted::{self, OPERATIONS};
use crate::exchange::{BATCH, Party, Side, TAG, Way, exchange, warm_up};
use flitwire::Update;
use flitwire::{Atomic, Buffer, Completion, Element, Endpoint, Filter, PeerId, Place, Refused, Rights, Tag, Token};
use std::time::Duration;
use std::{mem, thread};

pub const CASES: &[Case] = &[
    ("inject", |_| exchange::<1>(pair(8), Way::Inject)),
    ("send", |_| exchange::<1>(pair(8), Way::Send)),
    ("inject-batch", |_| exchange::<BATCH>(pair(8), Way::Inject)),
    ("send-batch", |_| exchange::<BATCH>(pair(8), Way::Send)),
    ("unexpected", |_| exchange::<1>(pair(8), Way::Unexpected)),
    ("behind-receives", |_| exchange::<1>(behind_receives(), Way::Inject)),
    ("behind-unexpected", |_| exchange::<1>(behind_unexpected(), Way::Unexpected)),
    ("256B", |_| exchange::<1>(pair(256), Way::Inject)),
    ("4KiB", |_| exchange::<1>(pair(4 << 10), Way::Inject)),
    ("64KiB-engine-buffers", |_| exchange::<1>(pair_with(engine_buffers), Way::Send)),
    ("idle-poll", |_| idle_poll()),
    ("mapped-read", |_| mapped_read()),
    ("mapped-write", |_| mapped_write()),
    ("mapped-fetch-add", |_| mapped_fetch_add()),
];

const DEPTH: u64 = 1000;
/// MPI libraries ignore a protocol bit in every receive.
const IGNORED: u64 = 1 << 32;
/// No kernel's tick is longer.
const TICK: Duration = Duration::from_millis(10);

impl Party for Endpoint {
    #[inline(always)]
    fn inject(&mut self, peer: PeerId, message: &[u8]) {
        self.inject(peer, TAG, message).expect("there is room");
    }

    #[inline(always)]
    fn send(&mut self, peer: PeerId, buffer: Buffer) {
        self.send(peer, TAG, buffer, Token(0)).expect("the send is accepted");
    }

    #[inline(always)]
    fn receive(&mut self, filter: Filter, buffer: Buffer) {
        self.receive(filter, buffer, Token(0)).expect("the receive is accepted");
    }

    #[inline(always)]
    fn poll(&mut self, take: impl FnMut(Completion)) {
        self.poll(take);
    }
}

fn pair_with(buffers: impl Fn(&mut Endpoint) -> Vec<Buffer>) -> [Side<Endpoint>; 2] {
    let open = |()| Endpoint::builder().variables(|_| None).and_then(|builder| builder.open());
    let [first, second] = [(); 2].map(open).map(|endpoint| endpoint.expect("an endpoint opens"));
    let first_address = first.address();
    let mut sides = [(second.address(), first), (first_address, second)].map(|(other, mut party)| {
        let peer = party.insert(&other).expect("it is on this host");
        Side { buffers: buffers(&mut party), party, peer, filter: Filter::tag(TAG) }
    });
    warm_up(&mut sides, Endpoint::progress);
    sides
}

fn pair(size: usize) -> [Side<Endpoint>; 2] {
    pair_with(|_| (0..BATCH).map(|_| Buffer::zeroed(size)).collect())
}

fn engine_buffers(endpoint: &mut Endpoint) -> Vec<Buffer> {
    endpoint.alloc_many(BATCH, 64 << 10).expect("there is memory")
}

fn unmatched_tags() -> impl Iterator<Item = Tag> {
    (1000..1000 + DEPTH).map(Tag)
}

fn behind_receives() -> [Side<Endpoint>; 2] {
    let mut sides = pair(8);
    for side in &mut sides {
        side.filter = side.filter.ignoring(IGNORED);
        for tag in unmatched_tags() {
            Party::receive(&mut side.party, Filter::tag(tag).ignoring(IGNORED), Buffer::default());
        }
    }
    // The first message has the queue hashed, which is not the cost of each.
    warm_up(&mut sides, Endpoint::progress);
    sides
}

fn behind_unexpected() -> [Side<Endpoint>; 2] {
    let mut sides = pair(8);
    for tag in unmatched_tags() {
        for side in &mut sides {
            side.party.inject(side.peer, tag, &[1; 8]).expect("there is credit");
            side.poll();
        }
    }
    warm_up(&mut sides, Endpoint::progress);
    sides
}

/// Polls through enough ticks for the ring to be parked. Else that would happen partway through a count.
fn park(side: &mut Side<Endpoint>) {
    for _ in 0..100 {
        thread::sleep(TICK);
        side.poll();
    }
}

fn idle_poll() {
    let [mut side, _peer] = pair(8);
    park(&mut side);
    (0..OPERATIONS).for_each(|_| counted::whole(|| side.poll()));
}

/// Counts `start`, with its completion, on 8 mapped bytes that hold 1. Gives them and the buffer as they end up.
fn mapped(start: impl Fn(&mut Endpoint, PeerId, Place, Buffer) -> Result<(), Refused>) -> [u64; 2] {
    let [mut client, mut owner] = pair(8);
    let key = owner.party.alloc_region(8, Rights::ReadWrite).expect("there is memory");
    // The first access goes through the owner.
    client.party.write(client.peer, key.at(0), 1_u64.to_le_bytes(), Token(0)).expect("the write is accepted");
    while client.party.next_completion(None).is_none() {
        owner.poll();
        client.party.progress();
    }
    park(&mut client);
    let mut buffer = Buffer::from(2_u64.to_le_bytes());
    for _ in 0..OPERATIONS {
        counted::whole(|| {
            start(&mut client.party, client.peer, key.at(0), mem::take(&mut buffer)).expect("the access is accepted");
            client.party.poll(|completion| {
                assert!(completion.result.is_ok());
                buffer = completion.buffer;
            });
        });
    }
    [owner.party.deregister(key).expect("it is open"), buffer]
        .map(|word| u64::from_le_bytes(word[..].try_into().expect("8 bytes")))
}

fn mapped_read() {
    assert_eq!(mapped(|client, peer, place, buffer| client.read(peer, place, buffer, Token(0))), [1, 1]);
}

fn mapped_write() {
    assert_eq!(mapped(|client, peer, place, buffer| client.write(peer, place, buffer, Token(0))), [2, 2]);
}

fn mapped_fetch_add() {
    let ends = mapped(|client, peer, place, mut buffer| {
        buffer.copy_from_slice(&1_u64.to_le_bytes());
        client.atomic(peer, place, Atomic::new(Update::Sum, Element::U64).fetching(), buffer, Token(0))
    });
    assert_eq!(ends, [OPERATIONS as u64 + 1, OPERATIONS as u64]);
}
