//! Accesses that the initiator carries out itself, on a region that it has mapped.

use super::initiator::Access;
use super::{Request, Verb};
use crate::link::Window;
use crate::memory::{Index, copy};
use crate::regions::within;
use crate::transfer::Transfers;
use crate::{Buffer, Denial, layout};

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
        window.rights().ok_or(Denial::Key)?.check(self.rights())?;
        within(window.bytes, self.place.offset, self.span())
    }

    /// Carries out a request that [`suits`](Self::suits) the window; `None` if its layout has not all of a write yet.
    #[inline(always)]
    pub(super) fn apply(&self, window: &mut Window, buffer: &mut impl Buffer) -> Option<Result<(), Denial>> {
        match (self.verb, self.bytes_in(window)) {
            (_, Err(denial)) => return Some(Err(denial)),
            (Verb::Read, Ok(bytes)) => {
                layout::unpack(buffer, 0, bytes);
                return Some(Ok(()));
            }
            (Verb::Write, Ok(bytes)) => (layout::pack(buffer, 0, bytes) == bytes.len()).then_some(())?,
            (Verb::Atomic(atomic), Ok(bytes)) => atomic.apply_shared(bytes, buffer),
        }
        Some(window.confirm())
    }

    /// Likewise for one that fetches nothing, from borrowed bytes.
    pub(super) fn apply_injected(&self, window: &mut Window, given: &[u8]) -> Result<(), Denial> {
        let bytes = self.bytes_in(window)?;
        if let Verb::Atomic(atomic) = self.verb {
            let mut operands = [0; 64];
            for (targets, given) in bytes.chunks_mut(operands.len()).zip(given.chunks(operands.len())) {
                copy(&mut operands, given);
                atomic.apply_shared(targets, &mut operands[..given.len()]);
            }
        } else {
            copy(bytes, given);
        }
        window.confirm()
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// As [`Request::apply`], for an access in the table.
    pub(super) fn apply_directly(&mut self, window: &mut Window, index: Index) -> Option<Result<(), Denial>> {
        let Access { request, paging, steps, .. } = *self.operations.access(index);
        let buffer = &mut self.operations.all[index].buffer;
        let Some(paging) = paging else { return request.apply(window, buffer) };
        let moved = (0..steps).try_for_each(|step| {
            let (request, local) = paging.step(request, buffer, step);
            let remote = request.bytes_in(window)?;
            match local.map(|local| self.regions.pinned(local, request.length)) {
                Some(local) if request.verb == Verb::Read => copy(local, remote),
                Some(local) => copy(remote, local),
                None => {}
            }
            Ok(())
        });
        Some(moved.and_then(|()| window.confirm()))
    }
}
