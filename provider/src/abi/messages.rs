//! `fi_ops_msg` and `fi_ops_tagged`. The plain forms have the engine's express path inlined, and the others share a copy.

use super::endpoint::{Bytes, Descriptors, Endpoint, Pointer, injected, port, token};
use super::memory::{self, buffer, vector};
use crate::context::{Incoming, Mark, Outgoing};
use crate::endpoint::Port;
use crate::errno::{Result, refusal};
use flitwire::{Buffer, Label, Queue, Tag};
use flitwire_fabric_sys::*;

pub(super) static UNTAGGED: fi_ops_msg = fi_ops_msg {
    size: size_of::<fi_ops_msg>(),
    recv: Some(recv),
    recvv: Some(recvv),
    recvmsg: Some(recvmsg),
    send: Some(send),
    sendv: Some(sendv),
    sendmsg: Some(sendmsg),
    inject: Some(inject),
    senddata: Some(senddata),
    injectdata: Some(injectdata),
};

pub(super) static TAGGED: fi_ops_tagged = fi_ops_tagged {
    size: size_of::<fi_ops_tagged>(),
    recv: Some(trecv),
    recvv: Some(trecvv),
    recvmsg: Some(trecvmsg),
    send: Some(tsend),
    sendv: Some(tsendv),
    sendmsg: Some(tsendmsg),
    inject: Some(tinject),
    senddata: Some(tsenddata),
    injectdata: Some(tinjectdata),
};

impl Port {
    #[inline(always)]
    fn incoming(&self, from: fi_addr_t, label: Label, ignored: u64, context: Pointer) -> Incoming {
        Incoming { from, label, ignored, flags: self.flags(Queue::Receive), token: token(context) }
    }

    #[inline(always)]
    fn receive(&self, incoming: Incoming, buffer: impl FnOnce(Mark) -> Result<Buffer>) -> Result {
        self.context.start(
            #[inline(always)]
            |state| state.receive(incoming, buffer),
        )
    }

    #[inline(always)]
    fn send(&self, outgoing: Outgoing, label: Label, buffer: Buffer) -> Result {
        self.context.start(
            #[inline(always)]
            |state| state.send(outgoing, label, buffer),
        )
    }

    #[inline(never)]
    fn send_vector(&self, outgoing: Outgoing, label: Label, buffer: Buffer) -> Result {
        self.send(outgoing, label, buffer)
    }

    /// # Safety
    /// The pointer keeps the [contract](super).
    #[inline(always)]
    unsafe fn inject(&self, outgoing: Outgoing, label: Label, start: Bytes, length: usize) -> Result {
        // SAFETY: the caller's promise.
        let message = unsafe { memory::slice(start.cast(), length) }?;
        self.context.start(
            #[inline(always)]
            |state| state.inject(outgoing, label, message),
        )
    }
}

