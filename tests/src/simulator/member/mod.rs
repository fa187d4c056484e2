//! The application on one node of a seeded run, which enters all that it does in the ledger.

mod accessing;
mod answers;
mod probing;
mod receiving;
mod sending;

use super::ledger::Ledger;
use super::parcel::{Dropped, Parcel};
use super::plan::{self, Feature, Habits, Reading, pick};
use super::{Bytes, Setup};
use fastrand::Rng;
use flitwire_core::{Completion, Count, Counter, Direction, Error, Failure, Limit, PeerId, Queue, SendOptions, Token};
use flitwire_pkt::{Address, Instance};
use std::collections::{BTreeMap, HashMap};

pub(super) type Node = super::Node<Parcel>;

const COUNTERS: [Counter; 6] =
    [Counter::Send, Counter::Receive, Counter::Read, Counter::Write, Counter::RemoteRead, Counter::RemoteWrite];

/// One place's node, as a member knows it.
pub(super) struct Contact {
    pub address: Address,
    /// `None` until the address is inserted, and again once the peer is removed or lost.
    pub id: Option<PeerId>,
    /// The messages that were injected or have completed under that id.
    pub handed_over: Vec<usize>,
    /// Something has gone under that id since the network healed, so the loss of the peer would have come to light.
    pub is_probed: bool,
    /// The last message to complete of those that have to do so in order.
    last_short: Option<usize>,
}

impl Contact {
    pub fn new(address: Address) -> Self {
        Self { address, id: None, handed_over: Vec::new(), is_probed: false, last_short: None }
    }
}

pub(super) struct Member {
    pub setup: Setup,
    pub habits: Habits,
    pub own: Instance,
    pub contacts: Vec<Contact>,
    /// Ids that stay in the table until their messages have been received.
    pub lost: Vec<PeerId>,
    sends: BTreeMap<Token, sending::Sending>,
    receives: BTreeMap<Token, receiving::Receiving>,
    /// The receives for any untagged and any tagged message.
    sweepers: [Option<Token>; 2],
    claims: Vec<probing::Held>,
    /// In the order in which they were issued.
    accesses: Vec<accessing::Access>,
    injected: answers::Injected,
    /// Completions can name an id that has since been removed.
    known: HashMap<PeerId, Instance>,
    first_count: Count,
    /// What the counters of its own operations should have added to that.
    counts: [Count; 4],
    dropped: Dropped,
    /// The only queue that it reads for now.
    favoured: Option<Queue>,
    tokens: u64,
    random: Rng,
}

/// Checks a buffer that the engine has given back.
fn assert_is_free(node: &Node, bytes: &[u8]) {
    let device = node.remote().expect("a node has a network").device();
    assert!(!device.is_using(bytes), "a buffer came back while its device was using it");
}

impl Member {
    pub fn new(node: &mut Node, setup: Setup, habits: Habits, addresses: &[Address], mut random: Rng) -> Self {
        let first_count = plan::first_count(&mut random);
        COUNTERS.into_iter().for_each(|counter| node.set_count(counter, first_count));
        node.configure(habits.service, SendOptions::default());
        Self {
            setup,
            habits,
            own: node.address().instance,
            contacts: addresses.iter().copied().map(Contact::new).collect(),
            lost: Vec::new(),
            sends: BTreeMap::new(),
            receives: BTreeMap::new(),
            sweepers: [None; 2],
            claims: Vec::new(),
            accesses: Vec::new(),
            injected: answers::Injected::default(),
            known: HashMap::new(),
            first_count,
            counts: Default::default(),
            dropped: Dropped::default(),
            favoured: None,
            tokens: 0,
            random,
        }
    }

    /// Sends and receives each keep to a share of the table, or the application could deadlock by its own fault.
    fn quota(&self) -> usize {
        (self.setup.limits.operations - self.sweepers.len()) / 2
    }

    /// Zero is left for the completions that have no token.
    fn next_token(&mut self) -> Token {
        self.tokens += 1;
        Token(self.tokens)
    }

    /// Whether the next operation is to use a feature.
    fn uses(&mut self, feature: Feature) -> bool {
        self.habits.repertoire.has(feature) && self.random.u8(..3) == 0
    }

    /// A buffer that is to be filled.
    fn target(&mut self, length: usize) -> Parcel {
        let bytes = Bytes::blank(length);
        if self.uses(Feature::Layouts) { Parcel::scattered(bytes, &mut self.random) } else { Parcel::flat(bytes) }
    }

    /// A buffer that is only read, and whether it may have nothing to pack when it is asked.
    fn source(&mut self, bytes: Bytes) -> (Parcel, bool) {
        match self.uses(Feature::Layouts) {
            false => (Parcel::flat(bytes), false),
            true if self.random.bool() => (Parcel::scattered(bytes, &mut self.random), false),
            true => (Parcel::reluctant(bytes, self.habits.service, &mut self.random), true),
        }
    }

    /// Checks the refusal of an operation that was within its quota.
    fn check_refusal(&self, error: Error) {
        let may_be_full = self.habits.repertoire.goes_past_quotas() || !self.accesses.is_empty();
        assert!(may_be_full && error == Error::LimitReached(Limit::Operations), "an operation was refused: {error}");
    }

    /// Whether an operation may be waiting for something that gives no signal.
    pub fn may_have_to_retry(&self) -> bool {
        self.sends.values().any(|send| send.may_stall || self.habits.sends_datagrams())
            || self.accesses.iter().any(|access| access.may_stall)
    }

