//! The model of messages: every message and receive of a run, and the rules by which they must have been paired.
//!
//! A claim, and each message that is consumed, is entered as a receive that was posted and matched at that moment.

use super::Bytes;
use super::regions::Regions;
use flitwire_core::network::Nanos;
use flitwire_core::{Filter, Label, Level, PeerId, Service};
use flitwire_pkt::Instance;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

/// A sender and a receiver.
pub(super) type Channel = (Instance, Instance);

#[derive(Debug)]
pub(super) struct Message {
    pub channel: Channel,
    pub label: Label,
    pub length: usize,
    pub data: Option<u64>,
    pub level: Level,
    pub service: Service,
    /// When its send was seen to succeed.
    pub completed_at: Option<Nanos>,
    /// It has to arrive even though its channel was disturbed.
    pub is_owed: bool,
}

/// The parts of a filter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted {
    pub label: Label,
    pub ignored: u64,
    pub source: Option<(Instance, PeerId)>,
}

impl Wanted {
    pub fn filter(self) -> Filter {
        let filter = if let Label::Tagged(tag) = self.label { Filter::tag(tag) } else { Filter::untagged() };
        self.source.map_or(filter, |(_, id)| filter.from(id)).ignoring(self.ignored)
    }

    fn accepts(self, from: Instance, label: Label) -> bool {
        let fits = match (self.label, label) {
            (Label::Tagged(wanted), Label::Tagged(tag)) => (wanted.0 ^ tag.0) & !self.ignored == 0,
            (wanted, label) => wanted == label,
        };
        fits && self.source.is_none_or(|(source, _)| source == from)
    }
}

#[derive(Debug)]
pub(super) struct Receive {
    pub by: Instance,
    pub wanted: Wanted,
    /// When it was posted; for a claim, when that was received or discarded.
    pub matchable_at: Nanos,
    pub is_pending: bool,
    /// By their order in its buffer. Only a multi-receive has more than one.
    arrivals: BTreeMap<u32, Arrival>,
}

#[derive(Debug)]
pub(super) struct Arrival {
    pub from: Instance,
    pub peer: PeerId,
    pub label: Label,
    pub length: usize,
    /// `None` if the receive was silent.
    pub data: Option<Option<u64>>,
    pub bytes: Vec<u8>,
    /// When it was placed, if its completion cannot have waited.
    pub placed_at: Option<Nanos>,
}

impl Receive {
    /// Notes the message that came after `cuts` others.
    pub fn add(&mut self, cuts: u32, arrival: Arrival) {
        let is_from_source = self.wanted.source.is_none_or(|(_, id)| id == arrival.peer);
        assert!(self.wanted.accepts(arrival.from, arrival.label) && is_from_source, "{self:?} took {arrival:?}");
        self.arrivals.insert(cuts, arrival);
    }
}

/// A message's number is its index, and decides its bytes.
#[derive(Default)]
pub(super) struct Ledger {
    pub now: Nanos,
    /// No answer from another node can come sooner.
    pub round_trip: Nanos,
    pub messages: Vec<Message>,
    pub receives: Vec<Receive>,
    pub regions: Regions,
    /// Channels on which a removal or a drop may have cost messages.
    disturbed: HashSet<Channel>,
}

/// The numbers of the messages that no arrival has been matched with.
type Unclaimed = HashMap<Channel, Vec<usize>>;

impl Ledger {
    /// Enters a receive, and gives its number.
    pub fn post(&mut self, by: Instance, wanted: Wanted) -> usize {
        let (matchable_at, arrivals) = (self.now, BTreeMap::new());
        self.receives.push(Receive { by, wanted, matchable_at, is_pending: false, arrivals });
        self.receives.len() - 1
    }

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

    fn has_data_of(&self, number: usize, arrival: &Arrival) -> bool {
        arrival.data.is_none_or(|data| data == self.messages[number].data)
    }

    fn arrivals(&self) -> impl Iterator<Item = (Channel, &Arrival)> {
        (self.receives.iter())
            .flat_map(|receive| receive.arrivals.values().map(|arrival| ((arrival.from, receive.by), arrival)))
    }

