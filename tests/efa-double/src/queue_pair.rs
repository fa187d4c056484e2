//! Making queue pairs, and taking them through their states.

use crate::adapter::{Adapter, adapter};
use crate::breach::breach;
use crate::completion::Receive;
use crate::device::{INLINE_SIZE, MOST_QUEUE_PAIRS, RECEIVE_PIECES, SEND_PIECES};
use crate::objects::{Handle, blank, refuse};
use crate::posting::{self, Batch};
use crate::wire::Gid;
use flitwire_verbs_sys::*;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::ptr;

pub struct QueuePair {
    pub domain: Handle,
    pub send_completions: Handle,
    pub receive_completions: Handle,
    pub gid: Gid,
    pub number: u32,
    pub qkey: u32,
    /// SRD, and not UD.
    pub is_reliable: bool,
    pub signals_all: bool,
    /// As the library knows it.
    pub state: ibv_qp_state,
    /// The device has it in the error state, which the library need not know.
    pub is_stopped: bool,
    /// Likewise for the SQE state.
    pub are_sends_stopped: bool,
    /// Something has been posted to it.
    pub is_used: bool,
    pub limits: ibv_qp_cap,
    pub rnr_retry: u8,
    /// What was asked for with `send_ops_flags`, if the `ibv_wr_*` functions were.
    pub operations: Option<ibv_qp_create_send_ops_flags>,
    pub batch: Option<Batch>,
    pub receives: VecDeque<Receive>,
    /// A request keeps its place until its completion is polled.
    pub sends_outstanding: u32,
    pub receives_outstanding: u32,
}

impl Adapter {
    fn check_operations(&self, asked: u64, is_reliable: bool) -> ibv_qp_create_send_ops_flags {
        let read = if is_reliable && self.settings.read != 0 { IBV_QP_EX_WITH_RDMA_READ } else { 0 };
        let write = if is_reliable && self.settings.write != 0 { IBV_QP_EX_WITH_RDMA_WRITE } else { 0 };
        let beyond = asked & !u64::from(IBV_QP_EX_WITH_SEND | read | write);
        require!(
            beyond == 0,
            "a queue pair has only operations that the device has the capability for, not {beyond:#x}"
        );
        asked as _
    }

    /// Limits are refused with an error, since a program may find them by trying.
    fn grant(&self, asked: ibv_qp_cap) -> Option<ibv_qp_cap> {
        let descriptors = asked.max_recv_wr.checked_mul(asked.max_recv_sge)?;
        let fits = u64::from(asked.max_send_wr) <= self.settings.send_depth
            && u64::from(descriptors) <= self.settings.receive_depth
            && asked.max_send_sge <= SEND_PIECES
            && asked.max_recv_sge <= RECEIVE_PIECES
            && asked.max_inline_data <= INLINE_SIZE;
        require!(asked.max_recv_sge > 0, "a receive has room for a piece, since the provider divides by their number");
        fits.then(|| ibv_qp_cap {
            max_send_wr: asked.max_send_wr.next_power_of_two(),
            max_recv_wr: descriptors.next_power_of_two() / asked.max_recv_sge,
            ..asked
        })
    }

    /// A number is used again as soon as it is free, and other processes may take those in between.
    fn free_queue_number(&mut self) -> u32 {
        let is_free = |number: &u32| self.queue_pairs.living.values().all(|pair| pair.number != *number);
        (0..).filter(is_free).nth(self.random.usize(..3)).unwrap()
    }

