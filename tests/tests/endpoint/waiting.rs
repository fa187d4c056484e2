//! Waits that block: their thresholds, timeouts and wakers, and what they cost.

use crate::harness::pair::{Pair, Way};
use crate::harness::traffic::*;
use crate::steps::*;
use flitwire::format::ContextEntry;
use flitwire::{Buffer, Counter, Endpoint, Error, Filter, PeerId, Tag, Token};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

over_each_way!(sleepers_play_ping_pong, sleepers_move_long_messages);

/// An endpoint that nothing wakes sleeps for longer than this.
const STALL: Duration = Duration::from_millis(240);

/// Runs `side` in a thread for each of two endpoints that sleep as soon as they can, with the side's number.
fn in_two_threads(way: Way, side: impl Fn(&mut Endpoint, PeerId, usize) + Sync) {
    let pair = pair_with(way, |builder| builder.sleep_after(Duration::ZERO));
    let (peers, count, finished) = ([pair.to_receiver, pair.to_sender], pair.endpoints.len(), AtomicU64::new(0));
    thread::scope(|scope| {
        for (number, mut endpoint) in pair.endpoints.into_iter().enumerate() {
            let (side, finished) = (&side, &finished);
            scope.spawn(move || {
                side(&mut endpoint, peers[number], number);
                finished.fetch_add(1, Relaxed);
                // The other side may still need a frame sent again.
                until(|| endpoint.wait(Duration::from_millis(1)).is_err() && finished.load(Relaxed) == count as u64);
            });
        }
    });
}

/// Fails if `step` has to be rescued by the timer again and again. A busy machine may hold up one or two.
fn assert_seldom_stalls(rounds: u64, mut step: impl FnMut(u64)) {
    let mut stalls = 0;
    for round in 0..rounds {
        let start = Instant::now();
        step(round);
        stalls += u32::from(start.elapsed() > STALL);
        assert!(stalls < 5, "{stalls} of {round} rounds stalled");
    }
}

fn sleepers_play_ping_pong(way: Way) {
    // A simulated device has no signal, so each round takes a nap.
    let rounds = if way.network.is_some() { 200 } else { 3000 };
    in_two_threads(way, |endpoint, peer, side| {
        let mut random = fastrand::Rng::with_seed(side as u64);
        assert_seldom_stalls(rounds, |round| {
            // The first sleep of a wait is a short one, and now and then the peer has to be past it.
            if random.u8(..100) == 0 {
                thread::sleep(Duration::from_millis(3));
            }
            let send = |endpoint: &mut Endpoint| {
                endpoint.wait_until(PATIENCE, |endpoint| endpoint.inject(peer, Tag(round), &[]).ok()).unwrap();
            };
            endpoint.receive(Filter::tag(Tag(round)), [], Token(round)).unwrap();
            (side == 0).then(|| send(endpoint));
            assert_eq!(endpoint.wait(PATIENCE).unwrap().token, Token(round));
            (side == 1).then(|| send(endpoint));
        });
    });
}

fn sleepers_move_long_messages(way: Way) {
    in_two_threads(way, |endpoint, peer, _| (0..3).for_each(|_| exchange(endpoint, peer, &EACH_PROTOCOL)));
}

#[test]
fn a_wait_for_many_keeps_what_came_before_its_timeout() {
    let mut pair = Pair::new(Way::own());
    let (mut entries, timeout) = (Vec::<ContextEntry>::new(), Duration::from_millis(20));
    (0..2).for_each(|seed| pair.send(Tag(0), 8, seed));
    let start = Instant::now();
    assert!(matches!(pair.sender().wait_many(None, &mut entries, 3, timeout), Err(Error::TimedOut)));
    assert!(start.elapsed() >= timeout && entries.len() == 2);
    (2..4).for_each(|seed| pair.send(Tag(0), 8, seed));
    pair.sender().wait_many(None, &mut entries, 3, Duration::MAX).unwrap();
    assert!(entries.iter().map(|entry| entry.token.0).eq(0..4));
}

