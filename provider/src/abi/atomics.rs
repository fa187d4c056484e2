//! `fi_ops_atomic`.

use super::endpoint::{Bytes, Descriptors, Endpoint, Pointer, injected, port, token};
use super::memory::{self, slice};
use super::remote_memory::target;
use crate::atomic_kinds::{AtomicKind, Family};
use crate::context::{Mark, Outgoing, Staged};
use crate::errno::{Result, invalid, refusal};
use flitwire::{Buffer, Update};
use flitwire_core::layout::Vector;
use flitwire_fabric_sys::*;
use std::ffi::c_int;
use std::ptr;

pub(super) static FUNCTIONS: fi_ops_atomic = fi_ops_atomic {
    size: size_of::<fi_ops_atomic>(),
    write: Some(update),
    writev: Some(updatev),
    writemsg: Some(updatemsg),
    inject: Some(inject),
    readwrite: Some(fetch),
    readwritev: Some(fetchv),
    readwritemsg: Some(fetchmsg),
    compwrite: Some(compare),
    compwritev: Some(comparev),
    compwritemsg: Some(comparemsg),
    writevalid: Some(can_update),
    readwritevalid: Some(can_fetch),
    compwritevalid: Some(can_compare),
};

const NOT_TAGGED: &str = "an atomic cannot target a tagged receive";

/// An atomic's vectors. One that its family lacks is empty.
#[derive(Default)]
struct Arrays<'a> {
    operands: &'a [fi_ioc],
    comparands: &'a [fi_ioc],
    results: &'a [fi_ioc],
}

fn one(start: Bytes, count: usize) -> [fi_ioc; 1] {
    [fi_ioc { addr: start.cast_mut(), count }]
}

fn elements(array: &[fi_ioc]) -> usize {
    array.iter().fold(0, |sum, part| sum.saturating_add(part.count))
}

impl Arrays<'_> {
    /// How many elements it is for, if the arrays agree. A read has no operands, and a result may have room to spare.
    fn count(&self, kind: AtomicKind) -> Result<usize> {
        let count = elements(if kind.update == Update::Read { self.results } else { self.operands });
        if count > kind.most_elements() {
            return Err(refusal(
                libc::EMSGSIZE,
                format_args!("an atomic on that type has at most {} elements", kind.most_elements()),
            ));
        }
        let agree = match kind.family {
            Family::Plain => true,
            Family::Fetch => elements(self.results) >= count,
            Family::Compare => elements(self.results) >= count && elements(self.comparands) == count,
        };
        if agree { Ok(count) } else { Err(invalid("an atomic needs a result and any comparand for each operand")) }
    }

    /// The engine's buffer holds the arguments, and gets the result in their place.
    ///
    /// # Safety
    /// This and all below: the pointers keep the [contract](super).
    unsafe fn buffer(&self, kind: AtomicKind) -> Result<Buffer> {
        let (size, is_read) = (kind.element.size(), kind.update == Update::Read);
        let length = self.count(kind)? * size;
        let in_bytes = |part: &fi_ioc| iovec { iov_base: part.addr, iov_len: part.count.saturating_mul(size) };
        // SAFETY: the caller's promise, and `count` has checked the lengths.
        unsafe {
            match (kind.family, self.operands, self.results) {
                (Family::Plain, ..) => memory::joined(self.operands.iter().map(in_bytes), Mark::Plain),
                (Family::Fetch, _, [result]) if is_read => {
                    // The engine sends it as the operands, and what it held before is not for the peer.
                    memory::span(result.addr.cast::<u8>(), length)?.cast::<u8>().write_bytes(0, length);
                    memory::buffer(result.addr, length, Mark::Fetch)
                }
                (Family::Fetch, [operands], [result]) => {
                    let span = |array: &fi_ioc| {
                        memory::span(array.addr.cast::<u8>(), length).map(|bytes| bytes.cast::<u8>().as_ptr())
                    };
                    ptr::copy(span(operands)?, span(result)?, length);
                    memory::buffer(result.addr, length, Mark::Fetch)
                }
                _ => {
                    let mut arguments = Vec::with_capacity(2 * length);
                    for part in self.operands.iter().filter(|_| !is_read).chain(self.comparands).map(in_bytes) {
                        arguments.extend_from_slice(slice(part.iov_base.cast(), part.iov_len)?);
                    }
                    arguments.resize(arguments.len().max(length), 0);
                    let results = Vector::new(memory::parts(self.results.iter().map(in_bytes), Mark::Fetch)?);
                    Ok(Buffer::from_layout(Staged { arguments, results }))
                }
            }
        }
    }
}

