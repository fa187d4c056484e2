//! `fid_domain`.

use super::object::{self, shared_object, table};
use super::{address_vector, atomics, completion_queue, counter, endpoint, info, memory, region, unsupported};
use crate::domain::{Domain, Fabric};
use crate::engines::bind_once;
use crate::errno::{NOT_IMPLEMENTED, invalid};
use crate::event_queue::EventQueue;
use crate::lock::Locking;
use crate::offer::KEY_SIZE;
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

shared_object!(Domain, fid_domain, bind: bind, control: control);

static FUNCTIONS: fi_ops_domain = fi_ops_domain {
    size: size_of::<fi_ops_domain>(),
    av_open: Some(address_vector::open),
    cq_open: Some(completion_queue::open),
    endpoint: Some(endpoint::open),
    scalable_ep: Some(endpoint::open_scalable),
    cntr_open: Some(counter::open),
    poll_open: Some(unsupported::of3),
    stx_ctx: Some(unsupported::of4),
    srx_ctx: Some(unsupported::of4),
    query_atomic: Some(atomics::query),
    query_collective: Some(unsupported::of4),
    endpoint2: None,
};

/// The domain that a function was called on, for a new object to hold.
///
/// # Safety
/// As for [`object::own`].
pub(super) unsafe fn held(domain: *mut fid_domain) -> Arc<Domain> {
    // SAFETY: the caller's promise.
    Arc::clone(unsafe { object::own(domain) })
}

entries! {
    fn open(fabric: *mut fid_fabric, info: *mut fi_info, place: *mut *mut fid_domain, context: *mut c_void) -> c_int {
        let info = info::read(info)?;
        // With `FI_THREAD_DOMAIN` the program makes one call at a time.
        let locking = if info.attributes.needs_locks() { Locking::ON } else { Locking::off() };
        let domain = Domain::open(Arc::clone(object::own::<Arc<Fabric>>(fabric)), &info, locking)?;
        let public = |fid| fid_domain { fid, ops: table(&FUNCTIONS), mr: table(&region::FUNCTIONS) };
        object::publish(Arc::new(domain), (FI_CLASS_DOMAIN, context), place, public)
    }

    fn bind(domain: *mut fid, events: *mut fid, flags: u64) -> c_int {
        let (domain, events) = (held(domain.cast()), object::expect::<EventQueue>(events)?);
        // Registrations are all that a domain has events for.
        if flags & FI_REG_MR == 0 {
            return Ok(());
        }
        bind_once([&domain.registrations], events, "an event queue")
    }

    fn control(_: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
        match command {
            FI_MAP_RAW_MR => {
                let raw = memory::given(argument.cast::<fi_mr_map_raw>())?;
                let key = memory::slice(raw.raw_key, raw.key_size)?.try_into();
                memory::put(raw.key, u64::from_le_bytes(key.map_err(|_| invalid(format_args!("a key is {KEY_SIZE} bytes long")))?))
            }
            FI_UNMAP_KEY => Ok(()),
            _ => Err(NOT_IMPLEMENTED),
        }
    }
}
