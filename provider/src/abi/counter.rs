//! `fid_cntr`.

use super::object::{self, shared_object, table};
use super::{domain, memory};
use crate::counter::Counter;
use flitwire::Count;
use flitwire_fabric_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

type Shared = Arc<Counter>;

shared_object!(Counter, fid_cntr, control: control);

static FUNCTIONS: fi_ops_cntr = fi_ops_cntr {
    size: size_of::<fi_ops_cntr>(),
    read: Some(read),
    readerr: Some(read_errors),
    add: Some(add),
    set: Some(set),
    wait: Some(wait),
    adderr: Some(add_errors),
    seterr: Some(set_errors),
};

entries! {
    fn open(domain: *mut fid_domain, attributes: *mut fi_cntr_attr, place: *mut *mut fid_cntr, context: *mut c_void) -> c_int {
        let counter = Counter::open(domain::held(domain), memory::given(attributes)?)?;
        object::publish(Arc::new(counter), (FI_CLASS_CNTR, context), place, |fid| fid_cntr { fid, ops: table(&FUNCTIONS) })
    }

    fn control(counter: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
        object::control_waiting(&**object::own::<Shared>(counter.cast()), command, argument)
    }

    fn read(counter: *mut fid_cntr) -> u64 {
        Ok(object::own::<Shared>(counter).read().successes as usize)
    }

    fn read_errors(counter: *mut fid_cntr) -> u64 {
        Ok(object::own::<Shared>(counter).read_errors() as usize)
    }

    fn add(counter: *mut fid_cntr, successes: u64) -> c_int {
        object::own::<Shared>(counter).change(|count| count + Count::successes(successes));
        Ok(())
    }

    fn add_errors(counter: *mut fid_cntr, errors: u64) -> c_int {
        object::own::<Shared>(counter).change(|count| count + Count { successes: 0, errors });
        Ok(())
    }

    fn set(counter: *mut fid_cntr, successes: u64) -> c_int {
        object::own::<Shared>(counter).change(|count| Count { successes, ..count });
        Ok(())
    }

    fn set_errors(counter: *mut fid_cntr, errors: u64) -> c_int {
        object::own::<Shared>(counter).change(|count| Count { errors, ..count });
        Ok(())
    }

    fn wait(counter: *mut fid_cntr, threshold: u64, timeout: c_int) -> c_int {
        object::own::<Shared>(counter).wait(threshold, memory::deadline(timeout))
    }
}
