//! The simulated network and its clock, and the device by which an engine uses them.

use super::Faults;
use super::copier::Copies;
use super::zero_copy::{Source, TrainMemory};
use fastrand::Rng;
use flitwire_core::network::{Capabilities, Clock, Copier, Delivery, Device, Nanos, ZeroCopy};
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

/// A frame, and where it is to be read from if it was not copied.
type Carried = (Datagram, Option<Source>);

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
    /// How many trains have gone without a copy.
    pub lent_trains: u64,
    /// How many of their frames had become others by the time they arrived.
    pub stale_frames: u64,
    /// How often a device has made memory for them.
    pub train_memories: u64,
    pub(super) now: Nanos,
    /// When a frame last entered or left.
    pub(super) last_event_at: Nanos,
    /// By place, then by time of arrival and order of sending.
    pub(super) inboxes: Vec<BTreeMap<(Nanos, u64), Carried>>,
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
            lent_trains: 0,
            stale_frames: 0,
            train_memories: 0,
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
        self.deliver_from(datagram, None, delay);
    }

    fn deliver_from(&mut self, datagram: Datagram, source: Option<Source>, delay: Nanos) {
        self.carried += 1;
        if let Some(inbox) = self.inboxes.get_mut(datagram.to) {
            inbox.insert((self.now + delay, self.carried), (datagram, source));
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
        gate: impl FnMut(&mut Datagram) -> bool,
    ) -> usize {
        self.transmits += 1;
        let offered = train.len().div_ceil(stride);
        let taken = if self.random.f64() < self.faults.refusal { self.random.usize(..offered) } else { offered };
        self.carry_train(from, to, (&train[..train.len().min(taken * stride)], stride), None, gate);
        taken
    }

    /// The same for [`ZeroCopy::transmit_from`].
    pub(super) fn transmit_from(
        &mut self,
        from: usize,
        to: &Locator,
        train: (&[u8], usize),
        source: &Source,
        gate: impl FnMut(&mut Datagram) -> bool,
    ) -> bool {
        self.transmits += 1;
        let is_taken = self.random.f64() >= self.faults.refusal;
        if is_taken {
            self.lent_trains += 1;
            self.carry_train(from, to, train, Some(source), gate);
        }
        is_taken
    }

    fn carry_train(
        &mut self,
        from: usize,
        to: &Locator,
        (train, stride): (&[u8], usize),
        source: Option<&Source>,
        mut gate: impl FnMut(&mut Datagram) -> bool,
    ) {
        for (number, frame) in train.chunks(stride).enumerate() {
            assert!(Header::split(frame).is_some_and(|(.., rest)| rest.is_empty()), "a frame is not one stride long");
            let mut datagram = Datagram { from, to: SocketAddr::from(*to).port().into(), bytes: frame.to_vec() };
            self.last_event_at = self.now;
            if gate(&mut datagram) {
                let source = source.filter(|_| datagram.bytes == frame).map(|source| source.plus(number * stride));
                self.carry(datagram, source);
            }
        }
    }

    fn carry(&mut self, mut datagram: Datagram, mut source: Option<Source>) {
        if self.cuts.contains(&(datagram.from, datagram.to)) || self.loses() {
            return;
        }
        let Some(queued) = self.queue(&datagram) else { return };
        if self.random.f64() < self.faults.duplication {
            let transit = self.faults.transit(&mut self.random) + self.random.u64(..=self.faults.duplicate_lag);
            source.iter_mut().for_each(|source| source.is_duplicated = true);
            self.deliver_from(datagram.clone(), source.clone(), queued + transit);
        }
        if self.faults.truncation > 0.0 && self.random.f64() < self.faults.truncation {
            datagram.bytes.truncate(self.random.usize(..datagram.bytes.len()));
        }
        let transit = self.faults.transit(&mut self.random);
        self.deliver_from(datagram, source, queued + transit);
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
        let mut read = |(mut datagram, source): Carried| {
            self.stale_frames += u64::from(source.is_some_and(|source| source.read_into(&mut datagram)));
            datagram
        };
        let mut packet = read(inbox.first_entry().filter(|first| first.key().0 <= now)?.remove());
        let mut last_start = 0;
        // As in the kernel, nothing is merged behind a frame that was cut short.
        while let Some(next) =
            inbox.first_entry().filter(|next| next.key().0 <= now && next.get().0.from == packet.from)
            && self.random.f64() < self.faults.merging
            && Header::split(&packet.bytes[last_start..]).is_some()
        {
            last_start = packet.bytes.len();
            packet.bytes.extend(read(next.remove()).bytes);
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
    /// Its [patience](ZeroCopy::patience), if it can send without a copy.
    pub zero_copy_after: Option<u32>,
}

impl Hardware {
    /// A UDP socket on Ethernet.
    pub const USUAL: Self = Self {
        delivery: Delivery::Lossy,
        frame_size: 1472,
        receive_window: 2 << 20,
        bounces: true,
        longest_copy: 0,
        zero_copy_after: Some(256),
    };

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
    pub(super) trains: Option<TrainMemory>,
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

    fn zero_copy(&mut self) -> Option<&mut dyn ZeroCopy> {
        self.hardware.zero_copy_after.and(Some(self))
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
