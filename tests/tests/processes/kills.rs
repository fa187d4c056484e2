//! Peers that are killed at any moment leave no hang, no file and no growth in the survivor.
//!
//! `KILLS=1000` sets how many each device gets, and `KILLS_SEED` which moments.
#![allow(unsafe_code)]

use crate::chatter::{Chatter, SHORT_ONES, open_regions};
use crate::containers::{assert_nothing_is_left, enter_container};
use crate::harness::hosts::joined_hosts;
use crate::harness::pair::{Memory, Way};
use crate::harness::process::{Child, Line, holdings, in_child, memory};
use crate::harness::seccomp::supervise;
use crate::harness::traffic::*;
use flitwire::{
    Address, Buffer, Builder, Cause, Endpoint, Error, Filter, PeerEvent, Remote, RemoteKey, Route, Tag, Token,
};
use nix::sys::signal::{SigEvent, SigevNotify, Signal, kill};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::getpid;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, mem};

/// Opening, greeting, short transfers and long ones: a victim dies within this many microseconds of one's start.
const PHASES: [u64; 4] = [2500, 500, 1000, 10_000];
const BYSTANDER: Token = Token(u64::MAX);

/// The bytes that have been allocated and not freed.
static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: likewise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: likewise.
        unsafe { System.dealloc(start, layout) }
    }
}

fn number_in(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn card(endpoint: &Endpoint, [registered, mapped]: [RemoteKey; 2]) -> String {
    format!("{} {} {}", registered.0, mapped.0, endpoint.address())
}

fn chatter_with(endpoint: &mut Endpoint, card: &str, memory: Memory) -> Chatter {
    let words: Vec<_> = card.split(' ').collect();
    let peer = endpoint.insert(&words[2].parse::<Address>().unwrap()).unwrap();
    Chatter::new(peer, [words[0], words[1]].map(|key| RemoteKey(key.parse().unwrap())), memory)
}

/// What a seed decides about one victim.
struct Fate {
    phase: usize,
    delay: Duration,
    memories: [Memory; 2],
}

impl Fate {
    fn of(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let phase = random.usize(..PHASES.len());
        let delay = Duration::from_nanos(random.u64(1..PHASES[phase] * 1000));
        Self { phase, delay, memories: [(); 2].map(|()| if random.bool() { Memory::Heap } else { Memory::Engine }) }
    }

    /// A timer of the victim's own hits it at any instruction, even while the survivor is not running.
    fn reach(&mut self, phase: usize) {
        if self.phase == phase {
            let event = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
            let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, event).unwrap();
            timer.set(Expiration::OneShot(self.delay.into()), TimerSetTimeFlags::empty()).unwrap();
            mem::forget(timer);
            self.phase = PHASES.len();
        }
    }
}

fn be_a_victim(way: &Way, mut fate: Fate, survivor: &str, line: &mut Line) {
    fate.reach(0);
    let mut endpoint = way.open();
    let keys = open_regions(&mut endpoint);
    line.say(card(&endpoint, keys));
    fate.reach(1);
    let mut chatter = chatter_with(&mut endpoint, survivor, fate.memories[0]);
    loop {
        chatter.top_up(&mut endpoint);
        chatter.take(endpoint.wait(PATIENCE).unwrap());
        assert_eq!(chatter.failed, 0);
        match chatter.received {
            0 => {}
            1..SHORT_ONES => fate.reach(2),
            _ => fate.reach(3),
        }
    }
}

struct Victim {
    seed: u64,
    child: Child,
    /// `None` if it died before it had said where it was.
    chatter: Option<Chatter>,
    died: Option<Instant>,
}

struct Survivor {
    endpoint: Endpoint,
    card: String,
    bystander: Endpoint,
    /// The longest time from a death to the end of its last operation.
    slowest: Duration,
    failed_operations: u64,
}

impl Survivor {
    fn outlive(&mut self, seeds: impl Iterator<Item = u64>) {
        let Self { endpoint, bystander, .. } = self;
        // A long message to a peer that lives is on offer throughout.
        let to_bystander = endpoint.insert(&bystander.address()).unwrap();
        endpoint.send(to_bystander, Tag(0), message(300 * KIB, 0), BYSTANDER).unwrap();
        let start = |seed| {
            let mut child = Child::start(&format!("{seed} {}", self.card));
            let meet = |card: String| chatter_with(endpoint, &card, Fate::of(seed).memories[1]);
            Victim { seed, chatter: child.line.hear_unless_ended().map(meet), child, died: None }
        };
        let (mut victims, began): (Vec<_>, _) = (seeds.map(start).collect(), Instant::now());
        while let Some(first) = victims.first() {
            assert!(began.elapsed() < PATIENCE, "seed {} hangs; it died at {:?}", first.seed, first.died);
            bystander.progress();
            let mut chatters: Vec<_> = victims.iter_mut().filter_map(|victim| victim.chatter.as_mut()).collect();
            chatters.iter_mut().for_each(|chatter| chatter.top_up(endpoint));
            let first = endpoint.wait(Duration::from_millis(1)).ok();
            for completion in first.into_iter().chain(std::iter::from_fn(|| endpoint.next_completion(None))) {
                let chatter = chatters.iter_mut().find(|chatter| chatter.peer == completion.peer);
                chatter.unwrap_or_else(|| panic!("{completion:?} names no victim")).take(completion);
            }
            victims.retain_mut(|Victim { seed, child, chatter, died }| {
                let Some(died) = child.is_killed().then(|| *died.get_or_insert_with(Instant::now)) else { return true };
                let Some(chatter) = chatter else { return false };
                let Err(error) = endpoint.peer_status(chatter.peer) else { return true };
                assert!(matches!(error, Error::PeerLost(Cause::Gone)), "seed {seed}: {error:?}");
                if chatter.is_idle() {
                    self.slowest = self.slowest.max(died.elapsed());
                    self.failed_operations += chatter.failed;
                    endpoint.remove(chatter.peer).unwrap();
                }
                !chatter.is_idle()
            });
        }
        bystander.receive(Filter::any_tag(), Buffer::zeroed(300 * KIB), Token(0)).unwrap();
        assert_message(&next_receive(bystander, &mut [endpoint]), 300 * KIB, 0);
        let sent = endpoint.wait(PATIENCE).unwrap();
        assert_eq!((sent.token, sent.result), (BYSTANDER, Ok(())));
        self.forget_late_callers();
    }

