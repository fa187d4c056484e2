//! The simulated network and its clock, and the device by which an engine uses them.

use super::Faults;
use super::copier::Copies;
use fastrand::Rng;
use flitwire_core::network::{Capabilities, Clock, Copier, Delivery, Device, Nanos};
use flitwire_pkt::Locator;
use flitwire_pkt::frame::Header;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

/// The locator of a numbered place on the fabric.
pub fn locator(place: usize) -> Locator {
    SocketAddr::from((Ipv4Addr::LOCALHOST, place as u16)).into()
}

/// One frame on its way.
#[derive(Clone, Debug)]
pub struct Datagram {
    /// The place that sent it.
    pub from: usize,
    /// The place that it is for.
    pub to: usize,
    /// The frame.
    pub bytes: Vec<u8>,
}

impl Datagram {
    /// The header of a frame that an engine made.
    pub fn header(&self) -> Header {
        Header::split(&self.bytes).expect("engines send whole frames").0
    }
}

/// A slow link with a queue that drops at its tail.
#[derive(Clone, Copy, Debug)]
pub struct Bottleneck {
    /// The place that it leads to.
    pub to: usize,
    /// The time that one byte takes.
    pub byte_time: Nanos,
    /// The longest that a frame may have to queue.
    pub depth: Nanos,
}

/// Sees every frame and may change it. Those for which it gives false are dropped.
pub(super) type Gate = Rc<RefCell<Box<dyn FnMut(&mut Datagram) -> bool>>>;

/// All that lies between the devices.
pub struct Fabric {
    /// What happens to frames from now on.
    pub faults: Faults,
    /// Each `(from, to)` for which nothing gets through.
    pub cuts: Vec<(usize, usize)>,
    /// The one slow link, if there is one.
    pub bottleneck: Option<Bottleneck>,
    pub(super) now: Nanos,
    /// When a frame last entered or left.
    pub(super) last_event_at: Nanos,
    /// By place, then by time of arrival and order of sending.
    pub(super) inboxes: Vec<BTreeMap<(Nanos, u64), Datagram>>,
    /// How many trains devices have been offered.
    pub(super) transmits: u64,
    carried: u64,
    burst_left: u32,
    bottleneck_free_at: Nanos,
    random: Rng,
}

impl Fabric {
    /// A fabric with no places and no faults, at time zero.
    pub fn new(random: Rng) -> Self {
        Self {
            faults: Faults::NONE,
            cuts: Vec::new(),
            bottleneck: None,
            now: 0,
            last_event_at: 0,
            inboxes: Vec::new(),
            transmits: 0,
            carried: 0,
            burst_left: 0,
            bottleneck_free_at: 0,
            random,
        }
    }

    /// Has a datagram arrive after `delay`, whatever the faults are.
    pub fn deliver(&mut self, datagram: Datagram, delay: Nanos) {
        self.carried += 1;
        if let Some(inbox) = self.inboxes.get_mut(datagram.to) {
            inbox.insert((self.now + delay, self.carried), datagram);
        }
    }

    /// Makes room for one more device, and gives its place.
    pub fn add_place(&mut self) -> usize {
        self.inboxes.push(BTreeMap::new());
        self.inboxes.len() - 1
    }

    /// Moves the clock on, for a fabric that follows another.
    pub fn advance_to(&mut self, now: Nanos) {
        self.now = self.now.max(now);
    }

    /// How long it is until the next frame that is on its way to `place` arrives.
    pub fn until_arrival(&self, place: usize) -> Option<Nanos> {
        self.inboxes[place].first_key_value().map(|((at, _), _)| at.saturating_sub(self.now))
    }

    /// [`Device::transmit`] for the device at `from`. Of the frames that it takes, it carries those that `gate` passes.
    pub fn transmit(
        &mut self,
        from: usize,
        to: &Locator,
        train: &[u8],
        stride: usize,
        mut gate: impl FnMut(&mut Datagram) -> bool,
    ) -> usize {
        self.transmits += 1;
        let offered = train.len().div_ceil(stride);
        let taken = if self.random.f64() < self.faults.refusal { self.random.usize(..offered) } else { offered };
        for frame in train.chunks(stride).take(taken) {
            assert!(Header::split(frame).is_some_and(|(.., rest)| rest.is_empty()), "a frame is not one stride long");
            let mut datagram = Datagram { from, to: SocketAddr::from(*to).port().into(), bytes: frame.to_vec() };
            self.last_event_at = self.now;
            if gate(&mut datagram) {
                self.carry(datagram);
            }
        }
        taken
    }

