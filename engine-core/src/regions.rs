//! Memory that peers may read and write, and the one check that every access to it passes.

use crate::memory::{Arena, Slab};
use crate::{Buffer, Denial};

/// The low bits of a key are the region's place in the table, and the rest are random.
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

struct Region<B> {
    key: RemoteKey,
    rights: Rights,
    buffer: B,
}

pub(crate) struct Regions<'m, B> {
    regions: Slab<'m, Region<B>>,
}

impl<'m, B: Buffer> Regions<'m, B> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        Self { regions: Slab::new(arena, capacity.min(REGION_LIMIT)) }
    }

    /// Hands the buffer back if the table is full.
    pub fn add(&mut self, buffer: B, rights: Rights, random: u64) -> Result<RemoteKey, B> {
        if self.regions.is_full() {
            return Err(buffer);
        }
        let index = self.regions.insert(Region { key: RemoteKey(0), rights, buffer });
        self.regions[index].key = RemoteKey(random << INDEX_BITS | u64::from(index));
        Ok(self.regions[index].key)
    }

    pub fn remove(&mut self, key: RemoteKey) -> Result<B, Denial> {
        self.find(key)?;
        Ok(self.regions.remove(key.index()).buffer)
    }

    #[inline]
    fn find(&mut self, key: RemoteKey) -> Result<&mut Region<B>, Denial> {
        self.regions.get_mut(key.index()).filter(|region| region.key == key).ok_or(Denial::Key)
    }

    /// `length` bytes at `place`, for a peer that needs `rights` or, with `None`, for the owner.
    #[inline]
    pub fn bytes(&mut self, place: Place, length: usize, rights: Option<Rights>) -> Result<&mut [u8], Denial> {
        let region = self.find(place.key)?;
        if rights.is_some_and(|needed| region.rights != Rights::ReadWrite && region.rights != needed) {
            return Err(Denial::Rights);
        }
        let rest = place.offset.try_into().ok().and_then(|offset: usize| region.buffer.get_mut(offset..));
        rest.and_then(|rest| rest.get_mut(..length)).ok_or(Denial::Range)
    }
}
