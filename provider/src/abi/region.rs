//! `fid_mr`, and the calls that make one.

use super::domain;
use super::memory::{self, Exposed};
use super::object::{self, Object};
use crate::counter::Counter;
use crate::domain::Domain;
use crate::endpoint::Port;
use crate::errno::{NOT_IMPLEMENTED, Result, invalid, refusal};
use crate::event_queue::Subject;
use crate::regions::rights_in;
use flitwire::{Place, RemoteKey};
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

struct Registration {
    domain: Arc<Domain>,
    start: Place,
    is_remote: bool,
}

impl Object for Registration {
    type Public = fid_mr;

    fn operations() -> &'static fi_ops {
        static OPERATIONS: fi_ops =
            fi_ops { bind: Some(bind), control: Some(control), ..object::operations::<Registration>() };
        &OPERATIONS
    }

    fn is_in_use(&self) -> bool {
        false
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.is_remote {
            self.domain.regions.close(self.start.key);
        }
    }
}

pub(super) static FUNCTIONS: fi_ops_mr = fi_ops_mr {
    size: size_of::<fi_ops_mr>(),
    reg: Some(register),
    regv: Some(register_vector),
    regattr: Some(register_described),
};

/// The arguments that all three forms have.
struct Request<'a> {
    parts: &'a [iovec],
    access: u64,
    offset: u64,
    key: u64,
    flags: u64,
    context: *mut c_void,
}

/// # Safety
/// The pointers keep the [contract](super).
unsafe fn open(domain: *mut fid, request: Request, place: *mut *mut fid_mr) -> Result {
    let (start, length) = match request.parts {
        _ if request.offset != 0 => return Err(invalid("a region's offset is reserved, and has to be zero")),
        _ if request.flags & !FI_RMA_EVENT != 0 => {
            return Err(refusal(FI_EBADFLAGS, "a region takes no flag but FI_RMA_EVENT"));
        }
        [] => (ptr::null_mut(), 0),
        [part] => (part.iov_base, part.iov_len),
        _ => return Err(invalid("a region is in one piece")),
    };
    // SAFETY: the caller's promise; dropping the registration closes the region.
    unsafe {
        let (domain, rights) = (domain::held(domain.cast()), rights_in(request.access));
        let start = domain.regions.register(Exposed::new(start, length)?, rights, RemoteKey(request.key))?;
        let registration = Registration { domain: Arc::clone(&domain), start, is_remote: rights.is_some() };
        let public = |fid| fid_mr { fid, mem_desc: ptr::null_mut(), key: start.key.0 };
        object::publish(registration, (FI_CLASS_MR, request.context), place, public)?;
        let subject =
            Subject { object: (*place).expose_provenance(), context: request.context.expose_provenance(), data: 0 };
        domain.registrations.get().inspect(|events| events.announce(FI_MR_COMPLETE, subject));
    }
    Ok(())
}

entries! {
    fn register(domain: *mut fid, start: *const c_void, length: usize, access: u64, offset: u64, key: u64, flags: u64,
                place: *mut *mut fid_mr, context: *mut c_void) -> c_int {
        let parts = &[iovec { iov_base: start.cast_mut(), iov_len: length }];
        open(domain, Request { parts, access, offset, key, flags, context }, place)
    }

    fn register_vector(domain: *mut fid, parts: *const iovec, count: usize, access: u64, offset: u64, key: u64, flags: u64,
                       place: *mut *mut fid_mr, context: *mut c_void) -> c_int {
        open(domain, Request { parts: memory::slice(parts, count)?, access, offset, key, flags, context }, place)
    }

    fn register_described(domain: *mut fid, attributes: *const fi_mr_attr, flags: u64, place: *mut *mut fid_mr) -> c_int {
        // Its `iface` counts only with `FI_HMEM`, which is not offered.
        let &fi_mr_attr { mr_iov, iov_count, access, offset, requested_key: key, context, .. } = memory::given(attributes)?;
        open(domain, Request { parts: memory::slice(mr_iov, iov_count)?, access, offset, key, flags, context }, place)
    }

    fn bind(region: *mut fid, other: *mut fid, flags: u64) -> c_int {
        // Every endpoint of the domain has the region already.
        if object::other::<Port>(other).is_some() {
            return Ok(());
        }
        let (region, counter) = (object::own::<Registration>(region.cast()), object::expect::<Counter>(other)?);
        if flags != FI_REMOTE_WRITE || !region.is_remote || !Arc::ptr_eq(&region.domain, &counter.domain) {
            return Err(invalid("a counter counts FI_REMOTE_WRITE, on a region of its own domain that peers can access"));
        }
        region.domain.regions.count_writes(region.start.key, counter);
        Ok(())
    }

    fn control(region: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
        match command {
            FI_GET_RAW_MR => {
                let (start, raw) = (object::own::<Registration>(region.cast()).start, memory::given(argument.cast::<fi_mr_raw_attr>())?);
                memory::put_whole(raw.raw_key.cast(), raw.key_size, &start.key.0.to_le_bytes())?;
                memory::put(raw.base_addr, start.offset)
            }
            // It is open from the start, and pins no page.
            FI_ENABLE | FI_REFRESH => Ok(()),
            _ => Err(NOT_IMPLEMENTED),
        }
    }
}