    /// The id for the node at `place`, inserting it if need be; `None` if that has to wait.
    pub fn id(&mut self, node: &mut Node, ledger: &Ledger, place: usize) -> Option<PeerId> {
        let contact = &mut self.contacts[place];
        if let Some(id) = contact.id
            && let Err(error) = node.peer_status(id)
        {
            assert!(ledger.is_disturbed((self.own, contact.address.instance)), "a healthy peer was lost: {error}");
            self.lost.push(id);
            *contact = Contact::new(contact.address);
        }
        if contact.id.is_none() {
            contact.id = node.insert(&contact.address).inspect_err(|&error| assert_eq!(error, Error::WouldBlock)).ok();
            self.known.extend(contact.id.map(|id| (id, contact.address.instance)));
        }
        contact.id
    }

    fn instance_of(&self, node: &Node, peer: PeerId) -> Option<Instance> {
        node.peer_address(peer).map(|address| address.instance).ok().or(self.known.get(&peer).copied())
    }

    /// Takes completions as is its habit, which may leave some. Gives whether it saw any operation end.
    pub fn reap(&mut self, node: &mut Node, ledger: &mut Ledger) -> bool {
        let dropped = self.dropped.take();
        let mut has_ended = !dropped.is_empty();
        for (token, contents) in dropped {
            if self.sends.contains_key(&token) {
                self.sent_silently(ledger, token, &contents);
            } else if self.receives.contains_key(&token) {
                self.received_silently(ledger, token, contents);
            } else {
                self.accessed_silently(node, ledger, token, &contents);
            }
        }
        while let Some(completion) = self.next_completion(node) {
            has_ended = true;
            assert_is_free(node, &completion.buffer);
            if let Err(failure @ Failure::PeerLost(_)) = completion.result {
                let other = self.instance_of(node, completion.peer);
                let may_fail = other.is_none_or(|other| ledger.is_disturbed((self.own, other)));
                assert!(may_fail, "an operation with a healthy peer failed: {failure:?}");
            }
            match completion.direction {
                Direction::Send => self.sent(node, ledger, completion),
                Direction::Receive => self.received(node, ledger, completion),
                Direction::RemoteWrite => self.noticed(node, ledger, &completion),
                Direction::Read | Direction::Write | Direction::Atomic => self.accessed(node, ledger, completion),
            }
        }
        has_ended
    }

    fn next_completion(&mut self, node: &mut Node) -> Option<Completion<Parcel>> {
        if self.habits.reading == Reading::Shared || !node.has_completion() {
            return node.next_completion();
        }
        if self.habits.reading == Reading::Mixed && self.favoured.is_none() && self.random.u8(..3) == 0 {
            return node.next_completion();
        }
        let queue = self.favoured.unwrap_or_else(|| pick(&mut self.random, &[Queue::Send, Queue::Receive]));
        node.next_completion_in(queue).inspect(|completion| assert_eq!(completion.direction.queue(), queue))
    }

    /// Lets the completions of one queue pile up, or of neither.
    pub fn shift_attention(&mut self) {
        self.favoured = pick(&mut self.random, &[None, None, Some(Queue::Send), Some(Queue::Receive)]);
    }

    pub fn reap_all(&mut self, node: &mut Node, ledger: &mut Ledger) {
        self.favoured = None;
        while self.reap(node, ledger) || node.has_completion() {}
    }

    fn count(&mut self, counter: Counter, is_success: bool) {
        let count = &mut self.counts[counter as usize];
        *count = *count + Count { successes: is_success.into(), errors: (!is_success).into() };
    }

    /// Moves towards having nothing in flight, and gives whether it is there.
    pub fn wind_down(&mut self, node: &mut Node, ledger: &mut Ledger) -> bool {
        self.favoured = None;
        for _ in 0..self.claims.len() {
            self.resolve_claim(node, ledger);
        }
        let mut is_done = !self.sweep(node, ledger);
        // A side with nothing pending does not notice that a peer has gone if the farewell was lost.
        for id in self.lost.clone() {
            if node.peer_status(id).is_ok() {
                self.knock(node, ledger, id);
                is_done = false;
            }
        }
        for to in 0..self.contacts.len() {
            let id = self.id(node, ledger, to);
            if !self.contacts[to].is_probed {
                self.contacts[to].is_probed = match id {
                    Some(id) if self.habits.sends_datagrams() => self.knock(node, ledger, id),
                    _ => self.send_nothing(node, ledger, to),
                };
                is_done = false;
                if !self.contacts[to].is_probed && self.contacts[to].id.is_some() {
                    // There is no room, so the rest would be refused too.
                    break;
                }
            }
        }
        is_done && self.sends.is_empty() && self.claims.is_empty() && node.settle() && !node.has_completion()
    }

    /// Ends what is left on a node that has wound down, and checks its counters.
    pub fn finish(&mut self, node: &mut Node, ledger: &mut Ledger) {
        for token in Vec::from_iter(self.receives.keys().copied()) {
            assert!(self.cancel(node, token), "a receive is neither ended nor waiting for a message");
        }
        self.reap_all(node, ledger);
        assert!(self.receives.is_empty() && self.accesses.is_empty(), "an operation never ended");
        let write = &mut self.counts[Counter::Write as usize];
        *write = *write + self.injected.count();
        for counter in [Counter::Send, Counter::Receive, Counter::Read, Counter::Write] {
            assert_eq!(node.count(counter) - self.first_count, self.counts[counter as usize], "{counter:?}");
        }
        while self.close_region(node, ledger) {}
        assert!(!ledger.regions.all.iter().any(|it| it.owner == self.own && it.is_open), "a region is still pinned");
        ledger.regions.check_target(self.own, |counter| node.count(counter) - self.first_count);
    }
}