    fn create_queue_pair(&mut self, asked: &mut ibv_qp_init_attr_ex) -> *mut ibv_qp {
        let is_reliable = asked.qp_type == IBV_QPT_DRIVER;
        let others = asked.comp_mask & !IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        require!(others == IBV_QP_INIT_ATTR_PD, "a queue pair is given a domain, perhaps operations, and nothing else");
        require!(asked.srq.is_null(), "there are no shared receive queues");
        let domain = self.domains.get(asked.pd);
        let (context, gid) = (domain.context, domain.gid);
        for queue in [asked.send_cq, asked.recv_cq] {
            require!(self.completion_queues.get(queue).context == context, "a pair and its queues share a context");
        }
        let has_operations = asked.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS != 0;
        let operations = has_operations.then(|| self.check_operations(asked.send_ops_flags, is_reliable));
        let Some(limits) = self.grant(asked.cap) else { return refuse(libc::EINVAL) };
        if self.queue_pairs.living.len() >= MOST_QUEUE_PAIRS {
            return refuse(libc::ENOMEM);
        }
        asked.cap = limits;

        let number = self.free_queue_number();
        // SAFETY: It is one of the bindings' structures.
        let mut structure: ibv_qp_ex = unsafe { blank() };
        let base = &mut structure.qp_base;
        (base.context, base.qp_context, base.pd) = (context.pointer(), asked.qp_context, asked.pd);
        (base.send_cq, base.recv_cq, base.qp_num, base.qp_type) = (asked.send_cq, asked.recv_cq, number, asked.qp_type);
        posting::fill_table(&mut structure);
        let pair = QueuePair {
            domain: asked.pd.into(),
            send_completions: asked.send_cq.into(),
            receive_completions: asked.recv_cq.into(),
            gid,
            number,
            qkey: 0,
            is_reliable,
            signals_all: asked.sq_sig_all != 0,
            state: IBV_QPS_RESET,
            is_stopped: false,
            are_sends_stopped: false,
            is_used: false,
            limits,
            rnr_retry: self.settings.default_rnr_retry as u8,
            operations,
            batch: None,
            receives: VecDeque::new(),
            sends_outstanding: 0,
            receives_outstanding: 0,
        };
        self.queue_pairs.add(structure, pair).cast()
    }
}

/// Makes a UD queue pair.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_create_qp(domain: *mut ibv_pd, attributes: *mut ibv_qp_init_attr) -> *mut ibv_qp {
    // SAFETY: The caller gives the attributes, with which the extended ones begin.
    unsafe {
        if (*attributes).qp_type != IBV_QPT_UD {
            return refuse(libc::EOPNOTSUPP);
        }
        let mut extended: ibv_qp_init_attr_ex = blank();
        (&raw mut extended).cast::<ibv_qp_init_attr>().copy_from(attributes, 1);
        (extended.comp_mask, extended.pd) = (IBV_QP_INIT_ATTR_PD, domain);
        let pair = adapter().create_queue_pair(&mut extended);
        (*attributes).cap = extended.cap;
        pair
    }
}

/// Makes an SRD queue pair.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_create_qp_ex(
    context: *mut ibv_context,
    attributes: *mut ibv_qp_init_attr_ex,
    special: *mut efadv_qp_init_attr,
    special_size: u32,
) -> *mut ibv_qp {
    require!(special_size as usize == size_of::<efadv_qp_init_attr>(), "the size given is that of the attributes");
    // SAFETY: The caller gives both.
    let (attributes, special) = unsafe { (&mut *attributes, *special) };
    let is_srd = attributes.qp_type == IBV_QPT_DRIVER && special.driver_qp_type == EFADV_QP_DRIVER_TYPE_SRD;
    require!(is_srd, "efadv makes only SRD queue pairs");
    let extras = (special.comp_mask, special.flags, special.reserved, special.wr_flags);
    require!(extras == (0, 0, 0, 0), "no extension is asked for that the device has not reported");
    let mut adapter = adapter();
    require!(adapter.domains.get(attributes.pd).context == context.into(), "a pair and its domain share a context");
    adapter.create_queue_pair(attributes)
}

/// The `ibv_wr_*` functions of a pair that asked for them.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_qp_to_qp_ex(pair: *mut ibv_qp) -> *mut ibv_qp_ex {
    if adapter().queue_pairs.get(pair).operations.is_some() { pair.cast() } else { ptr::null_mut() }
}

