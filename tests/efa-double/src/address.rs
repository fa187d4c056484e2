//! Address handles, of which a device has only so many.

use crate::adapter::{Adapter, adapter};
use crate::objects::{Handle, refuse};
use crate::wire::Gid;
use flitwire_verbs_sys::*;
use std::ffi::c_int;

pub struct AddressHandle {
    pub domain: Handle,
    pub gid: Gid,
    number: u16,
}

impl Adapter {
    /// The number by which completions in `domain` name this sender, if it is known there.
    pub fn address_number(&self, domain: Handle, gid: Gid) -> Option<u16> {
        let mut addresses = self.addresses.living.values();
        addresses.find(|address| address.domain == domain && address.gid == gid).map(|address| address.number)
    }
}

/// Makes an address handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_create_ah(domain: *mut ibv_pd, attributes: *mut ibv_ah_attr) -> *mut ibv_ah {
    // SAFETY: The caller gives the attributes, and any bytes are a GID.
    let (attributes, gid) = unsafe { (*attributes, zerocopy::transmute!((*attributes).grh.dgid.raw)) };
    let route = (attributes.is_global, attributes.port_num, attributes.grh.sgid_index);
    require!(route == (1, 1, 0), "an address has a global route from GID 0 of port 1");
    let mut adapter = adapter();
    let context = adapter.domains.get(domain).context.pointer();
    if adapter.addresses.living.len() as u64 >= adapter.settings.address_handles {
        return refuse(libc::ENOMEM);
    }
    if adapter.settings.unreachable != 0 {
        adapter.counts.address_failures += 1;
        std::thread::sleep(std::time::Duration::from_millis(adapter.settings.unreachable));
        return refuse(libc::ETIMEDOUT);
    }
    let number = adapter.address_number(domain.into(), gid).unwrap_or((adapter.counts.address_handles % 0xffff) as u16);
    adapter.counts.address_handles += 1;
    adapter
        .addresses
        .add(ibv_ah { context, pd: domain, handle: 0 }, AddressHandle { domain: domain.into(), gid, number })
}

/// Destroys an address handle. Requests that still need it are flushed.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_destroy_ah(address: *mut ibv_ah) -> c_int {
    adapter().addresses.remove(address);
    0
}
