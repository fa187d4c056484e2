//! `fid_cq`.

use super::host::{function, host};
use super::object::{self, shared_object, table};
use super::{domain, memory};
use crate::completion_queue::CompletionQueue;
use crate::context::{Fault, Report, Sink, Trouble};
use crate::errno::{AGAIN, Result, invalid};
use crate::reasons;
use flitwire::Address;
use flitwire_fabric_sys::*;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

type Shared = Arc<CompletionQueue>;

shared_object!(CompletionQueue, fid_cq, control: control);

static FUNCTIONS: fi_ops_cq = fi_ops_cq {
    size: size_of::<fi_ops_cq>(),
    read: Some(read),
    readfrom: Some(read_from),
    readerr: Some(read_error),
    sread: Some(wait),
    sreadfrom: Some(wait_from),
    signal: Some(signal),
    strerror: Some(describe_error),
};

const TAGGED_WORDS: usize = size_of::<fi_cq_tagged_entry>() / size_of::<u64>();

static TAGGED_FUNCTIONS: fi_ops_cq = fi_ops_cq { read: Some(read_tagged), ..FUNCTIONS };

/// The program's array of entries. Every format is the start of the tagged one.
struct Entries {
    next: *mut u64,
    words: usize,
    room: usize,
    /// Null, or its array of senders.
    sources: *mut fi_addr_t,
}

impl Sink for Entries {
    #[inline(always)]
    fn has_room(&self) -> bool {
        self.room > 0
    }

    #[inline(always)]
    fn wants_sources(&self) -> bool {
        !self.sources.is_null()
    }

    #[inline(always)]
    fn push(&mut self, report: &Report) {
        let Some(room) = self.room.checked_sub(1) else { return };
        let Report { token, flags, length, start, data, tag, source } = *report;
        // SAFETY: by the contract, both arrays have room for one more.
        unsafe {
            let words = [token.0, flags, length as u64, start as u64, data, tag];
            // A fixed length for each, which takes no call.
            match self.words {
                6 => self.next.cast::<[u64; 6]>().write(words),
                5 => self.next.cast::<[u64; 5]>().write([words[0], words[1], words[2], words[3], words[4]]),
                3 => self.next.cast::<[u64; 3]>().write([words[0], words[1], words[2]]),
                _ => self.next.write(words[0]),
            }
            (self.next, self.room) = (self.next.add(self.words), room);
            if !self.sources.is_null() {
                self.sources.write(source);
                self.sources = self.sources.add(1);
            }
        }
    }
}

/// # Safety
/// This and all below: the pointers keep the [contract](super).
#[inline(always)]
unsafe fn read_inline(
    queue: &CompletionQueue,
    words: usize,
    entries: *mut c_void,
    count: usize,
    sources: *mut fi_addr_t,
) -> Result<usize> {
    if entries.is_null() && count > 0 {
        return Err(invalid("the array of entries is null"));
    }
    let mut sink = Entries { next: entries.cast(), words, room: count, sources };
    let errno = queue.read(&mut sink);
    match count - sink.room {
        0 if count == 0 && errno == AGAIN => queue.peek().map(|()| 0),
        0 => Err(errno),
        read => Ok(read),
    }
}

/// The copy of that for all but a plain read of tagged entries, which is how MPI polls.
#[inline(never)]
unsafe fn read_into(
    queue: &CompletionQueue,
    entries: *mut c_void,
    count: usize,
    sources: *mut fi_addr_t,
) -> Result<usize> {
    // SAFETY: the caller's promise.
    unsafe { read_inline(queue, queue.words, entries, count, sources) }
}

unsafe fn wait_for(
    queue: &CompletionQueue,
    entries: *mut c_void,
    count: usize,
    sources: *mut fi_addr_t,
    timeout: c_int,
) -> Result<usize> {
    let deadline = memory::deadline(timeout);
    loop {
        let is_ready = queue.wait(deadline)?;
        // SAFETY: the caller's promise.
        match unsafe { read_into(queue, entries, count, sources) } {
            // Another thread has taken it.
            Err(AGAIN) if is_ready => {}
            outcome => return outcome,
        }
    }
}

