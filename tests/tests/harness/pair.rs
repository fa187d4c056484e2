//! A sender and a receiver that one thread drives, over any route.

use super::simulated::SimulatedNetwork;
use super::traffic::{fill, shm, tcp, udp, until};
use flitwire::{Buffer, Builder, Completion, CrossMemory, Direction, Endpoint, Error, Filter, Label, Offload, PeerId};
use flitwire::{Route, Token};
use std::sync::Arc;

/// What a receive's buffer holds before the message comes.
pub const UNTOUCHED: u8 = 0xa5;

#[derive(Clone, Copy)]
pub enum Memory {
    Heap,
    Engine,
}

impl Memory {
    pub fn buffer(self, endpoint: &mut Endpoint, length: usize) -> Buffer {
        match self {
            Self::Heap => Buffer::zeroed(length),
            Self::Engine => endpoint.alloc(length).unwrap(),
        }
    }
}

/// What a way does to frames, which shows in what becomes of datagrams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Frames {
    /// They arrive once and in order, unless they overflow the receiver.
    Ordered,
    Unordered,
    /// Some are also lost or repeated.
    Lossy,
}

/// Opens an endpoint on a network that the builder alone cannot reach.
pub type Network = Arc<dyn Fn(Builder) -> Result<Endpoint, Error> + Send + Sync>;

/// One way for messages to travel. A device that the builder can choose needs only a call of [`Way::new`].
#[derive(Clone)]
pub struct Way {
    pub builder: Builder,
    pub route: Route,
    pub source: Memory,
    pub target: Memory,
    pub frames: Frames,
    pub network: Option<Network>,
}

impl Way {
    pub fn new(builder: Builder, route: Route) -> Self {
        Self { builder, route, source: Memory::Heap, target: Memory::Heap, frames: Frames::Ordered, network: None }
    }

    pub fn shm() -> Self {
        Self::new(shm(), Route::Local)
    }

    pub fn shm_without_cross_memory() -> Self {
        Self::new(shm().cross_memory(CrossMemory::Off), Route::Local)
    }

    pub fn udp() -> Self {
        Self::new(udp(), Route::Remote)
    }

    pub fn udp_v6() -> Self {
        Self::new(udp().bind("::1"), Route::Remote)
    }

    pub fn udp_without_offload() -> Self {
        Self::new(udp().offload(Offload::Off), Route::Remote)
    }

    pub fn tcp() -> Self {
        Self::new(tcp(), Route::Remote)
    }

    pub fn simulated_lossy() -> Self {
        Self::simulated(Frames::Lossy, SimulatedNetwork::lossy())
    }

    pub fn simulated_unordered() -> Self {
        Self::simulated(Frames::Unordered, SimulatedNetwork::unordered())
    }

    fn simulated(frames: Frames, network: SimulatedNetwork) -> Self {
        Self { frames, network: Some(Arc::new(move |builder| builder.open_on(network.plug_in()))), ..Self::udp() }
    }

    pub fn own() -> Self {
        Self::new(shm(), Route::Own)
    }

    pub fn between(self, source: Memory, target: Memory) -> Self {
        Self { source, target, ..self }
    }

    /// With no room for unexpected messages beyond what each peer may always send.
    pub fn limited(self) -> Self {
        Self { builder: self.builder.unexpected_messages(0).unexpected_bytes(0), ..self }
    }

    pub fn loses_frames(&self) -> bool {
        self.frames == Frames::Lossy
    }

    pub fn reorders_frames(&self) -> bool {
        self.frames != Frames::Ordered
    }

    pub fn open(&self) -> Endpoint {
        self.open_with(|builder| builder)
    }

    /// An endpoint with settings of its own. Opening the builder itself would miss a simulated network.
    pub fn open_with(&self, change: impl FnOnce(Builder) -> Builder) -> Endpoint {
        let builder = change(self.builder.clone());
        match &self.network {
            Some(network) => network(builder).unwrap(),
            None => builder.open().unwrap(),
        }
    }
}

