//! `fid_fabric`.

use super::object::{self, shared_object, table};
use super::{domain, event_queue, memory, unsupported};
use crate::completion_queue::CompletionQueue;
use crate::counter::Counter;
use crate::domain::Fabric;
use crate::event_queue::EventQueue;
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

shared_object!(Fabric, fid_fabric);

static FUNCTIONS: fi_ops_fabric = fi_ops_fabric {
    size: size_of::<fi_ops_fabric>(),
    domain: Some(domain::open),
    passive_ep: Some(unsupported::of4),
    eq_open: Some(event_queue::open),
    wait_open: Some(unsupported::of3),
    trywait: Some(try_wait),
    domain2: None,
};

entries! {
    fn open(attributes: *mut fi_fabric_attr, place: *mut *mut fid_fabric, context: *mut c_void) -> c_int {
        let version = memory::given(attributes)?.api_version;
        let public = |fid| fid_fabric { fid, ops: table(&FUNCTIONS), api_version: version };
        object::publish(Arc::new(Fabric { version }), (FI_CLASS_FABRIC, context), place, public)
    }

    fn try_wait(_: *mut fid_fabric, objects: *mut *mut fid, count: c_int) -> c_int {
        memory::slice(objects, count.max(0) as usize)?.iter().try_for_each(|&any| {
            match (object::other::<Arc<CompletionQueue>>(any), object::other::<Arc<Counter>>(any)) {
                (Some(queue), _) => queue.try_wait(),
                (_, Some(counter)) => counter.try_wait(),
                _ => object::expect::<EventQueue>(any)?.try_wait(),
            }
        })
    }
}
