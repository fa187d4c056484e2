//! The work that `benches/instructions` counts under callgrind: 8-byte messages between two engines on a real driver.
//!
//! Callgrind slows a program so much that every message would meet a timer, so the engines' clock moves only a little
//! for each. They are the core's own, which an endpoint adds a look at the kernel's tick to.

use flitwire::Buffer;
use flitwire_core::network::{Clock, Nanos, Network, Options};
use flitwire_core::{Arena, Engine, Filter, Limits, PeerId, Tag, Token};
use flitwire_drivers::AnyDriver;
use flitwire_drivers::rdma::{self, Transport};
use flitwire_drivers::shm::Shm;
use flitwire_drivers::udp::{Offload, Udp};
use flitwire_drivers::xdp::Xdp;
use flitwire_hugepages::Policy;
use flitwire_pkt::{Address, Instance, Secret};
use rustix::thread::move_into_link_name_space;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

const TAG: Tag = Tag(7);
/// The script divides by this.
const MESSAGES: usize = 1024;
/// What one step takes on the engines' clock: about half a round trip on a fast network.
const STEP: Nanos = 2_000;

static NOW: AtomicU64 = AtomicU64::new(0);

struct Stepped;

impl Clock for Stepped {
    fn now(&self) -> Nanos {
        NOW.load(Relaxed)
    }
}

struct Side {
    engine: Engine<'static, Shm, Network<'static, AnyDriver, Stepped>, Buffer>,
    buffers: Vec<Buffer>,
}

/// For xdp, side `n` is at 10.77.0.`n` in the network namespace `side<n>`.
fn open_driver(device: &str, side: u8) -> std::io::Result<AnyDriver> {
    let transport = match device {
        "verbs" => Transport::Verbs,
        "efa" => Transport::Efa,
        _ => {
            move_into_link_name_space(fs::File::open(format!("/run/netns/side{side}"))?.as_fd(), None)?;
            let port = Udp::bind(([10, 77, 0, side], 0).into(), Offload::On, Policy::Off)?;
            return Xdp::open(port, 0, Policy::Off).map(AnyDriver::new);
        }
    };
    let options = rdma::Options { transport, device: None, address: None, pages: Policy::Off };
    rdma::open_run(&options, 1).map(|mut devices| AnyDriver::new(devices.remove(0)))
}

fn open(device: &str, side: u8) -> Side {
    let (driver, secret) = (open_driver(device, side).expect("the device opens"), Secret([side; 16]));
    let (locator, medium) = (Some(driver.advertised()), driver.medium());
    let own = Address { instance: Instance(side.into()), context: 0, secret, host: None, locator, medium };
    let limits = Limits { peers: 1, operations: 1024, unexpected_messages: 4096, unexpected_bytes: 0 };
    let arena = &mut Arena::new(Box::leak(Box::new_uninit_slice(256 << 20)));
    let network = Network::new(arena, &limits, &own, Options::new(secret), driver, Stepped).expect("it fits");
    let engine = Engine::new(arena, &limits, &own, None, Some(network)).expect("it fits");
    Side { engine, buffers: (0..256).map(|_| Buffer::zeroed(8)).collect() }
}

impl Side {
    /// Gives how many operations have ended.
    #[inline(always)]
    fn poll(&mut self) -> usize {
        let before = self.buffers.len();
        self.engine.poll();
        self.engine.take_completions(|completion| {
            assert!(completion.result.is_ok() && completion.length == 8);
            self.buffers.push(completion.buffer);
        });
        self.buffers.len() - before
    }

    /// One message is injected. More are sent, and leave with the poll that takes their completions.
    #[inline(always)]
    fn send(&mut self, peer: PeerId, count: usize) {
        if count == 1 {
            return self.engine.inject(peer, TAG.into(), &[1; 8]).expect("there is room");
        }
        for _ in 0..count {
            let buffer = self.buffers.pop().expect("there are enough");
            self.engine.send(peer, TAG.into(), buffer, Token(0)).expect("the send is accepted");
        }
        self.poll();
    }

    #[inline(always)]
    fn receive(&mut self, count: usize) -> usize {
        for _ in 0..count {
            let buffer = self.buffers.pop().expect("there are enough");
            self.engine.receive(Filter::tag(TAG), buffer, Token(0)).expect("the receive is accepted");
        }
        self.poll()
    }
}

#[inline(never)]
fn counted_send(side: &mut Side, peer: PeerId, count: usize) {
    side.send(peer, count);
}

#[inline(never)]
fn counted_receive(side: &mut Side, count: usize) -> usize {
    side.receive(count)
}

/// Lets the frames arrive, so that no poll is counted which finds nothing.
fn step() {
    NOW.fetch_add(STEP, Relaxed);
    thread::sleep(Duration::from_millis(4));
}

fn main() {
    let arguments: Vec<_> = env::args().collect();
    let [_, device, batch] = &arguments[..] else { return eprintln!("run this through benches/instructions") };
    let batch: usize = batch.parse().expect("a batch is a number");
    let mut sides = [1, 2].map(|side| open(device, side));
    let addresses = [*sides[1].engine.address(), *sides[0].engine.address()];
    let peers = [0, 1].map(|side| sides[side].engine.insert(&addresses[side]).expect("it can be reached"));

    // This makes the connection, and lets the credit grow.
    for from in [0, 1].repeat(8) {
        sides[from].send(peers[from], 64);
        sides[1 - from].receive(64);
        while sides.iter().any(|side| side.buffers.len() < 256) {
            step();
            sides.iter_mut().for_each(|side| (side.engine.tend(), side.poll()).0);
        }
    }
    for from in (0..MESSAGES / batch).map(|round| round % 2) {
        counted_send(&mut sides[from], peers[from], batch);
        step();
        let mut received = counted_receive(&mut sides[1 - from], batch);
        while received < batch {
            step();
            received += counted_receive(&mut sides[1 - from], 0);
        }
    }
}
