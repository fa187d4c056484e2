//! Memory that peers may read and write, and the one check that every access to it passes.

use crate::memory::page_copy::LEAST_COLD;
use crate::memory::{Arena, Index, Key, Slab, Table};
use crate::{Buffer, Denial, Error, Limit, Mistake, Refused};

/// The low bits of a key that the engine makes are the region's place in the table, and the rest are random.
const INDEX_BITS: u32 = 20;
/// How many regions an engine can have at once.
pub const REGION_LIMIT: usize = 1 << INDEX_BITS;

/// Names a region, and lets any connected peer that is told it use that region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RemoteKey(pub u64);

impl RemoteKey {
    /// The place `offset` bytes into the region.
    pub fn at(self, offset: u64) -> Place {
        Place { key: self, offset }
    }

    fn index(self) -> u32 {
        self.0 as u32 % REGION_LIMIT as u32
    }
}

/// A place in a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The region.
    pub key: RemoteKey,
    /// How far from its start, in bytes.
    pub offset: u64,
}

/// What peers may do to a region. An atomic needs `Write` to change it and `Read` to fetch from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Rights {
    Read,
    Write,
    ReadWrite,
}

impl Rights {
    #[inline(always)]
    pub(crate) fn check(self, needed: Self) -> Result<(), Denial> {
        if self == Self::ReadWrite || self == needed { Ok(()) } else { Err(Denial::Rights) }
    }
}

/// Who touches a region's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Only this engine.
    Private,
    /// Also other engines in this process.
    Threads,
    /// Also the peers that the link [lends](crate::link::Link::lend) it to.
    Mapped,
}

/// How a region gets its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keying {
    /// The engine makes one from this number, which peers must not be able to guess.
    Random(u64),
    /// It is this one.
    Chosen(RemoteKey),
}

/// How a region is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionOptions {
    /// What peers may do.
    pub rights: Rights,
    /// Who else touches its bytes.
    pub sharing: Sharing,
    /// How it gets its key.
    pub keying: Keying,
    /// The offset by which its first byte is known. It has to be zero for a mapped region.
    pub base: u64,
}

/// `length` of a region's `bytes`, from `offset` on.
#[inline(always)]
pub(crate) fn within(bytes: &mut [u8], offset: u64, length: usize) -> Result<&mut [u8], Denial> {
    let rest = offset.try_into().ok().and_then(|offset: usize| bytes.get_mut(offset..));
    rest.and_then(|rest| rest.get_mut(..length)).ok_or(Denial::Range)
}

struct Region<B> {
    key: RemoteKey,
    rights: Rights,
    sharing: Sharing,
    base: u64,
    /// How many of this side's page lists, and of its device's copies, are using it.
    pins: u32,
    /// How many writes and atomics this engine has carried out on it.
    writes: u64,
    buffer: B,
}

pub(crate) struct Regions<'m, B> {
    regions: Slab<'m, Region<B>>,
    /// The places of those whose keys were chosen.
    chosen: Table<'m, Index>,
}

