//! Once two endpoints have met, passing messages allocates nothing.
#![allow(unsafe_code)]

mod harness;

use flitwire::{Direction, Filter, Tag, Token};
use harness::pair::{Memory, Pair, Way};
use harness::traffic::*;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocates_nothing(way: Way, lengths: &[usize]) {
    let mut pair = Pair::new(way.clone());
    let peer = pair.to_receiver;
    for &length in lengths {
        let mut source = Some(way.source.buffer(pair.sender(), length));
        let mut target = Some(way.target.buffer(pair.receiver(), length));
        let mut pass = |pair: &mut Pair, seed: u64| {
            fill(source.as_mut().unwrap(), seed);
            pair.sender().send(peer, Tag(seed), source.take().unwrap(), Token(0)).unwrap();
            // Every other message arrives before its receive.
            if seed % 2 == 1 {
                (0..10).for_each(|_| pair.endpoints.iter_mut().for_each(|endpoint| endpoint.progress()));
            }
            pair.receiver().receive(Filter::tag(Tag(seed)), target.take().unwrap(), Token(0)).unwrap();
            until(|| {
                for endpoint in &mut pair.endpoints {
                    endpoint.poll(|completion| match completion.direction {
                        Direction::Send => source = Some(completion.buffer),
                        _ => target = Some(completion.buffer),
                    });
                }
                source.is_some() && target.is_some()
            });
            assert_filled(target.as_ref().unwrap(), seed);
        };
        let at_start = ALLOCATIONS.get();
        drop(std::hint::black_box(Box::new(0)));
        assert_eq!(ALLOCATIONS.get(), at_start + 1, "the allocator counts");

        // The sides finish meeting, and learn of each other's regions, at their ticks.
        for_ticks(3, || pass(&mut pair, 0));
        let before = ALLOCATIONS.get();
        let mut seeds = 0..;
        for_ticks(5, || pass(&mut pair, seeds.next().unwrap()));
        if length == lengths[0] {
            // Long enough for a ring to be parked.
            for_ticks(40, || pair.poll());
            pass(&mut pair, 0);
        }
        assert_eq!(ALLOCATIONS.get() - before, 0, "allocations for messages of {length} bytes");
    }
}

#[test]
fn short_local_messages() {
    allocates_nothing(Way::shm(), &[8, 100, 4 * KIB]);
}

#[test]
fn long_local_messages() {
    allocates_nothing(Way::shm(), &[64 * KIB, MIB]);
}

#[test]
fn long_local_messages_without_cross_memory() {
    allocates_nothing(Way::shm_without_cross_memory(), &[MIB]);
}

#[test]
fn engine_buffers() {
    allocates_nothing(Way::shm().between(Memory::Engine, Memory::Engine), &[8, 4 * KIB, MIB]);
}

#[test]
fn remote_messages() {
    allocates_nothing(Way::udp(), &[8, 4 * KIB, 64 * KIB, MIB]);
}