    /// A victim's call can come after it was given up, and its messages then keep its slot until they are taken.
    fn forget_late_callers(&mut self) {
        while let Some(event) = self.endpoint.next_event() {
            if let PeerEvent::Joined(peer) = event {
                _ = self.endpoint.remove(peer);
            }
        }
    }

    /// Descriptors, shared regions, all mappings, bytes in use on the heap, and resident bytes.
    fn size(&mut self) -> [usize; 5] {
        for_ticks(5, || {
            self.bystander.progress();
            self.endpoint.poll(|completion| panic!("{completion:?} came late"));
            self.forget_late_callers();
        });
        // SAFETY: it takes no pointer.
        unsafe { libc::malloc_trim(0) };
        let heap = HEAP.load(Relaxed);
        let ((descriptors, regions), maps) = (holdings(), fs::read_to_string("/proc/self/maps").unwrap());
        [descriptors, regions, maps.lines().count(), heap, memory(&["RssAnon", "RssShmem"])]
    }
}

fn survive_kills(way: Way, at_once: usize, count: u64) {
    in_child(|role, line| {
        if let Some((seed, survivor)) = role.split_once(' ') {
            be_a_victim(&way, Fate::of(seed.parse().unwrap()), survivor, line);
        }
        // Only evidence shows a death here, and a leak of slots soon fills the table.
        let mut endpoint = way.open_with(|builder| builder.peer_timeout(Duration::MAX).max_peers(4 * at_once + 8));
        let keys = open_regions(&mut endpoint);
        let (card, bystander) = (card(&endpoint, keys), way.open());
        let mut survivor = Survivor { endpoint, card, bystander, slowest: Duration::ZERO, failed_operations: 0 };
        let (count, first) = (number_in("KILLS", count), number_in("KILLS_SEED", 0));
        let seeds: Vec<_> = (first..first + count).collect();
        let (start, (early, late)) = (Instant::now(), seeds.split_at(seeds.len() / 4));
        let [before, after] = [early, late].map(|seeds| {
            for seeds in seeds.chunks(at_once) {
                survivor.outlive(seeds.iter().copied());
                line.say("");
            }
            survivor.size()
        });
        let Survivor { slowest, failed_operations, .. } = survivor;
        eprintln!(
            "{count} kills in {:.1?} ended {failed_operations} operations, within {slowest:.1?}",
            start.elapsed()
        );
        eprintln!("descriptors, regions, mappings, heap, resident: {before:?} after a quarter, {after:?} at the end");
        assert!(slowest < Duration::from_secs(1) && failed_operations > count);
        // The tables keep the most that they have held, and each of the two UDP endpoints may open one more socket, once.
        let slack = [if way.route == Route::Remote { 2 } else { 0 }, 0, 2, 4 * KIB, 4 * MIB];
        assert!((0..5).all(|index| after[index] <= before[index] + slack[index]));
        assert_nothing_is_left(if way.route == Route::Local { 2 } else { 0 });
    });
    enter_container();
    let mut survivor = Child::start("survivor");
    while survivor.line.hear() != "finished" {}
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn kills_at_random_moments_over_shm() {
    survive_kills(Way::shm(), 1, 400);
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn kills_at_random_moments_over_udp() {
    survive_kills(Way::udp(), 4, 200);
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn kills_at_random_moments_over_tcp() {
    survive_kills(Way::tcp(), 1, 400);
}

/// Kills a process before its first system call of opening, the next before its second, and so on.
fn restart_after_each_step(builder: Builder) {
    let open = || builder.clone().listen("10.77.0.1:7000", "secret").unwrap();
    in_child(|fatal, line| {
        let (mut left, process): (u32, _) = (fatal.parse().unwrap(), getpid());
        supervise(&[], move |_held| match left {
            0 => kill(process, Signal::SIGKILL).unwrap(),
            _ => left -= 1,
        });
        let _endpoint = open();
        line.say("open");
    });
    enter_container();
    let hosts = joined_hosts([1500; 2]);
    hosts[0].enter();
    drop(open());
    let before = holdings();
    let has_opened = |fatal: &u32| {
        let mut child = Child::start(&fatal.to_string());
        let has_opened = child.line.hear_unless_ended().is_some();
        if has_opened {
            child.kill();
        } else {
            until(|| child.is_killed());
        }
        assert_nothing_is_left(0);
        drop(open());
        has_opened
    };
    let steps = (0..).find(has_opened).unwrap();
    eprintln!("{steps} steps");
    assert!(steps > 20 && holdings() == before);
}

mod a_kill_at_each_step_of_opening_leaves_nothing {
    use super::*;

    #[test]
    #[ignore = "needs root: tests/run containers"]
    fn shm_and_udp() {
        restart_after_each_step(shm());
    }

    #[test]
    #[ignore = "needs root: tests/run containers"]
    fn shm_and_tcp() {
        restart_after_each_step(shm().remote(Remote::Tcp));
    }

    #[test]
    #[ignore = "needs root: tests/run xdp"]
    fn xdp() {
        restart_after_each_step(udp().remote(Remote::Xdp));
    }
}
