//! Engine buffers: regions that this endpoint lets its peers map, and those of a peer that it has mapped.

use super::socket::Socket;
use flitwire_hugepages::{MappedRegion, SharedRegion};
use flitwire_pkt::record::Exposure;
use rustix::io::Errno;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// This endpoint's regions, by their start. Each has a key that is never used again.
#[derive(Default)]
pub(super) struct Regions {
    by_start: BTreeMap<usize, (u64, Arc<SharedRegion>)>,
    last_key: u64,
}

impl Regions {
    pub fn add(&mut self, region: Arc<SharedRegion>) {
        self.last_key += 1;
        self.by_start.insert(region.as_ptr().addr().get(), (self.last_key, region));
    }

    /// The region that holds all of `bytes`, and where in it they are.
    #[inline]
    pub fn find(&self, bytes: &[u8]) -> Option<(&SharedRegion, Exposure)> {
        let (start, (key, region)) = self.by_start.range(..=bytes.as_ptr().addr()).next_back()?;
        let offset = bytes.as_ptr().addr() - start;
        let exposure = Exposure { address: (offset as u64).into(), key: (*key).into() };
        (offset + bytes.len() <= region.len()).then_some((region, exposure))
    }

    /// Frees each region that no buffer is left in, once `withdraw` has taken its key from every peer.
    pub fn retire(&mut self, mut withdraw: impl FnMut(u64) -> bool) {
        self.by_start.retain(|_, (key, region)| Arc::strong_count(region) > 1 || !withdraw(*key));
    }
}

/// The regions that have passed between this endpoint and one peer.
///
/// A notice on the socket is a kind and a key: with a descriptor it gives a region, and without one it takes it back.
pub(super) struct Exchanged {
    kind: u8,
    given: BTreeSet<u64>,
    /// In the order of their keys. They seldom change, and are searched at every use.
    mapped: Vec<(u64, MappedRegion)>,
}

impl Exchanged {
    pub fn new(kind: u8) -> Self {
        Self { kind, given: BTreeSet::new(), mapped: Vec::new() }
    }

    fn notice(&self, key: u64) -> [u8; 9] {
        let mut notice = [self.kind; 9];
        notice[1..].copy_from_slice(&key.to_le_bytes());
        notice
    }

    pub fn has_given(&self, key: u64) -> bool {
        self.given.contains(&key)
    }

    /// Whether the peer has the region, or will find it on the socket.
    #[inline]
    pub fn give(&mut self, socket: &Socket, key: u64, region: &SharedRegion) -> bool {
        self.has_given(key) || socket.send(&self.notice(key), &[region.fd()]).is_ok() && self.given.insert(key)
    }

    /// Whether the peer lacks the region, or has been told to unmap it.
    pub fn withdraw(&mut self, socket: &Socket, key: u64) -> bool {
        !self.has_given(key) || socket.send(&self.notice(key), &[]) != Err(Errno::AGAIN) && self.given.remove(&key)
    }

    /// A notice from the peer; `None` if it is not one. A region that cannot be mapped is reached some other way.
    pub fn on_notice(&mut self, notice: &[u8], file: Option<OwnedFd>) -> Option<()> {
        let key = u64::from_le_bytes(notice.try_into().ok()?);
        self.mapped.retain(|(known, _)| *known != key);
        if let Some(region) = file.and_then(|file| MappedRegion::open(file).ok()) {
            self.mapped.insert(self.mapped.partition_point(|(known, _)| *known < key), (key, region));
        }
        Some(())
    }

    #[inline(always)]
    pub fn mapped(&self, key: u64) -> Option<&MappedRegion> {
        self.mapped.binary_search_by_key(&key, |(known, _)| *known).ok().map(|index| &self.mapped[index].1)
    }
}
