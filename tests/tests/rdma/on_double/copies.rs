//! When the device copies by itself, and how long memory stays registered for that.

use super::control::{configure, count, counted};
use super::{connected, post, settle, stream};
use crate::harness::pair::{Memory, Pair, Way};
use crate::harness::rdma::efa;
use crate::harness::traffic::*;
use flitwire::{Buffer, Completion, Denial, Failure, Filter, Place, Rights, Tag, Token};
use std::collections::HashSet;
use std::time::Duration;

on_double!(
    long_transfers_use_each_kind_of_rdma_only_where_the_device_has_it,
    short_transfers_register_nothing,
    a_transfer_longer_than_a_copy_can_be_is_cut_up,
    memory_that_cannot_be_registered_travels_in_frames,
    heap_memory_is_registered_for_one_transfer,
    engine_buffers_are_registered_once,
    a_region_is_registered_once,
    engine_buffers_that_are_freed_do_not_stay_pinned,
    new_memory_at_an_old_address_is_not_taken_for_the_old,
    a_copy_whose_peer_is_removed_gives_its_buffer_back,
    a_copy_that_outlasts_its_peer_keeps_its_memory,
    what_such_a_copy_kept_is_freed_when_it_ends,
);

const LONG: usize = 2 * MIB + 5;

fn ended(pair: &mut Pair) -> Completion {
    until(|| (pair.poll(), !pair.sent.is_empty()).1);
    pair.sent.remove(0)
}

fn read(pair: &mut Pair, place: Place, buffer: Buffer) -> Completion {
    let peer = pair.to_receiver;
    pair.sender().read(peer, place, buffer, Token(0)).unwrap();
    ended(pair)
}

fn write(pair: &mut Pair, place: Place, buffer: Buffer) -> Completion {
    let peer = pair.to_receiver;
    pair.sender().write(peer, place, buffer, Token(0)).unwrap();
    ended(pair)
}

/// Passes a message, writes and reads back. Gives the bytes that each moved by RDMA read and by RDMA write.
fn each_transfer(pair: &mut Pair, length: usize) -> [[usize; 2]; 3] {
    const MOVED: [&str; 3] = ["read_bytes", "written_bytes", "sent_bytes"];
    let key = pair.receiver().register(vec![0; length], Rights::ReadWrite).unwrap();
    let moved = [
        counted(MOVED, || stream(pair, 1, length)),
        counted(MOVED, || assert_eq!(write(pair, key.at(0), message(length, 1)).result, Ok(()))),
        counted(MOVED, || assert_message(&read(pair, key.at(0), Buffer::zeroed(length)), length, 1)),
    ];
    assert_filled(&pair.receiver().deregister(key).unwrap(), 1);
    moved.map(|[read, written, sent]| {
        assert!(read + written == 0 || sent < 4096, "{sent} bytes were sent as well");
        [read as usize, written as usize]
    })
}

fn long_transfers_use_each_kind_of_rdma_only_where_the_device_has_it() {
    for (can_read, can_write) in [(1, 1), (1, 0), (0, 1), (0, 0)] {
        configure(&format!("read={can_read},write={can_write}"));
        // It is the target that copies: it reads what is written to it, and writes what is read from it.
        let (by_read, by_write) = ([can_read * LONG, 0], [0, can_write * LONG]);
        assert_eq!(each_transfer(&mut connected(efa()), LONG), [by_read, by_read, by_write]);
    }
}

fn short_transfers_register_nothing() {
    let mut pair = connected(efa());
    assert_eq!(counted(["registrations"], || assert_eq!(each_transfer(&mut pair, 4 * KIB), [[0; 2]; 3])), [0]);
}

fn a_transfer_longer_than_a_copy_can_be_is_cut_up() {
    configure("rdma_size=100000");
    assert_eq!(each_transfer(&mut connected(efa()), LONG), [[LONG, 0], [LONG, 0], [0, LONG]]);
}

fn memory_that_cannot_be_registered_travels_in_frames() {
    // With room for one, it is the second side that fails.
    for room in [0, 1] {
        configure("regions=1000");
        let before = count("registrations");
        let mut pair = connected(efa());
        configure(&format!("regions={}", count("registrations") - before + room));
        assert_eq!(each_transfer(&mut pair, LONG), [[0; 2]; 3]);
    }
}

fn heap_memory_is_registered_for_one_transfer() {
    let mut pair = connected(efa());
    let pinned = count("pinned_bytes");
    for _ in 0..3 {
        assert_eq!(counted(["registrations"], || stream(&mut pair, 1, LONG)), [2]);
        assert_eq!(count("pinned_bytes"), pinned);
    }
}

fn engine_buffers_are_registered_once() {
    let mut pair = connected(efa());
    let (mut source, mut target) = (pair.sender().alloc(LONG).unwrap(), pair.receiver().alloc(LONG).unwrap());
    let (peer, mut registrations) = (pair.to_receiver, Vec::new());
    for seed in 0..5 {
        fill(&mut source, seed);
        pair.receiver().receive(Filter::any_tag(), target, Token(0)).unwrap();
        pair.sender().send(peer, Tag(0), source, Token(0)).unwrap();
        let received = pair.received(0);
        assert_message(&received, LONG, seed);
        (source, target) = (ended(&mut pair).buffer, received.buffer);
        registrations.push(count("registrations"));
    }
    assert_eq!((registrations[4], count("read_bytes")), (registrations[0], 5 * LONG as u64));
}

