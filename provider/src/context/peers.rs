//! Between the program's names for its peers and the engine's.

use crate::address_vector::{AddressVector, Name};
use crate::errno::{Result, refusal};
use flitwire::{Endpoint, PeerId, Route};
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
        let peer = endpoint.insert(&vector.address(name)?)?;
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
        for peers in [&mut self.first].into_iter().chain(&mut self.further) {
            if let Some(peer) = peers.get_mut(index).and_then(Option::take) {
                _ = endpoint.release(peer);
            }
        }
        self.names = HashMap::default();
    }
}
