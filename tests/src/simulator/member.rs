//! The application on one node of a seeded run, which enters all that it does in the ledger.

use super::ledger::{Ledger, Message, Outcome, Receive};
use super::{Bytes, Node, Setup};
use flitwire_core::{Direction, Error, Failure, Filter, INJECT_LIMIT, Label, PeerId, Tag, Token};
use flitwire_pkt::{Address, Instance};
use std::collections::HashMap;

/// One place's node, as a member knows it.
pub(super) struct Contact {
    pub address: Address,
    /// `None` until the address is inserted, and again once the peer is removed or lost.
    pub id: Option<PeerId>,
    /// The messages that were injected or have completed under that id.
    pub handed_over: Vec<usize>,
    /// A message has gone under that id since the network healed, so the loss of the peer would have come to light.
    pub is_probed: bool,
}

impl Contact {
    pub fn new(address: Address) -> Self {
        Self { address, id: None, handed_over: Vec::new(), is_probed: false }
    }
}

pub(super) struct Member {
    pub setup: Setup,
    pub own: Instance,
    pub contacts: Vec<Contact>,
    /// Ids that stay in the table until their messages have been received.
    pub lost: Vec<PeerId>,
    /// The place that each pending send is for.
    sends: HashMap<Token, usize>,
    receives: Vec<Token>,
    /// The receives for any untagged and any tagged message.
    sweepers: [Option<Token>; 2],
    /// Completions can name an id that has since been removed.
    known: HashMap<PeerId, Instance>,
}

impl Member {
    pub fn new(setup: Setup, own: Instance, addresses: &[Address]) -> Self {
        let contacts = addresses.iter().copied().map(Contact::new).collect();
        let (sends, known) = (HashMap::new(), HashMap::new());
        Self { setup, own, contacts, lost: Vec::new(), sends, receives: Vec::new(), sweepers: [None; 2], known }
    }

    /// Sends and receives each keep to a share of the table, or the application could deadlock by its own fault.
    fn quota(&self) -> usize {
        (self.setup.limits.operations - self.sweepers.len()) / 2
    }

    pub fn pending(&self) -> usize {
        self.sends.len() + self.receives.len()
    }

    pub fn is_sending(&self) -> bool {
        !self.sends.is_empty()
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

    /// Sends a message if there is room, by inject if that is preferred and possible, and gives whether it went.
    pub fn send(&mut self, node: &mut Node, ledger: &mut Ledger, to: usize, (label, length, how): Sending) -> bool {
        let Some(peer) = self.id(node, ledger, to) else { return false };
        let number = ledger.messages.len();
        if how == How::Inject && length <= INJECT_LIMIT {
            if let Err(error) = node.inject(peer, label, &Bytes::message(number as u64, length)) {
                assert_eq!(error, Error::WouldBlock);
                return false;
            }
            self.contacts[to].handed_over.push(number);
        } else if self.sends.len() < self.quota() {
            let token = Token(number as u64);
            node.send(peer, label, Bytes::message(token.0, length), token).expect("the send is taken");
            self.sends.insert(token, to);
        } else {
            return false;
        }
        let channel = (self.own, self.contacts[to].address.instance);
        ledger.messages.push(Message { channel, label, length, is_owed: false });
        true
    }

    /// Posts a receive if there is room.
    pub fn receive(&mut self, node: &mut Node, ledger: &mut Ledger, from: Option<usize>, wanted: Wanted) {
        let source = from.and_then(|from| Some((self.contacts[from].address.instance, self.id(node, ledger, from)?)));
        if self.receives.len() - self.sweepers.iter().flatten().count() < self.quota() {
            self.post(node, ledger, source, wanted);
        }
    }

    fn post(&mut self, node: &mut Node, ledger: &mut Ledger, source: Option<(Instance, PeerId)>, wanted: Wanted) {
        let (label, ignored, capacity) = wanted;
        let filter = if let Label::Tagged(tag) = label { Filter::tag(tag) } else { Filter::untagged() };
        let filter = source.map_or(filter, |(_, id)| filter.from(id)).ignoring(ignored);
        let token = Token(ledger.receives.len() as u64);
        node.receive(filter, Bytes::blank(capacity), token).expect("the receive is taken");
        ledger.receives.push(Receive { by: self.own, label, ignored, source, outcome: Outcome::Pending });
        self.receives.push(token);
    }

    /// Keeps receives posted that take whatever is left, and gives whether it had to post one.
    pub fn sweep(&mut self, node: &mut Node, ledger: &mut Ledger, capacity: usize) -> bool {
        let was_posted = self.sweepers.iter().all(Option::is_some);
        for (index, label) in [Label::Untagged, Tag(0).into()].into_iter().enumerate() {
            if self.sweepers[index].is_none() {
                self.post(node, ledger, None, (label, u64::MAX, capacity));
                self.sweepers[index] = self.receives.last().copied();
            }
        }
        !was_posted
    }

    /// Takes the node's completions.
    pub fn reap(&mut self, node: &mut Node, ledger: &mut Ledger) {
        while let Some(completion) = node.next_completion() {
            let (token, number) = (completion.token, completion.token.0 as usize);
            let other = node.peer_address(completion.peer).map(|address| address.instance).ok();
            let other = other.or(self.known.get(&completion.peer).copied());
            let has_failed = matches!(completion.result, Err(Failure::PeerLost(_)));
            let may_fail = other.is_none_or(|other| ledger.is_disturbed((self.own, other)));
            assert!(may_fail || !has_failed, "an operation with a healthy peer failed: {:?}", completion.result);
            if completion.direction == Direction::Send {
                let contact = &mut self.contacts[self.sends.remove(&token).expect("a send completes once")];
                let Message { label, length, .. } = ledger.messages[number];
                assert!(completion.label == label && completion.buffer == Bytes::message(token.0, length));
                assert!(has_failed || (completion.result, completion.length) == (Ok(()), length));
                contact.handed_over.extend((!has_failed && contact.id == Some(completion.peer)).then_some(number));
                continue;
            }
            let position = self.receives.iter().position(|&pending| pending == token);
            self.receives.swap_remove(position.expect("a receive completes once"));
            self.sweepers = self.sweepers.map(|sweeper| sweeper.filter(|&sweeper| sweeper != token));
            if has_failed {
                ledger.receives[number].outcome = Outcome::Failed;
            } else {
                ledger.receives[number].complete(other.expect("a message comes from a peer"), completion);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum How {
    Inject,
    Send,
}

/// A message's label and length, and the call to send it with.
pub(super) type Sending = (Label, usize, How);
/// A receive's label, ignored bits and capacity.
pub(super) type Wanted = (Label, u64, usize);
