//! Matching one message behind many entries that never match. The endpoint sends to itself, so no device is timed.

use crate::traffic::{Inbox, TAG};
use divan::Bencher;
use flitwire::{Buffer, Endpoint, Error, Filter, Local, PeerId, Remote, Tag, Token};

const DEPTHS: [u64; 3] = [0, 1_000, 100_000];

fn open() -> (Endpoint, PeerId) {
    let mut endpoint = Endpoint::builder().local(Local::Off).remote(Remote::Off).open().expect("an endpoint opens");
    let own = endpoint.insert(&endpoint.address()).expect("an endpoint can be its own peer");
    (endpoint, own)
}

fn other_tags(count: u64) -> impl Iterator<Item = Tag> {
    (1..=count).map(|offset| Tag(TAG.0 + offset))
}

/// Sends message `number` and has it arrive.
#[inline]
fn deliver(endpoint: &mut Endpoint, own: PeerId, tag: Tag, number: u64) {
    let mut outcome = endpoint.inject(own, tag, &number.to_le_bytes());
    if let Err(Error::WouldBlock) = outcome {
        endpoint.progress();
        outcome = endpoint.inject(own, tag, &number.to_le_bytes());
    }
    outcome.expect("there is credit and room");
    endpoint.progress();
}

/// The first exchange is left out, because it is the one that hashes the entries which it passes over.
fn time(bencher: Bencher, mut exchange: impl FnMut(u64)) {
    let mut number = 0;
    exchange(number);
    bencher.bench_local(|| {
        number += 1;
        exchange(number);
    });
}

/// A message finds its receive behind `depth` earlier ones.
#[divan::bench(args = DEPTHS)]
fn behind_posted_receives(bencher: Bencher, depth: u64) {
    let ((mut endpoint, own), mut inbox) = (open(), Inbox::new());
    for tag in other_tags(depth) {
        endpoint.receive(Filter::tag(tag), Buffer::default(), Token(0)).expect("the receive is accepted");
    }
    time(bencher, |number| {
        inbox.post(&mut endpoint);
        deliver(&mut endpoint, own, TAG, number);
        inbox.expect(&mut endpoint, number);
    });
}

/// A receive finds its message behind `depth` earlier ones.
#[divan::bench(args = DEPTHS)]
fn behind_unexpected_messages(bencher: Bencher, depth: u64) {
    let ((mut endpoint, own), mut inbox) = (open(), Inbox::new());
    for tag in other_tags(depth) {
        deliver(&mut endpoint, own, tag, u64::MAX);
    }
    time(bencher, |number| {
        deliver(&mut endpoint, own, TAG, number);
        inbox.post(&mut endpoint);
        inbox.expect(&mut endpoint, number);
    });
}
