//! The side that owns the region.
//!
//! A request is checked whole before any byte is touched, and again at each later step, since the region may have
//! been closed in between.

use super::{INLINE, OUTCOMES, Request, Verb, WINDOW};
use crate::link::{Link, Portion, Slot, UNCUT};
use crate::memory::{Arena, Blocks, Index, List, Slab, copy, prefetch};
use crate::transfer::{Inbound, Transfers};
use crate::{ATOMIC_LIMIT, Buffer, Denial, RemoteKey};
use flitwire_pkt::record::{Extent, Head, Kind};
use zerocopy::FromBytes;

/// A request from when it arrives until its answer is written.
struct Answer {
    request: Request,
    outcome: Result<(), Denial>,
    /// How many of the bytes given with it have come, and then how many of those fetched have gone.
    moved: usize,
    /// Short arguments, and then a short result.
    bytes: [u8; UNCUT],
    /// The block for a staged request's arguments and result.
    block: Option<Index>,
}

/// Room for all that every peer may ask, so that a request never has to wait or be refused for want of it.
pub(crate) struct Answers<'m> {
    answers: Slab<'m, Answer>,
    blocks: Blocks<'m>,
}

impl<'m> Answers<'m> {
    pub fn new(arena: &mut Arena<'m>, peers: usize) -> Self {
        Self { answers: Slab::new(arena, peers * WINDOW as usize), blocks: Blocks::new(arena, peers, 2 * ATOMIC_LIMIT) }
    }

    /// How much of an answer has gone.
    pub fn moved(&self, index: Index) -> usize {
        self.answers[index].moved
    }

    /// Frees what a peer that is gone has left.
    pub fn clear(&mut self, answering: &mut Answering) {
        while let Some(index) = answering.filling.take().or_else(|| answering.ready.pop(&mut self.answers)) {
            self.free(answering, index);
        }
    }

    fn free(&mut self, answering: &mut Answering, index: Index) {
        answering.count -= 1;
        if let Some(block) = self.answers.remove(index).block {
            self.blocks.release(block);
            answering.is_staging = false;
        }
    }
}

/// One peer's requests to this side.
#[derive(Default)]
pub(crate) struct Answering {
    pub ready: List,
    /// The request whose bytes are still coming.
    filling: Option<Index>,
    count: u32,
    is_staging: bool,
}

impl<B: Buffer> Transfers<'_, B> {
    /// An `ACCESS` record.
    pub(in crate::transfer) fn request(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<()> {
        let (Extent { offset, length }, inline) = Extent::read_from_prefix(body).ok()?;
        let (verb, length) = (Verb::from_bits(head.argument())?, length.get().try_into().ok()?);
        if matches!(verb, Verb::Atomic(atomic) if !atomic.fits(length)) {
            return None;
        }
        let request = Request { verb, place: RemoteKey(head.word()).at(offset.get()), length };
        let answering = &mut self.peers[peer].state.answering;
        let has_room = answering.count < WINDOW && !(answering.is_staging && request.is_staged());
        let is_whole = request.given() <= INLINE;
        if !has_room || answering.filling.is_some() || inline.len() != if is_whole { request.given() } else { 0 } {
            return None;
        }
        let outcome = self.regions.bytes(request.place, length, Some(request.rights())).map(drop);
        let block = request.is_staged().then(|| self.answers.blocks.take());
        let index =
            self.answers.answers.insert_with(|| Answer { request, outcome, moved: 0, bytes: [0; UNCUT], block });
        answering.filling = Some(index);
        answering.count += 1;
        answering.is_staging |= block.is_some();
        self.put(peer, inline)
    }

    /// The next bytes given with a request: those in the `ACCESS`, in a `PUT`, or in a `MORE` after it.
    pub(in crate::transfer) fn put(&mut self, peer: Slot, body: &[u8]) -> Option<()> {
        let session = &mut self.peers[peer].state;
        let index = session.answering.filling?;
        let answer = &mut self.answers.answers[index];
        let (Request { verb, place, length }, rights) = (answer.request, answer.request.rights());
        let missing = (answer.request.given() - answer.moved).checked_sub(body.len())?;
        let scratch = answer.block.map_or(&mut answer.bytes[..], |block| self.answers.blocks.bytes(block));
        answer.outcome =
            answer.outcome.and_then(|()| self.regions.bytes(place, length, Some(rights))).map(|target| match verb {
                // A short result is taken now, so that it shows no later request.
                Verb::Read if length <= UNCUT => copy(scratch, target),
                Verb::Read => {}
                Verb::Write => {
                    prefetch::ahead(&target[answer.moved..], body.len());
                    copy(&mut target[answer.moved..], body);
                }
                Verb::Atomic(atomic) => {
                    copy(&mut scratch[answer.moved..], body);
                    if missing == 0 {
                        atomic.apply(target, &mut scratch[..length * atomic.arrays()]);
                    }
                }
            });
        answer.moved += body.len();
        session.inbound = Inbound::Put;
        if missing == 0 {
            (answer.moved, session.inbound, session.answering.filling) = (0, Inbound::Between, None);
            session.answering.ready.push(&mut self.answers.answers, index);
            self.needy.add(peer);
        }
        Some(())
    }

    /// Writes answers in order; `None` if one is left.
    pub(in crate::transfer) fn write_answers(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let answering = &mut self.peers[peer].state.answering;
        while let Some(index) = answering.ready.first() {
            let answer = &mut self.answers.answers[index];
            let (Request { verb, place, length }, rights) = (answer.request, answer.request.rights());
            let result = answer.outcome.and_then(|()| match answer.block {
                _ if verb == Verb::Read && length > UNCUT => self.regions.bytes(place, length, Some(rights)),
                Some(block) => Ok(self.answers.blocks.bytes(block)),
                None => Ok(&mut answer.bytes),
            });
            let fetched = answer.request.fetched();
            let outcome = result.as_ref().map(drop).map_err(|denial| *denial);
            let mut rest = result.map_or(&[][..], |result| &result[answer.moved..fetched]);
            if rest.len() > UNCUT {
                let written = link.write(peer, Head::new(Kind::FETCHED, 0, 0), rest, Portion::Prefix)?;
                answer.moved += written;
                rest = Some(&rest[written..]).filter(|rest| rest.len() <= UNCUT)?;
            }
            let outcome = OUTCOMES.iter().position(|&known| known == outcome)?;
            link.write(peer, Head::new(Kind::ANSWER, outcome as u32, 0), rest, Portion::Whole)?;
            answering.ready.pop(&mut self.answers.answers);
            self.answers.free(answering, index);
        }
        Some(())
    }
}
