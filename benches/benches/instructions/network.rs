//! The cases on a network device: messages between two engines on a real driver.
//!
//! Callgrind slows a program so much that every message would meet a timer, so the engines' clock moves only a little
//! for each. They are the core's own, which an endpoint adds a look at the kernel's tick to.

use crate::Case;
use crate::exchange::{BATCH, Party, Side, TAG, Way, exchange, warm_up};
use flitwire::{Buffer, Completion};
use flitwire_core::network::{Clock, Nanos, Network, Options};
use flitwire_core::{Arena, Engine, Filter, Limits, PeerId, Token};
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
use std::{fs, thread};

pub const CASES: &[Case] = &[
    ("inject", |device| exchange::<1>(pair(device, 8), Way::Inject)),
    ("send-batch", |device| exchange::<BATCH>(pair(device, 8), Way::Send)),
    ("4KiB", |device| exchange::<1>(pair(device, 4 << 10), Way::Inject)),
];

/// What one step takes on the engines' clock: about half a round trip on a fast network.
const STEP: Nanos = 2_000;

static NOW: AtomicU64 = AtomicU64::new(0);

struct Stepped;

impl Clock for Stepped {
    fn now(&self) -> Nanos {
        NOW.load(Relaxed)
    }
}

struct Host {
    engine: Engine<'static, Shm, Network<'static, AnyDriver, Stepped>, Buffer>,
    /// How long its frames may take to arrive.
    flight: Duration,
}

/// For xdp, side `n` is at 10.77.0.`n` in the network namespace `side<n>`.
fn open_driver(device: &str, side: u8) -> std::io::Result<AnyDriver> {
    let transport = match device {
        "udp" => return Udp::bind(([127, 0, 0, 1], 0).into(), Offload::On, Policy::Off).map(AnyDriver::new),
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

fn open(device: &str, side: u8) -> Host {
    let (driver, secret) = (open_driver(device, side).expect("the device opens"), Secret([side; 16]));
    let (locator, medium) = (Some(driver.advertised()), driver.medium());
    let own = Address { instance: Instance(side.into()), context: 0, secret, host: None, locator, medium };
    let limits = Limits { peers: 1, operations: 1024, unexpected_messages: 4096, unexpected_bytes: 4 << 20 };
    let arena = &mut Arena::new(Box::leak(Box::new_uninit_slice(256 << 20)));
    let network = Network::new(arena, &limits, &own, Options::new(secret), driver, Stepped).expect("it fits");
    let engine = Engine::new(arena, &limits, &own, None, Some(network)).expect("it fits");
    // Loopback delivers within the call that sends.
    Host { engine, flight: if device == "udp" { Duration::ZERO } else { Duration::from_millis(4) } }
}

fn pair(device: &str, size: usize) -> [Side<Host>; 2] {
    let [first, second] = [1, 2].map(|side| open(device, side));
    let first_address = *first.engine.address();
    let mut sides = [(*second.engine.address(), first), (first_address, second)].map(|(other, mut party)| {
        let peer = party.engine.insert(&other).expect("it can be reached");
        Side { party, peer, filter: Filter::tag(TAG), buffers: (0..BATCH).map(|_| Buffer::zeroed(size)).collect() }
    });
    warm_up(&mut sides, |host| host.engine.tend());
    sides
}

impl Party for Host {
    #[inline(always)]
    fn inject(&mut self, peer: PeerId, message: &[u8]) {
        self.engine.inject(peer, TAG.into(), message).expect("there is room");
    }

    #[inline(always)]
    fn send(&mut self, peer: PeerId, buffer: Buffer) {
        self.engine.send(peer, TAG.into(), buffer, Token(0)).expect("the send is accepted");
    }

    #[inline(always)]
    fn receive(&mut self, filter: Filter, buffer: Buffer) {
        self.engine.receive(filter, buffer, Token(0)).expect("the receive is accepted");
    }

    #[inline(always)]
    fn poll(&mut self, take: impl FnMut(Completion)) {
        self.engine.poll();
        self.engine.take_completions(take);
    }

    fn let_arrive(&self) {
        NOW.fetch_add(STEP, Relaxed);
        thread::sleep(self.flight);
    }
}