    fn carry(&mut self, mut datagram: Datagram) {
        if self.cuts.contains(&(datagram.from, datagram.to)) || self.loses() {
            return;
        }
        let Some(queued) = self.queue(&datagram) else { return };
        if self.random.f64() < self.faults.duplication {
            let transit = self.faults.transit(&mut self.random);
            self.deliver(datagram.clone(), queued + transit);
        }
        if self.faults.truncation > 0.0 && self.random.f64() < self.faults.truncation {
            datagram.bytes.truncate(self.random.usize(..datagram.bytes.len()));
        }
        let transit = self.faults.transit(&mut self.random);
        self.deliver(datagram, queued + transit);
    }

    fn loses(&mut self) -> bool {
        self.burst_left = self.burst_left.saturating_sub(1);
        if self.random.f64() < self.faults.bursts {
            self.burst_left = self.random.u32(2..=40);
        }
        self.faults.bursts > 0.0 && self.burst_left > 0 || self.random.f64() < self.faults.loss
    }

    /// How long a datagram spends at the bottleneck; `None` if the queue is full.
    fn queue(&mut self, datagram: &Datagram) -> Option<Nanos> {
        let Some(link) = self.bottleneck.filter(|link| link.to == datagram.to) else { return Some(0) };
        let wait = Some(self.bottleneck_free_at.saturating_sub(self.now)).filter(|&wait| wait <= link.depth)?;
        self.bottleneck_free_at = self.now + wait + link.byte_time * datagram.bytes.len() as Nanos;
        Some(self.bottleneck_free_at - self.now)
    }

    /// Takes the next frame that has arrived at `place`, with any that are merged with it.
    pub fn next_packet(&mut self, place: usize) -> Option<Datagram> {
        let (now, inbox) = (self.now, &mut self.inboxes[place]);
        let mut packet = inbox.first_entry().filter(|first| first.key().0 <= now)?.remove();
        let mut last_start = 0;
        // As in the kernel, nothing is merged behind a frame that was cut short.
        while let Some(next) = inbox.first_entry().filter(|next| next.key().0 <= now && next.get().from == packet.from)
            && self.random.f64() < self.faults.merging
            && Header::split(&packet.bytes[last_start..]).is_some()
        {
            last_start = packet.bytes.len();
            packet.bytes.extend(next.remove().bytes);
        }
        self.last_event_at = now;
        Some(packet)
    }
}

/// The fixed facts about one simulated device.
#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    /// What it promises. It is for the test to set faults that keep the promise.
    pub delivery: Delivery,
    /// The longest frame that it sends or receives.
    pub frame_size: usize,
    /// The window that it declares.
    pub receive_window: usize,
    /// Whether it says that frames to a closed port come back. If not, the engine counts unanswered pings.
    pub bounces: bool,
    /// The most bytes that it reads or writes in a peer's memory at once; zero if it cannot.
    pub longest_copy: usize,
}

impl Hardware {
    /// A UDP socket on Ethernet.
    pub const USUAL: Self =
        Self { delivery: Delivery::Lossy, frame_size: 1472, receive_window: 2 << 20, bounces: true, longest_copy: 0 };

    /// The same facts, as a device declares them.
    pub fn capabilities(self) -> Capabilities {
        Capabilities {
            delivery: self.delivery,
            largest_frame: self.frame_size,
            receive_window: self.receive_window,
            bounces: self.bounces,
        }
    }
}

/// A place on the fabric, which is both an engine's device and its clock.
#[derive(Clone)]
pub struct Port {
    pub(super) fabric: Rc<RefCell<Fabric>>,
    pub(super) copies: Rc<RefCell<Copies>>,
    pub(super) gate: Gate,
    pub(super) place: usize,
    pub(super) hardware: Hardware,
}

impl Clock for Port {
    fn now(&self) -> Nanos {
        self.fabric.borrow().now
    }
}

impl Device for Port {
    fn capabilities(&self) -> Capabilities {
        self.hardware.capabilities()
    }

    fn frame_limit(&mut self, _: &Locator) -> usize {
        self.hardware.frame_size
    }

    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        assert!(stride <= self.hardware.frame_size && train.len() <= 65_507, "no socket would take this train");
        self.fabric.borrow_mut().transmit(self.place, to, train, stride, &mut *self.gate.borrow_mut())
    }

    fn receive(&mut self, _: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        let next = || self.fabric.borrow_mut().next_packet(self.place);
        std::iter::from_fn(next).for_each(|packet| take(&locator(packet.from), &packet.bytes));
    }

    fn copier(&mut self) -> Option<&mut dyn Copier> {
        (self.hardware.longest_copy > 0).then_some(self)
    }

    /// The [`World`](super::World) wakes a node for each arrival.
    fn arm(&mut self) -> Duration {
        let fabric = self.fabric.borrow();
        if fabric.until_arrival(self.place) == Some(0) {
            return Duration::ZERO;
        }
        let next_end = self.copies.borrow().ends().filter(|&(_, place)| place == self.place).min();
        next_end.map_or(Duration::MAX, |(at, _)| Duration::from_nanos(at - fabric.now))
    }
}
