//! Opening and closing an endpoint of the libfabric provider that `FI_PROVIDER` names, and all that it stands on.
#![allow(unsafe_code)]

use super::Setting;
use crate::cell::{Cell, Device, Operation, Pattern};
use flitwire_fabric_sys::*;
use libloading::Library;
use std::ffi::{CString, c_char, c_int};
use std::mem::{ManuallyDrop, zeroed};
use std::ptr::{null, null_mut};

/// Calls a method as libfabric's inline functions do: from a table of the object's, with the object first.
macro_rules! call {
    ($object:expr => $($table:ident).+ : $method:ident $(, $argument:expr)*) => {
        (*(*$object)$(.$table)+).$method.unwrap()($object.cast() $(, $argument)*)
    };
}
pub(super) use call;

#[track_caller]
pub(super) fn succeed(status: c_int) {
    assert!(status >= 0, "libfabric gave error {}", -status);
}

/// What the bindings lack, since a provider has no use for it.
const MR_ALLOCATED: c_int = 1 << 5;
type GetInfo = unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info) -> c_int;

pub(super) struct Objects {
    pub info: *mut fi_info,
    pub domain: *mut fid_domain,
    pub addresses: *mut fid_av,
    pub queue: *mut fid_cq,
    /// Null unless writes are counted.
    pub counter: *mut fid_cntr,
    pub endpoint: *mut fid_ep,
    /// Null until one is registered.
    pub region: *mut fid_mr,
    fabric: *mut fid_fabric,
}

thread_local! {
    /// The choice of provider, which a program makes once however many endpoints it opens. A line has one kind of work.
    static INFO: std::cell::OnceCell<*mut fi_info> = const { std::cell::OnceCell::new() };
}

fn capabilities(operation: Operation) -> u64 {
    FI_TAGGED
        | match operation {
            Operation::Send => FI_MSG,
            Operation::MultiReceive => FI_MSG | FI_MULTI_RECV,
            Operation::Atomic => FI_ATOMIC,
            operation if operation.is_access() => FI_RMA,
            _ => 0,
        }
}

/// # Safety
/// `library` is libfabric.
unsafe fn choose(library: &Library, Setting { cell, side, .. }: Setting) -> *mut fi_info {
    // SAFETY: the types are from its headers, and duplicating nothing gives hints with all their parts.
    unsafe {
        let hints = library.get::<fi_dupinfo_fn>(b"fi_dupinfo").unwrap().unwrap()(null());
        (*hints).caps = capabilities(cell.operation);
        (*(*hints).ep_attr).type_ = FI_EP_RDM;
        (*(*hints).tx_attr).msg_order = FI_ORDER_SAS;
        (*(*hints).rx_attr).msg_order = FI_ORDER_SAS;
        if matches!(cell.operation, Operation::Write | Operation::Pages | Operation::Counted) {
            (*(*hints).tx_attr).op_flags = FI_DELIVERY_COMPLETE;
        }
        (*(*hints).domain_attr).mr_mode = FI_MR_VIRT_ADDR | MR_ALLOCATED | FI_MR_PROV_KEY;
        (*(*hints).domain_attr).threading = FI_THREAD_DOMAIN;
        let host = CString::new(cell.device.host(side)).unwrap();
        let is_local = cell.device == Device::Shm && cell.pattern != Pattern::Wake;
        let (node, flags) = if is_local { (null(), 0) } else { (host.as_ptr(), FI_SOURCE) };
        let mut info = null_mut();
        succeed(library.get::<GetInfo>(b"fi_getinfo").unwrap()(version(1, 17), node, null(), flags, hints, &mut info));
        info
    }
}

impl Objects {
    pub fn open(setting: Setting) -> Self {
        let Cell { pattern, operation, size, .. } = setting.cell;
        // SAFETY: zeros are the defaults of libfabric's attributes, and each call is given objects that are open.
        unsafe {
            let library = ManuallyDrop::new(Library::new(setting.peers.join("lib/libfabric.so.1")).unwrap());
            let info = INFO.with(|info| *info.get_or_init(|| choose(&library, setting)));
            let mut all: Self = zeroed();
            all.info = info;
            type OpenFabric = unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut u8) -> c_int;
            succeed(library.get::<OpenFabric>(b"fi_fabric").unwrap()((*info).fabric_attr, &mut all.fabric, null_mut()));
            succeed(call!(all.fabric => ops: domain, info, &mut all.domain, null_mut()));
            let mut table = fi_av_attr { type_: FI_AV_TABLE, ..zeroed() };
            succeed(call!(all.domain => ops: av_open, &mut table, &mut all.addresses, null_mut()));
            let wait_obj = if pattern == Pattern::Wake { FI_WAIT_UNSPEC } else { FI_WAIT_NONE };
            let mut queue = fi_cq_attr { size: 4096, format: FI_CQ_FORMAT_TAGGED, wait_obj, ..zeroed() };
            succeed(call!(all.domain => ops: cq_open, &mut queue, &mut all.queue, null_mut()));
            succeed(call!(all.domain => ops: endpoint, info, &mut all.endpoint, null_mut()));
            succeed(call!(all.endpoint => fid.ops: bind, all.addresses.cast(), 0));
            let mut reports = FI_SEND | FI_RECV;
            if operation == Operation::Counted {
                succeed(call!(all.domain => ops: cntr_open, &mut zeroed(), &mut all.counter, null_mut()));
                succeed(call!(all.endpoint => fid.ops: bind, all.counter.cast(), FI_WRITE));
                reports |= FI_SELECTIVE_COMPLETION;
            }
            succeed(call!(all.endpoint => fid.ops: bind, all.queue.cast(), reports));
            if operation == Operation::MultiReceive {
                let least = (&raw const size).cast();
                succeed(call!(all.endpoint => ops: setopt, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, least, 8));
            }
            succeed(call!(all.endpoint => fid.ops: control, FI_ENABLE, null_mut()));
            all
        }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let Self { endpoint, region, counter, queue, addresses, domain, fabric, .. } = *self;
        let first = [endpoint.cast::<fid>(), region.cast(), counter.cast(), queue.cast(), addresses.cast()];
        for object in first.into_iter().chain([domain.cast(), fabric.cast()]).filter(|object| !object.is_null()) {
            // SAFETY: each starts with a `fid`, and is closed after all that stands on it.
            unsafe { call!(object => ops: close) };
        }
    }
}