#[test]
fn a_sleeper_comes_back_for_a_layout_that_had_nothing() {
    for way in [Way::shm(), Way::udp(), Way::tcp(), Way::own()] {
        let mut pair = Pair::new(way);
        pair.let_arrive();
        assert_seldom_stalls(10, |_| {
            let (peer, start) = (pair.to_receiver, Instant::now());
            let late = Buffer::packed(100, move |_, room| if start.elapsed().as_millis() < 5 { 0 } else { room.len() });
            pair.sender().send(peer, Tag(0), late, Token(0)).unwrap();
            assert_eq!(pair.sender().wait(PATIENCE).unwrap().result, Ok(()));
            progress(&mut pair);
        });
    }
}

#[test]
fn a_short_timeout_cuts_a_sleep_short() {
    let mut endpoint = shm().open().unwrap();
    assert_seldom_stalls(10, |_| assert!(matches!(endpoint.wait(Duration::from_millis(3)), Err(Error::TimedOut))));
}

#[test]
fn wakes_ahead_of_a_wait_end_it_once_and_hide_no_completion() {
    let mut pair = Pair::new(Way::own());
    let waker = pair.sender().waker().unwrap();
    (0..3).for_each(|_| waker.wake());
    pair.send(Tag(0), 8, 0);
    let endpoint = pair.sender();
    assert!(endpoint.wait(PATIENCE).is_ok());
    assert!(matches!(endpoint.wait_count(Counter::Read, 1, PATIENCE), Err(Error::Woken)));
    assert!(matches!(endpoint.wait(Duration::from_millis(2)), Err(Error::TimedOut)));
    drop(pair);
    waker.wake();
}

#[test]
fn threads_wake_each_other() {
    let mut endpoints = [(); 2].map(|()| shm().sleep_after(Duration::ZERO).open().unwrap());
    let [first, second] = endpoints.each_mut().map(|endpoint| endpoint.waker().unwrap());
    second.wake();
    thread::scope(|scope| {
        for (mut endpoint, other) in endpoints.into_iter().zip([second, first]) {
            scope.spawn(move || {
                assert_seldom_stalls(3000, |_| {
                    assert!(matches!(endpoint.wait(PATIENCE), Err(Error::Woken)));
                    other.wake();
                });
            });
        }
    });
}

/// The share of a core that this thread takes for `wait`.
fn share_of_core(wait: impl FnOnce()) -> f64 {
    let used = || {
        let usage = getrusage(UsageWho::RUSAGE_THREAD).unwrap();
        (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
    };
    let (before, start) = (used(), Instant::now());
    wait();
    (used() - before) / start.elapsed().as_secs_f64()
}

/// A pair whose sender has a long message on offer, and nothing else to do.
fn held_up(way: Way) -> Pair {
    let mut pair = pair_with(way, |builder| builder.linger(Duration::from_millis(300)));
    pair.send(Tag(0), MIB, 0);
    pair.let_arrive();
    for_ticks(3, || pair.poll());
    pair
}

#[test]
fn an_idle_wait_takes_under_a_hundredth_of_a_core() {
    thread::scope(|scope| {
        for way in [Way::shm(), Way::udp(), Way::tcp()] {
            scope.spawn(move || {
                let (route, mut pair) = (way.route, held_up(way));
                let share = share_of_core(|| assert!(pair.sender().wait(Duration::from_secs(1)).is_err()));
                eprintln!("{route:?}: {:.3}% of a core", 100.0 * share);
                assert!(share < 0.01);
            });
        }
    });
}

#[test]
fn a_wake_neither_ends_a_close_nor_keeps_it_awake() {
    let mut pair = held_up(Way::shm());
    let mut sender = pair.endpoints.remove(0);
    sender.waker().unwrap().wake();
    assert!(share_of_core(|| assert!(matches!(sender.close(), Err(Error::TimedOut)))) < 0.05);
}
