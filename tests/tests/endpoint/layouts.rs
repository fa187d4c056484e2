//! Vectors, strides, pack functions and layouts of the user's own, in sends, receives, reads and writes.

use crate::harness::pair::{Pair, UNTOUCHED, Way};
use crate::harness::process::alone;
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::{Buffer, Completion, Denial, Failure, Filter, LEAST_PACK_ROOM, Layout, Level, Rights, SendOptions};
use flitwire::{Stride, Tag, Token};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

over_each_way!(
    any_layout_is_received_into_any_other,
    a_layout_that_is_too_short_is_filled,
    layouts_are_written_and_read,
    a_halting_send_is_packed_once_in_order,
    a_halting_write_is_packed_once_in_order,
    queued_writes_are_packed_once,
    a_send_with_nothing_to_pack_keeps_its_place,
    a_pack_that_needs_whole_items_gets_room_for_one,
);

const LENGTHS: [usize; 11] = [0, 1, 24, 25, 32, 33, 41, 4 * KIB, 20 * KIB + 1, 100 * KIB, 300 * KIB + 6];

/// Holds its message back to front.
struct Reversed(Vec<u8>);

impl Layout for Reversed {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize {
        room.iter_mut().zip(self.0.iter().rev().skip(offset)).for_each(|(to, from)| *to = *from);
        room.len()
    }

    fn can_unpack(&self) -> bool {
        true
    }

    fn unpack(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.0.len());
        self.0.iter_mut().rev().skip(offset).zip(bytes).for_each(|(to, from)| *to = *from);
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Plain,
    Vector,
    Strided,
    Nested,
    Own,
}

const SHAPES: [Shape; 5] = [Shape::Plain, Shape::Vector, Shape::Strided, Shape::Nested, Shape::Own];

fn stride_for(length: usize) -> Stride {
    let block = [5 * KIB, 16, 8, 4, 3, 1].into_iter().find(|&block| length.is_multiple_of(block)).unwrap();
    Stride { start: 2, block, step: block + 3, count: length / block }
}

impl Shape {
    fn holding(self, bytes: &[u8]) -> Buffer {
        let ((a, b), (c, d)) = {
            let (front, back) = bytes.split_at(bytes.len() / 2);
            (front.split_at(front.len().min(1)), back.split_at(back.len() / 3))
        };
        match self {
            Self::Plain => bytes.into(),
            Self::Vector => Buffer::vector([&[][..], a, b, &[], &[], c, d, &[]]),
            Self::Nested => Buffer::vector([
                Self::Own.holding(a),
                Self::Strided.holding(b),
                Self::Strided.holding(&[]),
                Self::Vector.holding(c),
                Self::Plain.holding(d),
            ]),
            Self::Own => Buffer::from_layout(Reversed(bytes.iter().rev().copied().collect())),
            Self::Strided => {
                let blocks = bytes.chunks(stride_for(bytes.len()).block).flat_map(|block| [block, &[UNTOUCHED; 3]]);
                let spread: Vec<u8> = [UNTOUCHED; 2].iter().chain(blocks.flatten()).copied().collect();
                Buffer::strided(spread, stride_for(bytes.len())).unwrap()
            }
        }
    }

    fn blank(self, length: usize) -> Buffer {
        self.holding(&vec![UNTOUCHED; length])
    }

    /// Compares the memory underneath, gaps included, so that a pack cannot hide the same mistake in an unpack.
    #[track_caller]
    fn assert_holds(self, buffer: Buffer, bytes: &[u8]) {
        assert!(memory_of(buffer) == memory_of(self.holding(bytes)), "{self:?} of {} bytes", bytes.len());
    }
}

fn memory_of(buffer: Buffer) -> Vec<u8> {
    match buffer.into_layout() {
        Ok(Reversed(bytes)) => bytes,
        Err(plain) if plain.len() == plain.size() && !plain.is_empty() => plain.into(),
        Err(empty) if empty.size() == 0 => Vec::new(),
        Err(other) => other.into_parts().into_iter().flat_map(memory_of).collect(),
    }
}

/// Sends `source` to `target`, and gives the receive's completion.
fn transfer(pair: &mut Pair, source: Buffer, target: Buffer, is_expected: bool) -> Completion {
    let (peer, length) = (pair.to_receiver, source.size());
    pair.sender().send(peer, Tag(1), source, Token(0)).unwrap();
    if !is_expected {
        drive(pair, |pair| pair.receiver().peek(Filter::any_tag()).unwrap().is_some());
    }
    pair.receiver().receive(Filter::any_tag(), target, Token(0)).unwrap();
    let (send, receive) = (next_sent(pair), next_received(pair));
    assert_eq!((send.result, send.length, send.buffer.size()), (Ok(()), length, length));
    receive
}