/// The arguments that end each call that takes no flags.
struct Tail(fi_addr_t, u64, u64, fi_datatype, fi_op, Pointer);

unsafe fn start(
    ep: Endpoint,
    family: Family,
    arrays: Arrays,
    Tail(to, offset, key, datatype, operation, context): Tail,
) -> Result {
    let kind = AtomicKind::new(family, datatype, operation)?;
    // SAFETY: the caller's promise.
    let (port, buffer) = unsafe { (port(ep), arrays.buffer(kind)?) };
    port.access(port.outgoing(to, None, context), target(kind.verb(), key, offset), buffer)
}

/// The message has the operands.
unsafe fn start_described(
    ep: Endpoint,
    family: Family,
    message: *const fi_msg_atomic,
    others: Arrays,
    flags: u64,
) -> Result {
    if flags & FI_TAGGED != 0 {
        return Err(refusal(FI_EBADFLAGS, NOT_TAGGED));
    }
    // SAFETY: the caller's promise.
    unsafe {
        let &fi_msg_atomic { msg_iov, iov_count, addr, rma_iov, rma_iov_count, datatype, op, context, data, .. } =
            memory::given(message)?;
        let kind = AtomicKind::new(family, datatype, op)?;
        let arrays = Arrays { operands: operands(msg_iov, iov_count, op)?, ..others };
        match slice(rma_iov, rma_iov_count)? {
            [remote] if remote.count >= arrays.count(kind)? => {
                let outgoing = Outgoing::described(addr, data, flags, token(context));
                port(ep).access(outgoing, target(kind.verb(), remote.key, remote.addr), arrays.buffer(kind)?)
            }
            _ => Err(invalid("an atomic is for one remote range, which has an element for each of its own")),
        }
    }
}

/// A read may give none, whatever their count.
unsafe fn operands<'a>(parts: *const fi_ioc, count: usize, operation: fi_op) -> Result<&'a [fi_ioc]> {
    // SAFETY: the caller's promise.
    if operation == FI_ATOMIC_READ { Ok(&[]) } else { unsafe { slice(parts, count) } }
}

