//! The sending side of the transport: carries out posted requests, and acts on their answers.

use crate::adapter::{Adapter, Event};
use crate::completion::{Ended, Entry};
use crate::memory::{Denied, LOCAL_READ, Regions, length_of};
use crate::objects::Handle;
use crate::responder::Outcome;
use crate::wire::{Header, Host, Packet};
use flitwire_verbs_sys::ibv_sge;
use std::time::{Duration, Instant};
use zerocopy::TryFromBytes;

const RETRY_FOR_EVER: u8 = 7;
const RETRY_PAUSE: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Operation {
    Send,
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub struct Destination {
    pub address: Handle,
    pub queue: u32,
    pub qkey: u32,
}

/// A request in a send queue.
pub struct Work {
    pub queue_pair: Handle,
    pub id: u64,
    pub operation: Operation,
    pub destination: Option<Destination>,
    pub remote_key: u32,
    pub remote_address: u64,
    pub pieces: Vec<ibv_sge>,
    pub is_inline: bool,
    /// A send's bytes, as they were when it was posted.
    pub bytes: Vec<u8>,
    retries: u8,
}

impl Work {
    pub fn new(queue_pair: Handle, id: u64, operation: Operation) -> Self {
        Self {
            queue_pair,
            id,
            operation,
            destination: None,
            remote_key: 0,
            remote_address: 0,
            pieces: Vec::new(),
            is_inline: false,
            bytes: Vec::new(),
            retries: 0,
        }
    }

    pub fn require_unchanged(&self, regions: &Regions, domain: Handle) -> Result<(), Denied> {
        if self.operation == Operation::Send && !self.is_inline {
            let is_unchanged = regions.read(domain, &self.pieces, LOCAL_READ)? == self.bytes;
            require!(is_unchanged, "a send's bytes stay as they are until its completion has been polled");
        }
        Ok(())
    }

    fn payload(&self, regions: &Regions, domain: Handle) -> Result<Vec<u8>, Denied> {
        match self.operation {
            Operation::Send => self.require_unchanged(regions, domain).map(|()| self.bytes.clone()),
            Operation::Write => regions.read(domain, &self.pieces, LOCAL_READ),
            Operation::Read => Ok(Vec::new()),
        }
    }
}

impl Adapter {
    pub fn transmit(&mut self, work: Work) {
        let (Some(pair), Some(to)) = (self.queue_pairs.living.get(&work.queue_pair), work.destination) else { return };
        let Some(address) =
            self.addresses.living.get(&to.address).filter(|_| !pair.is_stopped && !pair.are_sends_stopped)
        else {
            return self.fail(work, Outcome::Flushed);
        };
        let Ok(payload) = work.payload(&self.regions, pair.domain) else {
            return self.fail(work, Outcome::BadLocalKey);
        };
        self.wire.next_number += 1;
        let header = Header {
            number: self.wire.next_number,
            remote_address: work.remote_address,
            remote_key: work.remote_key,
            source: pair.gid,
            source_queue: pair.number,
            target: address.gid,
            target_queue: to.queue,
            qkey: to.qkey,
            wanted: length_of(&work.pieces) as u32,
            operation: work.operation as u8,
            is_reliable: pair.is_reliable.into(),
            ..Header::default()
        };
        let (host, request) = (header.target.host, Packet { header, payload });
        if host == self.wire.host {
            let answer = self.respond(request);
            self.take_answer(work, answer);
        } else if self.wire.send(host, &request).is_ok() {
            self.unanswered.insert(header.number, (host, work));
            self.background.rouse();
        } else {
            self.fail(work, Outcome::Unreachable);
        }
    }

    pub fn hear_other_hosts(&mut self) {
        let (packets, ended) = self.wire.receive();
        for packet in packets {
            if packet.header.is_answer == 0 {
                let answer = self.respond(packet);
                _ = self.wire.send(answer.header.source.host, &answer);
                self.background.rouse();
            } else if let Some((_, work)) = self.unanswered.remove(&packet.header.number) {
                self.take_answer(work, packet);
            }
        }
        if !ended.is_empty() {
            self.fail_unanswered(Outcome::Unresponsive, |host, _| ended.contains(&host));
        }
    }

    pub fn fail_unanswered(&mut self, outcome: Outcome, is_chosen: impl Fn(Host, &Work) -> bool) {
        for (number, (host, work)) in std::mem::take(&mut self.unanswered) {
            match is_chosen(host, &work) {
                true => self.fail(work, outcome),
                false => _ = self.unanswered.insert(number, (host, work)),
            }
        }
    }

    fn take_answer(&mut self, mut work: Work, answer: Packet) {
        let Some(pair) = self.queue_pairs.living.get(&work.queue_pair) else { return };
        let outcome = Outcome::try_read_from_bytes(&[answer.header.outcome]).unwrap();
        if outcome == Outcome::NotReady && pair.is_reliable && work.retries < pair.rnr_retry {
            work.retries += u8::from(pair.rnr_retry != RETRY_FOR_EVER);
            self.resting.push((Instant::now() + RETRY_PAUSE, work));
            return self.background.rouse();
        }
        self.finish(work, outcome, answer.payload);
    }

    pub fn fail(&mut self, work: Work, outcome: Outcome) {
        self.finish(work, outcome, Vec::new());
    }

    fn finish(&mut self, work: Work, outcome: Outcome, bytes: Vec<u8>) {
        let Some(pair) = self.queue_pairs.living.get(&work.queue_pair) else { return };
        let is_local = matches!(outcome, Outcome::Flushed | Outcome::BadLocalKey);
        // Nobody tells a UD sender what became of its datagram.
        let outcome = if pair.is_reliable || is_local { outcome } else { Outcome::Done };
        match (outcome, work.operation) {
            (Outcome::Done, Operation::Send) => {}
            (Outcome::Done, Operation::Read) => self.counts.read_bytes += bytes.len() as u64,
            (Outcome::Done, Operation::Write) => self.counts.written_bytes += length_of(&work.pieces) as u64,
            (Outcome::NotReady, _) => self.counts.not_ready_failures += 1,
            _ => self.counts.other_failures += 1,
        }
        self.schedule(Event::Complete(Entry { queue_pair: work.queue_pair, ended: Ended::Work(work), outcome, bytes }));
    }
}
