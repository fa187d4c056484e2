//! Any libfabric provider, Flitwire's among them.
#![allow(unsafe_code)]

use super::libfabric_objects::{Objects, call, succeed};
use super::{IGNORED, Message, Region, Setting, Via};
use crate::cell::{Cell, Operation};
use crate::slots::{PAGE, Slots, page_offsets, stamp};
use flitwire_fabric_sys::*;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

const BURST: usize = 16;
/// No provider here needs a memory descriptor, or room in a context.
const NONE: *mut c_void = null_mut();

pub struct Libfabric {
    objects: Objects,
    cell: Cell,
    peers: Vec<fi_addr_t>,
    inject_limit: usize,
    /// Completions still to come. Those of a multi-receive may be read before they are expected.
    due: isize,
    writes_started: u64,
    /// The region, the operands of an atomic, or the buffer of a multi-receive.
    bytes: Vec<u8>,
    pages: Vec<(usize, usize)>,
}

fn parts(slots: &mut Slots, slot: usize) -> [iovec; 2] {
    [&mut slots.headers[slot], &mut slots.bodies[slot]]
        .map(|part| iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() })
}

impl Libfabric {
    #[inline(always)]
    fn take_completions(&mut self, read: impl FnOnce(*mut fid_cq, *mut c_void) -> isize) {
        let mut entries = MaybeUninit::<[fi_cq_tagged_entry; BURST]>::uninit();
        let count = read(self.objects.queue, entries.as_mut_ptr().cast());
        if count == -libc::EAGAIN as isize {
            return;
        }
        assert!(count >= 0, "an operation failed");
        self.due -= count;
        if self.cell.operation == Operation::MultiReceive {
            // SAFETY: the read has filled that many.
            let entries: &[fi_cq_tagged_entry] =
                unsafe { std::slice::from_raw_parts(entries.as_ptr().cast(), count as _) };
            // The release of the buffer may have an entry of its own.
            self.due +=
                entries.iter().filter(|entry| entry.flags & FI_MULTI_RECV != 0 && entry.len == 0).count() as isize;
        }
    }

    #[inline(always)]
    fn poll(&mut self) {
        // SAFETY: there is room for that many entries.
        self.take_completions(|queue, entries| unsafe { call!(queue => ops: read, entries, BURST) });
    }

    /// Polls until `post` has not been put off.
    #[inline(always)]
    fn persist(&mut self, mut post: impl FnMut(*mut fid_ep) -> isize) {
        loop {
            match post(self.objects.endpoint) {
                status if status == -libc::EAGAIN as isize => self.poll(),
                status => return succeed(status as _),
            }
        }
    }

    fn write(&mut self, source: &[u8], (key, address): Region) {
        let (peer, (bytes, length)) = (self.peers[0], (source.as_ptr().cast(), source.len()));
        let is_counted = self.cell.operation == Operation::Counted;
        if is_counted {
            self.writes_started += 1
        } else {
            self.due += 1
        }
        let is_injected = is_counted && length <= self.inject_limit;
        // SAFETY: the source is a slot's, which is left alone until `finish`.
        self.persist(|endpoint| unsafe {
            match is_injected {
                true => call!(endpoint => rma: inject, bytes, length, peer, address, key),
                false => call!(endpoint => rma: write, bytes, length, NONE, peer, address, key, NONE),
            }
        });
    }
}

impl Via for Libfabric {
    fn open(setting: Setting) -> Self {
        let (objects, cell) = (Objects::open(setting), setting.cell);
        // SAFETY: the information is never freed.
        let inject_limit = unsafe { (*(*objects.info).tx_attr).inject_size };
        let needs_bytes = matches!(cell.operation, Operation::Atomic | Operation::MultiReceive);
        let mut bytes = vec![1; if needs_bytes { cell.window() * cell.size } else { 0 }];
        bytes.chunks_mut(cell.size.max(1)).for_each(|operands| stamp(operands, 1));
        let pages = if cell.operation == Operation::Pages { page_offsets(cell.size) } else { Vec::new() };
        Self { objects, cell, peers: Vec::new(), inject_limit, due: 0, writes_started: 0, bytes, pages }
    }

    fn address(&self) -> Vec<u8> {
        let (mut address, mut length) = (vec![0; 256], 256);
        // SAFETY: there is room for that length.
        succeed(unsafe { call!(self.objects.endpoint => cm: getname, address.as_mut_ptr().cast(), &mut length) });
        address
    }

    fn insert(&mut self, address: &[u8]) {
        let mut peer = 0;
        // SAFETY: it is one address of this provider's.
        let inserted =
            unsafe { call!(self.objects.addresses => ops: insert, address.as_ptr().cast(), 1, &mut peer, 0, NONE) };
        assert_eq!(inserted, 1);
        self.peers.push(peer);
    }

    #[inline(always)]
    fn inject(&mut self, slots: &mut Slots, message: Message) {
        let (peer, body) = (self.peers[message.peer], &slots.bodies[message.slot]);
        if message.operation == Operation::Vector || body.len() > self.inject_limit {
            return self.send(slots, message);
        }
        // SAFETY: it reads the slot, and has done so when it returns.
        self.persist(|endpoint| unsafe {
            match message.operation {
                Operation::Send => call!(endpoint => msg: inject, body.as_ptr().cast(), body.len(), peer),
                _ => call!(endpoint => tagged: inject, body.as_ptr().cast(), body.len(), peer, message.tag),
            }
        });
    }

