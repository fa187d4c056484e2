//! Starting an access: checking it, and then writing it at once or queueing it.

use super::initiator::{Access, PUT};
use super::{INLINE, Paging, Part, Request, Verb};
use crate::link::{Link, Portion, Slot};
use crate::memory::Index;
use crate::network::EAGER_LIMIT;
use crate::transfer::Transfers;
use crate::transfer::operation::{Operation, Report, Stage};
use crate::{Buffer, Counter, Error, Failure, INJECT_LIMIT, InjectOptions, Label, Limit, Mistake, PeerId, Place};
use crate::{Refused, SendOptions, Token, layout};

/// What an access is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// As many bytes as the buffer has, from this place on.
    At(Place),
    /// The [`Page`](crate::Page)s that the buffer lists. It cannot be an atomic.
    Pages(Paging),
}

impl From<Place> for Scope {
    fn from(place: Place) -> Self {
        Self::At(place)
    }
}

impl From<Paging> for Scope {
    fn from(paging: Paging) -> Self {
        Self::Pages(paging)
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// Checks an access, and gives its request or the one that sums it up.
    #[inline(always)]
    fn plan(&mut self, verb: Verb, scope: Scope, buffer: &mut B, data: Option<u64>) -> Result<Request, Error> {
        verb.check(data)?;
        match scope {
            Scope::At(_) if verb.fetches() && !layout::can_unpack(buffer) => Err(Error::Invalid(Mistake::SendOnly)),
            Scope::At(place) => Request::new(verb, place, buffer.size()),
            Scope::Pages(_) if matches!(verb, Verb::Atomic(_)) => Err(Error::Invalid(Mistake::PageList)),
            Scope::Pages(paging) => paging.summary(verb, buffer, &mut self.regions),
        }
    }

    #[inline(always)]
    pub(super) fn enter_access(
        &mut self,
        peer: PeerId,
        verb: Verb,
        length: usize,
        buffer: B,
        token: Token,
        report: Report,
    ) -> Index {
        self.operations.room -= 1;
        self.operations.all.insert_with(
            #[inline(always)]
            || Operation {
                length,
                counter: verb.counter(),
                report,
                ..Operation::new(verb.direction(), peer, Label::Untagged, buffer, token)
            },
        )
    }

    #[inline(always)]
    pub fn access(
        &mut self,
        link: &mut impl Link,
        peer: PeerId,
        (verb, scope): (Verb, Scope),
        mut buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        let request = match self.plan(verb, scope, &mut buffer, options.data) {
            Ok(request) => request,
            Err(error) => return Err(Refused { error, buffer }),
        };
        if let Err(error) = self.check_room().and(self.connect(link, peer.slot)) {
            return Err(Refused { error, buffer });
        }
        let is_plain = request.part == Part::Only && options.data.is_none();
        let is_asked = is_plain
            && link.window(peer.slot, request.place.key).is_none()
            && self.ask_now(link, peer.slot, &request, &buffer).is_some();
        let index = self.enter_access(peer, verb, request.length, buffer, token, options.report());
        if is_asked {
            self.await_answer(peer.slot, index, request);
        } else {
            self.queue_access(link, peer.slot, index, (request, scope), options.data);
        }
        Ok(())
    }

    /// The same for a checked request with no options, if it can be asked now; or hands the buffer back.
    #[inline(always)]
    pub(super) fn ask_express(
        &mut self,
        link: &mut impl Link,
        peer: PeerId,
        request: Request,
        buffer: B,
        token: Token,
    ) -> Result<(), B> {
        if self.ask_now(link, peer.slot, &request, &buffer).is_none() {
            return Err(buffer);
        }
        let index = self.enter_access(peer, request.verb, request.length, buffer, token, Report::Always);
        self.await_answer(peer.slot, index, request);
        Ok(())
    }

    /// Writes all of a request in one record, if nothing is ahead of it. This comes before any bookkeeping, which is
    /// then done while the record travels.
    #[inline(always)]
    fn ask_now<L: Link>(&mut self, link: &mut L, peer: Slot, request: &Request, buffer: &[u8]) -> Option<()> {
        // A long read goes by the queue, where its buffer may be exposed for the target's device to write.
        (!L::CONCEALS || request.length <= EAGER_LIMIT).then_some(())?;
        let (session, given) = (&mut self.peers[peer].state, request.given());
        (session.asking.queued.is_empty() && session.sends.is_empty() && given <= INLINE).then_some(())?;
        session.write_request(link, peer, request, None, buffer.get(..given)?)
    }

    /// Follows a request that has been written whole, from no queue.
    #[inline(always)]
    fn await_answer(&mut self, peer: Slot, index: Index, request: Request) {
        let asking = &mut self.peers[peer].state.asking;
        asking.add(&request);
        self.operations.details(index).access.insert(Access::new(request, None, 1)).asked = 1;
        self.operations.advance(index, Stage::Unanswered, &mut asking.unanswered);
    }

    #[inline(never)]
    fn queue_access(
        &mut self,
        link: &mut impl Link,
        peer: Slot,
        index: Index,
        (request, scope): (Request, Scope),
        data: Option<u64>,
    ) {
        self.operations.details(index).access = Some(match scope {
            Scope::At(_) => Access::new(request, None, 1),
            Scope::Pages(paging) => {
                self.regions.pin(paging.local);
                Access::new(request, Some(paging), Paging::steps(&self.operations.all[index].buffer))
            }
        });
        self.operations.set_data(index, data);
        let queued = &mut self.peers[peer].state.asking.queued;
        let is_first = queued.is_empty();
        queued.push(&mut self.operations.all, index);
        if !is_first || self.finish_message(link, peer).and_then(|()| self.write_requests(link, peer)).is_none() {
            self.needy.add(peer);
        }
    }

    /// Starts a write, or an atomic that fetches nothing, now or not at all. Only a failure has a completion.
    pub fn inject_access(
        &mut self,
        link: &mut impl Link,
        peer: PeerId,
        (verb, place): (Verb, Place),
        bytes: &[u8],
        options: InjectOptions,
    ) -> Result<(), Error> {
        if bytes.len() > INJECT_LIMIT {
            return Err(Error::LimitReached(Limit::InjectSize));
        }
        verb.check(options.data)?;
        let request = Request::new(verb, place, bytes.len())?;
        if verb.fetches() {
            return Err(Error::Invalid(Mistake::InjectedFetch));
        }
        self.check_room().and(self.connect(link, peer.slot))?;
        let asking = &self.peers[peer.slot].state.asking;
        if !asking.queued.is_empty() {
            return Err(Error::WouldBlock);
        }
        let window = link.window(peer.slot, place.key).filter(|window| options.data.is_none() && request.suits(window));
        let outcome = match window {
            Some(mut window) if asking.in_flight == 0 => Some(request.apply_given(&mut window, bytes)),
            // Asking would keep the requests in flight from ever running out.
            Some(_) => return Err(Error::WouldBlock),
            None => self
                .write_injected(link, peer.slot, &request, bytes, options)
                .map(|()| None)
                .ok_or_else(|| self.would_block(peer.slot))?,
        };
        if outcome == Some(Ok(())) {
            self.count_success(Counter::Write);
            return Ok(());
        }
        let index = self.enter_access(peer, verb, request.length, B::default(), Token::default(), Report::Failure);
        match outcome {
            Some(outcome) => self.operations.conclude(index, outcome.map_err(Failure::Denied)),
            None => self.await_answer(peer.slot, index, request),
        }
        Ok(())
    }

    /// If the bytes find no room after the request has gone, the target drops that request when the next comes.
    fn write_injected(
        &mut self,
        link: &mut impl Link,
        peer: Slot,
        request: &Request,
        bytes: &[u8],
        options: InjectOptions,
    ) -> Option<()> {
        self.finish_message(link, peer)?;
        let session = &mut self.peers[peer].state;
        let (inline, rest) = bytes.split_at(if bytes.len() <= INLINE { bytes.len() } else { 0 });
        let written = session.write_request(link, peer, request, options.data, inline).and_then(|()| match rest {
            [] => Some(0),
            rest => link.write(peer, PUT, rest, Portion::Whole),
        });
        if !options.has_more {
            link.flush(peer);
        }
        session.turns.is_inject_waiting = written.is_none() && session.asking.has_room_for(request);
        written.map(drop)
    }
}
