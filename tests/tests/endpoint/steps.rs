//! Steps that drive a pair while its completions stay in their queues, in the order that the endpoints gave them.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use flitwire::{Builder, Completion, Endpoint, Error, Place, Queue, RemoteKey, Rights, Token};

/// A pair whose endpoints both have further settings.
pub fn pair_with(mut way: Way, settings: impl FnOnce(Builder) -> Builder) -> Pair {
    way.builder = settings(way.builder.clone());
    Pair::new(way)
}

pub fn progress(pair: &mut Pair) {
    pair.endpoints.iter_mut().for_each(Endpoint::progress);
}

/// Polls both sides until `is_done`.
#[track_caller]
pub fn drive(pair: &mut Pair, mut is_done: impl FnMut(&mut Pair) -> bool) {
    until(|| {
        progress(pair);
        is_done(pair)
    });
}

/// Repeats an inject until it is accepted, and gives how often it was not.
#[track_caller]
pub fn retry(pair: &mut Pair, mut inject: impl FnMut(&mut Endpoint) -> Result<(), Error>) -> usize {
    let mut refusals = 0;
    until(|| match inject(pair.sender()) {
        Err(Error::WouldBlock) => {
            refusals += 1;
            progress(pair);
            false
        }
        outcome => outcome.map(|()| true).unwrap(),
    });
    refusals
}

#[track_caller]
fn take(pair: &mut Pair, side: fn(&mut Pair) -> &mut Endpoint, queue: Queue, count: usize) -> Vec<Completion> {
    let mut taken = Vec::new();
    drive(pair, |pair| {
        let missing = count - taken.len();
        taken.extend(std::iter::from_fn(|| side(pair).next_completion(Some(queue))).take(missing));
        taken.len() == count
    });
    taken
}

/// The sender's next completions of sends and accesses.
#[track_caller]
pub fn sent(pair: &mut Pair, count: usize) -> Vec<Completion> {
    take(pair, Pair::sender, Queue::Send, count)
}

/// The receiver's next completions of receives and of its peer's writes.
#[track_caller]
pub fn received(pair: &mut Pair, count: usize) -> Vec<Completion> {
    take(pair, Pair::receiver, Queue::Receive, count)
}

#[track_caller]
pub fn next_sent(pair: &mut Pair) -> Completion {
    sent(pair, 1).remove(0)
}

#[track_caller]
pub fn next_received(pair: &mut Pair) -> Completion {
    received(pair, 1).remove(0)
}

#[track_caller]
pub fn assert_no_completion(pair: &mut Pair) {
    for_ticks(1, || pair.endpoints.iter_mut().for_each(|endpoint| endpoint.poll(|extra| panic!("{extra:?}"))));
}

pub fn tokens(completions: &[Completion]) -> Vec<u64> {
    completions.iter().map(|completion| completion.token.0).collect()
}

/// Who carries out the accesses to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// Its owner.
    Registered,
    /// The peer itself, if that is local.
    Allocated,
}

impl Region {
    pub const BOTH: [Self; 2] = [Self::Registered, Self::Allocated];

    /// Opens a region at the receiver that holds `bytes`, and has the sender use it once, which maps it.
    pub fn open(self, pair: &mut Pair, bytes: &[u8], rights: Rights) -> RemoteKey {
        let key = match self {
            Self::Registered => return pair.receiver().register(bytes, rights).unwrap(),
            Self::Allocated => pair.receiver().alloc_region(bytes.len(), rights).unwrap(),
        };
        pair.receiver().copy_to_region(key.at(0), bytes).unwrap();
        let peer = pair.to_receiver;
        pair.sender().read(peer, key.at(0), [], Token(0)).unwrap();
        next_sent(pair);
        key
    }
}

pub fn contents(owner: &mut Endpoint, place: Place, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    owner.copy_from_region(place, &mut bytes).unwrap();
    bytes
}
