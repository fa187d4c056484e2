//! Posting requests, by chain or through the `ibv_wr_*` functions, and the rules that each must keep.

use crate::adapter::{Adapter, Event, adapter};
use crate::breach::breach;
use crate::completion::{JUNK, Receive};
use crate::device::MESSAGE_SIZE;
use crate::memory::{LOCAL_READ, length_of};
use crate::objects::Handle;
use crate::requester::{Destination, Operation, Work};
use flitwire_verbs_sys::*;
use std::ffi::{c_int, c_void};
use std::slice;

/// The requests since `wr_start`, each with its flags.
pub type Batch = Vec<(Work, ibv_send_flags)>;

impl Adapter {
    /// Also notes what a send's bytes are now.
    fn check(&mut self, work: &mut Work, flags: ibv_send_flags) {
        let pair = self.queue_pairs.get(work.queue_pair);
        require!(pair.state == IBV_QPS_RTS, "a queue pair sends only in the RTS state");
        require!(pair.signals_all || flags & IBV_SEND_SIGNALED != 0, "every send is signalled");
        require!(flags & !(IBV_SEND_SIGNALED | IBV_SEND_INLINE) == 0, "the only flags are signalled and inline");
        let Some(destination) = work.destination else { breach(format_args!("every request is given an address")) };
        let is_ours = self.addresses.get(destination.address).domain == pair.domain;
        require!(is_ours, "a queue pair and an address handle share a domain");
        require!(destination.queue <= 0xffff, "a queue pair's number has 16 bits");

        let (longest, most_pieces) = match work.operation {
            Operation::Send => (MESSAGE_SIZE, pair.limits.max_send_sge),
            Operation::Read | Operation::Write => (self.settings.rdma_size as usize, 1),
        };
        let (count, length) = (work.pieces.len(), length_of(&work.pieces));
        require!(count <= most_pieces as usize, "this request has at most {most_pieces} pieces, not {count}");
        require!(length <= longest, "this request has at most {longest} bytes, not {length}");
        if work.is_inline {
            let (room, length) = (pair.limits.max_inline_data, work.bytes.len());
            require!(work.operation == Operation::Send, "only a send has bytes inline");
            require!(length <= room as usize, "at most {room} bytes are inline, not {length}");
            return;
        }
        let right = if work.operation == Operation::Read { IBV_ACCESS_LOCAL_WRITE } else { LOCAL_READ };
        let is_registered = work.pieces.iter().all(|piece| self.regions.check(pair.domain, piece, right).is_ok());
        require!(is_registered, "a request's bytes lie in a region of its domain, with that key and the right");
        if work.operation == Operation::Send {
            work.bytes = self.regions.read(pair.domain, &work.pieces, LOCAL_READ).unwrap();
        }
    }

    fn room(&mut self, pair: Handle) -> usize {
        if self.settings.refuse_batches > 0 {
            self.settings.refuse_batches -= 1;
            return 0;
        }
        let pair = self.queue_pairs.get(pair);
        if pair.state == IBV_QPS_SQE { 0 } else { (pair.limits.max_send_wr - pair.sends_outstanding) as usize }
    }

    fn ring_doorbell(&mut self, batch: Batch) {
        self.counts.doorbells += u64::from(!batch.is_empty());
        for (mut work, flags) in batch {
            self.check(&mut work, flags);
            let (pair, counts) = (self.queue_pairs.get(work.queue_pair), &mut self.counts);
            pair.sends_outstanding += 1;
            pair.is_used = true;
            match work.operation {
                Operation::Read => counts.reads += 1,
                Operation::Write => counts.writes += 1,
                Operation::Send => {
                    counts.sends += 1;
                    counts.unreliable_sends += u64::from(!pair.is_reliable);
                    counts.inline_sends += u64::from(work.is_inline);
                    counts.sent_bytes += work.bytes.len() as u64;
                }
            }
            self.schedule(Event::Transmit(work));
        }
    }

    fn batch(&mut self, pair: impl Into<Handle>) -> &mut Batch {
        let batch = self.queue_pairs.get(pair).batch.as_mut();
        batch.unwrap_or_else(|| breach(format_args!("requests are built between wr_start and wr_complete")))
    }