fn any_layout_is_received_into_any_other(way: Way) {
    let mut pair = Pair::new(way);
    for (seed, length) in (0..).zip(LENGTHS) {
        let bytes = message(length, seed);
        for (number, source) in SHAPES.into_iter().enumerate() {
            for (is_expected, shift) in [(true, seed), (false, seed + 2)] {
                let target = SHAPES[(number + shift as usize) % SHAPES.len()];
                let receive = transfer(&mut pair, source.holding(&bytes), target.blank(length), is_expected);
                assert_eq!((receive.result, receive.length), (Ok(()), length));
                target.assert_holds(receive.buffer, &bytes);
            }
        }
    }
}

fn a_layout_that_is_too_short_is_filled(way: Way) {
    let mut pair = Pair::new(way);
    for (sent, room) in [(8, 0), (30, 12), (5000, 4001), (300 * KIB, 20), (300 * KIB, 70 * KIB), (9, 48), (0, 4)] {
        let mut bytes = Vec::from(message(sent, 3));
        for (shape, is_expected) in SHAPES.into_iter().flat_map(|shape| [(shape, true), (shape, false)]) {
            let receive = transfer(&mut pair, shape.holding(&message(sent, 3)), shape.blank(room), is_expected);
            let result = if sent > room { Err(Failure::Truncated { sent }) } else { Ok(()) };
            assert_eq!((receive.result, receive.length), (result, sent.min(room)));
            bytes.resize(room, UNTOUCHED);
            shape.assert_holds(receive.buffer, &bytes);
        }
    }
}

fn layouts_are_written_and_read(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    for region in Region::BOTH {
        let key = region.open(&mut pair, &[0; 301 * KIB], Rights::ReadWrite);
        for (seed, (length, shape)) in (0..).zip(LENGTHS.into_iter().flat_map(|n| SHAPES.map(|shape| (n, shape)))) {
            let bytes = message(length, seed);
            pair.sender().write(peer, key.at(5), shape.holding(&bytes), Token(0)).unwrap();
            pair.sender().read(peer, key.at(5), shape.blank(length), Token(1)).unwrap();
            for completion in sent(&mut pair, 2) {
                assert_eq!((completion.result, completion.length), (Ok(()), length));
                shape.assert_holds(completion.buffer, &bytes);
            }
            assert_filled(&contents(pair.receiver(), key.at(5), length), seed);
        }
    }
}

/// A source that cannot go back, as a stream cannot. Each call gives up to the next of `portions` bytes.
fn stream(length: usize, seed: u64, portions: &'static [usize]) -> Buffer {
    let (bytes, mut position, mut portions) = (message(length, seed), 0, portions.iter().cycle());
    Buffer::packed(length, move |offset, room| {
        assert_eq!(offset, position, "the offset in {length} bytes");
        let count = room.len().min(*portions.next().unwrap());
        room[..count].copy_from_slice(&bytes[offset..][..count]);
        position += count;
        count
    })
}

fn halting_cases() -> impl Iterator<Item = (usize, &'static [usize])> {
    let short =
        [1, 20, 24, 25, 32, 33, 100].into_iter().flat_map(|length| [(length, &[3, 0][..]), (length, &[0, 1, 9])]);
    short.chain([5 * KIB, 300 * KIB].map(|length| (length, &[0, 1, 7, 0, 3000, 41, usize::MAX][..])))
}

fn a_halting_send_is_packed_once_in_order(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    for level in [Level::Reusable, Level::Received, Level::Placed] {
        for (seed, (length, portions)) in (0..).zip(halting_cases()) {
            let options = SendOptions::default().level(level).data(seed);
            pair.receive(Filter::any_tag(), length, seed);
            pair.sender().send_with(peer, Tag(0), stream(length, seed, portions), Token(0), options).unwrap();
            assert_eq!(next_sent(&mut pair).result, Ok(()));
            let receive = next_received(&mut pair);
            assert_message(&receive, length, seed);
            assert_eq!(receive.data, Some(seed));
        }
    }
}

fn a_halting_write_is_packed_once_in_order(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    for region in Region::BOTH {
        let key = region.open(&mut pair, &[0; 300 * KIB], Rights::Write);
        for (seed, (length, portions)) in (0..).zip(halting_cases()) {
            pair.sender().write(peer, key.at(0), stream(length, seed, portions), Token(0)).unwrap();
            assert_eq!(next_sent(&mut pair).result, Ok(()));
            assert_filled(&contents(pair.receiver(), key.at(0), length), seed);
        }
    }
}

/// They outnumber the requests that may be unanswered, and a region that can be mapped is so part of the way through.
fn queued_writes_are_packed_once(way: Way) {
    let mut pair = Pair::new(way);
    let peer = pair.to_receiver;
    let key = pair.receiver().alloc_region(200 * 16, Rights::Write).unwrap();
    for seed in 0..200 {
        pair.sender().write(peer, key.at(seed * 16), stream(16, seed, &[16]), Token(seed)).unwrap();
    }
    assert!(sent(&mut pair, 200).iter().all(|write| write.result.is_ok()));
    (0..200).for_each(|seed| assert_filled(&contents(pair.receiver(), key.at(seed * 16), 16), seed));
}

