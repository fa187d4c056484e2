//! A UD or SRD queue pair: making it, taking it through its states, and posting to it.

use super::completions::CompletionQueue;
use super::library::Efa;
use super::owned::{Owned, Plain, check};
use super::{Batch, Destination, Domain, Work};
use crate::rdma::Transport;
use crate::rdma::shape::Shape;
use flitwire_core::link::CopyWay;
use flitwire_verbs_sys::*;
use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

/// The same for all endpoints, since connection ids tell them apart. A key with its top bit set would need privileges.
pub(super) const QUEUE_KEY: u32 = u32::from_be_bytes(*b"FLIT");
/// How often the device itself tries a peer that has no receive posted. Its default is for ever.
const NOT_READY_RETRIES: u8 = 3;

type Post<Request> = unsafe extern "C" fn(*mut ibv_qp, *mut Request, *mut *mut Request) -> c_int;

pub struct QueuePair {
    pub(super) pair: Owned<ibv_qp>,
    pub(super) post_send: Post<ibv_send_wr>,
    pub(super) post_recv: Post<ibv_recv_wr>,
    pub completions: CompletionQueue,
    pub domain: Arc<Domain>,
    pub number: u32,
    /// The longest frame that can travel in its request.
    pub inline: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It flushes its send queue, and still receives.
    SendsStopped,
    Stopped,
}

/// An RDMA read or write.
pub struct RemoteCopy<'a> {
    /// What its completion is to be known by.
    pub index: usize,
    pub way: CopyWay,
    pub to: Destination<'a>,
    pub remote_address: u64,
    pub remote_key: u32,
    pub local: NonNull<[u8]>,
    pub local_key: u32,
}

impl QueuePair {
    /// It carries nothing until it is [started](Self::start).
    pub fn new(domain: &Arc<Domain>, shape: &Shape) -> io::Result<Self> {
        let completions = CompletionQueue::new(&domain.adapter, shape.sends + shape.copies + shape.receives)?;
        // No query gives the inline limit, which depends on the type and the depth too.
        let [first, others @ ..] = shape.inline_sizes;
        let attempt = |inline| create(domain, &completions, shape, inline);
        let (pair, inline) =
            others.into_iter().fold(attempt(first), |made, inline| made.or_else(|_| attempt(inline)))?;
        // SAFETY: the context and the pair are alive.
        let (ops, number) = unsafe { ((*domain.adapter.context.as_ptr()).ops, (*pair.as_ptr()).qp_num) };
        let (post_send, post_recv) = ops.post_send.zip(ops.post_recv).ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { pair, post_send, post_recv, completions, domain: domain.clone(), number, inline })
    }

    fn enter(&self, state: ibv_qp_state, mask: ibv_qp_attr_mask, attributes: ibv_qp_attr) -> io::Result<()> {
        let (modify, mask) = (self.domain.adapter.verbs.ibv_modify_qp, (mask | IBV_QP_STATE) as c_int);
        // SAFETY: the pair is alive.
        check(unsafe { modify(self.pair.as_ptr(), &mut ibv_qp_attr { qp_state: state, ..attributes }, mask) })
    }

    /// Takes a new or a reset pair to where it sends and receives.
    pub fn start(&self, port: u8, shape: &Shape) -> io::Result<()> {
        let attributes =
            ibv_qp_attr { port_num: port, qkey: QUEUE_KEY, rnr_retry: NOT_READY_RETRIES, ..Plain::zeroed() };
        self.enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, attributes)?;
        self.enter(IBV_QPS_RTR, 0, attributes)?;
        self.enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | if shape.limits_retries { IBV_QP_RNR_RETRY } else { 0 }, attributes)
    }

    pub fn state(&self) -> io::Result<State> {
        let (query, mut now) = (self.domain.adapter.verbs.ibv_query_qp, ibv_qp_attr::zeroed());
        // SAFETY: the pair is alive.
        check(unsafe { query(self.pair.as_ptr(), &mut now, IBV_QP_STATE as c_int, &mut Plain::zeroed()) })?;
        Ok(match now.qp_state {
            IBV_QPS_RTS => State::Running,
            IBV_QPS_SQE => State::SendsStopped,
            _ => State::Stopped,
        })
    }

    /// Has it send again after [`State::SendsStopped`].
    pub fn resume(&self) -> io::Result<()> {
        self.enter(IBV_QPS_RTS, 0, Plain::zeroed())
    }

    /// Has it refuse all work, its peers' too.
    pub fn halt(&self) {
        _ = self.enter(IBV_QPS_ERR, 0, Plain::zeroed());
    }

    /// Ends all of its requests with no completions. It keeps its number, and so its place in peers' addresses.
    ///
    /// # Panics
    /// On EFA. libefa rewinds its counters in a reset, but neither its rings' phases nor its pools of request ids, so
    /// later requests would be ignored or confused with each other.
    pub fn reset(&self, shape: &Shape, batch: &mut Batch) -> io::Result<Idle> {
        assert_eq!(shape.transport, Transport::Verbs);
        let mut discard = || while self.completions.poll(batch).is_some_and(|taken| taken.count() > 0) {};
        // A provider may forget its requests in a reset, so their completions are taken before it too.
        self.halt();
        discard();
        self.enter(IBV_QPS_RESET, 0, Plain::zeroed())?;
        discard();
        Ok(Idle(()))
    }

    /// # Safety
    /// The local bytes stay valid, and unused if they are written, and registered, until the completion.
    pub unsafe fn copy(&self, copy: RemoteCopy) -> io::Result<()> {
        // SAFETY: the pair is alive, and every version of the extended form has these fields. The calls come in the
        // order that ibv_wr_post(3) gives.
        let post = || unsafe {
            let pair = NonNull::new((self.domain.adapter.verbs.ibv_qp_to_qp_ex)(self.pair.as_ptr()))?.as_ptr();
            let begin = if copy.way == CopyWay::Read { (*pair).wr_rdma_read } else { (*pair).wr_rdma_write }?;
            let (start, complete) = ((*pair).wr_start?, (*pair).wr_complete?);
            let (set_bytes, set_address) = ((*pair).wr_set_sge?, (*pair).wr_set_ud_addr?);
            start(pair);
            ((*pair).wr_id, (*pair).wr_flags) = (Work::Copy.id(copy.index), IBV_SEND_SIGNALED);
            begin(pair, copy.remote_key, copy.remote_address);
            set_bytes(pair, copy.local_key, copy.local.as_ptr().expose_provenance() as u64, copy.local.len() as u32);
            set_address(pair, copy.to.handle.handle.as_ptr(), copy.to.queue(), QUEUE_KEY);
            Some(complete(pair))
        };
        check(post().ok_or(io::ErrorKind::Unsupported)?)
    }
}

