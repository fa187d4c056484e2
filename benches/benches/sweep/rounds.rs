//! One side's part in a cell, the same through every interface.

use crate::cell::{Cell, Operation, Pattern};
use crate::channel::Channel;
use crate::slots::{Slots, check, stamp};
use crate::via::{Message, Region, Setting, Via};
use std::time::{Duration, Instant};

const SIGNAL: u64 = 0;
const FIRST_TAG: u64 = 1;
/// Long enough for a waiting endpoint to have gone to sleep.
const LULL: Duration = Duration::from_millis(1);
/// What a region that is read holds at the ends of each part.
const READ: u64 = u64::MAX;

pub struct Rounds<'a, V> {
    setting: Setting<'a>,
    endpoints: Vec<V>,
    slots: Slots,
    region: Region,
    /// How many have been played.
    played: u64,
}

/// Opens a side's endpoints, and gives each the other side's addresses.
fn meet<V: Via>(setting: Setting, other: &mut Channel) -> Vec<V> {
    let count = if setting.side == 0 { 1 } else { setting.cell.peers };
    let mut endpoints: Vec<_> = (0..count).map(|_| V::open(setting)).collect();
    let own: Vec<_> = endpoints.iter().map(V::address).collect();
    let addresses = if setting.cell.pattern == Pattern::Own { own } else { other.swap(&own) };
    for endpoint in &mut endpoints {
        addresses.iter().for_each(|address| endpoint.insert(address));
    }
    endpoints
}

impl<'a, V: Via> Rounds<'a, V> {
    pub fn new(setting: Setting<'a>, other: &mut Channel) -> Self {
        let cell = setting.cell;
        let mut endpoints: Vec<V> = meet(setting, other);
        let mut region = Region::default();
        if cell.operation.is_access() {
            if setting.side == 1 {
                let mut bytes = vec![1; cell.window() * cell.size];
                let first = if cell.operation == Operation::Read { READ } else { 0 };
                bytes.chunks_mut(cell.size).for_each(|part| stamp(part, first));
                region = endpoints[0].expose(bytes);
            }
            region = other.swap(&region);
        }
        Self { setting, endpoints, slots: Slots::new(cell), region, played: 0 }
    }

    /// Plays `count` rounds, and gives the time that counts. Both sides have finished when it returns.
    pub async fn play(&mut self, count: u64, other: &mut Channel) -> Duration {
        let Setting { cell, side, .. } = self.setting;
        let (start, mut time) = (Instant::now(), Duration::ZERO);
        for (number, peer) in (self.played..self.played + count).zip((0..cell.peers).cycle()) {
            if cell.pattern == Pattern::Connect {
                self.endpoints.clear();
                other.swap(&());
                let start = Instant::now();
                self.endpoints = meet(self.setting, other);
                self.round(number, peer).echo().await;
                time += start.elapsed();
                self.meet_again(other).await;
            } else if cell.pattern == Pattern::Wake {
                time += self.round(number, peer).wake().await;
            } else if side == 0 || !cell.operation.is_access() {
                self.round(number, peer).play().await;
            }
        }
        let time = if time.is_zero() { start.elapsed() } else { time };
        self.played += count;
        self.meet_again(other).await;
        if cell.operation.is_access() && cell.operation != Operation::Read {
            if side == 1 {
                self.check_region();
            }
            // No further access may land until then.
            other.swap(&());
        }
        time
    }

    /// Serves the other side until it has come here too.
    async fn meet_again(&mut self, other: &mut Channel) {
        other.tell(&());
        while self.setting.cell.pattern != Pattern::Own && !other.has_news() {
            let polls = if self.setting.cell.operation.is_access() { 10_000 } else { 10 };
            for _ in 0..polls {
                for endpoint in &mut self.endpoints {
                    endpoint.progress().await;
                }
            }
        }
        other.hear::<()>().expect("the other side has gone");
    }

    /// Both the last write and the sum of the atomics leave the number of rounds.
    fn check_region(&mut self) {
        self.endpoints[0].exposed().chunks(self.setting.cell.size).for_each(|part| check(part, self.played));
    }

    #[inline(always)]
    fn round(&mut self, number: u64, peer: usize) -> Round<'_, V> {
        let Setting { cell, side, .. } = self.setting;
        let (endpoint, peer) = if side == 0 { (0, peer) } else { (peer, 0) };
        let (via, slots, region) = (&mut self.endpoints[endpoint], &mut self.slots, self.region);
        Round { cell, leads: side == 0, via, slots, region, peer, number }
    }
}

struct Round<'a, V> {
    cell: Cell,
    leads: bool,
    via: &'a mut V,
    slots: &'a mut Slots,
    region: Region,
    peer: usize,
    number: u64,
}