entries! {
    fn recv(ep: Endpoint, start: Pointer, length: usize, _: Pointer, from: fi_addr_t, context: Pointer) -> isize {
        port(ep).receive(port(ep).incoming(from, Label::Untagged, 0, context), |mark| buffer(start, length, mark))
    }

    fn trecv(ep: Endpoint, start: Pointer, length: usize, _: Pointer, from: fi_addr_t, tag: u64, ignored: u64, context: Pointer) -> isize {
        port(ep).receive(port(ep).incoming(from, Tag(tag).into(), ignored, context), |mark| buffer(start, length, mark))
    }

    fn recvv(ep: Endpoint, parts: *const iovec, _: Descriptors, count: usize, from: fi_addr_t, context: Pointer) -> isize {
        port(ep).receive(port(ep).incoming(from, Label::Untagged, 0, context), |mark| vector(parts, count, mark))
    }

    fn trecvv(ep: Endpoint, parts: *const iovec, _: Descriptors, count: usize, from: fi_addr_t, tag: u64, ignored: u64, context: Pointer) -> isize {
        port(ep).receive(port(ep).incoming(from, Tag(tag).into(), ignored, context), |mark| vector(parts, count, mark))
    }

    fn recvmsg(ep: Endpoint, message: *const fi_msg, flags: u64) -> isize {
        if flags & (FI_PEEK | FI_CLAIM | FI_DISCARD) != 0 {
            return Err(refusal(FI_EBADFLAGS, "only a tagged message can be peeked at, claimed or discarded"));
        }
        let &fi_msg { msg_iov, iov_count, addr, context, .. } = memory::given(message)?;
        let incoming = Incoming { from: addr, label: Label::Untagged, ignored: 0, flags, token: token(context) };
        port(ep).receive(incoming, |mark| vector(msg_iov, iov_count, mark))
    }

    fn trecvmsg(ep: Endpoint, message: *const fi_msg_tagged, flags: u64) -> isize {
        let &fi_msg_tagged { msg_iov, iov_count, addr, tag, ignore, context, .. } = memory::given(message)?;
        let (port, buffer) = (port(ep), |mark| vector(msg_iov, iov_count, mark));
        let incoming = Incoming { from: addr, label: Tag(tag).into(), ignored: ignore, flags, token: token(context) };
        match flags & (FI_PEEK | FI_CLAIM | FI_DISCARD) {
            0 => port.receive(incoming, buffer),
            FI_CLAIM => port.context.start(|state| state.receive_claimed(incoming, buffer)),
            _ => port.context.start(|state| state.probe(incoming)).map(|probe| port.report(probe)),
        }
    }

    fn send(ep: Endpoint, start: Bytes, length: usize, _: Pointer, to: fi_addr_t, context: Pointer) -> isize {
        port(ep).send(port(ep).outgoing(to, None, context), Label::Untagged, buffer(start, length, Mark::Plain)?)
    }

    fn tsend(ep: Endpoint, start: Bytes, length: usize, _: Pointer, to: fi_addr_t, tag: u64, context: Pointer) -> isize {
        port(ep).send(port(ep).outgoing(to, None, context), Tag(tag).into(), buffer(start, length, Mark::Plain)?)
    }

    fn senddata(ep: Endpoint, start: Bytes, length: usize, _: Pointer, data: u64, to: fi_addr_t, context: Pointer) -> isize {
        port(ep).send(port(ep).outgoing(to, Some(data), context), Label::Untagged, buffer(start, length, Mark::Plain)?)
    }

    fn tsenddata(ep: Endpoint, start: Bytes, length: usize, _: Pointer, data: u64, to: fi_addr_t, tag: u64, context: Pointer) -> isize {
        port(ep).send(port(ep).outgoing(to, Some(data), context), Tag(tag).into(), buffer(start, length, Mark::Plain)?)
    }

    fn sendv(ep: Endpoint, parts: *const iovec, _: Descriptors, count: usize, to: fi_addr_t, context: Pointer) -> isize {
        port(ep).send_vector(port(ep).outgoing(to, None, context), Label::Untagged, vector(parts, count, Mark::Plain)?)
    }

    fn tsendv(ep: Endpoint, parts: *const iovec, _: Descriptors, count: usize, to: fi_addr_t, tag: u64, context: Pointer) -> isize {
        port(ep).send_vector(port(ep).outgoing(to, None, context), Tag(tag).into(), vector(parts, count, Mark::Plain)?)
    }

    fn sendmsg(ep: Endpoint, message: *const fi_msg, flags: u64) -> isize {
        let &fi_msg { msg_iov, iov_count, addr, context, data, .. } = memory::given(message)?;
        let outgoing = Outgoing::described(addr, data, flags, token(context));
        port(ep).send_vector(outgoing, Label::Untagged, vector(msg_iov, iov_count, Mark::Plain)?)
    }

    fn tsendmsg(ep: Endpoint, message: *const fi_msg_tagged, flags: u64) -> isize {
        let &fi_msg_tagged { msg_iov, iov_count, addr, tag, context, data, .. } = memory::given(message)?;
        let outgoing = Outgoing::described(addr, data, flags, token(context));
        port(ep).send_vector(outgoing, Tag(tag).into(), vector(msg_iov, iov_count, Mark::Plain)?)
    }

    fn inject(ep: Endpoint, start: Bytes, length: usize, to: fi_addr_t) -> isize {
        port(ep).inject(injected(to, None), Label::Untagged, start, length)
    }

    fn tinject(ep: Endpoint, start: Bytes, length: usize, to: fi_addr_t, tag: u64) -> isize {
        port(ep).inject(injected(to, None), Tag(tag).into(), start, length)
    }

    fn injectdata(ep: Endpoint, start: Bytes, length: usize, data: u64, to: fi_addr_t) -> isize {
        port(ep).inject(injected(to, Some(data)), Label::Untagged, start, length)
    }

    fn tinjectdata(ep: Endpoint, start: Bytes, length: usize, data: u64, to: fi_addr_t, tag: u64) -> isize {
        port(ep).inject(injected(to, Some(data)), Tag(tag).into(), start, length)
    }
}