/// Writes only the fields that a program of this release has.
unsafe fn write_error(entry: *mut fi_cq_err_entry, api: u32, trouble: &Trouble, kept: &mut [u8; Address::SIZE]) {
    let (Report { token, flags, length, start, data, tag, source }, number) = (trouble.report, trouble.fault.number());
    // Programs often leave `err_data` as they found it on the stack, so it is used only where they have asked for it.
    let kept: &mut [u8] = match &trouble.fault {
        Fault::Stranger(address) => {
            *kept = address.to_bytes();
            kept
        }
        _ => &mut [],
    };
    // SAFETY: the caller's promise, and the program has asked for `api`.
    unsafe {
        ((*entry).op_context, (*entry).buf) =
            (ptr::with_exposed_provenance_mut(token.0 as usize), ptr::with_exposed_provenance_mut(start));
        ((*entry).flags, (*entry).len, (*entry).data, (*entry).tag) = (flags, length, data, tag);
        ((*entry).olen, (*entry).err, (*entry).prov_errno) =
            (trouble.overflow(), number, reasons::number_for(trouble.fault.reason()));
        let room = if api >= version(1, 5) && !(*entry).err_data.is_null() { (*entry).err_data_size } else { 0 };
        if room == 0 {
            (*entry).err_data = if kept.is_empty() { ptr::null_mut() } else { kept.as_mut_ptr().cast() };
        } else {
            ptr::copy(kept.as_ptr(), (*entry).err_data.cast(), kept.len().min(room));
        }
        if api >= version(1, 5) {
            (*entry).err_data_size = if room == 0 { kept.len() } else { kept.len().min(room) };
        }
        if api >= version(1, 20) {
            (*entry.cast::<later::fi_cq_err_entry>()).src_addr = source;
        }
    }
}

/// `fi_cq_strerror` and `fi_eq_strerror`.
pub(super) unsafe extern "C" fn describe_error<Q>(
    _: *mut Q,
    number: c_int,
    _: *const c_void,
    place: *mut c_char,
    room: usize,
) -> *const c_char {
    let mut text = c"unknown".as_ptr();
    // SAFETY: the contract, and both kinds of text last for ever.
    super::guarded(|| unsafe {
        text = reasons::text_of(number).map_or_else(|| function(host().describe_error)(number), CStr::as_ptr);
        memory::put_text(place, room, CStr::from_ptr(text).to_bytes());
        Ok(())
    });
    if place.is_null() || room == 0 { text } else { place }
}

entries! {
    fn open(domain: *mut fid_domain, attributes: *mut fi_cq_attr, place: *mut *mut fid_cq, context: *mut c_void) -> c_int {
        let queue = CompletionQueue::open(domain::held(domain), memory::given(attributes)?)?;
        if (*attributes).format == FI_CQ_FORMAT_UNSPEC {
            (*attributes).format = FI_CQ_FORMAT_CONTEXT;
        }
        let ops = table(if queue.words == TAGGED_WORDS { &TAGGED_FUNCTIONS } else { &FUNCTIONS });
        object::publish(Arc::new(queue), (FI_CLASS_CQ, context), place, |fid| fid_cq { fid, ops })
    }

    fn control(queue: *mut fid, command: c_int, argument: *mut c_void) -> c_int {
        object::control_waiting(&**object::own::<Shared>(queue.cast()), command, argument)
    }

    fn read(queue: *mut fid_cq, entries: *mut c_void, count: usize) -> isize {
        read_into(object::own::<Shared>(queue), entries, count, ptr::null_mut())
    }

    fn read_tagged(queue: *mut fid_cq, entries: *mut c_void, count: usize) -> isize {
        read_inline(object::own::<Shared>(queue), TAGGED_WORDS, entries, count, ptr::null_mut())
    }

    fn read_from(queue: *mut fid_cq, entries: *mut c_void, count: usize, sources: *mut fi_addr_t) -> isize {
        read_into(object::own::<Shared>(queue), entries, count, sources)
    }

    fn wait(queue: *mut fid_cq, entries: *mut c_void, count: usize, _: *const c_void, timeout: c_int) -> isize {
        wait_for(object::own::<Shared>(queue), entries, count, ptr::null_mut(), timeout)
    }

    fn wait_from(queue: *mut fid_cq, entries: *mut c_void, count: usize, sources: *mut fi_addr_t, _: *const c_void, timeout: c_int) -> isize {
        wait_for(object::own::<Shared>(queue), entries, count, sources, timeout)
    }

    fn read_error(queue: *mut fid_cq, entry: *mut fi_cq_err_entry, _: u64) -> isize {
        let queue = object::own::<Shared>(queue);
        memory::span(entry, 1)?;
        queue.read_error(|trouble, kept| write_error(entry, queue.domain.fabric.version, trouble, kept)).map(|()| 1_usize)
    }

    fn signal(queue: *mut fid_cq) -> c_int {
        object::own::<Shared>(queue).signal();
        Ok(())
    }
}