    #[inline(always)]
    fn send(&mut self, slots: &mut Slots, Message { operation, peer, tag, slot }: Message) {
        let (peer, bytes, length) = (self.peers[peer], slots.bodies[slot].as_ptr().cast(), slots.bodies[slot].len());
        self.due += 1;
        // SAFETY: the slot is left alone until `finish`.
        self.persist(|endpoint| unsafe {
            match operation {
                Operation::Send | Operation::MultiReceive => {
                    call!(endpoint => msg: send, bytes, length, NONE, peer, NONE)
                }
                Operation::Vector => {
                    call!(endpoint => tagged: sendv, parts(slots, slot).as_ptr(), null_mut(), 2, peer, tag, NONE)
                }
                _ => call!(endpoint => tagged: send, bytes, length, NONE, peer, tag, NONE),
            }
        });
    }

    #[inline(always)]
    fn receive(&mut self, slots: &mut Slots, Message { operation, tag, slot, .. }: Message) {
        let (bytes, length) = (slots.bodies[slot].as_mut_ptr().cast(), slots.bodies[slot].len());
        let many = iovec { iov_base: self.bytes.as_mut_ptr().cast(), iov_len: self.bytes.len() };
        let (any, ignored) = (FI_ADDR_UNSPEC, if operation == Operation::Wildcard { u64::MAX } else { IGNORED });
        self.due += 1;
        // SAFETY: the slot and the multi-receive's buffer are left alone until `finish`.
        self.persist(|endpoint| unsafe {
            match operation {
                Operation::Send => call!(endpoint => msg: recv, bytes, length, NONE, any, NONE),
                Operation::MultiReceive if slot > slots.incoming(0) => 0,
                Operation::MultiReceive => {
                    let whole = fi_msg { msg_iov: &many, desc: null_mut(), iov_count: 1, addr: any, context: NONE, data: 0 };
                    call!(endpoint => msg: recvmsg, &whole, FI_MULTI_RECV)
                }
                Operation::Vector => {
                    call!(endpoint => tagged: recvv, parts(slots, slot).as_ptr(), null_mut(), 2, any, tag, ignored, NONE)
                }
                _ => call!(endpoint => tagged: recv, bytes, length, NONE, any, tag, ignored, NONE),
            }
        });
    }

    #[inline(always)]
    async fn finish(&mut self, slots: &mut Slots) {
        // SAFETY: there is a counter if writes have been counted.
        while self.writes_started > 0 && unsafe { call!(self.objects.counter => ops: read) } < self.writes_started {}
        while self.due > 0 {
            self.poll();
        }
        if self.cell.operation == Operation::MultiReceive {
            for (index, message) in self.bytes.chunks(self.cell.size).enumerate() {
                slots.copy_ends(slots.incoming(index), message);
            }
        }
    }

    async fn sleep_until_finished(&mut self, _: &mut Slots) {
        while self.due > 0 {
            // SAFETY: there is room for that many entries.
            self.take_completions(|queue, entries| unsafe { call!(queue => ops: sread, entries, BURST, null(), -1) });
        }
    }

    async fn progress(&mut self) {
        self.poll();
    }

    fn expose(&mut self, bytes: Vec<u8>) -> Region {
        self.bytes = bytes;
        let (start, rights, objects) = (self.bytes.as_mut_ptr(), FI_REMOTE_READ | FI_REMOTE_WRITE, &mut self.objects);
        // SAFETY: the bytes outlast the objects, and are read only while no peer is using them.
        unsafe {
            let length = self.bytes.len();
            succeed(call!(objects.domain => mr: reg, start.cast(), length, rights, 0, 1, 0, &mut objects.region, NONE));
            let has_addresses = (*(*objects.info).domain_attr).mr_mode & FI_MR_VIRT_ADDR != 0;
            ((*objects.region).key, if has_addresses { start as u64 } else { 0 })
        }
    }

    fn exposed(&mut self) -> Vec<u8> {
        self.bytes.clone()
    }

    #[inline(always)]
    fn access(&mut self, slots: &mut Slots, slot: usize, (key, start): Region) {
        let (peer, body) = (self.peers[0], &mut slots.bodies[slot]);
        let (bytes, length, address) = (body.as_mut_ptr().cast(), body.len(), start + (slot * body.len()) as u64);
        match self.cell.operation {
            operation @ (Operation::Read | Operation::Atomic) => {
                let operands = self.bytes.as_ptr().cast();
                self.due += 1;
                // SAFETY: the slot is left alone until `finish`, and there are as many operands.
                self.persist(|endpoint| unsafe {
                    match operation {
                        Operation::Read => call!(endpoint => rma: read, bytes, length, NONE, peer, address, key, NONE),
                        _ => call!(endpoint => atomic: readwrite,
                            operands, length / 8, NONE, bytes, NONE, peer, address, key, FI_UINT64, FI_SUM, NONE),
                    }
                });
            }
            Operation::Pages => (0..self.pages.len()).for_each(|page| {
                let (from, to) = self.pages[page];
                self.write(&body[from..][..PAGE], (key, address + to as u64));
            }),
            _ => self.write(body, (key, address)),
        }
    }
}
