//! Flitwire's safe API, on an endpoint that the caller polls.

use super::{IGNORED, Message, Region, Setting, Via};
use crate::cell::{Cell, Device, Operation};
use crate::slots::{PAGE, Slots, page_offsets};
use flitwire::{Address, Atomic, Buffer, Completion, Counter, Element, Endpoint, Error, Filter, InjectOptions, Label};
use flitwire::{Level, Local, Page, Paging, PeerId, ReceiveOptions, Remote, RemoteKey, Rights, SendOptions, Stride};
use flitwire::{Tag, Token, Update, Verb};
use std::mem::take;
use std::time::Duration;

pub struct Api {
    endpoint: Endpoint,
    cell: Cell,
    peers: Vec<PeerId>,
    /// Completions still to come.
    due: usize,
    writes_started: u64,
    region: Option<(RemoteKey, usize)>,
    page_list: Buffer,
    many: Buffer,
}

pub fn open_endpoint(Setting { cell, side, .. }: Setting) -> Endpoint {
    let on = |remote| Endpoint::builder().local(Local::Off).remote(remote).bind(&cell.device.host(side));
    let builder = match cell.device {
        Device::Shm => Endpoint::builder(),
        Device::Udp => on(Remote::Udp),
        Device::Tcp => on(Remote::Tcp),
        Device::Xdp => on(Remote::Xdp),
    };
    builder.open().unwrap()
}

pub fn address_from(bytes: &[u8]) -> Address {
    Address::from_bytes(bytes.try_into().unwrap()).unwrap()
}

#[inline(always)]
pub fn filter(message: Message) -> Filter {
    match message.operation {
        Operation::Send | Operation::MultiReceive => Filter::untagged(),
        Operation::Wildcard => Filter::any_tag(),
        _ => Filter::tag(Tag(message.tag)).ignoring(IGNORED),
    }
}

#[inline(always)]
pub fn label(message: Message) -> Label {
    match message.operation {
        Operation::Send | Operation::MultiReceive => Label::Untagged,
        _ => Tag(message.tag).into(),
    }
}

/// A token is a slot, with one of these above it unless the buffer goes straight back there.
const PIECES: u64 = 1 << 32;
const PAGE_LIST: u64 = 2 << 32;

impl Api {
    #[inline(always)]
    fn lend(&mut self, slots: &mut Slots, Message { operation, slot, .. }: Message) -> (Buffer, Token) {
        self.due += 1;
        let (body, block) = (take(&mut slots.bodies[slot]), self.cell.block());
        // A slot keeps the layout that it gets at its first use.
        let buffer = match operation {
            Operation::Vector if body.len() == body.size() => Buffer::vector([take(&mut slots.headers[slot]), body]),
            Operation::Strided if body.len() == body.size() => {
                let stride = Stride { start: 0, block, step: 2 * block, count: self.cell.size / block };
                Buffer::strided(body, stride).unwrap()
            }
            _ => body,
        };
        (buffer, Token(slot as u64))
    }

    /// Polls until `inject` has not been put off.
    #[inline(always)]
    fn persist(&mut self, mut inject: impl FnMut(&mut Endpoint) -> Result<(), Error>) {
        while let Err(error) = inject(&mut self.endpoint) {
            assert!(matches!(error, Error::WouldBlock), "{error}");
            self.endpoint.progress();
        }
    }

    #[inline(always)]
    fn take_back(&mut self, slots: &mut Slots, completion: Completion) {
        completion.result.unwrap();
        self.due -= 1;
        let slot = completion.token.0 as u32 as usize;
        match completion.token.0 - slot as u64 {
            0 => slots.bodies[slot] = completion.buffer,
            PIECES => {
                slots.copy_ends(slot + self.cell.window() - 1 - self.due, completion.message().unwrap());
                if !completion.has_more {
                    self.many = completion.buffer.rejoin().unwrap();
                }
            }
            _ => self.page_list = completion.buffer,
        }
    }

    /// A page list goes from a region, which takes the slot's stamps.
    fn write_pages(&mut self, source: &[u8], remote: RemoteKey) {
        if self.region.is_none() {
            self.expose(source.to_vec());
            let pages = page_offsets(source.len()).into_iter();
            self.page_list = pages.map(|(from, to)| Page::new(from as u64, to as u64)).collect();
        }
        let (local, _) = self.region.unwrap();
        for offset in [0, source.len() - 8] {
            self.endpoint.copy_to_region(local.at(offset as u64), &source[offset..][..8]).unwrap();
        }
        let paging = Paging { local, remote, page_size: PAGE };
        self.endpoint.write(self.peers[0], paging, take(&mut self.page_list), Token(PAGE_LIST)).unwrap();
    }
}