fn a_send_with_nothing_to_pack_keeps_its_place(way: Way) {
    let mut pair = Pair::new(way);
    let (peer, is_ready) = (pair.to_receiver, Arc::new(AtomicBool::new(false)));
    let has_bytes = Arc::clone(&is_ready);
    let late = Buffer::packed(1000, move |_, room| {
        room.fill(4);
        if has_bytes.load(Relaxed) { room.len() } else { 0 }
    });
    (0..2).for_each(|token| pair.receive(Filter::any_tag(), 1000, token));
    pair.sender().send(peer, Tag(0), late, Token(0)).unwrap();
    pair.send(Tag(1), 8, 1);
    assert_no_completion(&mut pair);
    is_ready.store(true, Relaxed);
    assert_eq!(next_received(&mut pair).message(), Ok(&[4; 1000][..]));
    assert_message(&next_received(&mut pair), 8, 1);
}

fn a_pack_that_needs_whole_items_gets_room_for_one(way: Way) {
    let mut pair = Pair::new(way);
    for length in [3, 300, 1200].map(|items| items * LEAST_PACK_ROOM) {
        let bytes = message(length, 1);
        let items = Buffer::packed(length, move |offset, room| {
            let count = room.len() / LEAST_PACK_ROOM * LEAST_PACK_ROOM;
            room[..count].copy_from_slice(&bytes[offset..][..count]);
            count
        });
        assert_message(&transfer(&mut pair, items, Buffer::zeroed(length), true), length, 1);
    }
}

/// Keeps nothing of a message but how much of it has come.
struct Sink {
    size: usize,
    position: usize,
}

impl Layout for Sink {
    fn size(&self) -> usize {
        self.size
    }

    fn pack(&mut self, _: usize, _: &mut [u8]) -> usize {
        unreachable!("it is never sent")
    }

    fn can_unpack(&self) -> bool {
        true
    }

    fn unpack(&mut self, offset: usize, bytes: &[u8]) {
        assert_eq!((offset, bytes[0]), (self.position, 7));
        self.position += bytes.len();
    }
}

#[test]
fn a_huge_message_is_never_held_whole() {
    const LENGTH: usize = 256 * MIB;
    let peak_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };
    alone(|| {
        for way in [Way::shm(), Way::udp(), Way::tcp(), Way::own()] {
            let (mut pair, before) = (Pair::new(way), peak_kib());
            let sevens = Buffer::packed(LENGTH, |_, room| {
                room.fill(7);
                room.len()
            });
            let receive = transfer(&mut pair, sevens, Buffer::from_layout(Sink { size: LENGTH, position: 0 }), false);
            assert_eq!(receive.buffer.into_layout::<Sink>().unwrap().position, LENGTH);
            assert!((peak_kib() - before) * KIB < LENGTH / 8);
        }
    });
}

#[test]
fn a_write_that_halts_in_a_mapped_region_ends_when_that_closes() {
    for ticks in [0, 3] {
        let mut pair = Pair::new(Way::shm());
        let (peer, key) = (pair.to_receiver, Region::Allocated.open(&mut pair, &[0; KIB], Rights::Write));
        pair.sender().write(peer, key.at(0), stream(KIB, 0, &[1, 0]), Token(0)).unwrap();
        pair.receiver().deregister(key).unwrap();
        // In time the owner has the writer unmap it.
        for_ticks(ticks, || pair.receiver().progress());
        assert_eq!(next_sent(&mut pair).result, Err(Failure::Denied(Denial::Key)));
    }
}

#[test]
fn a_panic_in_a_layout_ends_only_its_thread() {
    let outcome = std::thread::spawn(|| {
        let mut pair = Pair::new(Way::own());
        transfer(&mut pair, Buffer::packed(MIB, |_, _| panic!("on purpose")), Buffer::zeroed(MIB), true);
    });
    assert!(outcome.join().is_err());
}

#[test]
fn a_layout_can_be_gathered_or_resized() {
    for shape in SHAPES {
        assert_filled(&Vec::from(shape.holding(&message(120, 2))), 2);
        let mut buffer = shape.holding(&message(120, 2));
        buffer.resize(50);
        assert_filled(&buffer, 2);
    }
}

#[test]
fn parts_are_rewritten_in_place() {
    let column = Buffer::strided([0; 4], Stride { start: 1, block: 1, step: 2, count: 2 }).unwrap();
    let cases = [(Buffer::vector([&[0][..], &[0, 0]]), &[1, 1, 2][..]), (column, &[2, 4]), ([0, 0].into(), &[1, 2])];
    for (mut buffer, message) in cases {
        buffer.parts_mut().for_each(|part| part.iter_mut().zip(1..).for_each(|(byte, value)| *byte = value));
        assert_eq!(Vec::from(buffer), message);
    }
    assert!(Buffer::packed(3, |_, room| room.len()).parts_mut().all(|part| part.is_empty()));
}
