//! Between the program's names for its peers and the engine's.

use crate::address_vector::{AddressVector, Name};
use crate::errno::{Result, refusal};
use flitwire::{Address, Endpoint, PeerEvent, PeerId, Route};
use flitwire_fabric_sys::*;
use foldhash::HashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Peers {
    pub vector: Option<Arc<AddressVector>>,
    /// Those that have been used, by their index in the vector; and the same for each further receive context.
    first: Vec<Option<PeerId>>,
    further: Vec<Vec<Option<PeerId>>>,
    /// Those that completions have named, each by its index.
    names: HashMap<PeerId, fi_addr_t>,
    /// Those that the engine has lost. Inserting one would give a new id, which its stored messages do not have.
    departed: HashMap<Address, PeerId>,
    /// How many have been used by each route.
    pub local: usize,
    pub remote: usize,
}

impl Peers {
    #[inline(always)]
    pub fn id(&mut self, endpoint: &mut Endpoint, name: fi_addr_t) -> Result<PeerId> {
        match self.first.get(name as usize) {
            Some(&Some(peer)) => Ok(peer),
            _ => self.find_or_insert(endpoint, name),
        }
    }

    #[inline(never)]
    fn find_or_insert(&mut self, endpoint: &mut Endpoint, name: fi_addr_t) -> Result<PeerId> {
        let vector = self.vector.as_ref().ok_or_else(|| refusal(FI_ENOAV, "no address vector is bound"))?;
        let Name { index, context } = vector.split(name);
        let known = context.checked_sub(1).and_then(|further| *self.further.get(further)?.get(index)?);
        if let Some(peer) = known {
            return Ok(peer);
        }
        let address = vector.address(name)?;
        let peer = self.take_departed(endpoint, &address).map_or_else(|| endpoint.insert(&address), Ok)?;
        match endpoint.route(peer)? {
            Route::Own => {}
            Route::Local => self.local += 1,
            Route::Remote => self.remote += 1,
        }
        self.further.resize_with(self.further.len().max(context), Vec::new);
        let peers = if context == 0 { &mut self.first } else { &mut self.further[context - 1] };
        peers.resize(peers.len().max(index + 1), None);
        Ok(*peers[index].insert(peer))
    }

    fn take_departed(&mut self, endpoint: &mut Endpoint, address: &Address) -> Option<PeerId> {
        while let Some(event) = endpoint.next_event() {
            if let PeerEvent::Left(peer) | PeerEvent::Failed(peer, _) = event {
                if self.departed.len() == self.departed.capacity() {
                    // Before it grows, it drops those that the engine has forgotten.
                    self.departed.retain(|_, &mut peer| endpoint.route(peer).is_ok());
                    self.departed.reserve(self.departed.len());
                }
                self.departed.extend(endpoint.peer_address(peer).map(|address| (address, peer)));
            }
        }
        self.departed.remove(address).filter(|&peer| endpoint.route(peer).is_ok())
    }

    /// `None` for a peer that is not in the vector.
    pub fn name(&mut self, endpoint: &Endpoint, peer: PeerId) -> Option<fi_addr_t> {
        if let Some(&name) = self.names.get(&peer) {
            return Some(name);
        }
        let name = self.vector.as_ref()?.name_of(&endpoint.peer_address(peer).ok()?)?;
        self.names.insert(peer, name);
        Some(name)
    }

    /// The connection stays: the peer may go on sending, and could not make another.
    pub fn forget(&mut self, endpoint: &mut Endpoint, index: usize) {
        let lists = [&mut self.first].into_iter().chain(&mut self.further);
        for peer in lists.filter_map(|peers| peers.get_mut(index)?.take()).collect::<Vec<_>>() {
            // If it is inserted again, it is tried afresh.
            _ = endpoint.peer_address(peer).map(|address| self.take_departed(endpoint, &address));
            _ = endpoint.release(peer);
        }
        self.names = HashMap::default();
    }
}
