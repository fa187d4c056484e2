//! The simulator's fabric on the real clock, as a device for the endpoints of one process.

use flitwire::Driver;
use flitwire_core::link::NAP;
use flitwire_core::network::{Capabilities, Delivery, Device, Nanos};
use flitwire_pkt::Locator;
use flitwire_tests::simulator::{Fabric, Faults, Hardware, MICROSECOND, locator};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Each loss may cost a real timeout, so these are lighter than in a seeded run.
const FAULTS: Faults = Faults {
    delay: 2 * MICROSECOND,
    jitter: 20 * MICROSECOND,
    straggling: 0.02,
    loss: 0.02,
    duplication: 0.05,
    refusal: 0.05,
    merging: 0.5,
    ..Faults::NONE
};

/// Clones share one fabric.
#[derive(Clone)]
pub struct SimulatedNetwork {
    fabric: Arc<Mutex<Fabric>>,
    start: Instant,
    hardware: Hardware,
}

impl SimulatedNetwork {
    pub fn lossy() -> Self {
        Self::new(Delivery::Lossy, FAULTS)
    }

    pub fn unordered() -> Self {
        Self::new(Delivery::Reliable, FAULTS.lossless())
    }

    fn new(delivery: Delivery, faults: Faults) -> Self {
        let mut fabric = Fabric::new(fastrand::Rng::with_seed(1));
        fabric.faults = faults;
        let hardware = Hardware { delivery, ..Hardware::USUAL };
        Self { fabric: Arc::new(Mutex::new(fabric)), start: Instant::now(), hardware }
    }

    /// A device at a new place.
    pub fn plug_in(&self) -> impl Driver {
        Plug { place: self.fabric().add_place(), network: self.clone() }
    }

    fn fabric(&self) -> MutexGuard<'_, Fabric> {
        // Endpoints say farewell as a failed test unwinds, and a second panic would hide the first.
        let mut fabric = self.fabric.lock().unwrap_or_else(PoisonError::into_inner);
        fabric.advance_to(self.start.elapsed().as_nanos() as Nanos);
        fabric
    }
}

struct Plug {
    network: SimulatedNetwork,
    place: usize,
}

impl Device for Plug {
    fn capabilities(&self) -> Capabilities {
        self.network.hardware.capabilities()
    }

    fn frame_limit(&mut self, _: &Locator) -> usize {
        self.network.hardware.frame_size
    }

    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        self.network.fabric().transmit(self.place, to, train, stride, |_| true)
    }

    fn receive(&mut self, _: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        let next = || self.network.fabric().next_packet(self.place);
        std::iter::from_fn(next).for_each(|packet| take(&locator(packet.from), &packet.bytes));
    }

    /// It has no signal, so a frame that is sent later is found after a nap.
    fn arm(&mut self) -> Duration {
        self.network.fabric().until_arrival(self.place).map_or(NAP, Duration::from_nanos).min(NAP)
    }
}

impl Driver for Plug {
    fn locator(&self) -> Locator {
        locator(self.place)
    }
}
