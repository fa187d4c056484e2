//! The side that asks.

use super::{INLINE, OUTCOMES, Request, Verb, WINDOW};
use crate::link::{Link, Portion, Slot, UNCUT};
use crate::memory::{Index, List, copy};
use crate::transfer::operation::{Operation, Stage};
use crate::transfer::{Inbound, Transfers};
use crate::{Buffer, Error, Failure, Label, PeerId, Place, Refused, Token};
use flitwire_pkt::record::{Extent, Head, Kind};
use zerocopy::IntoBytes;

/// This side's requests to one peer. They have a queue of their own, so unmatched messages never hold them up.
#[derive(Default)]
pub(crate) struct Asking {
    pub queued: List,
    pub unanswered: List,
    in_flight: u32,
    is_staging: bool,
}

impl<B: Buffer> Transfers<'_, B> {
    pub fn access(
        &mut self,
        link: &mut impl Link,
        peer: PeerId,
        verb: Verb,
        place: Place,
        buffer: B,
        token: Token,
    ) -> Result<(), Refused<B>> {
        let length = match verb {
            Verb::Atomic(atomic) => Some(buffer.len() / atomic.arrays())
                .filter(|&length| atomic.fits(length) && length * atomic.arrays() == buffer.len()),
            _ => Some(buffer.len()),
        };
        let checked = length
            .ok_or(Error::InvalidAtomic)
            .and_then(|length| self.check_room().and(self.connect(link, peer.slot)).map(|()| length));
        let length = match checked {
            Ok(length) => length,
            Err(error) => return Err(Refused { error, buffer }),
        };
        self.operations.room -= 1;
        let index = self.operations.all.insert_with(|| Operation {
            length,
            ..Operation::outgoing(verb.direction(), peer, Label::Untagged, buffer, token)
        });
        self.operations.details(index).request = Some(Request { verb, place, length });
        let queued = &mut self.peers[peer.slot].state.asking.queued;
        let is_first = queued.is_empty();
        queued.push(&mut self.operations.all, index);
        if !is_first
            || self.finish_message(link, peer.slot).and_then(|()| self.write_requests(link, peer.slot)).is_none()
        {
            self.needy.add(peer.slot);
        }
        Ok(())
    }

    fn request_of(&mut self, index: Index) -> Request {
        self.operations.details(index).request.expect("an access has its request")
    }

    /// Writes queued requests in order; `None` if one is left.
    pub(in crate::transfer) fn write_requests(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        while let Some(index) = self.peers[peer].state.asking.queued.first() {
            let request = self.request_of(index);
            let (asking, access) = (&mut self.peers[peer].state.asking, &mut self.operations.all[index]);
            let given = &access.buffer[..request.given()];
            if access.stage == Stage::Queued {
                if asking.in_flight == WINDOW || asking.is_staging && request.is_staged() {
                    return None;
                }
                let inline = if given.len() <= INLINE { given } else { &[] };
                write_request(link, peer, &request, inline)?;
                (access.stage, access.moved) = (Stage::Writing, inline.len());
                asking.in_flight += 1;
                asking.is_staging |= request.is_staged();
            }
            if access.moved < given.len() {
                access.moved +=
                    link.write(peer, Head::new(Kind::PUT, 0, 0), &given[access.moved..], Portion::Prefix)?;
            }
            if access.moved < given.len() {
                return None;
            }
            access.moved = 0;
            asking.queued.pop(&mut self.operations.all);
            self.operations.advance(index, Stage::Unanswered, &mut asking.unanswered);
        }
        Some(())
    }

    /// Bytes for the oldest unanswered request: the body of a `FETCHED`, a `MORE` after it, or an `ANSWER`.
    pub(in crate::transfer) fn fetched(&mut self, peer: Slot, body: &[u8]) -> Option<()> {
        let index = self.peers[peer].state.asking.unanswered.first()?;
        let wanted = self.request_of(index).fetched();
        let access = &mut self.operations.all[index];
        (wanted - access.moved).checked_sub(body.len())?;
        access.fill(body);
        self.peers[peer].state.inbound = Inbound::Fetched;
        Some(())
    }

    /// An `ANSWER` record.
    pub(in crate::transfer) fn answer(&mut self, peer: Slot, outcome: u32, body: &[u8]) -> Option<()> {
        self.fetched(peer, body)?;
        let index = self.peers[peer].state.asking.unanswered.first()?;
        let (request, outcome) = (self.request_of(index), *OUTCOMES.get(outcome as usize)?);
        if outcome.is_ok() && self.operations.all[index].moved != request.fetched() {
            return None;
        }
        let session = &mut self.peers[peer].state;
        session.inbound = Inbound::Between;
        session.asking.unanswered.pop(&mut self.operations.all);
        session.asking.in_flight -= 1;
        session.asking.is_staging &= !request.is_staged();
        match outcome {
            Ok(()) => self.operations.end(index),
            Err(denial) => self.operations.fail(index, Failure::Denied(denial)),
        }
        Some(())
    }
}

fn write_request(link: &mut impl Link, peer: Slot, request: &Request, inline: &[u8]) -> Option<usize> {
    let extent = Extent { offset: request.place.offset.into(), length: (request.length as u64).into() };
    let mut body = [0; UNCUT];
    copy(&mut body, extent.as_bytes());
    copy(&mut body[size_of::<Extent>()..], inline);
    let head = Head::new(Kind::ACCESS, request.verb.to_bits(), request.place.key.0);
    link.write(peer, head, &body[..size_of::<Extent>() + inline.len()], Portion::Whole)
}