impl<'m, B: Buffer> Regions<'m, B> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        let capacity = capacity.min(REGION_LIMIT);
        Self { regions: Slab::new(arena, capacity), chosen: Table::new(arena, capacity) }
    }

    pub fn add(&mut self, mut buffer: B, options: RegionOptions) -> Result<RemoteKey, Refused<B>> {
        let RegionOptions { rights, sharing, keying, base } = options;
        if buffer.layout().is_some() {
            return Err(Refused { error: Error::Invalid(Mistake::Scattered), buffer });
        }
        if matches!(keying, Keying::Chosen(key) if self.place_of(key).is_ok()) {
            return Err(Refused { error: Error::Invalid(Mistake::KeyTaken), buffer });
        }
        if self.regions.is_full() {
            return Err(Refused { error: Error::LimitReached(Limit::Regions), buffer });
        }
        let index =
            self.regions.insert(Region { key: RemoteKey(0), rights, sharing, base, pins: 0, writes: 0, buffer });
        self.regions[index].key = match keying {
            Keying::Random(random) => RemoteKey(random << INDEX_BITS | u64::from(index)),
            Keying::Chosen(key) => {
                self.chosen.entry(Key(key.0, 0), index);
                key
            }
        };
        Ok(self.regions[index].key)
    }

    pub fn remove(&mut self, key: RemoteKey) -> Result<B, Error> {
        let index = self.place_of(key).map_err(Error::Denied)?;
        if self.regions[index].pins > 0 {
            return Err(Error::RegionInUse);
        }
        self.chosen.remove(Key(key.0, 0));
        Ok(self.regions.remove(index).buffer)
    }

    #[inline(always)]
    fn place_of(&self, key: RemoteKey) -> Result<Index, Denial> {
        match self.regions.get(key.index()) {
            Some(region) if region.key == key => Ok(key.index()),
            _ => self.chosen.get(Key(key.0, 0)).copied().ok_or(Denial::Key),
        }
    }

    #[inline(always)]
    fn find(&mut self, key: RemoteKey) -> Result<&mut Region<B>, Denial> {
        self.place_of(key).map(|index| &mut self.regions[index])
    }

    #[inline(always)]
    pub fn is_mapped(&mut self, key: RemoteKey) -> bool {
        self.find(key).is_ok_and(|region| region.sharing == Sharing::Mapped)
    }

    pub fn count_writes(&mut self, key: RemoteKey, count: u64) {
        if let Ok(region) = self.find(key) {
            region.writes += count;
        }
    }

    pub fn writes(&self, key: RemoteKey) -> Result<u64, Denial> {
        self.place_of(key).map(|index| self.regions[index].writes)
    }

    /// `length` bytes at `place`, for a peer that needs `rights` or, with `None`, for the owner.
    #[inline(always)]
    pub fn open(
        &mut self,
        place: Place,
        length: usize,
        rights: Option<Rights>,
    ) -> Result<(&mut [u8], Sharing), Denial> {
        let region = self.find(place.key)?;
        rights.map_or(Ok(()), |needed| region.rights.check(needed))?;
        let offset = place.offset.checked_sub(region.base).ok_or(Denial::Range)?;
        Ok((within(&mut region.buffer, offset, length)?, region.sharing))
    }

    /// The same, whoever else touches them.
    #[inline(always)]
    pub fn bytes(&mut self, place: Place, length: usize, rights: Option<Rights>) -> Result<&mut [u8], Denial> {
        self.open(place, length, rights).map(|(bytes, _)| bytes)
    }

    /// Where a place is, if its region is too large to be in cache. It is only for a prefetch.
    #[inline]
    pub fn cold_address(&mut self, place: Place) -> Option<*const u8> {
        let region = self.find(place.key).ok().filter(|region| region.buffer.len() >= LEAST_COLD)?;
        Some(region.buffer.as_ptr().wrapping_add(place.offset.wrapping_sub(region.base) as usize))
    }

    /// Keeps an open region from being closed.
    pub fn pin(&mut self, key: RemoteKey) {
        self.find(key).expect("only an open region is pinned").pins += 1;
    }

    pub fn unpin(&mut self, key: RemoteKey) {
        self.find(key).expect("a pinned region stays open").pins -= 1;
    }

    /// Bytes that were found to be in a region when it was pinned.
    #[inline]
    pub fn pinned(&mut self, place: Place, length: usize) -> &mut [u8] {
        self.bytes(place, length, None).expect("a pinned region stays as it is")
    }
}

impl<B> Drop for Regions<'_, B> {
    /// What is still pinned when every peer has gone is pinned by a copy that could not be stopped.
    fn drop(&mut self) {
        for index in 0..self.regions.extent() {
            if self.regions.get(index).is_some_and(|region| region.pins > 0) {
                core::mem::forget(self.regions.remove(index));
            }
        }
    }
}
