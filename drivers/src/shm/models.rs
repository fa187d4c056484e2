//! Two real links under `loom`, with real sockets: parking, the doorbell and sleep. Also the claim word.
//!
//! A join stands for the passing of time, after which all that the other thread stored can be seen. That is what a
//! tick and the first nap rely on.

use super::claim::{Claim, Outcome};
use super::{CrossMemory, Shm};
use flitwire_core::Cause;
use flitwire_core::link::{Handler, Link, NAP, Portion, Slot, Ticket};
use flitwire_core::sync::AtomicU64;
use flitwire_core::sync::model::{check, spawn, touch};
use flitwire_hugepages::Policy;
use flitwire_pkt::record::Head;
use flitwire_pkt::{Address, Instance, Medium, Secret};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

const PEER: Slot = Slot(0);
/// A ring has room for only one body of this length, which keeps a model small.
const FILLING: usize = 5000;

/// Stands for an engine.
struct Received(usize);

impl Handler for Received {
    fn record(&mut self, _: Slot, _: Head, _: &[u8]) {
        self.0 += 1;
    }

    fn records(&mut self, _: Slot, _: &[u8]) {
        unreachable!("nothing is batched");
    }

    fn admit(&mut self, _: &Address) -> Option<Slot> {
        Some(PEER)
    }

    fn lost(&mut self, _: Slot, cause: Cause) {
        panic!("{cause}");
    }

    fn offered(&self, _: Slot, _: Ticket) -> Option<&[u8]> {
        None
    }
}

struct Side {
    link: Box<Shm>,
    received: Received,
}

impl Side {
    fn open() -> Self {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let instance = Instance(u64::from(std::process::id()) << 32 | u64::from(OPENED.fetch_add(1, Relaxed)));
        let (secret, host) = (Secret([0; 16]), Some(flitwire_pkt::HostId(std::num::NonZero::<u64>::MIN)));
        let own = Address { instance, context: 0, secret, host, locator: None, medium: Medium::Udp };
        Self { link: Box::new(Shm::open(&own, Policy::Off, CrossMemory::Off).unwrap()), received: Received(0) }
    }

    /// A producer and a consumer that have met.
    fn pair() -> (Self, Self) {
        let (mut producer, mut consumer) = (Self::open(), Self::open());
        producer.link.connect(PEER, &consumer.link.own).unwrap();
        for _ in 0..2 {
            consumer.tick();
            producer.tick();
        }
        (producer, consumer)
    }

    /// It asks for no bulk area.
    fn write(&mut self, length: usize) -> bool {
        self.link.channel(PEER).unwrap().write(Head::MORE, &[0; FILLING][..length], Portion::Whole).is_some()
    }

    fn poll(&mut self) {
        self.link.poll(&mut self.received);
    }

    /// What an endpoint does once a tick, and after each sleep.
    fn tick(&mut self) {
        self.link.tend(&mut self.received);
        self.poll();
    }

    fn is_signalled(&self) -> bool {
        poll(&mut [PollFd::from_borrowed_fd(self.link.signal(), PollFlags::IN)], Some(&Timespec::default())).unwrap()
            > 0
    }

    /// Leaves its flags up, and long since seen.
    fn sleep_deeply(&mut self) {
        assert_eq!(self.link.arm(), NAP);
        self.tick();
        assert_eq!(self.link.arm(), Duration::MAX);
    }

    /// Does `work` while the other side writes this many records.
    fn against<T>(&mut self, mut producer: Self, count: usize, work: impl FnOnce(&mut Self) -> T) -> (T, Self) {
        let writing = spawn(move || {
            assert!((0..count).all(|_| producer.write(8)));
            producer
        });
        (work(self), writing.join().unwrap())
    }
}

