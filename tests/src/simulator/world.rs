//! Engines at places on one fabric, and the passing of their time.

use super::copier::Copies;
use super::fabric::Gate;
use super::{Bytes, Datagram, Fabric, Hardware, Hosted, MICROSECOND, MILLISECOND, Port, SECOND, Script, locator};
use fastrand::Rng;
use flitwire_core::network::{Nanos, Network, Options};
use flitwire_core::{Buffer, Completion, Engine, Error, Filter, Label, Limits, PeerId, Token};
use flitwire_pkt::{Address, Instance, Medium, Secret};
use std::cell::{RefCell, RefMut};
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::time::Duration;

const TEND_EVERY: Nanos = 2 * MILLISECOND;

/// An engine with a network link and no local one.
pub type Node<B = Bytes> = Engine<'static, Script, Network<'static, Port, Port>, B>;

/// What a node is made with.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Its engine's limits.
    pub limits: Limits,
    /// Its link's options. The entropy is replaced by some from the world's seed.
    pub options: Options,
    /// Its device.
    pub hardware: Hardware,
    /// The secret in its address.
    pub secret: Secret,
    /// The number that its peers' ids count on from; random if `None`.
    pub first_id: Option<u32>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            limits: Limits { peers: 16, operations: 4096, unexpected_messages: 4096, unexpected_bytes: 8 << 20 },
            options: Options { send_memory: 8 << 20, ..Options::new(Secret([0; 16])) },
            hardware: Hardware::USUAL,
            secret: Secret::from_phrase("simulated"),
            first_id: None,
        }
    }
}

/// How often a world's nodes are polled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    /// The least time between two polls.
    pub shortest_step: Nanos,
    /// While nothing happens, a step is the time since the last event divided by this.
    pub precision: Nanos,
}

impl Pace {
    pub const KEEN: Self = Self { shortest_step: MICROSECOND, precision: 8 };
}

/// A fabric and the nodes on it, indexed by their places.
pub struct World<B: Buffer + 'static = Bytes> {
    /// The places whose nodes are not being polled.
    pub paused: Vec<usize>,
    pub(super) pace: Pace,
    nodes: Vec<Option<Hosted<Node<B>>>>,
    /// For each node that is asleep, when it wakes if nothing arrives first.
    alarms: Vec<Option<Nanos>>,
    fabric: Rc<RefCell<Fabric>>,
    copies: Rc<RefCell<Copies>>,
    gate: Gate,
    tended_at: Nanos,
    random: Rng,
}

impl World {
    /// A world with a node for each setup, on a fabric with no faults.
    pub fn new(seed: u64, setups: &[Setup]) -> Self {
        Self::with_any_buffer(seed, setups)
    }

    /// Waits for a node's next completion.
    #[track_caller]
    pub fn completion(&mut self, place: usize) -> Completion<Bytes> {
        self.run_until(|world| world[place].next_completion())
    }

    /// Posts a receive on a node with nothing else pending, and waits for it.
    #[track_caller]
    pub fn receive(&mut self, place: usize, filter: Filter, capacity: usize) -> Completion<Bytes> {
        self[place].receive(filter, Bytes::blank(capacity), Token(0)).expect("the receive is taken");
        self.completion(place)
    }

    /// Waits until a node has settled.
    #[track_caller]
    pub fn settle(&mut self, place: usize) {
        self.run_until(|world| world[place].settle().then_some(()));
    }

    /// Passes a message from one node to another, and gives the ids that each has for the other.
    #[track_caller]
    pub fn connect(&mut self, from: usize, to: usize) -> (PeerId, PeerId) {
        let peer = self.insert(from, to);
        self.inject(from, peer, b"first").expect("the peer answers");
        let first = self.receive(to, Filter::untagged(), 8);
        assert_eq!(first.message(), Ok(&b"first"[..]));
        self.settle(from);
        (peer, first.peer)
    }
}

