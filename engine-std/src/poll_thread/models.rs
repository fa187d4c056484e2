//! The poll thread's ring and bell, and the waker, under `loom`.

use super::bell::{self, Bell, Fencing};
use super::ring::ring;
use crate::sleep::Sleeper;
use crate::sync::atomic::AtomicU8;
use crate::sync::{Arc, UnsafeCell};
use loom::{model, thread};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[test]
fn values_cross_the_ring_in_order_and_the_rest_are_dropped_with_it() {
    for capacity in [1, 2] {
        model(move || {
            let ((mut producer, mut consumer), alive) = (ring(capacity), std::sync::Arc::new(()));
            let original = alive.clone();
            let pushing = thread::spawn(move || {
                for number in 0..3 {
                    if !producer.has_room() {
                        return;
                    }
                    producer.push((number, original.clone()));
                }
            });
            let popped: Vec<_> = (0..2).filter_map(|_| consumer.pop()).map(|(number, _)| number).collect();
            assert!([0, 1].starts_with(&popped));
            drop(consumer);
            pushing.join().unwrap();
            assert_eq!(std::sync::Arc::strong_count(&alive), 1);
        });
    }
}

/// Loom cannot follow `membarrier`, which is to make the ringer's compiler fence count as the real one here.
#[test]
fn work_is_found_after_the_bell_is_raised_or_else_rings_it() {
    model(|| {
        let ((mut producer, mut consumer), mut sleeper) = (ring(2), Sleeper::default());
        let (bell, waker) = (Arc::new(Bell::new(Fencing::Both)), sleeper.waker().unwrap());
        let ringer = bell.clone();
        let ringing = thread::spawn(move || {
            for number in 0..2 {
                producer.push(number);
                ringer.ring();
            }
        });
        let (mut found, mut is_asleep) = (0, false);
        while found < 2 && !is_asleep {
            bell.lower();
            assert_eq!(bell.raise(bell::Sleeper::Endpoint(waker.clone())), Duration::MAX);
            is_asleep = consumer.pop().inspect(|_| found += 1).is_none();
        }
        ringing.join().unwrap();
        assert!(found == 2 || sleeper.take_wake());
    });
}

#[test]
fn no_wake_comes_after_the_bell_is_lowered() {
    model(|| {
        let (bell, mut sleeper) = (Arc::new(Bell::new(Fencing::Both)), Sleeper::default());
        bell.raise(bell::Sleeper::Endpoint(sleeper.waker().unwrap()));
        let ringer = bell.clone();
        let ringing = thread::spawn(move || ringer.ring());
        bell.lower();
        sleeper.take_wake();
        ringing.join().unwrap();
        assert!(!sleeper.take_wake());
    });
}

#[test]
fn what_came_before_a_wake_is_seen_after_it() {
    model(|| {
        let (mut sleeper, news) = (Sleeper::default(), Arc::new(UnsafeCell::new(())));
        let (waker, source) = (sleeper.waker().unwrap(), news.clone());
        let waking = thread::spawn(move || {
            source.get();
            waker.wake();
        });
        if sleeper.take_wake() {
            news.get();
        }
        waking.join().unwrap();
    });
}

#[test]
fn a_wake_is_taken_or_ends_the_sleep() {
    model(|| {
        let (mut sleeper, wakes) = (Sleeper::default(), Arc::new(AtomicU8::new(0)));
        let (waker, count) = (sleeper.waker().unwrap(), wakes.clone());
        let waking = thread::spawn(move || {
            for number in 1..=2 {
                count.store(number, Relaxed);
                waker.wake();
            }
        });
        sleeper.fall_asleep();
        sleeper.rise();
        let seen = if sleeper.take_wake() { wakes.load(Relaxed) } else { 0 };
        let is_asleep = sleeper.fall_asleep();
        waking.join().unwrap();
        assert!(seen == 2 || !is_asleep || sleeper.is_signalled());
    });
}
