//! Looking at unexpected messages before receiving them, and setting one aside so that no receive can match it.

use super::Transfers;
use super::operation::Report;
use crate::matching::Pattern;
use crate::memory::Index;
use crate::{Buffer, Error, Filter, Label, PeerId, ReceiveOptions, Refused, Token};

/// What is known of a message that waits for a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arrival {
    /// Who sent it.
    pub peer: PeerId,
    /// Its tag.
    pub label: Label,
    /// Its whole length, even if its bytes are still to come.
    pub length: usize,
    /// The number that its sender gave it, if any.
    pub data: Option<u64>,
}

/// A message that has been set aside. It keeps its room until it is received or discarded, or its peer is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Claim {
    /// What the message is.
    pub arrival: Arrival,
    message: Index,
    number: u64,
}

impl Claim {
    fn pattern(&self) -> Pattern {
        Pattern::new(self.arrival.label, 0, None)
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// The earliest stored message that a filter with a valid source accepts.
    pub fn peek(&mut self, filter: Filter) -> Result<Option<Arrival>, Error> {
        Ok(self.find_stored(filter)?.map(|message| self.describe(message)))
    }

    pub fn claim(&mut self, filter: Filter) -> Result<Option<Claim>, Error> {
        Ok(self.find_stored(filter)?.map(|message| self.set_aside(message)))
    }

    pub(super) fn set_aside(&mut self, message: Index) -> Claim {
        self.store.messages.withdraw(message);
        self.claims += 1;
        self.store.messages.content(message).claim = self.claims;
        Claim { arrival: self.describe(message), message, number: self.claims }
    }

    /// An error if there is none and none can come.
    #[inline(always)]
    pub(super) fn find_stored(&mut self, filter: Filter) -> Result<Option<Index>, Error> {
        match (self.store.messages.find(&filter.pattern()), filter.source) {
            (None, Some(source)) => self.peers[source.slot].check().map(|()| None),
            (found, _) => Ok(found),
        }
    }

    pub(super) fn describe(&mut self, message: Index) -> Arrival {
        let envelope = self.store.messages.envelope(message);
        let stored = self.store.messages.content(message);
        let (length, data) = (stored.content.length(), stored.data);
        Arrival { peer: self.peers.id(envelope.peer()), label: envelope.label(), length, data }
    }

    pub fn receive_claimed(&mut self, claim: Claim, mut buffer: B, token: Token) -> Result<(), Refused<B>> {
        if let Err(error) = self.check_claim(claim).and(ReceiveOptions::default().check(&mut buffer)) {
            return Err(Refused { error, buffer });
        }
        let index = self.admit_receive(claim.pattern(), buffer, token);
        self.take_stored(index, claim.message);
        Ok(())
    }

    /// A receive with no room and no completion, which ends the message by the same steps as any other.
    pub fn discard(&mut self, claim: Claim) -> Result<(), Error> {
        self.check_claim(claim)?;
        let index = self.admit_receive(claim.pattern(), B::default(), Token::default());
        self.operations.all[index].report = Report::Never;
        self.take_stored(index, claim.message);
        Ok(())
    }

    /// A message that needed more from a sender that is lost ends here.
    fn check_claim(&mut self, claim: Claim) -> Result<(), Error> {
        let status = self.peers.get(claim.arrival.peer)?.check();
        if self.store.messages.get(claim.message).is_none_or(|stored| stored.claim != claim.number) {
            return status.and(Err(Error::UnknownClaim));
        }
        if self.why_unfinished(claim.message).is_some() {
            self.drop_stored(claim.message);
            return status;
        }
        self.check_room()
    }
}