impl<B: Buffer + 'static> World<B> {
    pub(super) fn with_any_buffer(seed: u64, setups: &[Setup]) -> Self {
        let mut random = Rng::with_seed(seed);
        let fabric = Rc::new(RefCell::new(Fabric::new(random.fork())));
        let gate: Gate = Rc::new(RefCell::new(Box::new(|_| true)));
        let copies = Rc::new(RefCell::new(Copies::new(Rng::with_seed(!seed))));
        let (paused, nodes, alarms) = Default::default();
        let mut world = Self { paused, pace: Pace::KEEN, nodes, alarms, fabric, copies, gate, tended_at: 0, random };
        setups.iter().enumerate().for_each(|(place, setup)| world.start(place, setup));
        world
    }

    /// Starts a node, dropping any that was at that place.
    pub fn start(&mut self, place: usize, setup: &Setup) {
        let places = self.nodes.len().max(place + 1);
        self.nodes.resize_with(places, || None);
        self.alarms.resize(places, None);
        self.fabric().inboxes.resize_with(places, Default::default);
        self.stop(place);
        let (bits, limits) = (self.random.u64(..), &setup.limits);
        // An engine takes that number from the low half of its instance.
        let instance = Instance(setup.first_id.map_or(bits, |first| bits << 32 | u64::from(first)));
        let own = Address {
            instance,
            context: 0,
            medium: Medium::Udp,
            secret: setup.secret,
            host: None,
            locator: Some(locator(place)),
        };
        let options = Options { entropy: Secret(self.random.u128(..).to_le_bytes()), ..setup.options };
        let (fabric, copies, gate) = (self.fabric.clone(), self.copies.clone(), self.gate.clone());
        let port = Port { fabric, copies, gate, place, hardware: setup.hardware, trains: None };
        let size = Network::<Port, Port>::memory_needed(limits, &own, options, &port).expect("the limits are valid")
            + Node::<B>::memory_needed(limits, &own).expect("the limits are valid");
        self.nodes[place] = Some(Hosted::new(size, |arena| {
            let network = Network::new(arena, limits, &own, options, port.clone(), port).expect("it fits");
            Node::new(arena, limits, &own, None, Some(network)).expect("it fits")
        }));
    }

    /// Drops a node.
    pub fn stop(&mut self, place: usize) {
        self.nodes[place] = None;
        self.alarms[place] = None;
        assert!(!self.has_lent(place), "a node has gone, and its device is still using its buffers");
    }

    /// Whether the device at `place` has a copy under way, or a buffer exposed.
    pub(super) fn has_lent(&self, place: usize) -> bool {
        self.copies.borrow().lent_by(place).next().is_some()
    }

    /// Leaves a node unpolled until a frame arrives for it, or for this long.
    pub(super) fn put_to_sleep(&mut self, place: usize, longest: Duration) {
        self.alarms[place] = Some(self.now() + longest.as_nanos() as Nanos);
    }

    pub(super) fn is_asleep(&self, place: usize) -> bool {
        self.alarms[place].is_some()
    }

    /// Ends a node's sleep, as its application has to before it uses the node.
    pub(super) fn wake(&mut self, place: usize) {
        if self.alarms[place].take().is_some() {
            self[place].tend();
        }
    }

    /// The fabric, to change its faults.
    pub fn fabric(&self) -> RefMut<'_, Fabric> {
        self.fabric.borrow_mut()
    }

    /// Shows every frame to `gate`, which may change it, and drops those for which it gives false.
    pub fn set_gate(&self, gate: impl FnMut(&mut Datagram) -> bool + 'static) {
        *self.gate.borrow_mut() = Box::new(gate);
    }

    /// The virtual time.
    pub fn now(&self) -> Nanos {
        self.fabric().now
    }

    /// Whether no frame is on its way.
    pub fn is_quiet(&self) -> bool {
        self.fabric().inboxes.iter().all(|inbox| inbox.is_empty())
    }

    /// Polls each node that runs, and moves the clock on: to the next arrival at most, and further the longer
    /// nothing has happened, so that at the usual pace a timer is never late by more than an eighth of its wait.
    pub fn step(&mut self) {
        let is_time_to_tend = self.now() >= self.tended_at + TEND_EVERY;
        if is_time_to_tend {
            self.tended_at = self.now();
        }
        for (place, node) in self.nodes.iter_mut().enumerate() {
            match node {
                Some(node) if !self.paused.contains(&place) => {
                    let is_due = |alarm: &mut Nanos| {
                        let fabric = self.fabric.borrow();
                        *alarm <= fabric.now || fabric.until_arrival(place) == Some(0)
                    };
                    let has_woken = self.alarms[place].take_if(is_due).is_some();
                    if self.alarms[place].is_some() {
                        continue;
                    }
                    if is_time_to_tend || has_woken {
                        node.tend();
                    }
                    node.poll();
                }
                Some(_) => {}
                None => self.fabric.borrow_mut().inboxes[place].clear(),
            }
        }
        let mut fabric = self.fabric();
        let running = fabric.inboxes.iter().enumerate().filter(|(place, _)| !self.paused.contains(place));
        let next_arrival = running.filter_map(|(_, inbox)| Some(inbox.first_key_value()?.0.0)).min();
        let mut copies = self.copies.borrow_mut();
        let leap = fabric.now + (fabric.now - fabric.last_event_at) / self.pace.precision;
        let next = copies.ends().map(|(at, _)| at).chain(next_arrival).fold(leap, Nanos::min);
        fabric.now = next.max(fabric.now + self.pace.shortest_step);
        if copies.advance_to(fabric.now) {
            fabric.last_event_at = fabric.now;
        }
    }

    /// Notes that an application has done something, after which the clock moves in small steps again.
    pub fn stir(&mut self) {
        let mut fabric = self.fabric();
        fabric.last_event_at = fabric.now;
    }

    /// Lets at least this much time pass.
    pub fn run_for(&mut self, time: Nanos) {
        let end = self.now() + time;
        self.stir();
        while self.now() < end {
            self.step();
        }
    }

    /// Steps until `outcome` gives something. Panics after two virtual minutes.
    #[track_caller]
    pub fn run_until<T>(&mut self, mut outcome: impl FnMut(&mut Self) -> Option<T>) -> T {
        let start = self.now();
        self.stir();
        loop {
            if let Some(outcome) = outcome(self) {
                return outcome;
            }
            assert!(self.now() < start + 120 * SECOND, "it never happened");
            self.step();
        }
    }

    /// Inserts the node at `other` in the table of the one at `place`.
    #[track_caller]
    pub fn insert(&mut self, place: usize, other: usize) -> PeerId {
        let address = *self[other].address();
        self[place].insert(&address).expect("there is room")
    }

    /// Injects an untagged message, polling for as long as it would block.
    #[track_caller]
    pub fn inject(&mut self, place: usize, peer: PeerId, message: &[u8]) -> Result<(), Error> {
        let attempt = |world: &mut Self| world[place].inject(peer, Label::Untagged, message);
        self.run_until(|world| Some(attempt(world)).filter(|outcome| *outcome != Err(Error::WouldBlock)))
    }

    /// Injects an untagged message until that has been blocked for a virtual second, and gives how many went.
    #[track_caller]
    pub fn flood(&mut self, place: usize, peer: PeerId, message: &[u8]) -> usize {
        let (mut count, mut last_went_at) = (0, self.now());
        self.run_until(|world| {
            while world[place].inject(peer, Label::Untagged, message).is_ok() {
                (count, last_went_at) = (count + 1, world.now());
            }
            (world.now() > last_went_at + SECOND).then_some(count)
        })
    }
}

impl<B: Buffer + 'static> Index<usize> for World<B> {
    type Output = Node<B>;

    fn index(&self, place: usize) -> &Node<B> {
        self.nodes[place].as_ref().expect("a node is there")
    }
}

impl<B: Buffer + 'static> IndexMut<usize> for World<B> {
    fn index_mut(&mut self, place: usize) -> &mut Node<B> {
        self.nodes[place].as_mut().expect("a node is there")
    }
}