    fn latest(&mut self, pair: *mut ibv_qp_ex) -> &mut Work {
        &mut self.batch(pair).last_mut().unwrap_or_else(|| breach(format_args!("a setter follows a builder"))).0
    }
}

/// # Safety
/// There are that many at `start`, which may be null if there are none.
unsafe fn list<T: Clone>(start: *const T, count: usize) -> Vec<T> {
    // SAFETY: The caller says so.
    if count == 0 { Vec::new() } else { unsafe { slice::from_raw_parts(start, count) }.to_vec() }
}

/// Those before the one that finds the queue full are posted.
pub unsafe extern "C" fn post_send(pair: *mut ibv_qp, mut next: *mut ibv_send_wr, bad: *mut *mut ibv_send_wr) -> c_int {
    let (mut adapter, mut batch) = (adapter(), Batch::new());
    require!(adapter.queue_pairs.get(pair).batch.is_none(), "a batch is completed or aborted");
    let room = adapter.room(pair.into());
    // SAFETY: The caller gives a chain of datagram requests with their lists, and a place for the bad one.
    unsafe {
        while let Some(request) = next.as_ref().filter(|_| batch.len() < room) {
            require!(request.opcode == IBV_WR_SEND, "a chain holds only sends");
            let (to, mut work) = (request.wr.ud, Work::new(pair.into(), request.wr_id, Operation::Send));
            work.destination = Some(Destination { address: to.ah.into(), queue: to.remote_qpn, qkey: to.remote_qkey });
            work.pieces = list(request.sg_list, request.num_sge as usize);
            work.is_inline = request.send_flags & IBV_SEND_INLINE != 0;
            if work.is_inline {
                work.bytes =
                    work.pieces.drain(..).flat_map(|piece| list(piece.addr as *const u8, piece.length as _)).collect();
            }
            batch.push((work, request.send_flags));
            next = request.next;
        }
        adapter.ring_doorbell(batch);
        if next.is_null() {
            return 0;
        }
        bad.write(next);
    }
    adapter.counts.refusals += 1;
    libc::ENOMEM
}

pub unsafe extern "C" fn post_receive(
    handle: *mut ibv_qp,
    mut next: *mut ibv_recv_wr,
    _: *mut *mut ibv_recv_wr,
) -> c_int {
    let adapter = &mut *adapter();
    let pair = adapter.queue_pairs.get(handle);
    require!(!matches!(pair.state, IBV_QPS_RESET | IBV_QPS_ERR), "the reset and error states take no receives");
    adapter.counts.receive_doorbells += 1;
    // SAFETY: The caller gives a chain of requests.
    while let Some(request) = unsafe { next.as_ref() } {
        let (depth, most) = (pair.limits.max_recv_wr, pair.limits.max_recv_sge);
        require!(pair.receives_outstanding < depth, "at most {depth} receives are outstanding");
        require!((1..=most as c_int).contains(&request.num_sge), "a receive has from 1 to {most} pieces");
        // SAFETY: Each comes with its list.
        let mut pieces = unsafe { list(request.sg_list, request.num_sge as usize) };
        for piece in &mut pieces {
            piece.length = piece.length.min(u16::MAX.into());
            let is_registered = adapter.regions.check(pair.domain, piece, IBV_ACCESS_LOCAL_WRITE).is_ok();
            require!(is_registered, "a receive's bytes lie in a region of its domain, with that key and the right");
            // SAFETY: They are the device's from now on, so whoever still reads them has to see that.
            unsafe { (piece.addr as *mut u8).write_bytes(JUNK, piece.length as usize) };
        }
        pair.receives_outstanding += 1;
        pair.is_used = true;
        pair.receives.push_back(Receive { id: request.wr_id, pieces });
        next = request.next;
    }
    if pair.is_stopped {
        adapter.stop(handle.into());
    }
    0
}

pub fn fill_table(table: &mut ibv_qp_ex) {
    table.wr_start = Some(start);
    table.wr_complete = Some(complete);
    table.wr_abort = Some(abort);
    table.wr_send = Some(send);
    table.wr_rdma_read = Some(read);
    table.wr_rdma_write = Some(write);
    table.wr_set_ud_addr = Some(set_address);
    table.wr_set_sge = Some(set_piece);
    table.wr_set_sge_list = Some(set_pieces);
    table.wr_set_inline_data = Some(set_inline);
    table.wr_set_inline_data_list = Some(set_inline_list);
}