/// Proof that the device has given up every request.
pub struct Idle(());

fn create(
    domain: &Domain,
    completions: &CompletionQueue,
    shape: &Shape,
    inline: u32,
) -> io::Result<(Owned<ibv_qp>, usize)> {
    let (verbs, pd, queue) = (domain.adapter.verbs, domain.domain.as_ptr(), completions.queue.as_ptr());
    let cap = ibv_qp_cap {
        max_send_wr: (shape.sends + shape.copies) as u32,
        max_recv_wr: shape.receives as u32,
        max_send_sge: 1,
        max_recv_sge: 1,
        max_inline_data: inline,
    };
    let pair = if shape.transport == Transport::Efa {
        let with = |way, flag| if shape.longest_copy(way) > 0 { flag } else { 0 };
        let copies = with(CopyWay::Read, IBV_QP_EX_WITH_RDMA_READ) | with(CopyWay::Write, IBV_QP_EX_WITH_RDMA_WRITE);
        let mut attributes = ibv_qp_init_attr_ex {
            send_cq: queue,
            recv_cq: queue,
            cap,
            qp_type: IBV_QPT_DRIVER,
            comp_mask: IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
            pd,
            send_ops_flags: (IBV_QP_EX_WITH_SEND | copies).into(),
            ..Plain::zeroed()
        };
        let mut srd = efadv_qp_init_attr { driver_qp_type: EFADV_QP_DRIVER_TYPE_SRD, ..Plain::zeroed() };
        let (create, length) = (Efa::get()?.efadv_create_qp_ex, size_of::<efadv_qp_init_attr>() as u32);
        // SAFETY: the objects are alive. An older libefa accepts a longer structure whose tail is zero.
        unsafe { create(domain.adapter.context.as_ptr(), &mut attributes, &mut srd, length) }
    } else {
        let mut attributes =
            ibv_qp_init_attr { send_cq: queue, recv_cq: queue, cap, qp_type: IBV_QPT_UD, ..Plain::zeroed() };
        // SAFETY: the objects are alive.
        unsafe { (verbs.ibv_create_qp)(pd, &mut attributes) }
    };
    // SAFETY: `QueuePair` drops it before its completion queue and its domain.
    Ok((unsafe { Owned::new(pair, verbs.ibv_destroy_qp) }?, inline as usize))
}
