//! The registration cache. It keeps a registration only for memory whose owner has promised, by a lease, that it stays
//! on the same pages. So it cannot go stale, and needs no hook in the allocator.

mod kept;
#[cfg(test)]
mod tests;

use super::raw::Access;
use crate::Lease;
use kept::{Kept, KeptRanges};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;

/// How many revoked keys are kept from coming back.
const REMEMBERED_KEYS: usize = 64;

/// What the cache needs of a registration.
pub trait Registered {
    fn remote_key(&self) -> u32;

    /// Takes the memory from the device.
    fn end(self) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Registrations of any kind.
    pub entries: usize,
    /// Bytes in those that outlast their transfers.
    pub cached_bytes: usize,
}

/// Names a registration. It is never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u32);

struct Entry<R> {
    ticket: Ticket,
    registration: R,
    users: usize,
    /// What it covers, if it may be used again.
    cached: Option<(Kept, Access)>,
}

impl<R> Entry<R> {
    fn cached_bytes(&self) -> usize {
        self.cached.as_ref().map_or(0, |(kept, _)| kept.bytes.len())
    }
}

pub struct Cache<R> {
    kept: KeptRanges,
    /// The one that was used last is last. Only long transfers come here, so searching them all costs little.
    entries: Vec<Entry<R>>,
    revoked_keys: VecDeque<u32>,
    last_ticket: Ticket,
    bounds: Bounds,
}

impl<R: Registered> Cache<R> {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            kept: KeptRanges::default(),
            entries: Vec::with_capacity(bounds.entries),
            revoked_keys: VecDeque::with_capacity(REMEMBERED_KEYS),
            last_ticket: Ticket(0),
            bounds,
        }
    }

    /// Allows `bytes` to stay registered while `lease` lives. Nothing is registered until a transfer needs it.
    pub fn keep(&mut self, bytes: Range<usize>, lease: Lease) {
        if bytes.len() <= self.bounds.cached_bytes {
            self.kept.insert(Kept { bytes, lease });
        }
    }

    /// A registration that covers `bytes`. `register` is asked to let peers write only exactly those bytes.
    pub fn acquire(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        mut register: impl FnMut(Range<usize>, Access) -> io::Result<R>,
    ) -> Option<(Ticket, &R)> {
        let lasting = match access {
            Access::Source | Access::Target => Some(Access::Target),
            Access::PeerReads => Some(Access::PeerReads),
            // The key would let the peer write there later, when the memory is in other use.
            Access::PeerWrites => None,
        };
        let is_hit = |(kept, has): &(Kept, Access)| Some(*has) == lasting && kept.covers(&bytes);
        let mut entry = match self.entries.iter().rposition(|entry| entry.cached.as_ref().is_some_and(is_hit)) {
            Some(index) => self.entries.remove(index),
            None => {
                let whole = self.kept.around(&bytes).cloned().zip(lasting);
                let cached =
                    whole.and_then(|whole| self.add(whole.0.bytes.clone(), whole.1, Some(whole), &mut register));
                cached.or_else(|| self.add(bytes, access, None, &mut register))?
            }
        };
        entry.users += 1;
        self.entries.push(entry);
        self.entries.last().map(|entry| (entry.ticket, &entry.registration))
    }

    fn add(
        &mut self,
        bytes: Range<usize>,
        access: Access,
        cached: Option<(Kept, Access)>,
        register: &mut impl FnMut(Range<usize>, Access) -> io::Result<R>,
    ) -> Option<Entry<R>> {
        let more = if cached.is_some() { bytes.len() } else { 0 };
        while self.entries.len() >= self.bounds.entries
            || self.entries.iter().map(Entry::cached_bytes).sum::<usize>() + more > self.bounds.cached_bytes
        {
            self.evict()?;
        }
        let registration = loop {
            match self.register_afresh(&mut || register(bytes.clone(), access)) {
                Ok(registration) => break registration,
                // Idle registrations count against the memlock limit too.
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory => self.evict()?,
                Err(_) => return None,
            }
        };
        Some(Entry { ticket: self.next_ticket(), registration, users: 0, cached })
    }

    /// A device may give a key out again while the peer that it was revoked from is still using it. Holding on to such
    /// a registration makes the next one differ.
    fn register_afresh(&self, register: &mut dyn FnMut() -> io::Result<R>) -> io::Result<R> {
        let registration = register()?;
        if self.revoked_keys.contains(&registration.remote_key()) {
            return self.register_afresh(register);
        }
        Ok(registration)
    }

    fn next_ticket(&mut self) -> Ticket {
        loop {
            self.last_ticket.0 = self.last_ticket.0.checked_add(1).unwrap_or(1);
            if self.position(self.last_ticket).is_none() {
                return self.last_ticket;
            }
        }
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.ticket == ticket)
    }

    fn evict(&mut self) -> Option<()> {
        self.entries.iter().position(|entry| entry.users == 0).map(|index| drop(self.entries.remove(index)))
    }

    /// Ends one use. It fails if the registration had to end and the device would not let go.
    pub fn release(&mut self, ticket: Ticket) -> io::Result<()> {
        let Some(index) = self.position(ticket) else { return Ok(()) };
        let entry = &mut self.entries[index];
        entry.users = entry.users.saturating_sub(1);
        if entry.users == 0 && entry.cached.is_none() { self.entries.remove(index).registration.end() } else { Ok(()) }
    }

    /// Ends the registration now. Other transfers that use it fail, and go by frames instead.
    pub fn revoke(&mut self, ticket: Ticket) -> io::Result<()> {
        let Some(index) = self.position(ticket) else { return Ok(()) };
        let registration = self.entries.remove(index).registration;
        self.revoked_keys.truncate(REMEMBERED_KEYS - 1);
        self.revoked_keys.push_front(registration.remote_key());
        registration.end()
    }

    /// Has later transfers register their memory anew.
    pub fn flush(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.cached = None);
        self.sweep();
    }

    /// Unpins the memory whose lease has ended.
    pub fn sweep(&mut self) {
        self.entries.retain(|entry| entry.users > 0 || entry.cached.as_ref().is_some_and(|(kept, _)| kept.is_alive()));
    }
}