fn a_region_is_registered_once() {
    let mut pair = connected(efa());
    let mut buffer = pair.sender().alloc(MIB).unwrap();
    let registered = pair.receiver().register(vec![0; 4 * MIB], Rights::ReadWrite).unwrap();
    for key in [registered, pair.receiver().alloc_region(4 * MIB, Rights::ReadWrite).unwrap()] {
        let mut registrations = Vec::new();
        for part in 0..4 {
            buffer = write(&mut pair, key.at(part * MIB as u64), buffer).buffer;
            registrations.push(count("registrations"));
        }
        assert_eq!(registrations[3], registrations[0]);
    }
    assert_eq!(count("read_bytes"), 8 * MIB as u64);
}

fn engine_buffers_that_are_freed_do_not_stay_pinned() {
    let mut pair = connected(efa().between(Memory::Engine, Memory::Engine));
    let pinned = count("pinned_bytes");
    (0..20).for_each(|_| stream(&mut pair, 1, LONG));
    until(|| (settle(&mut pair), count("pinned_bytes") == pinned).1);
}

/// The double ends the process if a registration is used whose memory has been mapped anew.
fn new_memory_at_an_old_address_is_not_taken_for_the_old() {
    // The allocator maps and unmaps anything this long, and the kernel gives the same address again.
    const LENGTH: usize = 33 * MIB;
    let (mut pair, mut addresses) = (connected(efa()), HashSet::new());
    let mut old_key = None::<flitwire::RemoteKey>;
    for seed in 0..6 {
        let mut region = Buffer::zeroed(LENGTH);
        fill(&mut region[..LONG], seed);
        addresses.insert(region.as_ptr());
        let key = pair.receiver().register(region, Rights::Read).unwrap();
        assert_message(&read(&mut pair, key.at(0), Buffer::zeroed(LONG)), LONG, seed);
        if let Some(old_key) = old_key.replace(key) {
            let refused = read(&mut pair, old_key.at(0), Buffer::zeroed(LONG));
            assert_eq!(refused.result, Err(Failure::Denied(Denial::Key)));
        }
        drop(pair.receiver().deregister(key).unwrap());
    }
    assert!(addresses.len() < 6, "no address was used again, so this has shown nothing");
    assert_eq!(count("written_bytes"), 6 * LONG as u64);

    let mut pair = connected(efa().between(Memory::Engine, Memory::Engine));
    (0..6).for_each(|_| stream(&mut pair, 1, LONG));
}

/// A pair whose receiver has just posted an RDMA read, with these settings of the double.
fn reading(settings: &str) -> Pair {
    let mut pair = connected(Way { builder: efa().builder.linger(Duration::ZERO), ..efa() });
    configure(settings);
    post(&mut pair, 1, LONG);
    until(|| (pair.poll(), count("reads") > 0).1);
    pair
}

fn a_copy_whose_peer_is_removed_gives_its_buffer_back() {
    let mut pair = reading("");
    let peer = pair.to_sender;
    pair.receiver().remove(peer).unwrap();
    let ended = pair.received(0);
    assert_eq!(ended.buffer.len(), LONG);
    settle(&mut pair);
    assert_eq!(count("local_key_failures"), 0);
}

fn a_copy_that_outlasts_its_peer_keeps_its_memory() {
    let mut pair = reading("stall=1");
    let peer = pair.to_sender;
    pair.receiver().remove(peer).unwrap();
    drop(pair.endpoints.remove(0));
    let ended = pair.received(0);
    assert!(ended.result.is_err() && ended.buffer.is_empty(), "{:?}", ended.result);
    let pinned = count("pinned_bytes");
    configure("stall=0");
    until(|| (pair.poll(), count("pinned_bytes") + LONG as u64 <= pinned).1);
    assert_eq!(count("local_key_failures"), 0);
    pair.receiver().device_status().unwrap();
}

fn what_such_a_copy_kept_is_freed_when_it_ends() {
    // The allocator maps a buffer this long by itself, and unmaps it when it is freed.
    const LENGTH: usize = 40 * MIB;
    let is_mapped = |address: usize| {
        let bound = |text| usize::from_str_radix(text, 16).unwrap();
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let mut ranges = maps.lines().filter_map(|line| line.split(' ').next()?.split_once('-'));
        ranges.any(|(start, end)| (bound(start)..bound(end)).contains(&address))
    };
    let mut pair = connected(Way { builder: efa().builder.linger(Duration::ZERO), ..efa() });
    let (forth, back, room) = (pair.to_receiver, pair.to_sender, Buffer::zeroed(LENGTH));
    let (address, key) = (room.as_ptr().addr(), pair.receiver().register(Buffer::zeroed(LONG), Rights::Write).unwrap());
    pair.receiver().receive(Filter::any_tag(), room, Token(0)).unwrap();
    configure("stall=1");
    pair.sender().send(forth, Tag(0), Buffer::zeroed(LENGTH), Token(0)).unwrap();
    pair.sender().write(forth, key.at(0), Buffer::zeroed(LONG), Token(1)).unwrap();
    until(|| (pair.poll(), count("reads") > 1).1);
    pair.receiver().remove(back).unwrap();
    assert!(pair.received(0).buffer.is_empty());
    settle(&mut pair);
    assert!(is_mapped(address) && pair.receiver().deregister(key).is_err());
    configure("stall=0");
    until(|| (pair.poll(), !is_mapped(address)).1);
    pair.receiver().deregister(key).unwrap();
}
