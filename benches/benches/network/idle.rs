//! The latency of 8 bytes between two endpoints that each have 1,000 idle peers, against two that have none.
//!
//! The pairs take short turns, so that both meet the same moods of the machine.

use crate::pin;
use core_affinity::CoreId;
use flitwire::{Buffer, Builder, Endpoint, Error, Filter, HugePages, Local, PeerId, Tag, Token};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::thread;
use std::time::{Duration, Instant};

const IDLE_PEERS: usize = 1000;
const TURNS: usize = 41;

pub fn run(cores: [CoreId; 2]) {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    for (name, local, trips) in [("udp", Local::Off, 4000), ("shm", Local::Shm, 100_000)] {
        let builder = Endpoint::builder().local(local).linger(Duration::ZERO);
        let ([bare, mut crowded], mut idlers) = ([(); 2].map(|()| Pair::new(&builder)), Vec::new());
        for _ in 0..IDLE_PEERS {
            let small = builder.clone().huge_pages(HugePages::Off).max_peers(2).max_operations(4);
            let mut idler = small.unexpected_messages(0).unexpected_bytes(0).open().unwrap();
            crowded.0.iter_mut().for_each(|side| introduce(&mut idler, &mut side.endpoint));
            idlers.push(idler);
        }
        let (Pair([bare_near, bare_far]), Pair([crowded_near, crowded_far])) = (bare, crowded);
        let mut turns = thread::scope(|scope| {
            scope.spawn(|| take_turns(cores[1], [bare_far, crowded_far], trips, Role::Answers));
            scope.spawn(|| take_turns(cores[0], [bare_near, crowded_near], trips, Role::Asks)).join().unwrap()
        });
        turns.sort_by(|one, other| (one[1] / one[0]).total_cmp(&(other[1] / other[0])));
        let [bare, crowded] = turns[TURNS / 2];
        let change = 100.0 * (crowded / bare - 1.0);
        println!("idle: {name}: {bare:.0} ns alone, {crowded:.0} ns with {IDLE_PEERS} idle peers ({change:+.1}%)");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Asks,
    Answers,
}

struct Side {
    endpoint: Endpoint,
    peer: PeerId,
}

struct Pair([Side; 2]);

impl Pair {
    fn new(builder: &Builder) -> Self {
        let [mut near, mut far] = [(); 2].map(|()| builder.clone().open().unwrap());
        let (to_far, to_near) = (near.insert(&far.address()).unwrap(), far.insert(&near.address()).unwrap());
        Self([Side { endpoint: near, peer: to_far }, Side { endpoint: far, peer: to_near }])
    }
}

/// Passes a message, which leaves the two connected.
fn introduce(idler: &mut Endpoint, host: &mut Endpoint) {
    let peer = idler.insert(&host.address()).unwrap();
    idler.send(peer, Tag(1), [1], Token(0)).unwrap();
    host.receive(Filter::tag(Tag(1)), Buffer::zeroed(1), Token(0)).unwrap();
    while host.wait(Duration::ZERO).is_err() {
        idler.poll(drop);
    }
}

/// Gives half the mean round trip of each pair in each turn, in nanoseconds.
fn take_turns(core: CoreId, mut sides: [Side; 2], trips: u64, role: Role) -> Vec<[f64; 2]> {
    pin(core);
    let mut room = Buffer::zeroed(8);
    let mut time = |side: &mut Side| {
        let start = Instant::now();
        for number in 0..trips {
            side.endpoint.receive(Filter::tag(Tag(0)), std::mem::take(&mut room), Token(0)).unwrap();
            if role == Role::Asks {
                side.say(number);
            }
            while room.is_empty() {
                side.endpoint.poll(|completion| room = completion.buffer);
            }
            assert_eq!(room[..], number.to_le_bytes());
            if role == Role::Answers {
                side.say(number);
            }
        }
        start.elapsed().as_nanos() as f64 / (2 * trips) as f64
    };
    (0..TURNS).map(|_| sides.each_mut().map(&mut time)).collect()
}

impl Side {
    fn say(&mut self, number: u64) {
        while let Err(error) = self.endpoint.inject(self.peer, Tag(0), &number.to_le_bytes()) {
            assert!(matches!(error, Error::WouldBlock), "{error}");
            self.endpoint.progress();
        }
    }
}
