//! `fi_ops_rma`.

use super::endpoint::{Bytes, Descriptors, Endpoint, Pointer, injected, port, token};
use super::memory::{self, buffer, vector};
use crate::context::{Mark, Outgoing, Target};
use crate::endpoint::Port;
use crate::errno::{Result, invalid};
use flitwire::{Buffer, RemoteKey, Verb};
use flitwire_fabric_sys::*;

pub(super) static FUNCTIONS: fi_ops_rma = fi_ops_rma {
    size: size_of::<fi_ops_rma>(),
    read: Some(read),
    readv: Some(readv),
    readmsg: Some(readmsg),
    write: Some(write),
    writev: Some(writev),
    writemsg: Some(writemsg),
    inject: Some(inject),
    writedata: Some(writedata),
    injectdata: Some(injectdata),
};

pub(super) fn target(verb: Verb, key: u64, offset: u64) -> Target {
    Target { verb, place: RemoteKey(key).at(offset) }
}

impl Port {
    pub(super) fn access(&self, outgoing: Outgoing, target: Target, buffer: Buffer) -> Result {
        self.context.start(|state| state.access(outgoing, target, buffer))
    }

    pub(super) fn inject_access(&self, outgoing: Outgoing, target: Target, bytes: &[u8]) -> Result {
        self.context.start(|state| state.inject_access(outgoing, target, bytes))
    }
}

/// # Safety
/// The pointers keep the [contract](super).
unsafe fn access_described(ep: Endpoint, verb: Verb, message: *const fi_msg_rma, flags: u64) -> Result {
    // SAFETY: the caller's promise.
    unsafe {
        let &fi_msg_rma { msg_iov, iov_count, addr, rma_iov, rma_iov_count, context, data, .. } =
            memory::given(message)?;
        match (memory::slice(rma_iov, rma_iov_count)?, vector(msg_iov, iov_count, Mark::Plain)?) {
            ([remote], buffer) if remote.len >= buffer.size() => port(ep).access(
                Outgoing::described(addr, data, flags, token(context)),
                target(verb, remote.key, remote.addr),
                buffer,
            ),
            _ => Err(invalid("an access is for one remote range, which is no shorter than its own bytes")),
        }
    }
}

entries! {
    fn read(ep: Endpoint, start: Pointer, length: usize, _: Pointer, from: fi_addr_t, offset: u64, key: u64, context: Pointer) -> isize {
        port(ep).access(port(ep).outgoing(from, None, context), target(Verb::Read, key, offset), buffer(start, length, Mark::Plain)?)
    }

    fn write(ep: Endpoint, start: Bytes, length: usize, _: Pointer, to: fi_addr_t, offset: u64, key: u64, context: Pointer) -> isize {
        port(ep).access(port(ep).outgoing(to, None, context), target(Verb::Write, key, offset), buffer(start, length, Mark::Plain)?)
    }

    fn writedata(ep: Endpoint, start: Bytes, length: usize, _: Pointer, data: u64, to: fi_addr_t, offset: u64, key: u64, context: Pointer) -> isize {
        port(ep).access(port(ep).outgoing(to, Some(data), context), target(Verb::Write, key, offset), buffer(start, length, Mark::Plain)?)
    }

    fn readv(ep: Endpoint, parts: *const iovec, _: Descriptors, count: usize, from: fi_addr_t, offset: u64, key: u64, context: Pointer) -> isize {
        port(ep).access(port(ep).outgoing(from, None, context), target(Verb::Read, key, offset), vector(parts, count, Mark::Plain)?)
    }

    fn writev(ep: Endpoint, parts: *const iovec, _: Descriptors, count: usize, to: fi_addr_t, offset: u64, key: u64, context: Pointer) -> isize {
        port(ep).access(port(ep).outgoing(to, None, context), target(Verb::Write, key, offset), vector(parts, count, Mark::Plain)?)
    }

    fn readmsg(ep: Endpoint, message: *const fi_msg_rma, flags: u64) -> isize {
        access_described(ep, Verb::Read, message, flags)
    }

    fn writemsg(ep: Endpoint, message: *const fi_msg_rma, flags: u64) -> isize {
        access_described(ep, Verb::Write, message, flags)
    }

    fn inject(ep: Endpoint, start: Bytes, length: usize, to: fi_addr_t, offset: u64, key: u64) -> isize {
        port(ep).inject_access(injected(to, None), target(Verb::Write, key, offset), memory::slice(start.cast(), length)?)
    }

    fn injectdata(ep: Endpoint, start: Bytes, length: usize, data: u64, to: fi_addr_t, offset: u64, key: u64) -> isize {
        port(ep).inject_access(injected(to, Some(data)), target(Verb::Write, key, offset), memory::slice(start.cast(), length)?)
    }
}
