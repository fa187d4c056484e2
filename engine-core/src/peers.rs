//! The address table: who each peer is, and whether it can still be reached.

use crate::link::Slot;
use crate::memory::{Arena, FixedVec, Key, Table};
use crate::{Cause, Error};
use flitwire_pkt::Address;

/// An endpoint's name for one of its peers. It is never reused for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(align(8))]
pub struct PeerId {
    pub(crate) slot: Slot,
    pub(crate) generation: u32,
}

impl PeerId {
    /// Stands in for the sender of a message that has not come.
    pub(crate) const NONE: Self = Self { slot: Slot(u32::MAX), generation: 0 };

    /// What reports and logs call the peer. Unlike the id, it may be reused once the peer is removed.
    pub fn number(self) -> u32 {
        self.slot.0
    }

    #[inline(always)]
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.slot.0) | u64::from(self.generation) << 32
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { slot: Slot(bits as u32), generation: (bits >> 32) as u32 }
    }
}

/// How a peer is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Route {
    /// It is this endpoint.
    Own,
    /// Over shared memory.
    Local,
    /// Over the network device.
    Remote,
}

impl Route {
    /// The best way from one endpoint to another. Both of them come to the same answer.
    pub fn between(own: &Address, other: &Address) -> Option<Self> {
        if key(own) == key(other) {
            Some(Self::Own)
        } else if own.host.is_some() && own.host == other.host {
            Some(Self::Local)
        } else {
            own.locator.and(other.locator).filter(|_| own.medium == other.medium).map(|_| Self::Remote)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Vacant,
    /// Known by its address, and not yet used.
    Unconnected,
    Connected,
    /// Removed by the user; the link is still delivering what it was given.
    Leaving,
    /// Lost; its operations have yet to be ended.
    Failing(Cause),
    /// Lost. The messages that it delivered can still be received.
    Lost(Cause),
}

pub(crate) struct Peer<T> {
    /// Zero once the peer is removed, which no id has.
    generation: u32,
    pub route: Route,
    /// Its route, unless the engine has defaults that a message to it would have to follow.
    pub express: Option<Route>,
    pub status: Status,
    pub state: T,
    /// The user put it here, so only the user takes it out.
    pub is_inserted: bool,
    pub address: Address,
}

impl<T> Peer<T> {
    pub fn is_removed(&self) -> bool {
        self.generation == 0
    }

    pub fn check(&self) -> Result<(), Error> {
        match self.status {
            Status::Failing(cause) | Status::Lost(cause) => Err(Error::PeerLost(cause)),
            _ => Ok(()),
        }
    }
}

pub(crate) struct Peers<'m, T> {
    peers: FixedVec<'m, Peer<T>>,
    vacant: FixedVec<'m, Slot>,
    /// Lost peers are left out, so that one which comes back gets a new slot.
    by_address: Table<'m, Slot>,
    last_generation: u32,
}

fn key(address: &Address) -> Key {
    Key(address.instance.0, address.context.into())
}

impl<'m, T: Default> Peers<'m, T> {
    /// Generations start at `seed`, so that another endpoint's ids do not pass for this one's.
    pub fn new(arena: &mut Arena<'m>, capacity: usize, seed: u32) -> Self {
        let by_address = Table::new(arena, capacity);
        Self { peers: arena.vec(capacity), vacant: arena.vec(capacity), by_address, last_generation: seed }
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = Slot> + use<T> {
        (0..self.peers.len() as u32).map(Slot)
    }

    pub fn count(&self) -> usize {
        self.peers.len() - self.vacant.len()
    }

    pub fn is_full(&self) -> bool {
        self.vacant.is_empty() && self.peers.len() == self.peers.capacity()
    }

    #[inline(always)]
    pub fn get(&self, id: PeerId) -> Result<&Peer<T>, Error> {
        self.peers.get(id.slot.index()).filter(|peer| peer.generation == id.generation).ok_or(Error::UnknownPeer)
    }

    #[inline(always)]
    pub fn id(&self, slot: Slot) -> PeerId {
        PeerId { slot, generation: self[slot].generation }
    }

    pub fn find(&self, address: &Address) -> Option<Slot> {
        self.by_address.get(key(address)).copied()
    }

    /// Panics if the table is full.
    pub fn add(&mut self, address: &Address, route: Route) -> Slot {
        self.last_generation = self.last_generation.wrapping_add(1).max(1);
        let (generation, status, state) = (self.last_generation, Status::Unconnected, T::default());
        let peer = Peer { generation, route, express: None, status, state, is_inserted: false, address: *address };
        let slot = if let Some(&slot) = self.vacant.last() {
            self.vacant.truncate(self.vacant.len() - 1);
            self[slot] = peer;
            slot
        } else {
            self.peers.push(peer);
            Slot(self.peers.len() as u32 - 1)
        };
        *self.by_address.entry(key(address), slot)
    }

    /// Makes the peer's id invalid.
    pub fn retire_id(&mut self, slot: Slot) {
        self[slot].generation = 0;
    }

    /// Stops finding the peer by its address.
    pub fn retire_address(&mut self, slot: Slot) {
        let address = self[slot].address;
        if self.find(&address) == Some(slot) {
            self.by_address.remove(key(&address));
        }
    }

    pub fn vacate(&mut self, slot: Slot) {
        self.retire_id(slot);
        self.retire_address(slot);
        self[slot].status = Status::Vacant;
        self.vacant.push(slot);
    }
}

impl<T> core::ops::Index<Slot> for Peers<'_, T> {
    type Output = Peer<T>;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Peer<T> {
        &self.peers[slot.index()]
    }
}

impl<T> core::ops::IndexMut<Slot> for Peers<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut Peer<T> {
        &mut self.peers[slot.index()]
    }
}
