//! The ring under `loom`: no record is read before it is whole, and no room is used again before it has been read.
#![allow(unsafe_code)]

use super::{Consumer, Producer, RING_SIZE, SLOTS, Span};
use crate::link::Portion;
use crate::sync::model::{check, spawn, touch};
use core::ptr::NonNull;
use flitwire_pkt::record::{Head, Kind};
use std::boxed::Box;

#[repr(align(128))]
struct Block(#[expect(dead_code, reason = "it is reached through a pointer")] [u8; RING_SIZE]);

/// Writes records that say which they are, in their heads and in every byte.
struct Writer {
    producer: Producer,
    count: usize,
}

impl Writer {
    fn write(&mut self, length: usize) -> bool {
        let (head, body) = (Head::new(Kind::MESSAGE, 0, self.count as u64), [self.count as u8; 4096]);
        let is_written = self.producer.write(head, &body[..length], Portion::Whole).is_some();
        self.count += usize::from(is_written);
        is_written
    }
}

/// Has `fill` write alone, and then `race` while the consumer is reading. All that was written has to come out.
fn check_race(fill: fn(&mut Writer), race: fn(&mut Writer)) {
    let mut block = Box::new(Block([0; RING_SIZE]));
    // SAFETY: the block is aligned, and outlives the one producer and the one consumer.
    let ring = unsafe { Span::new(NonNull::from(&mut *block).cast(), RING_SIZE) }.ring(0).unwrap();
    let (mut writer, mut consumer, mut count) =
        (Writer { producer: Producer::new(ring), count: 0 }, Consumer::new(ring), 0);
    let mut drain = || {
        let outcome = consumer.drain(|head, body| {
            touch(body.as_ptr(), body.len());
            assert!(head.word() == count as u64 && !body.is_empty() && body.iter().all(|&byte| byte == count as u8));
            count += 1;
        });
        outcome.unwrap();
    };
    fill(&mut writer);
    let writing = spawn(move || {
        race(&mut writer);
        writer.count
    });
    drain();
    let written = writing.join().unwrap();
    drain();
    assert_eq!(count, written);
}

#[test]
fn a_record_is_whole_when_its_stamp_is_seen() {
    check(|| check_race(|_| {}, |writer| assert!(writer.write(8) && writer.write(100) && writer.write(40))));
}

#[test]
fn a_slot_is_written_again_only_after_it_has_been_read() {
    check(|| check_race(|writer| assert!((0..SLOTS).all(|_| writer.write(8))), |writer| _ = writer.write(8)));
}

#[test]
fn bulk_room_is_written_again_only_after_it_has_been_read() {
    check(|| {
        check_race(
            |writer| assert!(writer.write(4096) && writer.write(4096)),
            |writer| _ = writer.write(4096) && writer.write(4096),
        )
    });
}