/// Changes a pair's state, by the kernel driver's table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_modify_qp(structure: *mut ibv_qp, attributes: *mut ibv_qp_attr, mask: c_int) -> c_int {
    // SAFETY: The caller gives the attributes.
    let (attributes, mask) = (unsafe { *attributes }, mask as ibv_qp_attr_mask);
    let adapter = &mut *adapter();
    let pair = adapter.queue_pairs.get(structure);
    let has = |attribute| mask & attribute != 0;
    let (from, to) = (pair.state, if has(IBV_QP_STATE) { attributes.qp_state } else { pair.state });
    let retry = if pair.is_reliable { IBV_QP_RNR_RETRY } else { 0 };
    let (needed, optional) = match (from, to) {
        (IBV_QPS_RESET, IBV_QPS_INIT) => (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0),
        (IBV_QPS_INIT, IBV_QPS_INIT) => (0, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
        (IBV_QPS_INIT, IBV_QPS_RTR) => (0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY),
        (IBV_QPS_RTR, IBV_QPS_RTS) => (IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY | retry),
        (IBV_QPS_RTS | IBV_QPS_SQE, IBV_QPS_RTS) => (0, IBV_QP_CUR_STATE | IBV_QP_QKEY),
        (_, IBV_QPS_RESET) => (0, 0),
        (IBV_QPS_INIT.., IBV_QPS_ERR) => (0, 0),
        _ => breach(format_args!("states go from reset through init and RTR to RTS, not from {from} to {to}")),
    };
    let is_allowed = mask & !(optional | IBV_QP_STATE) == needed;
    require!(is_allowed, "going from state {from} to {to} needs {needed:#x} and allows {optional:#x}, not {mask:#x}");
    require!(!has(IBV_QP_PORT) || attributes.port_num == 1, "the only port is 1");
    require!(!has(IBV_QP_PKEY_INDEX) || attributes.pkey_index == 0, "the only partition key has index 0");
    if has(IBV_QP_QKEY) {
        require!(attributes.qkey < 0x8000_0000, "a qkey with its top bit set is privileged");
        pair.qkey = attributes.qkey;
    }
    if has(IBV_QP_RNR_RETRY) {
        require!(adapter.settings.rnr_retry != 0, "the RNR retry count is set only with the capability for it");
        require!(attributes.rnr_retry <= 7, "the RNR retry count is at most 7");
        pair.rnr_retry = attributes.rnr_retry;
    }
    pair.state = to;
    match to {
        IBV_QPS_ERR => adapter.stop(structure.into()),
        IBV_QPS_RESET => {
            require!(!pair.is_used, "a used queue pair is never reset, since the provider keeps its phases and ids");
            (pair.is_stopped, pair.are_sends_stopped) = (false, false);
        }
        IBV_QPS_RTS if from == IBV_QPS_SQE => {
            require!(pair.sends_outstanding == 0, "a send queue's completions are all polled before it is resumed");
            pair.are_sends_stopped = false;
        }
        _ => {}
    }
    // SAFETY: The pair exists.
    unsafe { (*structure).state = to };
    0
}

/// A pair's state and limits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_qp(
    pair: *mut ibv_qp,
    attributes: *mut ibv_qp_attr,
    _mask: c_int,
    initial: *mut ibv_qp_init_attr,
) -> c_int {
    let mut adapter = adapter();
    let known = adapter.queue_pairs.get(pair);
    // The library remembers the answer, and then refuses sends.
    if known.are_sends_stopped && known.state == IBV_QPS_RTS {
        known.state = IBV_QPS_SQE;
    }
    let QueuePair { state, is_stopped, qkey, rnr_retry, limits: cap, .. } = *known;
    let state = if is_stopped { IBV_QPS_ERR } else { state };
    // SAFETY: The caller gives room for both, and they are the bindings' structures.
    unsafe {
        attributes.write(ibv_qp_attr { qp_state: state, qkey, rnr_retry, cap, port_num: 1, ..blank() });
        initial.write(ibv_qp_init_attr { cap, qp_type: (*pair).qp_type, ..blank() });
    }
    0
}

/// Destroys a pair, which cancels its requests with no completion.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_destroy_qp(pair: *mut ibv_qp) -> c_int {
    require!(adapter().queue_pairs.remove(pair).batch.is_none(), "a batch is completed or aborted");
    0
}
