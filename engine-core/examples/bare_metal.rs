//! The core alone, as firmware would use it: static memory, a device and a clock of its own, and no allocator.
//!
//! A host sends a firmware image to a board, over a wire that loses every seventh frame, and the board answers with a
//! checksum. `std` is here only to print and to start `main`.
#![no_std]

extern crate std;

use core::cell::{Cell, RefCell};
use core::mem::MaybeUninit;
use flitwire_core::network::{Capabilities, Clock, Delivery, Device, Nanos, Network, Options};
use flitwire_core::{Arena, Completion, Direction, Engine, Error, Filter, Limits, Tag, Token};
use flitwire_pkt::{Address, Instance, Locator, Medium, Secret};
use heapless::{Deque, Vec};
use static_cell::ConstStaticCell;

const FRAME: usize = 512;
const QUEUED_FRAMES: usize = 16;
const IMAGE_SIZE: usize = 96 << 10;
const ARENA_SIZE: usize = 512 << 10;
const LIMITS: Limits = Limits { peers: 1, operations: 8, unexpected_messages: 0, unexpected_bytes: 0 };
const IMAGE: Tag = Tag(1);
const CHECKSUM: Tag = Tag(2);

/// All that one side needs.
struct Memory {
    arena: [MaybeUninit<u8>; ARENA_SIZE],
    image: [u8; IMAGE_SIZE],
    checksum: [u8; 4],
}

static MEMORY: ConstStaticCell<[Memory; 2]> = ConstStaticCell::new(
    [const { Memory { arena: [MaybeUninit::uninit(); ARENA_SIZE], image: [0; IMAGE_SIZE], checksum: [0; 4] } }; 2],
);

/// One direction of the wire.
type Lane = RefCell<Deque<Vec<u8, FRAME>, QUEUED_FRAMES>>;

/// One end of it. It only moves frames: connections, order and repeats are the engine's job.
struct Port<'a> {
    outgoing: &'a Lane,
    incoming: &'a Lane,
    other_end: Locator,
    frames_sent: usize,
}

impl Device for Port<'_> {
    fn capabilities(&self) -> Capabilities {
        let receive_window = QUEUED_FRAMES * FRAME;
        Capabilities { delivery: Delivery::Lossy, largest_frame: FRAME, receive_window, bounces: false }
    }

    fn frame_limit(&mut self, _to: &Locator) -> usize {
        FRAME
    }

    fn transmit(&mut self, _to: &Locator, train: &[u8], stride: usize) -> usize {
        let mut lane = self.outgoing.borrow_mut();
        let mut taken = 0;
        for frame in train.chunks(stride).take(QUEUED_FRAMES - lane.len()) {
            taken += 1;
            if !(self.frames_sent + taken).is_multiple_of(7) {
                let frame = Vec::from_slice(frame).expect("the engine keeps to the frame limit");
                lane.push_back(frame).expect("there is room");
            }
        }
        self.frames_sent += taken;
        taken
    }

    fn receive(&mut self, _now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        while let Some(frame) = self.incoming.borrow_mut().pop_front() {
            take(&self.other_end, &frame);
        }
    }
}

/// Stands in for a hardware timer.
struct Timer<'a>(&'a Cell<Nanos>);

impl Clock for Timer<'_> {
    fn now(&self) -> Nanos {
        self.0.get()
    }
}

type Wire<'a> = Network<'static, Port<'a>, Timer<'a>>;
/// It has no link to local peers, so any type will do for that.
type Node<'a> = Engine<'static, Wire<'a>, Wire<'a>, &'static mut [u8]>;

/// Real firmware takes the instance, the secret and the entropy from its random number generator.
fn address(side: u8) -> Address {
    let (instance, secret, locator) = (Instance(side.into()), Secret([side; 16]), Some(Locator([side; 24])));
    Address { instance, context: 0, secret, host: None, locator, medium: Medium::Udp }
}

fn open<'a>(
    side: u8,
    memory: &'static mut [MaybeUninit<u8>],
    port: Port<'a>,
    timer: Timer<'a>,
) -> Result<Node<'a>, Error> {
    let (own, arena) = (address(side), &mut Arena::new(memory));
    let options = Options { send_memory: 64 << 10, held_frames: QUEUED_FRAMES, ..Options::new(Secret([!side; 16])) };
    let needed = Wire::memory_needed(&LIMITS, &own, options, &port)? + Node::memory_needed(&LIMITS, &own)?;
    std::println!("side {side} uses {} of the {} KiB in its arena", needed >> 10, ARENA_SIZE >> 10);
    let wire = Network::new(arena, &LIMITS, &own, options, port, timer)?;
    Engine::new(arena, &LIMITS, &own, None, Some(wire))
}

/// Moves the engine on, and gives a receive that has ended.
fn step(node: &mut Node) -> Option<Completion<&'static mut [u8]>> {
    node.tend();
    node.poll();
    let completion = node.next_completion()?;
    assert_eq!(completion.result, Ok(()));
    (completion.direction == Direction::Receive).then_some(completion)
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    bytes.iter().fold(0_u32, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into())).to_le_bytes()
}

fn main() -> Result<(), Error> {
    let [host_memory, board_memory] = MEMORY.take();
    let (now, down, up) = (Cell::new(0), Lane::default(), Lane::default());
    let port = |outgoing, incoming, to| Port { outgoing, incoming, other_end: Locator([to; 24]), frames_sent: 0 };
    let mut host = open(1, &mut host_memory.arena, port(&down, &up, 2), Timer(&now))?;
    let mut board = open(2, &mut board_memory.arena, port(&up, &down, 1), Timer(&now))?;

    (0..).zip(&mut host_memory.image).for_each(|(index, byte): (u32, _)| *byte = (index % 251) as u8);
    let expected = checksum(&host_memory.image);
    let peer = host.insert(&address(2))?;
    board.receive(Filter::tag(IMAGE), &mut board_memory.image, Token(0)).map_err(|refused| refused.error)?;
    host.receive(Filter::tag(CHECKSUM), &mut host_memory.checksum, Token(0)).map_err(|refused| refused.error)?;
    host.send(peer, IMAGE.into(), &mut host_memory.image, Token(0)).map_err(|refused| refused.error)?;

    let answer = loop {
        now.set(now.get() + 100_000);
        assert!(now.get() < 60_000_000_000, "no answer came within a minute");
        if let Some(image) = step(&mut board) {
            board_memory.checksum = checksum(&image.buffer[..image.length]);
            board.inject(image.peer, CHECKSUM.into(), &board_memory.checksum)?;
        }
        if let Some(answer) = step(&mut host) {
            break answer;
        }
    };
    assert_eq!(answer.buffer, expected);
    let repeats = host.statistics().retransmitted;
    assert!(repeats > 0, "the wire lost nothing");
    std::println!("the board has all {} KiB; {repeats} frames went again", IMAGE_SIZE >> 10);
    Ok(())
}