impl<V: Via> Round<'_, V> {
    #[inline(always)]
    async fn play(&mut self) {
        match self.cell.pattern {
            _ if self.cell.operation.is_access() => self.access().await,
            Pattern::Echo | Pattern::Wake | Pattern::Connect => self.echo().await,
            Pattern::Own if !self.leads => {}
            Pattern::Both | Pattern::Own => {
                self.receive_all(|_| FIRST_TAG);
                self.send_all(|_| FIRST_TAG);
                self.finish_and_check().await;
            }
            Pattern::Stream => self.stream().await,
            Pattern::Posted | Pattern::Unexpected => self.last_first().await,
        }
    }

    #[inline(always)]
    async fn echo(&mut self) {
        for is_sender in [self.leads, !self.leads] {
            if is_sender {
                self.inject();
                self.via.finish(self.slots).await;
            } else {
                self.receive_all(|_| FIRST_TAG);
                self.finish_and_check().await;
            }
        }
    }

    async fn wake(&mut self) -> Duration {
        if self.leads {
            let lull = Instant::now();
            while lull.elapsed() < LULL {
                self.via.progress().await;
            }
            let start = Instant::now();
            self.echo().await;
            return start.elapsed();
        }
        self.receive_all(|_| FIRST_TAG);
        self.via.sleep_until_finished(self.slots).await;
        self.finish_and_check().await;
        self.inject();
        self.via.finish(self.slots).await;
        Duration::ZERO
    }

    #[inline(always)]
    async fn stream(&mut self) {
        if self.leads {
            self.expect_signal();
            self.send_all(|_| FIRST_TAG);
        } else {
            self.receive_all(|_| FIRST_TAG);
            self.finish_and_check().await;
            self.signal();
        }
        self.via.finish(self.slots).await;
    }

    /// The side that goes first fills a queue and says so. The other's first tag matches the last in that queue.
    async fn last_first(&mut self) {
        let (last, goes_first) = (self.cell.depth - 1, self.leads == (self.cell.pattern == Pattern::Unexpected));
        let tag = |index| FIRST_TAG + if goes_first { index } else { last - index } as u64;
        if !goes_first {
            self.expect_signal();
            self.via.finish(self.slots).await;
        }
        if self.leads {
            self.send_all(tag)
        } else {
            self.receive_all(tag)
        }
        if goes_first {
            self.signal();
        }
        // Sends may end long before they are received, and the next round's must not join them.
        if self.cell.pattern == Pattern::Unexpected && self.leads {
            self.expect_signal();
        }
        self.via.finish(self.slots).await;
        if !self.leads {
            self.check(|index| last - index);
            if self.cell.pattern == Pattern::Unexpected {
                self.signal();
                self.via.finish(self.slots).await;
            }
        }
    }

    #[inline(always)]
    async fn access(&mut self) {
        let (sent, fetched) = match self.cell.operation {
            Operation::Read => (0, READ),
            Operation::Atomic => (1, self.number),
            _ => (self.number + 1, self.number + 1),
        };
        for slot in 0..self.cell.window() {
            stamp(&mut self.slots.bodies[slot], sent);
            self.via.access(self.slots, slot, self.region);
        }
        self.via.finish(self.slots).await;
        self.slots.bodies[..self.cell.window()].iter().for_each(|body| check(body, fetched));
    }

    #[inline(always)]
    fn stamp_of(&self, index: usize) -> u64 {
        self.number << 32 | index as u64
    }

    #[inline(always)]
    fn stamped(&mut self, index: usize, tag: u64) -> Message {
        let (slot, number) = (self.slots.outgoing(index), self.stamp_of(index));
        stamp(self.slots.bytes(slot), number);
        Message { operation: self.cell.operation, peer: self.peer, tag, slot }
    }

    #[inline(always)]
    fn inject(&mut self) {
        let message = self.stamped(0, FIRST_TAG);
        self.via.inject(self.slots, message);
    }

    #[inline(always)]
    fn send_all(&mut self, tag: impl Fn(usize) -> u64) {
        for index in 0..self.slots.window() {
            let message = self.stamped(index, tag(index));
            self.via.send(self.slots, message);
        }
    }

    #[inline(always)]
    fn receive_all(&mut self, tag: impl Fn(usize) -> u64) {
        let (operation, peer) = (self.cell.operation, self.peer);
        for index in 0..self.slots.window() {
            self.via
                .receive(self.slots, Message { operation, peer, tag: tag(index), slot: self.slots.incoming(index) });
        }
    }

    #[inline(always)]
    async fn finish_and_check(&mut self) {
        self.via.finish(self.slots).await;
        self.check(|index| index);
    }

    /// `sent_from` gives the place in the sender's window of each message in this side's.
    #[inline(always)]
    fn check(&mut self, sent_from: impl Fn(usize) -> usize) {
        for index in 0..self.slots.window() {
            let (slot, number) = (self.slots.incoming(index), self.stamp_of(sent_from(index)));
            check(self.slots.bytes(slot), number);
        }
    }

    #[inline(always)]
    fn signal_in(&self, slot: usize) -> Message {
        Message { operation: Operation::Tagged, peer: self.peer, tag: SIGNAL, slot }
    }

    #[inline(always)]
    fn signal(&mut self) {
        self.via.inject(self.slots, self.signal_in(self.slots.signals().0));
    }

    #[inline(always)]
    fn expect_signal(&mut self) {
        self.via.receive(self.slots, self.signal_in(self.slots.signals().1));
    }
}