    /// Checks a run in which everything has ended.
    pub fn check(&self) {
        let (mut unclaimed, mut datagrams) = (Unclaimed::new(), Unclaimed::new());
        for (number, message) in self.messages.iter().enumerate() {
            let kind = if message.service == Service::Reliable { &mut unclaimed } else { &mut datagrams };
            kind.entry(message.channel).or_default().push(number);
        }
        self.check_datagrams(&datagrams);
        self.check_intact_channels(&mut unclaimed, &datagrams);
        self.check_disturbed_channels(&mut unclaimed, &datagrams);
        let is_due = |message: &Message| message.is_owed || !self.is_disturbed(message.channel);
        if let Some(&number) = unclaimed.values().flatten().filter(|&&number| is_due(&self.messages[number])).min() {
            panic!("message {number} never arrived: {:?}", self.messages[number]);
        }
    }

    /// They may be lost, repeated or overtaken, but each that arrives is as it was sent.
    fn check_datagrams(&self, datagrams: &Unclaimed) {
        for (sent, arrival) in self.arrivals().filter_map(|(channel, it)| Some((datagrams.get(&channel)?, it))) {
            let is_it = |&number: &usize| self.has_data_of(number, arrival) && self.is_message(number, arrival);
            assert!(sent.iter().any(is_it), "a datagram arrived damaged, or without being sent");
        }
    }

    /// In order of posting, each receive gets its sender's earliest message that it accepts and no earlier one took.
    fn check_intact_channels(&self, unclaimed: &mut Unclaimed, datagrams: &Unclaimed) {
        let mut unmatched: Vec<&Receive> = Vec::new();
        for receive in &self.receives {
            for arrival @ &Arrival { from, label, .. } in receive.arrivals.values() {
                let channel = (from, receive.by);
                if self.is_disturbed(channel) || datagrams.contains_key(&channel) {
                    continue;
                }
                let queue = unclaimed.entry(channel).or_default();
                let earliest = queue.iter().position(|&it| receive.wanted.accepts(from, self.messages[it].label));
                let number = queue.remove(earliest.expect("a message arrived twice, or was never sent"));
                let is_it = self.is_message(number, arrival) && self.has_data_of(number, arrival);
                assert!(is_it, "expected message {number}, {:?}", self.messages[number]);
                let passed = unmatched.iter().find(|other| other.by == receive.by && other.wanted.accepts(from, label));
                assert!(passed.is_none(), "message {number} passed over {passed:?}");
                self.check_level(number, receive, arrival);
            }
            unmatched.extend(receive.is_pending.then_some(receive));
        }
    }

    fn check_level(&self, number: usize, receive: &Receive, arrival: &Arrival) {
        let Message { level, completed_at, .. } = self.messages[number];
        let earliest = match level {
            Level::Reusable | Level::Received => return,
            Level::Matched => receive.matchable_at,
            Level::Placed => arrival.placed_at.unwrap_or(receive.matchable_at),
        };
        assert!(completed_at >= Some(earliest), "message {number} completed before it was {level:?}");
    }

    /// With messages missing, an arrival is known only by its bytes. Those with the most to go by claim theirs first.
    fn check_disturbed_channels(&self, unclaimed: &mut Unclaimed, datagrams: &Unclaimed) {
        let is_disturbed = |channel| self.is_disturbed(channel) && !datagrams.contains_key(&channel);
        let mut arrivals: Vec<_> = self.arrivals().filter(|&(channel, _)| is_disturbed(channel)).collect();
        arrivals.sort_by_key(|(_, arrival)| Reverse(arrival.bytes.len().min(8)));
        let mut latest = HashMap::new();
        for (channel, arrival) in arrivals {
            let queue = unclaimed.entry(channel).or_default();
            let candidates = (0..queue.len()).filter(|&at| self.is_message(queue[at], arrival));
            let best = candidates.min_by_key(|&at| !self.messages[queue[at]].is_owed);
            let number = queue.remove(best.expect("a message arrived twice, damaged, or without being sent"));
            if arrival.bytes.len() >= 8 {
                assert!(self.has_data_of(number, arrival), "message {number} came with {:?}", arrival.data);
                let before = latest.insert((channel, arrival.peer, arrival.label), number);
                assert!(before < Some(number), "message {number} was overtaken by {before:?}");
            }
        }
    }
}
