//! The receive slots. Each has a request that is built once, and those that have been read go back in one chain.

use super::queue_pair::Idle;
use super::{Completion, Pool, QueuePair, Work, pool};
use crate::rdma::shape::Shape;
use flitwire_hugepages::{Pages, Policy};
use flitwire_verbs_sys::{ibv_recv_wr, ibv_sge};
use std::cell::UnsafeCell;
use std::{io, ptr};

/// How many slots are reposted at once.
const BULK: usize = 32;

struct Slot {
    request: UnsafeCell<ibv_recv_wr>,
    piece: ibv_sge,
}

pub struct ReceiveRing {
    /// They point to themselves and to each other, so they never move and are never borrowed uniquely.
    slots: Vec<Slot>,
    /// The chain of those that the device does not have.
    spent: *mut ibv_recv_wr,
    /// How many more are read before it is posted.
    countdown: isize,
    bulk: isize,
    prefix: usize,
    longest: usize,
    pool: Pool,
}

// SAFETY: its pointers lead only into what it owns.
unsafe impl Send for ReceiveRing {}

/// What has arrived in one slot.
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    prefix: usize,
    completion: Completion<'a>,
}

impl Packet<'_> {
    /// The routing header that UD puts before the bytes.
    pub fn prefix(&self) -> &[u8] {
        // SAFETY: it is in the same slot as the bytes, and is borrowed no longer.
        unsafe { pool::read((self.bytes.as_ptr().addr() - self.prefix) as u64, self.prefix) }
    }

    pub fn source_queue(&self) -> u32 {
        self.completion.0.src_qp
    }

    pub fn source_lid(&self) -> u16 {
        self.completion.0.slid
    }
}

impl ReceiveRing {
    pub fn new(pair: &QueuePair, shape: &Shape, pages: Policy) -> io::Result<Self> {
        let (prefix, longest) = (shape.prefix, shape.frame);
        let pool = Pool::new(&pair.domain, shape.receives, prefix + longest, pages)?;
        let slot = |index| {
            let (wr_id, next, sg_list) = (Work::Receive.id(index), ptr::null_mut(), ptr::null_mut());
            let request = UnsafeCell::new(ibv_recv_wr { wr_id, next, sg_list, num_sge: 1 });
            Slot { request, piece: pool.piece(index, prefix + longest) }
        };
        let (slots, bulk) = ((0..shape.receives).map(slot).collect(), BULK.min(shape.receives.div_ceil(4)) as isize);
        let mut ring = Self { slots, spent: ptr::null_mut(), countdown: bulk, bulk, prefix, longest, pool };
        ring.chain_all();
        Ok(ring)
    }

    fn chain_all(&mut self) {
        self.spent = ptr::null_mut();
        for slot in self.slots.iter().rev() {
            // SAFETY: the library reads a request only while it is being posted, and never writes its piece.
            let request = unsafe { &mut *slot.request.get() };
            (request.sg_list, request.next) = (ptr::from_ref(&slot.piece).cast_mut(), self.spent);
            self.spent = slot.request.get();
        }
    }

    /// Takes every slot back, to be posted again.
    pub fn reclaim(&mut self, _: &Idle) {
        self.chain_all();
    }

    /// Takes a slot back, and shows `read` its packet if there is one.
    #[inline(always)]
    pub fn take(&mut self, completion: Completion, read: impl FnOnce(Packet)) {
        let Some(slot) = self.slots.get(completion.index()) else { return };
        // SAFETY: the library reads a request only while it is being posted.
        unsafe { (*slot.request.get()).next = std::mem::replace(&mut self.spent, slot.request.get()) };
        let length = (completion.0.byte_len as usize).wrapping_sub(self.prefix);
        if completion.is_done() && length <= self.longest {
            self.countdown -= 1;
            // SAFETY: the bytes are within the slot, which the device has given back and gets again only in `post`.
            let bytes = unsafe { pool::read(slot.piece.addr + self.prefix as u64, length) };
            read(Packet { bytes, prefix: self.prefix, completion });
        }
    }

    /// Whether enough slots have been read to be worth a doorbell.
    #[inline(always)]
    pub fn is_due(&self) -> bool {
        self.countdown <= 0
    }

    /// Gives the device all the slots that it does not have. Those that it refuses stay for the next call.
    #[cold]
    pub fn post(&mut self, pair: &QueuePair) -> io::Result<()> {
        self.countdown = self.bulk;
        if self.spent.is_null() {
            return Ok(());
        }
        let mut refused = ptr::null_mut();
        // SAFETY: the chain's requests are valid, and their slots are not read again before their completions.
        let status = unsafe { (pair.post_recv)(pair.pair.as_ptr(), self.spent, &mut refused) };
        self.spent = if status == 0 { ptr::null_mut() } else { refused };
        super::owned::check(status)
    }

    pub fn pages(&self) -> Option<Pages> {
        self.pool.pages()
    }
}
