//! `fi_getinfo`, and reading and writing an `fi_info`.

use super::host::{function, host};
use super::{memory, object};
use crate::domain::{Domain, Fabric};
use crate::errno::{Errno, Result};
use crate::offer::{self, Attributes, Info, Wanted};
use flitwire::Address;
use flitwire_fabric_sys::*;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

/// # Safety
/// `info` keeps the [contract](super).
pub(super) unsafe fn read(info: *const fi_info) -> Result<Info> {
    // SAFETY: the caller's promise, which covers what the struct points to.
    unsafe {
        let info = memory::given(info)?;
        let address = |start: *mut c_void, length| {
            (!start.is_null()).then(|| memory::address(memory::slice(start.cast::<u8>(), length)?)).transpose()
        };
        let attributes = Attributes {
            caps: info.caps,
            address_format: info.addr_format,
            transmit: info.tx_attr.as_ref().copied().unwrap_or_default(),
            receive: info.rx_attr.as_ref().copied().unwrap_or_default(),
            endpoint: info.ep_attr.as_ref().copied().unwrap_or_default(),
            domain: info.domain_attr.as_ref().copied().unwrap_or_default(),
        };
        Ok(Info {
            attributes,
            fabric: info.fabric_attr.as_ref().and_then(|fabric| memory::text(fabric.name)),
            domain: memory::text(attributes.domain.name),
            source: address(info.src_addr, info.src_addrlen)?,
            destination: address(info.dest_addr, info.dest_addrlen)?,
        })
    }
}

/// The open objects that the hints name, which each answer names too.
#[derive(Clone, Copy)]
struct Within {
    fabric: *mut fid_fabric,
    domain: *mut fid_domain,
}

/// A copy that `fi_freeinfo` can free.
fn write(info: &Info, within: Within, api: u32) -> Result<*mut fi_info> {
    let copy = |bytes: Option<&[u8]>| {
        // SAFETY: the block is a byte longer than what is copied to it, which ends a string.
        bytes.map_or(ptr::null_mut(), |bytes| unsafe {
            let block = libc::calloc(1, bytes.len() + 1);
            if block.is_null() { block } else { libc::memcpy(block, bytes.as_ptr().cast(), bytes.len()) }
        })
    };
    let name = |name: &Option<String>| copy(name.as_deref().map(str::as_bytes)).cast();
    let address = |address: Option<Address>| {
        (
            copy(address.map(|address| address.to_bytes()).as_ref().map(|bytes| &bytes[..])),
            address.map_or(0, |_| Address::SIZE),
        )
    };
    let Attributes { caps, address_format, transmit, receive, endpoint, domain } = info.attributes;
    // SAFETY: with null, libfabric gives zeroed structs of its own release, which is no older than `api` or the bindings.
    unsafe {
        let new = function(host().duplicate_info)(ptr::null()).as_mut().ok_or(Errno(libc::ENOMEM))?;
        (new.caps, new.addr_format) = (caps, address_format);
        (new.src_addr, new.src_addrlen) = address(info.source);
        (new.dest_addr, new.dest_addrlen) = address(info.destination);
        (*new.tx_attr, *new.rx_attr, *new.ep_attr) = (transmit, receive, endpoint);
        *new.domain_attr = fi_domain_attr { domain: within.domain, name: name(&info.domain), ..domain };
        *new.fabric_attr = fi_fabric_attr { fabric: within.fabric, name: name(&info.fabric), ..Default::default() };
        if api >= version(2, 5) {
            let domain = new.domain_attr.cast::<later::fi_domain_attr>();
            ((*domain).max_cntr_value, (*domain).max_err_cntr_value) = (u64::MAX, u64::MAX);
        }
        Ok(new)
    }
}

entries! {
    fn get(api: u32, node: *const c_char, service: *const c_char, flags: u64, hints: *const fi_info, list: *mut *mut fi_info) -> c_int {
        let no_data = Errno(libc::ENODATA);
        // Nothing is gained by a reliable layer over this one.
        if flags & later::OFI_CORE_PROV_ONLY != 0 || hints.as_ref().is_some_and(|hints| hints.addr_format != FI_FORMAT_UNSPEC) {
            return Err(no_data);
        }
        let fabric = hints.as_ref().and_then(|hints| hints.fabric_attr.as_ref()).map_or(ptr::null_mut(), |hint| hint.fabric);
        let mut hints = if hints.is_null() { Info::default() } else { read(hints)? };
        let within = Within { fabric, domain: hints.attributes.domain.domain };
        if !fabric.is_null() {
            object::other::<Arc<Fabric>>(fabric.cast()).ok_or(no_data)?;
        }
        let domain = (!within.domain.is_null()).then(|| object::other::<Arc<Domain>>(within.domain.cast()).ok_or(no_data)).transpose()?;
        let (node, service) = (memory::text(node), memory::text(service));
        let (node, service) = (node.as_deref(), service.as_deref());
        let wanted = if flags & FI_SOURCE == 0 { Wanted::towards(node, service) } else { Wanted::At { node, service } };
        hints.source = hints.source.filter(|_| flags & FI_SOURCE == 0 || node.or(service).is_none());
        hints.destination = wanted.destination()?.or(hints.destination);
        let mut first = ptr::null_mut();
        for offer in offer::offers(api, &hints, wanted, domain.map(|domain| &**domain))?.iter().rev() {
            let new = write(offer, within, api).inspect_err(|_| function(host().free_info)(first))?;
            ((*new).next, first) = (first, new);
        }
        memory::put(list, first)
    }
}
