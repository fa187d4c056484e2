//! Reads, writes and atomics.

use super::{Outgoing, State};
use crate::errno::{Result, refusal};
use flitwire::{Buffer, Layout, PeerId, Place, Queue, Verb};
use flitwire_core::layout::Vector;
use flitwire_fabric_sys::*;

/// What is done, and where in the peer's memory.
#[derive(Clone, Copy)]
pub struct Target {
    pub verb: Verb,
    pub place: Place,
}

/// The buffer of an atomic whose arguments cannot be put in its result, as those of a swap are too long to be.
pub struct Staged {
    pub arguments: Vec<u8>,
    pub results: Vector<Vec<Buffer>>,
}

impl Layout for Staged {
    fn size(&self) -> usize {
        self.arguments.len()
    }

    fn pack(&mut self, offset: usize, room: &mut [u8]) -> usize {
        room.copy_from_slice(&self.arguments[offset..][..room.len()]);
        room.len()
    }

    fn can_unpack(&self) -> bool {
        true
    }

    fn unpack(&mut self, offset: usize, bytes: &[u8]) {
        self.results.unpack(offset, bytes);
    }
}

impl State {
    #[inline(always)]
    fn owner(&mut self, outgoing: Outgoing) -> Result<PeerId> {
        if self.caps & (FI_RMA | FI_ATOMIC) == 0 {
            return Err(refusal(libc::EOPNOTSUPP, "the endpoint was opened with neither FI_RMA nor FI_ATOMIC"));
        }
        self.peers.id(&mut self.endpoint, outgoing.to)
    }

    /// Each completes once it has been carried out, which meets every level.
    pub fn access(&mut self, mut outgoing: Outgoing, Target { verb, place }: Target, buffer: Buffer) -> Result {
        outgoing.flags = self.flags(Queue::Send, outgoing.flags)?;
        if verb == Verb::Read {
            outgoing.data = None;
        }
        let (peer, options) = (self.owner(outgoing)?, outgoing.options()?);
        // The buffer of a fetch is for the result, and holds a copy of any operands already.
        let buffer = if verb.fetches() { buffer } else { outgoing.keep(buffer)? };
        Ok(self.endpoint.access_with(peer, verb, place, buffer, outgoing.token, options)?)
    }

    pub fn inject_access(&mut self, outgoing: Outgoing, Target { verb, place }: Target, bytes: &[u8]) -> Result {
        self.flags(Queue::Send, 0)?;
        let peer = self.owner(outgoing)?;
        Ok(self.endpoint.inject_access(peer, verb, place, bytes, outgoing.inject_options())?)
    }
}
