//! One record through a ring, with no engine round it.
#![allow(unsafe_code)]

use divan::{Bencher, black_box};
use flitwire_core::link::Portion;
use flitwire_core::ring::{Consumer, Producer, RING_SIZE, Span};
use flitwire_hugepages::{Policy, SharedRegion};
use flitwire_pkt::record::{Head, Kind};

/// The first length fits a slot, and the others go in the bulk area.
#[divan::bench(args = [8, 512, 4096])]
fn write_and_read(bencher: Bencher, length: usize) {
    let region = SharedRegion::create(RING_SIZE, Policy::Off).expect("there is memory for a ring");
    // SAFETY: the region is page-aligned and outlives the one producer and one consumer, which alone touch it.
    let span = unsafe { Span::new(region.as_ptr(), region.len()) };
    let ring = span.ring(0).expect("the ring fits the region");
    let (mut producer, mut consumer) = (Producer::new(ring), Consumer::new(ring));
    let mut message = vec![0; length];
    let mut number = 0_u64;

    bencher.bench_local(|| {
        number += 1;
        message[length - 8..].copy_from_slice(&number.to_le_bytes());
        let head = Head::new(Kind::MESSAGE, length as u32, number);
        assert_eq!(producer.write(head, black_box(&message), Portion::Whole), Some(length));

        let mut read = None;
        let outcome = consumer.drain(|head, body| {
            read = Some((head.word(), body.len(), body.last_chunk().copied().map(u64::from_le_bytes)));
        });
        assert_eq!((outcome, read), (Ok(()), Some((number, length, Some(number)))));
    });
}
