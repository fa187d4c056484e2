//! A queue from one thread to another in which a value and the stamp that says it is ready share a cache line.
//!
//! The usual ring publishes an index, so that each value costs a second line. Here the consumer's position is read
//! only when the ring seems full, and neither side uses a locked instruction.
#![allow(unsafe_code)]

use crate::sync::atomic::AtomicU64;
use crate::sync::{Arc, UnsafeCell};
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The largest value that shares a line with its stamp.
pub(super) const LINE_ROOM: usize = 56;

#[repr(C, align(64))]
struct Slot<T> {
    /// One more than the position of the last value that was put here.
    stamp: AtomicU64,
    value: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: the stamp and `taken` give a slot's value to one side at a time, and it is only ever moved.
unsafe impl<T: Send> Sync for Slot<T> {}

#[repr(align(128))]
struct OwnLines(AtomicU64);

struct Ring<T> {
    /// A power of two of them.
    slots: Box<[Slot<T>]>,
    /// How many values the consumer has moved out.
    taken: OwnLines,
}

impl<T> Ring<T> {
    #[inline(always)]
    fn slot(&self, position: u64) -> &Slot<T> {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }

    #[inline(always)]
    fn is_ready(&self, position: u64) -> bool {
        self.slot(position).stamp.load(Acquire) == position + 1
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        for position in (self.taken.0.load(Relaxed)..).take_while(|&position| self.is_ready(position)) {
            // SAFETY: the value was put there and not taken, and both ends are gone.
            unsafe { (*self.slot(position).value.get()).assume_init_drop() };
        }
    }
}

pub(super) struct Producer<T> {
    ring: Arc<Ring<T>>,
    position: u64,
    /// The slots of the positions before this are known to be free.
    limit: u64,
}

pub(super) struct Consumer<T> {
    ring: Arc<Ring<T>>,
    position: u64,
}

/// A ring with room for at least `capacity` values.
pub(super) fn ring<T>(capacity: usize) -> (Producer<T>, Consumer<T>) {
    let vacant = |_| Slot { stamp: AtomicU64::new(0), value: UnsafeCell::new(MaybeUninit::uninit()) };
    let slots = (0..capacity.next_power_of_two()).map(vacant).collect();
    let ring = Arc::new(Ring { slots, taken: OwnLines(AtomicU64::new(0)) });
    (Producer { ring: Arc::clone(&ring), position: 0, limit: 0 }, Consumer { ring, position: 0 })
}

impl<T> Producer<T> {
    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        if self.position == self.limit {
            // Pairs with the release in `pop`, which comes after the value has been read.
            self.limit = self.ring.taken.0.load(Acquire) + self.ring.slots.len() as u64;
        }
        self.position != self.limit
    }

    /// # Panics
    /// Unless it [has room](Self::has_room).
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        assert!(self.has_room(), "the ring is full");
        let slot = self.ring.slot(self.position);
        // SAFETY: the consumer has taken the last lap's value, and does not look at this one before it is stamped.
        unsafe { (*slot.value.get()).write(value) };
        self.position += 1;
        slot.stamp.store(self.position, Release);
    }
}

impl<T> Consumer<T> {
    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        if !self.ring.is_ready(self.position) {
            return None;
        }
        // SAFETY: the stamp shows that the value is written, and the producer keeps off until `taken` has passed it.
        let value = unsafe { (*self.ring.slot(self.position).value.get()).assume_init_read() };
        self.position += 1;
        self.ring.taken.0.store(self.position, Release);
        Some(value)
    }

    /// Asks for the line after the next, so that two values which are put in together also cross together.
    #[inline(always)]
    pub fn look_ahead(&self) {
        std::hint::black_box(self.ring.slot(self.position + 1).stamp.load(Relaxed));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::thread;

    #[test]
    fn values_cross_once_and_in_order_over_many_laps() {
        let count = if cfg!(miri) { 200 } else { 20_000 };
        let (mut producer, mut consumer) = ring(4);
        let sender = thread::spawn(move || {
            for number in 0..count {
                while !producer.has_room() {
                    thread::yield_now();
                }
                producer.push(Box::new(number));
            }
        });
        let popped = std::iter::repeat_with(|| consumer.pop().ok_or_else(thread::yield_now)).flatten();
        assert!(popped.map(|number| *number).take(count).eq(0..count));
        sender.join().unwrap();
        assert_eq!(consumer.pop(), None);
    }

    #[test]
    fn just_the_values_that_were_not_taken_are_dropped_with_it() {
        for capacity in [1, 4] {
            let (value, (mut producer, mut consumer)) = (Arc::new(()), ring(capacity));
            producer.push(Arc::clone(&value));
            let _taken = consumer.pop();
            (0..capacity).for_each(|_| producer.push(Arc::clone(&value)));
            assert!(!producer.has_room());
            drop((producer, consumer));
            assert_eq!(Arc::strong_count(&value), 2);
        }
    }
}
