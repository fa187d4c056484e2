//! `fid_eq`.

use super::object::{self, shared_object, table};
use super::{completion_queue, memory};
use crate::domain::Fabric;
use crate::errno::{AGAIN, Errno, Result};
use crate::event_queue::{EventQueue, Subject};
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

type Shared = Arc<EventQueue>;

shared_object!(EventQueue, fid_eq, control: control);

static FUNCTIONS: fi_ops_eq = fi_ops_eq {
    size: size_of::<fi_ops_eq>(),
    read: Some(read),
    readerr: Some(read_error),
    write: Some(write),
    sread: Some(wait),
    strerror: Some(completion_queue::describe_error),
};

/// # Safety
/// The pointers keep the [contract](super).
unsafe fn read_into(queue: &EventQueue, kind: *mut u32, place: *mut c_void, room: usize, flags: u64) -> Result<usize> {
    queue.read(flags, |event, bytes| {
        // SAFETY: the caller's promise.
        unsafe {
            memory::put_whole(place, &mut { room }, bytes)?;
            memory::put(kind, event).map(|()| bytes.len())
        }
    })
}

entries! {
    fn open(fabric: *mut fid_fabric, attributes: *mut fi_eq_attr, place: *mut *mut fid_eq, context: *mut c_void) -> c_int {
        let queue = EventQueue::open(Arc::clone(object::own::<Arc<Fabric>>(fabric)), memory::given(attributes)?)?;
        object::publish(Arc::new(queue), (FI_CLASS_EQ, context), place, |fid| fid_eq { fid, ops: table(&FUNCTIONS) })
    }

    fn control(queue: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
        object::control_waiting(&**object::own::<Shared>(queue.cast()), command, argument)
    }

    fn read(queue: *mut fid_eq, kind: *mut u32, place: *mut c_void, room: usize, flags: u64) -> isize {
        read_into(object::own::<Shared>(queue), kind, place, room, flags)
    }

    fn wait(queue: *mut fid_eq, kind: *mut u32, place: *mut c_void, room: usize, timeout: c_int, flags: u64) -> isize {
        let (queue, deadline) = (object::own::<Shared>(queue), memory::deadline(timeout));
        while queue.wait(deadline)? {
            match read_into(queue, kind, place, room, flags) {
                // Another thread has taken it.
                Err(AGAIN) => {}
                outcome => return outcome,
            }
        }
        Err(AGAIN)
    }

    fn read_error(queue: *mut fid_eq, entry: *mut fi_eq_err_entry, flags: u64) -> isize {
        let queue = object::own::<Shared>(queue);
        memory::span(entry, 1)?;
        let (Subject { object, context, data }, Errno(number)) = queue.read_error(flags)?;
        ((*entry).fid, (*entry).context) = (ptr::with_exposed_provenance_mut(object), ptr::with_exposed_provenance_mut(context));
        ((*entry).data, (*entry).err, (*entry).prov_errno) = (data as u64, number, number);
        // There is no error data, and any room that the program has given for it stays its own.
        if queue.fabric.version < version(1, 5) || std::mem::take(&mut (*entry).err_data_size) == 0 {
            (*entry).err_data = ptr::null_mut();
        }
        Ok(size_of::<fi_eq_err_entry>())
    }

    fn write(queue: *mut fid_eq, kind: u32, bytes: *const c_void, length: usize, _: u64) -> isize {
        object::own::<Shared>(queue).write(kind, memory::slice(bytes.cast(), length)?)
    }
}
