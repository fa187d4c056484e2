//! RDMA reads and writes, and the exposures that let a peer make them.
//!
//! An exposure's key holds the device's remote key in its low half, and the cache's ticket in its high half.
#![allow(unsafe_code)]

use super::cache::{Bounds, Cache, Registered, Ticket};
use super::raw::{Access, AddressHandle, Completion, Registration, RemoteCopy, Work, forks};
use super::routes::NoRoute;
use super::shape::Shape;
use super::{Rdma, advice};
use flitwire_core::link::{CopyWay, Ending, PullTarget};
use flitwire_core::network::{Copier, CopyError, CopyId};
use flitwire_pkt::Locator;
use flitwire_pkt::record::Exposure;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

const MOST_REGISTRATIONS: usize = 1024;
const MOST_CACHED_BYTES: usize = 4 << 30;
/// How long an abandoned copy is waited for, before its buffer is given up instead.
const PATIENCE: Duration = Duration::from_millis(100);

/// One of the send queue's entries. It is free once the device and the core have both finished with it.
#[derive(Default)]
struct Copy {
    /// The device has the request, which needs this handle.
    posted: Option<Arc<AddressHandle>>,
    /// The registration of its local bytes. Ending it under the request would stop the send queue for every peer.
    ticket: Option<Ticket>,
    /// What the core is told when it asks; `None` once it has forgotten the copy.
    answer: Option<Result<(), CopyError>>,
}

pub struct Copies {
    pub cache: Cache<Registration>,
    copies: Vec<Copy>,
    /// The count of forks that the cached registrations date from.
    forks: u64,
}

impl Registered for Registration {
    fn remote_key(&self) -> u32 {
        self.remote_key
    }

    fn end(self) -> io::Result<()> {
        Self::end(self)
    }
}

impl Copies {
    pub fn new(shape: &Shape) -> Self {
        // The rest of the limit is left for packets, and for memory that is not cached.
        let cached_bytes = advice::memlock().map_or(MOST_CACHED_BYTES, |limit| MOST_CACHED_BYTES.min(limit / 2));
        let bounds = match shape.copies {
            0 => Bounds { entries: 0, cached_bytes: 0 },
            _ => Bounds { entries: MOST_REGISTRATIONS, cached_bytes },
        };
        Self { cache: Cache::new(bounds), copies: (0..shape.copies).map(|_| Copy::default()).collect(), forks: 0 }
    }

    fn flush_after_fork(&mut self) {
        if std::mem::replace(&mut self.forks, forks()) != self.forks {
            self.cache.flush();
        }
    }

    #[inline(never)]
    pub fn on_completion(&mut self, completion: &Completion) {
        let Some(copy) = self.copies.get_mut(completion.index()) else { return };
        copy.posted = None;
        if let Some(ticket) = copy.ticket.take() {
            // No peer has the key, so a registration that will not end does no harm.
            _ = self.cache.release(ticket);
        }
        if copy.answer == Some(Err(CopyError::NotYet)) {
            copy.answer = Some(if completion.is_done() { Ok(()) } else { Err(CopyError::Failed) });
        }
    }

    /// Whether the device has any of them.
    pub fn any_posted(&self) -> bool {
        self.copies.iter().any(|copy| copy.posted.is_some())
    }

    /// Whether the core has not yet heard of a copy that has ended.
    pub fn has_news(&self) -> bool {
        self.copies.iter().any(|copy| copy.answer.is_some_and(|answer| answer != Err(CopyError::NotYet)))
    }
}

fn addresses(bytes: NonNull<[u8]>) -> Range<usize> {
    let start = bytes.as_ptr().expose_provenance();
    start..start + bytes.len()
}

impl Copier for Rdma {
    fn longest(&self, way: CopyWay) -> usize {
        self.port.shape.longest_copy(way)
    }

    unsafe fn expose(&mut self, bytes: NonNull<[u8]>, way: CopyWay) -> Option<Exposure> {
        self.copies.flush_after_fork();
        let access = if way == CopyWay::Read { Access::PeerReads } else { Access::PeerWrites };
        // SAFETY: peers may write only to `bytes`, until `conceal`, and the caller promises the rest.
        let register = |bytes, access| unsafe { self.pair.domain.register(bytes, access) };
        let (ticket, registration) = self.copies.cache.acquire(addresses(bytes), access, register)?;
        let key = u64::from(ticket.0) << 32 | u64::from(registration.remote_key);
        Some(Exposure { address: (addresses(bytes).start as u64).into(), key: key.into() })
    }

    fn conceal(&mut self, exposure: Exposure, ending: Ending) {
        let (cache, ticket) = (&mut self.copies.cache, Ticket((exposure.key.get() >> 32) as u32));
        if let Err(error) = if ending == Ending::Finished { cache.release(ticket) } else { cache.revoke(ticket) } {
            self.retire(error);
        }
    }

    unsafe fn start(
        &mut self,
        to: &Locator,
        way: CopyWay,
        remote: Exposure,
        local: NonNull<[u8]>,
    ) -> Result<CopyId, CopyError> {
        if local.len() > self.longest(way) || self.health.is_out() {
            return Err(CopyError::Failed);
        }
        self.copies.flush_after_fork();
        let Self { pair, sender, copies: Copies { cache, copies, .. }, .. } = self;
        let Some(index) = copies.iter().position(|copy| copy.posted.is_none() && copy.answer.is_none()) else {
            // If all have been given up, there is no telling when the device will return one.
            let is_hopeful = copies.iter().any(|copy| copy.answer.is_some());
            return Err(if is_hopeful { CopyError::NotYet } else { CopyError::Failed });
        };
        let to = sender.routes.get_mut().find(to, || sender.ring.drop_idle_handles());
        let to = to.map_err(|reason| if reason == NoRoute::Busy { CopyError::NotYet } else { CopyError::Failed })?;
        let access = if way == CopyWay::Read { Access::Target } else { Access::Source };
        // SAFETY: no peer may write through it.
        let register = |bytes, access| unsafe { pair.domain.register(bytes, access) };
        let (ticket, registration) = cache.acquire(addresses(local), access, register).ok_or(CopyError::Failed)?;
        let (remote_address, remote_key, local_key) =
            (remote.address.get(), remote.key.get() as u32, registration.local_key);
        // SAFETY: the caller keeps `local` until it hears of the end, which is only after the completion.
        if unsafe { pair.copy(RemoteCopy { index, way, to, remote_address, remote_key, local, local_key }) }.is_err() {
            _ = cache.release(ticket);
            return Err(CopyError::Failed);
        }
        let (posted, answer) = (Some(to.handle.clone()), Some(Err(CopyError::NotYet)));
        copies[index] = Copy { posted, ticket: Some(ticket), answer };
        Ok(CopyId(index as u64))
    }

    fn finish(&mut self, copy: CopyId) -> Result<(), CopyError> {
        let answer = &mut self.copies.copies[copy.0 as usize].answer;
        answer.take_if(|answer| *answer != Err(CopyError::NotYet)).unwrap_or(Err(CopyError::NotYet))
    }

    fn abandon(&mut self, copy: CopyId) -> PullTarget {
        let index = copy.0 as usize;
        let copy = &mut self.copies.copies[index];
        copy.answer = None;
        // A request cannot be withdrawn.
        let has_ended =
            copy.posted.is_none() || self.pair.completions.wait_for(&mut self.batch, Work::Copy, index, PATIENCE);
        if has_ended { PullTarget::Free } else { PullTarget::Busy }
    }

    fn has_strays(&self) -> bool {
        self.copies.copies.iter().any(|copy| copy.posted.is_some() && copy.answer.is_none())
    }
}
