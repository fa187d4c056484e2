//! Messages whose every byte can be checked, and ways to move them that give up in the end.

use flitwire::{Buffer, Builder, Completion, Direction, Endpoint, Error, Filter, Label, Local, Outcome, PeerId};
use flitwire::{Tag, Token};
use std::time::{Duration, Instant};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// One length for each way that a message can travel.
pub const EACH_PROTOCOL: [usize; 7] = [0, 8, 100, 4 * KIB, 20 * KIB, 200 * KIB, 2 * MIB + 5];

/// A thread that drives both sides cannot poll one while the other lingers.
pub fn shm() -> Builder {
    Endpoint::builder().linger(Duration::ZERO)
}

pub fn udp() -> Builder {
    shm().local(Local::Off)
}

pub fn tcp() -> Builder {
    udp().remote(flitwire::Remote::Tcp)
}

fn word(seed: u64, index: usize) -> [u8; 8] {
    let mixed = (seed << 40 ^ (index as u64 + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).to_le_bytes()
}

/// Fills `bytes` so that a byte from another place or another seed shows.
pub fn fill(bytes: &mut [u8], seed: u64) {
    let (words, rest) = bytes.as_chunks_mut();
    rest.copy_from_slice(&word(seed, words.len())[..rest.len()]);
    words.iter_mut().enumerate().for_each(|(index, bytes)| *bytes = word(seed, index));
}

#[track_caller]
pub fn assert_filled(bytes: &[u8], seed: u64) {
    let (words, rest) = bytes.as_chunks();
    let wrong = words.iter().enumerate().position(|(index, bytes)| *bytes != word(seed, index));
    assert_eq!(wrong, None, "the first wrong word in {} bytes", bytes.len());
    assert_eq!(rest, &word(seed, words.len())[..rest.len()], "the end of {} bytes", bytes.len());
}

pub fn message(length: usize, seed: u64) -> Buffer {
    let mut buffer = Buffer::zeroed(length);
    fill(&mut buffer, seed);
    buffer
}

#[track_caller]
pub fn assert_message(completion: &Completion, length: usize, seed: u64) {
    assert_eq!((completion.result, completion.length), (Ok(()), length), "{completion:?}");
    assert_filled(completion.message().unwrap(), seed);
}

#[track_caller]
pub fn assert_outcome(outcome: &Outcome, length: usize, seed: u64) {
    assert_eq!(outcome.message().unwrap().len(), length);
    assert_filled(outcome.message().unwrap(), seed);
}

/// Repeats `step` until it gives true.
#[track_caller]
pub fn until(mut step: impl FnMut() -> bool) {
    let start = Instant::now();
    while !step() {
        assert!(start.elapsed() < PATIENCE, "it did not happen within {PATIENCE:?}");
        std::thread::yield_now();
    }
}

/// Repeats `step` over at least this many of an endpoint's ticks, however slow the machine.
pub fn for_ticks(ticks: usize, mut step: impl FnMut()) {
    for _ in 0..ticks {
        (0..20).for_each(|_| step());
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The next completion of a receive, with `others` polled meanwhile. Sends must succeed.
#[track_caller]
pub fn next_receive(endpoint: &mut Endpoint, others: &mut [&mut Endpoint]) -> Completion {
    let mut found = None;
    until(|| {
        others.iter_mut().for_each(|other| other.progress());
        match endpoint.wait(Duration::ZERO) {
            Ok(send) if send.direction == Direction::Send => send.result.unwrap(),
            other => found = other.ok(),
        }
        found.is_some()
    });
    found.unwrap()
}

/// Passes one checked message, and gives the receiver's id for the sender.
#[track_caller]
pub fn pass(sender: &mut Endpoint, peer: PeerId, receiver: &mut Endpoint, length: usize) -> PeerId {
    sender.send(peer, Tag(77), message(length, 77), Token(0)).unwrap();
    receiver.receive(Filter::tag(Tag(77)), Buffer::zeroed(length), Token(0)).unwrap();
    let received = next_receive(receiver, &mut [sender]);
    assert_message(&received, length, 77);
    assert_eq!(sender.wait(PATIENCE).unwrap().result, Ok(()));
    received.peer
}

/// Sends messages of these lengths to a peer in another thread or process that does the same, and checks the peer's.
pub fn exchange(endpoint: &mut Endpoint, peer: PeerId, lengths: &[usize]) {
    for (number, &length) in (0..).zip(lengths) {
        endpoint.receive(Filter::any_tag().from(peer), Buffer::zeroed(length), Token(number)).unwrap();
    }
    for (number, &length) in (0..).zip(lengths) {
        endpoint.send(peer, Tag(number), message(length, number), Token(number)).unwrap();
    }
    for _ in 0..2 * lengths.len() {
        let completion = endpoint.wait(PATIENCE).unwrap();
        let Token(number) = completion.token;
        assert_eq!(completion.label, Label::Tagged(Tag(number)), "{completion:?}");
        assert_message(&completion, lengths[number as usize], number);
    }
}

/// Makes a listener's first caller known to it; the other half of [`call`].
pub fn await_caller(listener: &mut Endpoint) -> PeerId {
    listener.receive(Filter::untagged(), Buffer::default(), Token(0)).unwrap();
    next_receive(listener, &mut []).peer
}

pub fn call(caller: &mut Endpoint, listener: PeerId) {
    until(|| match caller.inject(listener, Label::Untagged, &[]) {
        Err(Error::WouldBlock) => {
            caller.progress();
            false
        }
        outcome => outcome.map(|()| true).unwrap(),
    });
}