pub struct Pair {
    /// The sender, then the receiver unless that is the same endpoint.
    pub endpoints: Vec<Endpoint>,
    pub to_receiver: PeerId,
    pub to_sender: PeerId,
    pub sent: Vec<Completion>,
    received: Vec<Completion>,
    way: Way,
}

impl Pair {
    pub fn new(way: Way) -> Self {
        let mut endpoints: Vec<_> = (0..if way.route == Route::Own { 1 } else { 2 }).map(|_| way.open()).collect();
        let last = endpoints.len() - 1;
        let (sender, receiver) = (endpoints[0].address(), endpoints[last].address());
        let (to_receiver, to_sender) =
            (endpoints[0].insert(&receiver).unwrap(), endpoints[last].insert(&sender).unwrap());
        assert_eq!(endpoints[0].route(to_receiver).unwrap(), way.route);
        Self { endpoints, to_receiver, to_sender, sent: Vec::new(), received: Vec::new(), way }
    }

    pub fn sender(&mut self) -> &mut Endpoint {
        &mut self.endpoints[0]
    }

    pub fn receiver(&mut self) -> &mut Endpoint {
        self.endpoints.last_mut().unwrap()
    }

    /// Has the two sides change roles.
    pub fn turn(&mut self) {
        self.endpoints.reverse();
        std::mem::swap(&mut self.to_receiver, &mut self.to_sender);
    }

    /// The seed is the send's token too.
    pub fn send(&mut self, label: impl Into<Label>, length: usize, seed: u64) {
        let mut buffer = self.way.source.buffer(&mut self.endpoints[0], length);
        fill(&mut buffer, seed);
        self.endpoints[0].send(self.to_receiver, label, buffer, Token(seed)).unwrap();
    }

    /// Gives whether the inject was accepted.
    pub fn try_inject(&mut self, label: impl Into<Label>, message: &[u8]) -> bool {
        match self.endpoints[0].inject(self.to_receiver, label, message) {
            Err(Error::WouldBlock) => false,
            outcome => outcome.map(|()| true).unwrap(),
        }
    }

    pub fn inject(&mut self, label: impl Into<Label> + Copy, message: &[u8]) {
        until(|| {
            self.poll();
            self.try_inject(label, message)
        });
    }

    pub fn receive(&mut self, filter: Filter, room: usize, token: u64) {
        let mut buffer = self.way.target.buffer(self.receiver(), room);
        buffer.fill(UNTOUCHED);
        self.receiver().receive(filter, buffer, Token(token)).unwrap();
    }

    pub fn poll(&mut self) {
        for endpoint in &mut self.endpoints {
            endpoint.poll(|completion| match completion.direction {
                Direction::Receive => self.received.push(completion),
                _ => self.sent.push(completion),
            });
        }
    }

    /// Waits for the receive with this token.
    #[track_caller]
    pub fn received(&mut self, token: u64) -> Completion {
        let mut index = None;
        until(|| {
            self.poll();
            index = self.received.iter().position(|completion| completion.token == Token(token));
            index.is_some()
        });
        self.received.remove(index.unwrap())
    }

    /// Waits until all that was sent so far has reached the receiver, which order makes a later message prove.
    pub fn let_arrive(&mut self) {
        self.receive(Filter::untagged(), 0, u64::MAX);
        self.inject(Label::Untagged, &[]);
        self.received(u64::MAX);
    }

    /// Waits for exactly this many sends, all successful, and checks that no receive is unaccounted for.
    #[track_caller]
    pub fn finish(&mut self, sends: usize) {
        until(|| {
            self.poll();
            self.sent.len() >= sends
        });
        assert_eq!((self.sent.len(), self.received.len()), (sends, 0));
        self.sent.drain(..).for_each(|send| assert_eq!((send.result, send.length), (Ok(()), send.buffer.len())));
    }
}