entries! {
    fn update(ep: Endpoint, operands: Bytes, count: usize, _: Pointer,
              to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer) -> isize {
        let arrays = Arrays { operands: &one(operands, count), ..Arrays::default() };
        start(ep, Family::Plain, arrays, Tail(to, offset, key, datatype, op, context))
    }

    fn updatev(ep: Endpoint, parts: *const fi_ioc, _: Descriptors, count: usize,
               to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer) -> isize {
        let arrays = Arrays { operands: slice(parts, count)?, ..Arrays::default() };
        start(ep, Family::Plain, arrays, Tail(to, offset, key, datatype, op, context))
    }

    fn updatemsg(ep: Endpoint, message: *const fi_msg_atomic, flags: u64) -> isize {
        start_described(ep, Family::Plain, message, Arrays::default(), flags)
    }

    fn inject(ep: Endpoint, operands: Bytes, count: usize, to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op) -> isize {
        let kind = AtomicKind::new(Family::Plain, datatype, op)?;
        let bytes = slice(operands.cast(), count.saturating_mul(kind.element.size()))?;
        port(ep).inject_access(injected(to, None), target(kind.verb(), key, offset), bytes)
    }

    fn fetch(ep: Endpoint, operands: Bytes, count: usize, _: Pointer, results: Pointer, _: Pointer,
             to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer) -> isize {
        let arrays = Arrays { operands: &one(operands, count), comparands: &[], results: &one(results, count) };
        start(ep, Family::Fetch, arrays, Tail(to, offset, key, datatype, op, context))
    }

    fn fetchv(ep: Endpoint, parts: *const fi_ioc, _: Descriptors, count: usize, results: *mut fi_ioc, _: Descriptors, result_count: usize,
              to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer) -> isize {
        let arrays = Arrays { operands: operands(parts, count, op)?, comparands: &[], results: slice(results, result_count)? };
        start(ep, Family::Fetch, arrays, Tail(to, offset, key, datatype, op, context))
    }

    fn fetchmsg(ep: Endpoint, message: *const fi_msg_atomic, results: *mut fi_ioc, _: Descriptors, result_count: usize, flags: u64) -> isize {
        start_described(ep, Family::Fetch, message, Arrays { results: slice(results, result_count)?, ..Arrays::default() }, flags)
    }

    fn compare(ep: Endpoint, operands: Bytes, count: usize, _: Pointer, comparands: Bytes, _: Pointer, results: Pointer, _: Pointer,
               to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer) -> isize {
        let arrays = Arrays { operands: &one(operands, count), comparands: &one(comparands, count), results: &one(results, count) };
        start(ep, Family::Compare, arrays, Tail(to, offset, key, datatype, op, context))
    }

    fn comparev(ep: Endpoint, parts: *const fi_ioc, _: Descriptors, count: usize,
                comparands: *const fi_ioc, _: Descriptors, comparand_count: usize, results: *mut fi_ioc, _: Descriptors, result_count: usize,
                to: fi_addr_t, offset: u64, key: u64, datatype: fi_datatype, op: fi_op, context: Pointer) -> isize {
        let (comparands, results) = (slice(comparands, comparand_count)?, slice(results, result_count)?);
        let arrays = Arrays { operands: slice(parts, count)?, comparands, results };
        start(ep, Family::Compare, arrays, Tail(to, offset, key, datatype, op, context))
    }

    fn comparemsg(ep: Endpoint, message: *const fi_msg_atomic, comparands: *const fi_ioc, _: Descriptors, comparand_count: usize,
                  results: *mut fi_ioc, _: Descriptors, result_count: usize, flags: u64) -> isize {
        let (comparands, results) = (slice(comparands, comparand_count)?, slice(results, result_count)?);
        start_described(ep, Family::Compare, message, Arrays { operands: &[], comparands, results }, flags)
    }

    fn can_update(_: Endpoint, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
        memory::put(count, AtomicKind::new(Family::Plain, datatype, op)?.most_elements())
    }

    fn can_fetch(_: Endpoint, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
        memory::put(count, AtomicKind::new(Family::Fetch, datatype, op)?.most_elements())
    }

    fn can_compare(_: Endpoint, datatype: fi_datatype, op: fi_op, count: *mut usize) -> c_int {
        memory::put(count, AtomicKind::new(Family::Compare, datatype, op)?.most_elements())
    }

    fn query(_: *mut fid_domain, datatype: fi_datatype, op: fi_op, attributes: *mut fi_atomic_attr, flags: u64) -> c_int {
        let family = match flags {
            0 => Family::Plain,
            FI_FETCH_ATOMIC => Family::Fetch,
            FI_COMPARE_ATOMIC => Family::Compare,
            _ if flags & FI_TAGGED != 0 => return Err(refusal(libc::EOPNOTSUPP, NOT_TAGGED)),
            _ => return Err(refusal(FI_EBADFLAGS, "use FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC or neither")),
        };
        let kind = AtomicKind::new(family, datatype, op)?;
        memory::put(attributes, fi_atomic_attr { count: kind.most_elements(), size: kind.element.size() })
    }
}
