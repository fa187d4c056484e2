//! Endless checked traffic of every kind with one peer, in which each operation is seen to end exactly once.

use crate::harness::pair::Memory;
use crate::harness::traffic::*;
use flitwire::{Atomic, Buffer, Completion, Direction, Element, Endpoint, Error, Failure, Filter, PeerId, RemoteKey};
use flitwire::{Request, Rights, Tag, Token, Update, Verb};
use std::collections::HashMap;

/// This many short messages come first.
pub const SHORT_ONES: u64 = 400;
const LONGEST: usize = 1200 * KIB;
const REGION: usize = 300 * KIB;

pub fn length_of(number: u64) -> usize {
    let lengths: &[usize] =
        if number < SHORT_ONES { &[8, 0, 100] } else { &[LONGEST, 8, 20 * KIB, 300 * KIB, 100 * KIB] };
    lengths[number as usize % lengths.len()]
}

/// A region that its owner serves, and one that local peers map.
pub fn open_regions(endpoint: &mut Endpoint) -> [RemoteKey; 2] {
    let registered = endpoint.register(Buffer::zeroed(REGION), Rights::ReadWrite).unwrap();
    [registered, endpoint.alloc_region(REGION, Rights::ReadWrite).unwrap()]
}

pub struct Chatter {
    pub peer: PeerId,
    keys: [RemoteKey; 2],
    memory: Memory,
    /// The number of the next send, receive and access.
    next: [u64; 3],
    /// The kind and number of each operation that has not ended.
    pending: HashMap<Token, (usize, u64)>,
    pub received: u64,
    /// How many operations have ended with the peer's loss.
    pub failed: u64,
}

impl Chatter {
    pub fn new(peer: PeerId, keys: [RemoteKey; 2], memory: Memory) -> Self {
        Self { peer, keys, memory, next: [0; 3], pending: HashMap::new(), received: 0, failed: 0 }
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    /// Keeps three operations of each kind pending, for as long as the peer is there.
    pub fn top_up(&mut self, endpoint: &mut Endpoint) {
        for kind in 0..self.next.len() {
            while self.pending.values().filter(|pending| pending.0 == kind).count() < 3 {
                let (number, token) = (self.next[kind], Token(self.next[kind] * 3 + kind as u64));
                let (request, buffer) = self.operation(endpoint, kind, number);
                match endpoint.submit(request, buffer, token) {
                    Err(refused) => return assert!(matches!(refused.error, Error::PeerLost(_)), "{refused:?}"),
                    Ok(()) => self.next[kind] += 1,
                }
                self.pending.insert(token, (kind, number));
            }
        }
    }

    fn operation(&self, endpoint: &mut Endpoint, kind: usize, number: u64) -> (Request, Buffer) {
        if kind == 2 {
            let sum = Verb::Atomic(Atomic::new(Update::Sum, Element::U64).fetching());
            let verb = [Verb::Write, Verb::Read, sum][number as usize % 3];
            let length = if verb == sum { 8 } else { length_of(self.next[0] + number).min(REGION) };
            return (Request::access(self.peer, verb, self.keys[number as usize % 2].at(0)), Buffer::zeroed(length));
        }
        let memory = if length_of(number) < KIB { Memory::Heap } else { self.memory };
        let mut buffer = memory.buffer(endpoint, length_of(number));
        if kind == 1 {
            return (Request::receive(Filter::tag(Tag(number)).from(self.peer)), buffer);
        }
        fill(&mut buffer, number);
        (Request::send(self.peer, Tag(number)), buffer)
    }

    /// Takes a completion that names the peer.
    pub fn take(&mut self, completion: Completion) {
        let (_, number) = self.pending.remove(&completion.token).expect("it has ended before");
        assert_eq!(completion.peer, self.peer);
        match (completion.result, completion.direction) {
            (Err(Failure::PeerLost(_)), _) => self.failed += 1,
            (_, Direction::Receive) => {
                assert_message(&completion, length_of(number), number);
                self.received += 1;
            }
            (result, _) => result.unwrap(),
        }
    }
}
