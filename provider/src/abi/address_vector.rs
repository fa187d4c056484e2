//! `fid_av`.

use super::object::{self, shared_object, table};
use super::{domain, memory, unsupported};
use crate::address_vector::AddressVector;
use crate::engines::bind_once;
use crate::errno::{Errno, NOT_IMPLEMENTED, Result, invalid, refusal};
use crate::event_queue::{EventQueue, Subject};
use crate::offer::Wanted;
use flitwire::Address;
use flitwire_fabric_sys::*;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

shared_object!(AddressVector, fid_av, bind: bind);

static FUNCTIONS: fi_ops_av = fi_ops_av {
    size: size_of::<fi_ops_av>(),
    insert: Some(insert),
    insertsvc: Some(insert_text),
    insertsym: Some(unsupported::of8),
    remove: Some(remove),
    lookup: Some(look_up),
    straddr: Some(describe),
    av_set: None,
};

/// Gives how many were inserted. `names` may be null.
///
/// # Safety
/// The pointers keep the [contract](super).
unsafe fn insert_each(
    public: *mut fid_av,
    addresses: impl Iterator<Item = Result<Address>>,
    names: *mut fi_addr_t,
    flags: u64,
    context: *mut c_void,
) -> Result<usize> {
    // SAFETY: the caller's promise. With `FI_SYNC_ERR` the context is an `int` for each address.
    unsafe {
        let vector = object::own::<Arc<AddressVector>>(public);
        if flags & !(FI_MORE | FI_SYNC_ERR) != 0 {
            return Err(refusal(FI_EBADFLAGS, "an insertion takes no flags but FI_MORE and FI_SYNC_ERR"));
        }
        let events = vector.is_asynchronous.then(|| vector.events.get().ok_or(Errno(FI_ENOEQ))).transpose()?;
        let subject = |data| Subject { object: public.expose_provenance(), context: context.expose_provenance(), data };
        let mut count = 0;
        for (index, address) in addresses.enumerate() {
            let outcome = address.and_then(|address| vector.insert(address));
            count += usize::from(outcome.is_ok());
            if !names.is_null() {
                names.add(index).write(outcome.unwrap_or(FI_ADDR_NOTAVAIL));
            }
            if flags & FI_SYNC_ERR != 0 && !context.is_null() {
                context.cast::<c_int>().add(index).write(outcome.err().map_or(0, |Errno(number)| number));
            }
            events.zip(outcome.err()).inspect(|&(events, errno)| events.announce_failure(subject(index), errno));
        }
        Ok(events.inspect(|events| events.announce(FI_AV_COMPLETE, subject(count))).map_or(count, |_| 0))
    }
}

entries! {
    fn open(domain: *mut fid_domain, attributes: *mut fi_av_attr, place: *mut *mut fid_av, context: *mut c_void) -> c_int {
        if !memory::given(attributes)?.name.is_null() {
            // A name would share it with other processes.
            return Err(NOT_IMPLEMENTED);
        }
        let vector = AddressVector::open(domain::held(domain), &*attributes)?;
        if (*attributes).type_ == FI_AV_UNSPEC {
            (*attributes).type_ = FI_AV_TABLE;
        }
        object::publish(Arc::new(vector), (FI_CLASS_AV, context), place, |fid| fid_av { fid, ops: table(&FUNCTIONS) })
    }

    fn bind(vector: *mut fid, events: *mut fid, _: u64) -> c_int {
        let events = object::expect::<EventQueue>(events)?;
        bind_once([&object::own::<Arc<AddressVector>>(vector.cast()).events], events, "an event queue")
    }

    fn insert(vector: *mut fid_av, addresses: *const c_void, count: usize, names: *mut fi_addr_t, flags: u64, context: *mut c_void) -> c_int {
        let addresses = memory::slice(addresses.cast::<[u8; Address::SIZE]>(), count)?;
        insert_each(vector, addresses.iter().map(|bytes| memory::address(bytes)), names, flags, context)
    }

    fn insert_text(vector: *mut fid_av, node: *const c_char, service: *const c_char, name: *mut fi_addr_t, flags: u64, context: *mut c_void) -> c_int {
        let (node, service) = (memory::text(node), memory::text(service));
        let address = Wanted::towards(node.as_deref(), service.as_deref()).destination().transpose();
        insert_each(vector, [address.ok_or_else(|| invalid("the node and the service are null"))?].into_iter(), name, flags, context)
    }

    fn remove(vector: *mut fid_av, names: *mut fi_addr_t, count: usize, _: u64) -> c_int {
        let vector = object::own::<Arc<AddressVector>>(vector);
        memory::slice(names, count)?.iter().map(|&name| vector.remove(name)).fold(Ok(()), Result::and)
    }

    fn look_up(vector: *mut fid_av, name: fi_addr_t, place: *mut c_void, length: *mut usize) -> c_int {
        memory::put_bytes(place, length, &object::own::<Arc<AddressVector>>(vector).address(name)?.to_bytes()).map(drop)
    }
}

unsafe extern "C" fn describe(
    _: *mut fid_av,
    address: *const c_void,
    place: *mut c_char,
    length: *mut usize,
) -> *const c_char {
    // SAFETY: the contract.
    let outcome = super::guarded(|| unsafe {
        let address = memory::address(memory::slice(address.cast::<u8>(), Address::SIZE)?);
        let text = address.map_or_else(|_| "not a Flitwire address".into(), |address| address.to_string());
        memory::put_text(place, *memory::given(length)?, text.as_bytes());
        memory::put(length, text.len() + 1)
    });
    if outcome == 0 { place } else { ptr::null() }
}