extern "C" fn start(pair: *mut ibv_qp_ex) {
    require!(adapter().queue_pairs.get(pair).batch.replace(Batch::new()).is_none(), "a batch is completed or aborted");
}

/// If one request finds the queue full, none is posted.
extern "C" fn complete(pair: *mut ibv_qp_ex) -> c_int {
    let mut adapter = adapter();
    let length = adapter.batch(pair).len();
    let batch = adapter.queue_pairs.get(pair).batch.take().unwrap();
    if length > 0 && length > adapter.room(pair.into()) {
        adapter.counts.refusals += 1;
        return libc::ENOMEM;
    }
    adapter.ring_doorbell(batch);
    0
}

extern "C" fn abort(pair: *mut ibv_qp_ex) {
    let mut adapter = adapter();
    adapter.batch(pair);
    adapter.queue_pairs.get(pair).batch = None;
}

fn build(pair: *mut ibv_qp_ex, operation: Operation, flag: ibv_qp_create_send_ops_flags, remote: (u32, u64)) {
    let mut adapter = adapter();
    let was_asked_for = adapter.queue_pairs.get(pair).operations.is_some_and(|operations| operations & flag != 0);
    require!(was_asked_for, "a queue pair has only the operations that were asked for when it was made");
    // SAFETY: The pair exists. These two count as they are now, and not as they are when the batch is completed.
    let (id, flags) = unsafe { ((*pair).wr_id, (*pair).wr_flags) };
    let mut work = Work::new(pair.into(), id, operation);
    (work.remote_key, work.remote_address) = remote;
    adapter.batch(pair).push((work, flags));
}

extern "C" fn send(pair: *mut ibv_qp_ex) {
    build(pair, Operation::Send, IBV_QP_EX_WITH_SEND, (0, 0));
}

extern "C" fn read(pair: *mut ibv_qp_ex, key: u32, address: u64) {
    build(pair, Operation::Read, IBV_QP_EX_WITH_RDMA_READ, (key, address));
}

extern "C" fn write(pair: *mut ibv_qp_ex, key: u32, address: u64) {
    build(pair, Operation::Write, IBV_QP_EX_WITH_RDMA_WRITE, (key, address));
}

extern "C" fn set_address(pair: *mut ibv_qp_ex, address: *mut ibv_ah, queue: u32, qkey: u32) {
    adapter().latest(pair).destination = Some(Destination { address: address.into(), queue, qkey });
}

fn set_data(pair: *mut ibv_qp_ex, pieces: Vec<ibv_sge>, inline: Option<Vec<u8>>) {
    let mut adapter = adapter();
    let work = adapter.latest(pair);
    require!(work.pieces.is_empty() && !work.is_inline, "a request is given its data once");
    (work.pieces, work.is_inline, work.bytes) = (pieces, inline.is_some(), inline.unwrap_or_default());
}

extern "C" fn set_piece(pair: *mut ibv_qp_ex, lkey: u32, addr: u64, length: u32) {
    set_data(pair, vec![ibv_sge { addr, length, lkey }], None);
}

unsafe extern "C" fn set_pieces(pair: *mut ibv_qp_ex, count: usize, pieces: *const ibv_sge) {
    // SAFETY: The caller gives that many.
    set_data(pair, unsafe { list(pieces, count) }, None);
}

unsafe extern "C" fn set_inline(pair: *mut ibv_qp_ex, start: *mut c_void, length: usize) {
    // SAFETY: The caller gives that many bytes.
    set_data(pair, Vec::new(), Some(unsafe { list(start.cast(), length) }));
}

unsafe extern "C" fn set_inline_list(pair: *mut ibv_qp_ex, count: usize, buffers: *const ibv_data_buf) {
    // SAFETY: The caller gives that many buffers, each laid out as an `iovec`.
    let bytes = unsafe {
        let buffers = list(buffers.cast::<libc::iovec>(), count);
        buffers.iter().flat_map(|buffer| list(buffer.iov_base.cast::<u8>(), buffer.iov_len)).collect()
    };
    set_data(pair, Vec::new(), Some(bytes));
}
