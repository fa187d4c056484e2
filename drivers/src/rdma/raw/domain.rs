//! A protection domain, and the registrations and address handles in it.

use super::Adapter;
use super::owned::{Owned, Plain};
use crate::rdma::place::Place;
use crate::rdma::search::Port;
use flitwire_verbs_sys::*;
use std::ops::Range;
use std::sync::Arc;
use std::{io, ptr};

/// The time to live of a routed packet.
const HOP_LIMIT: u8 = 64;

pub struct Domain {
    pub(super) domain: Owned<ibv_pd>,
    pub(super) adapter: Arc<Adapter>,
}

/// What may be done to registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// This side's device reads it.
    Source,
    /// This side's device reads and writes it.
    Target,
    PeerReads,
    PeerWrites,
}

/// Memory that the device can reach. Its pages are pinned.
pub struct Registration {
    region: Owned<ibv_mr>,
    pub local_key: u32,
    pub remote_key: u32,
    _domain: Arc<Domain>,
}

/// The way to one port. It serves every queue pair there.
pub struct AddressHandle {
    pub(super) handle: Owned<ibv_ah>,
    _domain: Arc<Domain>,
}

impl Domain {
    pub fn new(adapter: &Arc<Adapter>) -> io::Result<Arc<Self>> {
        let verbs = adapter.verbs;
        // SAFETY: the context is open, and is dropped after the domain.
        let domain = unsafe { Owned::new((verbs.ibv_alloc_pd)(adapter.context.as_ptr()), verbs.ibv_dealloc_pd) }?;
        Ok(Arc::new(Self { domain, adapter: adapter.clone() }))
    }

    /// # Safety
    /// Bytes that a peer may write stay valid, and unused, until the registration ends.
    pub unsafe fn register(self: &Arc<Self>, bytes: Range<usize>, access: Access) -> io::Result<Registration> {
        let flags = match access {
            Access::Source => 0,
            Access::Target => IBV_ACCESS_LOCAL_WRITE,
            Access::PeerReads => IBV_ACCESS_REMOTE_READ,
            Access::PeerWrites => IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE,
        };
        let (verbs, start) = (self.adapter.verbs, ptr::with_exposed_provenance_mut(bytes.start));
        // SAFETY: the kernel checks the range, and the domain is dropped after the region.
        unsafe {
            let region = (verbs.ibv_reg_mr)(self.domain.as_ptr(), start, bytes.len() as _, flags as _);
            let region = Owned::new(region, verbs.ibv_dereg_mr)?;
            let (local_key, remote_key) = ((*region.as_ptr()).lkey, (*region.as_ptr()).rkey);
            Ok(Registration { region, local_key, remote_key, _domain: self.clone() })
        }
    }

    /// On RoCE this waits while the kernel finds the next hop.
    pub fn address(self: &Arc<Self>, from: &Port, to: &Place) -> io::Result<AddressHandle> {
        let mut attributes = ibv_ah_attr { port_num: from.number, dlid: to.lid, ..Plain::zeroed() };
        if to.is_routed_from(from.link) {
            attributes.is_global = 1;
            attributes.grh.dgid.raw = to.gid;
            (attributes.grh.sgid_index, attributes.grh.hop_limit) = (from.gid.index, HOP_LIMIT);
        }
        let verbs = self.adapter.verbs;
        // SAFETY: the domain is dropped after the handle.
        let handle =
            unsafe { Owned::new((verbs.ibv_create_ah)(self.domain.as_ptr(), &mut attributes), verbs.ibv_destroy_ah) }?;
        Ok(AddressHandle { handle, _domain: self.clone() })
    }
}

impl Registration {
    /// Once this has succeeded the device cannot touch the memory, even for a request that is under way.
    pub fn end(self) -> io::Result<()> {
        self.region.destroy()
    }
}
