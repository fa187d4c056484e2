//! Accesses that the initiator carries out itself, on a region that it has mapped.

use super::initiator::Access;
use super::{INLINE, Request, Verb};
use crate::link::{Link, Window};
use crate::memory::page_copy::{LEAST_COLD, LEAST_STREAMED, copy_ahead, stream_ahead};
use crate::memory::{Index, copy};
use crate::peers::Status;
use crate::regions::within;
use crate::transfer::{Report, Transfers};
use crate::{Buffer, Denial, Failure, PeerId, Place, Token, layout};

impl Request {
    /// Whether it can do without the region's owner. Only the owner can apply an atomic that the processor cannot.
    #[inline(always)]
    pub(super) fn suits(&self, window: &Window) -> bool {
        let Verb::Atomic(atomic) = self.verb else { return true };
        window.bytes.get(self.place.offset as usize..).is_none_or(|targets| atomic.is_native_at(targets))
    }

    /// The bytes that it is for, if it may have them.
    #[inline(always)]
    fn bytes_in<'a>(&self, window: &'a mut Window) -> Result<&'a mut [u8], Denial> {
        window.rights()?.check(self.rights())?;
        within(window.bytes, self.place.offset, self.span())
    }

    /// Carries out a request that [`suits`](Self::suits) the window. Only a read may have a layout.
    #[inline(always)]
    pub(super) fn apply(&self, window: &mut Window, buffer: &mut impl Buffer) -> Result<(), Denial> {
        match self.verb {
            Verb::Read => self.bytes_in(window).map(|bytes| layout::unpack(buffer, 0, bytes)),
            Verb::Atomic(atomic) if atomic.fetches => {
                atomic.apply_shared(self.bytes_in(window)?, buffer);
                // Its instructions are their own fence.
                window.rights().map(drop)
            }
            _ => self.apply_given(window, buffer),
        }
    }

    /// Likewise for one that fetches nothing, and so leaves the bytes that it is given as they are.
    #[inline(always)]
    pub(super) fn apply_given(&self, window: &mut Window, given: &[u8]) -> Result<(), Denial> {
        let bytes = self.bytes_in(window)?;
        if let Verb::Atomic(atomic) = self.verb {
            let mut operands = [0; 64];
            for (targets, given) in bytes.chunks_mut(operands.len()).zip(given.chunks(operands.len())) {
                copy(&mut operands, given);
                atomic.apply_shared(targets, &mut operands[..given.len()]);
            }
            return window.rights().map(drop);
        }
        copy(bytes, given);
        window.confirm()
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// Carries out an access on a mapped region, or asks for a short one, if nothing is ahead of it; or hands the
    /// buffer back.
    #[inline(always)]
    pub fn access_express(
        &mut self,
        link: &mut impl Link,
        peer: PeerId,
        (verb, place): (Verb, Place),
        mut buffer: B,
        token: Token,
    ) -> Result<(), B> {
        let other = &self.peers[peer.slot];
        let is_first = other.state.asking.in_flight == 0 && other.state.asking.queued.is_empty();
        if !(is_first && other.status == Status::Connected && self.can_complete_express()) || buffer.layout().is_some()
        {
            return Err(buffer);
        }
        let Ok(request) = Request::new(verb, place, buffer.len()) else { return Err(buffer) };
        let Some(mut window) = link.window(peer.slot, place.key) else {
            return self.ask_express(link, peer, request, buffer, token);
        };
        if !request.suits(&window) {
            return Err(buffer);
        }
        match request.apply(&mut window, &mut buffer) {
            Ok(()) => self.complete_access(verb, peer, request.length, buffer, token),
            Err(denial) => self.deny(verb, peer, denial, buffer, token),
        }
        Ok(())
    }

    #[cold]
    fn deny(&mut self, verb: Verb, peer: PeerId, denial: Denial, buffer: B, token: Token) {
        let index = self.enter_access(peer, verb, 0, buffer, token, Report::Always);
        self.operations.fail(index, Failure::Denied(denial));
    }

    /// As [`Request::apply`], for any access in the table; `None` if its layout has not all of a write yet.
    pub(super) fn apply_directly(&mut self, window: &mut Window, index: Index) -> Option<Result<(), Denial>> {
        let Access { request, paging, steps, .. } = *self.operations.access(index);
        let buffer = &mut self.operations.all[index].buffer;
        let Some(paging) = paging else {
            let is_packed = request.verb == Verb::Write && buffer.layout().is_some();
            return if is_packed {
                self.pack_into(window, request, index)
            } else {
                Some(request.apply(window, buffer))
            };
        };
        let is_read = request.verb == Verb::Read;
        let cold_sources = match is_read {
            true => (window.bytes.len() >= LEAST_COLD).then_some(window.bytes.as_ptr()),
            false => self.regions.cold_address(paging.local.at(0)),
        };
        let moved = (0..steps).try_for_each(|step| {
            let next = cold_sources.zip(paging.next_source(request.verb, buffer, step));
            let copy = |target: &mut [u8], source: &[u8]| match next
                .map(|(start, next)| start.wrapping_add(next.offset as usize))
            {
                Some(next) if request.length >= LEAST_STREAMED => stream_ahead(target, source, next),
                Some(next) => copy_ahead(target, source, next),
                None => copy(target, source),
            };
            let (request, local) = paging.step(request, buffer, step);
            let remote = request.bytes_in(window)?;
            match local.map(|local| self.regions.pinned(local, request.length)) {
                Some(local) if is_read => copy(local, remote),
                Some(local) => copy(remote, local),
                None => {}
            }
            Ok(())
        });
        Some(moved.and_then(|()| window.confirm()))
    }

    /// Goes on with a write from where its layout stopped. A short one may have been packed for a request already.
    fn pack_into(&mut self, window: &mut Window, request: Request, index: Index) -> Option<Result<(), Denial>> {
        if request.length <= INLINE {
            return Some(request.apply_given(window, &self.operations.pack_short(index)?[..request.length]));
        }
        let write = &mut self.operations.all[index];
        match request.bytes_in(window) {
            Ok(bytes) => write.moved += layout::pack(&mut write.buffer, write.moved, &mut bytes[write.moved..]),
            Err(denial) => return Some(Err(denial)),
        }
        (write.moved == request.length).then(|| window.confirm())
    }
}