impl Via for Api {
    fn open(setting: Setting) -> Self {
        let cell = setting.cell;
        let many = if cell.operation == Operation::MultiReceive { cell.window() * cell.size } else { 0 };
        let (endpoint, many, page_list) = (open_endpoint(setting), vec![1; many].into(), Buffer::default());
        Self { endpoint, cell, peers: Vec::new(), due: 0, writes_started: 0, region: None, page_list, many }
    }

    fn address(&self) -> Vec<u8> {
        self.endpoint.address().to_bytes().into()
    }

    fn insert(&mut self, address: &[u8]) {
        self.peers.push(self.endpoint.insert(&address_from(address)).unwrap());
    }

    #[inline(always)]
    fn inject(&mut self, slots: &mut Slots, message: Message) {
        let (peer, bytes) = (self.peers[message.peer], &slots.bodies[message.slot]);
        let is_plain = !matches!(message.operation, Operation::Vector | Operation::Strided | Operation::Synchronous);
        if is_plain && bytes.len() <= Endpoint::INJECT_LIMIT {
            self.persist(|endpoint| endpoint.inject(peer, label(message), bytes));
        } else {
            self.send(slots, message);
        }
    }

    #[inline(always)]
    fn send(&mut self, slots: &mut Slots, message: Message) {
        let (peer, (buffer, token)) = (self.peers[message.peer], self.lend(slots, message));
        if message.operation == Operation::Synchronous {
            let options = SendOptions::default().level(Level::Matched);
            self.endpoint.send_with(peer, label(message), buffer, token, options).unwrap();
        } else {
            self.endpoint.send(peer, label(message), buffer, token).unwrap();
        }
    }

    #[inline(always)]
    fn receive(&mut self, slots: &mut Slots, message: Message) {
        if message.operation != Operation::MultiReceive {
            let (buffer, token) = self.lend(slots, message);
            return self.endpoint.receive(filter(message), buffer, token).unwrap();
        }
        self.due += 1;
        if message.slot == slots.incoming(0) {
            let (token, options) =
                (Token(PIECES | message.slot as u64), ReceiveOptions::default().many(self.cell.size));
            self.endpoint.receive_with(filter(message), take(&mut self.many), token, options).unwrap();
        }
    }

    #[inline(always)]
    async fn finish(&mut self, slots: &mut Slots) {
        while self.writes_started > 0 && self.endpoint.count(Counter::Write).successes < self.writes_started {}
        while self.due > 0 {
            self.endpoint.progress();
            while let Some(completion) = self.endpoint.next_completion(None) {
                self.take_back(slots, completion);
            }
        }
    }

    async fn sleep_until_finished(&mut self, slots: &mut Slots) {
        while self.due > 0 {
            let completion = self.endpoint.wait(Duration::MAX).unwrap();
            self.take_back(slots, completion);
        }
    }

    async fn progress(&mut self) {
        self.endpoint.progress();
    }

    fn expose(&mut self, bytes: Vec<u8>) -> Region {
        let length = bytes.len();
        let key = self.endpoint.register(bytes, Rights::ReadWrite).unwrap();
        self.region = Some((key, length));
        (key.0, 0)
    }

    fn exposed(&mut self) -> Vec<u8> {
        let (key, length) = self.region.unwrap();
        let mut bytes = vec![0; length];
        self.endpoint.copy_from_region(key.at(0), &mut bytes).unwrap();
        bytes
    }

    #[inline(always)]
    fn access(&mut self, slots: &mut Slots, slot: usize, (key, _): Region) {
        let (peer, body) = (self.peers[0], &mut slots.bodies[slot]);
        let (place, token) = (RemoteKey(key).at((slot * self.cell.size) as u64), Token(slot as u64));
        if self.cell.operation == Operation::Counted {
            self.writes_started += 1;
            if body.len() <= Endpoint::INJECT_LIMIT {
                let options = InjectOptions::default();
                return self.persist(|endpoint| endpoint.inject_access(peer, Verb::Write, place, body, options));
            }
        }
        self.due += 1;
        match self.cell.operation {
            Operation::Read => self.endpoint.read(peer, place, take(body), token).unwrap(),
            Operation::Pages => self.write_pages(body, place.key),
            Operation::Atomic => {
                let add = Atomic::new(Update::Sum, Element::U64).fetching();
                self.endpoint.atomic(peer, place, add, take(body), token).unwrap();
            }
            _ => self.endpoint.write(peer, place, take(body), token).unwrap(),
        }
    }
}