#[test]
fn a_record_that_is_missed_while_parking_is_found_after_the_first_nap() {
    static WAS_MISSED: AtomicBool = AtomicBool::new(false);
    check(|| {
        let (producer, mut consumer) = Side::pair();
        let (rest, _producer) = consumer.against(producer, 1, |consumer| consumer.link.arm());
        if !(rest.is_zero() || consumer.is_signalled()) {
            WAS_MISSED.store(true, Relaxed);
            assert_eq!(rest, NAP);
        }
        consumer.tick();
        assert_eq!(consumer.received.0, 1);
    });
    assert!(WAS_MISSED.load(Relaxed), "the producer has no fence, so loom should have found that order");
}

#[test]
fn a_poll_finds_each_record_of_a_ring_that_was_parked() {
    check(|| {
        let (producer, mut consumer) = Side::pair();
        consumer.sleep_deeply();
        consumer.tick();
        let _producer = consumer.against(producer, 2, Side::poll);
        consumer.poll();
        assert_eq!(consumer.received.0, 2);
    });
}

#[test]
fn a_deep_sleep_misses_no_record() {
    check(|| {
        let (producer, mut consumer) = Side::pair();
        consumer.sleep_deeply();
        let (rest, _producer) = consumer.against(producer, 1, |consumer| {
            consumer.tick();
            consumer.link.arm()
        });
        assert!(consumer.received.0 == 1 || rest <= NAP || consumer.is_signalled());
    });
}

/// A producer whose ring is full goes to sleep while its consumer reads.
fn check_room_is_not_missed(has_slept: bool) {
    let (mut producer, mut consumer) = Side::pair();
    while producer.write(FILLING) {}
    if has_slept {
        assert_eq!(producer.link.arm(), NAP);
    } else {
        // Its own ring is parked already, so only the wish for room is new.
        producer.link.park(|_| true);
    }
    let reading = spawn(move || {
        consumer.poll();
        consumer
    });
    producer.tick();
    let rest = if producer.write(FILLING) { Duration::ZERO } else { producer.link.arm() };
    let _consumer = reading.join().unwrap();
    assert!(rest <= NAP || producer.is_signalled());
}

#[test]
fn a_producer_that_starts_to_wait_for_room_misses_it_for_a_nap_at_most() {
    check(|| check_room_is_not_missed(false));
}

#[test]
fn a_producer_that_has_long_waited_for_room_does_not_miss_it() {
    check(|| check_room_is_not_missed(true));
}

/// The receiver opens two turns, one after the other, and the sender comes to each in its own time.
fn check_claims(does_copy_work: bool) {
    #[repr(align(64))]
    struct Shared {
        word: AtomicU64,
        copies: [AtomicU32; 2],
    }
    impl Shared {
        fn claim(&self, turn: usize) -> Claim<'_> {
            Claim { word: &self.word, turn: turn as u64 + 1 }
        }

        fn use_buffer(&self) {
            touch(std::ptr::from_ref(self).cast(), 1);
        }
    }
    let shared = Arc::new(Shared { word: AtomicU64::default(), copies: Default::default() });
    let for_sender = Arc::clone(&shared);
    let sender = spawn(move || {
        for turn in 0..2 {
            for_sender.claim(turn).attempt(|| {
                for_sender.use_buffer();
                does_copy_work.then(|| _ = for_sender.copies[turn].fetch_add(1, Relaxed))
            });
        }
    });
    for turn in 0..2 {
        shared.use_buffer();
        shared.claim(turn).open();
        loop {
            match shared.claim(turn).shut() {
                Outcome::Busy => loom::thread::yield_now(),
                Outcome::Unclaimed => {
                    shared.copies[turn].fetch_add(1, Relaxed);
                    break;
                }
                Outcome::Done => break,
            }
        }
    }
    shared.use_buffer();
    sender.join().unwrap();
    assert_eq!(shared.copies.each_ref().map(|count| count.load(Relaxed)), [1, 1]);
}

#[test]
fn one_side_copies_each_half_and_the_buffer_is_free_once_its_turn_is_shut() {
    check(|| check_claims(true));
    check(|| check_claims(false));
}
