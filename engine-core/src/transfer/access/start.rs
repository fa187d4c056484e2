//! Starting an access: checking it, and then carrying it out at once, writing it at once or queueing it.

use super::initiator::{Access, PUT};
use super::{INLINE, Paging, Request, Verb};
use crate::link::{Link, Portion, Slot};
use crate::memory::Index;
use crate::transfer::Transfers;
use crate::transfer::operation::{Operation, Report, Stage};
use crate::{Buffer, Error, Failure, INJECT_LIMIT, InjectOptions, Label, Limit, Mistake, PeerId, Place};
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
    #[inline(always)]
    fn plan(&mut self, verb: Verb, scope: Scope, buffer: &mut B, data: Option<u64>) -> Result<Access, Error> {
        verb.check(buffer.layout().is_some(), data)?;
        match scope {
            Scope::At(_) if verb == Verb::Read && !layout::can_unpack(buffer) => Err(Error::Invalid(Mistake::SendOnly)),
            Scope::At(place) => Ok(Access::new(Request::new(verb, place, buffer.size())?, None, 1)),
            Scope::Pages(_) if matches!(verb, Verb::Atomic(_)) => Err(Error::Invalid(Mistake::PageList)),
            Scope::Pages(paging) => {
                Ok(Access::new(paging.summary(verb, buffer, &mut self.regions)?, Some(paging), Paging::steps(buffer)))
            }
        }
    }

    #[inline(always)]
    fn enter_access(&mut self, peer: PeerId, request: &Request, buffer: B, token: Token, report: Report) -> Index {
        self.operations.room -= 1;
        self.operations.all.insert_with(|| Operation {
            length: request.length,
            counter: request.verb.counter(),
            report,
            ..Operation::new(request.verb.direction(), peer, Label::Untagged, buffer, token)
        })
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
        let planned = self.plan(verb, scope, &mut buffer, options.data);
        let access =
            match self.check_room().and(planned).and_then(|access| self.connect(link, peer.slot).map(|()| access)) {
                Ok(access) => access,
                Err(error) => return Err(Refused { error, buffer }),
            };
        let asking = &self.peers[peer.slot].state.asking;
        let (is_first, request) = (asking.queued.is_empty(), access.request);
        if is_first
            && asking.in_flight == 0
            && access.paging.is_none()
            && options.data.is_none()
            && let Some(mut window) = link.window(peer.slot, request.place.key)
            && request.suits(&window)
            && let Some(outcome) = request.apply(&mut window, &mut buffer)
        {
            let index = self.enter_access(peer, &request, buffer, token, options.report());
            self.operations.conclude(index, outcome.map_err(Failure::Denied));
            return Ok(());
        }
        let index = self.enter_access(peer, &request, buffer, token, options.report());
        self.operations.details(index).access = Some(access);
        self.operations.set_data(index, options.data);
        if let Some(paging) = access.paging {
            self.regions.pin(paging.local);
        }
        self.peers[peer.slot].state.asking.queued.push(&mut self.operations.all, index);
        if !is_first
            || self.finish_message(link, peer.slot).and_then(|()| self.write_requests(link, peer.slot)).is_none()
        {
            self.needy.add(peer.slot);
        }
        Ok(())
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
        verb.check(false, options.data)?;
        let request = Request::new(verb, place, bytes.len())?;
        if verb.fetches() {
            return Err(Error::Invalid(Mistake::InjectedFetch));
        }
        self.check_room().and(self.connect(link, peer.slot))?;
        let asking = &self.peers[peer.slot].state.asking;
        if !asking.queued.is_empty() {
            return Err(Error::WouldBlock);
        }
        let mut window = link.window(peer.slot, place.key).filter(|_| options.data.is_none());
        let outcome = match window.take_if(|window| request.suits(window)) {
            Some(mut window) if asking.in_flight == 0 => Some(request.apply_injected(&mut window, bytes)),
            // Asking would keep the queue from ever emptying.
            Some(_) => return Err(Error::WouldBlock),
            None => {
                self.write_injected(link, peer.slot, &request, bytes, options).ok_or(Error::WouldBlock)?;
                None
            }
        };
        let index = self.enter_access(peer, &request, B::default(), Token::default(), Report::Failure);
        if let Some(outcome) = outcome {
            self.operations.conclude(index, outcome.map_err(Failure::Denied));
        } else {
            self.operations.details(index).access = Some(Access::new(request, None, 1));
            self.operations.access(index).asked = 1;
            self.operations.advance(index, Stage::Unanswered, &mut self.peers[peer.slot].state.asking.unanswered);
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
        written.map(|_| session.asking.add(request))
    }
}
