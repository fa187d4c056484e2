//! The model: every message and receive of a run, and the rules by which they must have been paired.

use super::Bytes;
use flitwire_core::{Completion, Failure, Label, PeerId};
use flitwire_pkt::Instance;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

/// A sender and a receiver.
pub(super) type Channel = (Instance, Instance);

#[derive(Debug)]
pub(super) struct Message {
    pub channel: Channel,
    pub label: Label,
    pub length: usize,
    /// It has to arrive even though its channel was disturbed.
    pub is_owed: bool,
}

#[derive(Debug)]
pub(super) struct Receive {
    pub by: Instance,
    pub label: Label,
    pub ignored: u64,
    pub source: Option<(Instance, PeerId)>,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub(super) enum Outcome {
    Pending,
    Failed,
    Got(Arrival),
}

#[derive(Debug)]
pub(super) struct Arrival {
    from: Instance,
    peer: PeerId,
    label: Label,
    length: usize,
    bytes: Vec<u8>,
}

impl Receive {
    fn accepts(&self, from: Instance, label: Label) -> bool {
        let fits = match (self.label, label) {
            (Label::Tagged(wanted), Label::Tagged(tag)) => (wanted.0 ^ tag.0) & !self.ignored == 0,
            (wanted, label) => wanted == label,
        };
        fits && self.source.is_none_or(|(source, _)| source == from)
    }

    /// Notes a completion that brought a message from `from`.
    pub fn complete(&mut self, from: Instance, completion: Completion<Bytes>) {
        let Completion { peer, label, length, result, buffer: Bytes(mut bytes), .. } = completion;
        assert!(self.accepts(from, label) && self.source.is_none_or(|(_, id)| id == peer), "{self:?} took {label:?}");
        assert!(bytes[length..].iter().all(|&byte| byte == Bytes::BLANK), "bytes past the message were written");
        let sent = match result {
            Err(Failure::Truncated { sent }) => {
                assert!(sent > length && length == bytes.len(), "a message that fitted was truncated");
                sent
            }
            _ => length,
        };
        bytes.truncate(length);
        self.outcome = Outcome::Got(Arrival { from, peer, label, length: sent, bytes });
    }
}

/// A message's number is its index, and decides its bytes.
#[derive(Default)]
pub(super) struct Ledger {
    pub messages: Vec<Message>,
    pub receives: Vec<Receive>,
    /// Channels on which a removal or a drop may have cost messages.
    disturbed: HashSet<Channel>,
}

impl Ledger {
    pub fn disturb(&mut self, one: Instance, other: Instance) {
        self.disturbed.extend([(one, other), (other, one)]);
    }

    pub fn is_disturbed(&self, channel: Channel) -> bool {
        self.disturbed.contains(&channel)
    }

    fn is_message(&self, number: usize, arrival: &Arrival) -> bool {
        let message = &self.messages[number];
        (message.label, message.length) == (arrival.label, arrival.length)
            && Bytes::message(number as u64, arrival.bytes.len()).0 == arrival.bytes
    }

    /// Checks a run in which everything has ended.
    pub fn check(&self) {
        let mut unclaimed: HashMap<Channel, Vec<usize>> = HashMap::new();
        for (number, message) in self.messages.iter().enumerate() {
            unclaimed.entry(message.channel).or_default().push(number);
        }
        self.check_intact_channels(&mut unclaimed);
        self.check_disturbed_channels(&mut unclaimed);
        let is_due = |message: &Message| message.is_owed || !self.is_disturbed(message.channel);
        if let Some(&number) = unclaimed.values().flatten().filter(|&&number| is_due(&self.messages[number])).min() {
            panic!("message {number} never arrived: {:?}", self.messages[number]);
        }
    }

    /// In order of posting, each receive gets its sender's earliest message that it accepts and no earlier one took.
    fn check_intact_channels(&self, unclaimed: &mut HashMap<Channel, Vec<usize>>) {
        let mut unmatched: Vec<&Receive> = Vec::new();
        for receive in &self.receives {
            match &receive.outcome {
                Outcome::Pending => unmatched.push(receive),
                Outcome::Got(arrival @ Arrival { from, label, .. }) if !self.is_disturbed((*from, receive.by)) => {
                    let queue = unclaimed.entry((*from, receive.by)).or_default();
                    let earliest = queue.iter().position(|&number| receive.accepts(*from, self.messages[number].label));
                    let number = queue.remove(earliest.expect("a message arrived twice, or was never sent"));
                    assert!(self.is_message(number, arrival), "expected message {number}, {:?}", self.messages[number]);
                    let passed = unmatched.iter().find(|other| other.by == receive.by && other.accepts(*from, *label));
                    assert!(passed.is_none(), "message {number} passed over {passed:?}");
                }
                _ => {}
            }
        }
    }

    /// With messages missing, an arrival is known only by its bytes. Those with the most to go by claim theirs first.
    fn check_disturbed_channels(&self, unclaimed: &mut HashMap<Channel, Vec<usize>>) {
        let mut arrivals: Vec<_> = (self.receives.iter().enumerate())
            .filter_map(|(order, receive)| match &receive.outcome {
                Outcome::Got(arrival) if self.is_disturbed((arrival.from, receive.by)) => {
                    Some((order, receive.by, arrival))
                }
                _ => None,
            })
            .collect();
        arrivals.sort_by_key(|(order, _, arrival)| (Reverse(arrival.bytes.len().min(8)), *order));
        let mut latest = HashMap::new();
        for (_, by, arrival) in arrivals {
            let queue = unclaimed.entry((arrival.from, by)).or_default();
            let candidates = (0..queue.len()).filter(|&at| self.is_message(queue[at], arrival));
            let best = candidates.min_by_key(|&at| !self.messages[queue[at]].is_owed);
            let number = queue.remove(best.expect("a message arrived twice, damaged, or without being sent"));
            if arrival.bytes.len() >= 8 {
                let before = latest.insert((by, arrival.peer, arrival.label), number);
                assert!(before < Some(number), "message {number} was overtaken by {before:?}");
            }
        }
    }
}
