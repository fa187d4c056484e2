//! Completion queues. Bytes reach the program's memory only when their completion is polled.

use crate::adapter::{Adapter, adapter};
use crate::device::MOST_COMPLETIONS;
use crate::objects::{Handle, blank, refuse};
use crate::requester::{Operation, Work};
use crate::responder::Outcome;
use flitwire_verbs_sys::*;
use std::collections::VecDeque;
use std::ffi::{c_int, c_void};
use std::mem;

/// It fills whatever has no defined value.
pub const JUNK: u8 = 0xdb;

pub struct CompletionQueue {
    pub context: Handle,
    pub channel: Option<Handle>,
    pub unacknowledged: u32,
    capacity: usize,
    pub entries: VecDeque<Entry>,
    is_armed: bool,
}

pub struct Receive {
    pub id: u64,
    pub pieces: Vec<ibv_sge>,
}

pub enum Ended {
    Work(Work),
    Receive { receive: Receive, source_queue: u32, address_number: Option<u16> },
}

pub struct Entry {
    pub queue_pair: Handle,
    pub ended: Ended,
    pub outcome: Outcome,
    /// What has been received or read.
    pub bytes: Vec<u8>,
}

impl Adapter {
    pub fn complete(&mut self, entry: Entry) {
        let Some(pair) = self.queue_pairs.living.get(&entry.queue_pair) else { return };
        let handle = match entry.ended {
            Ended::Work(_) if self.settings.stall != 0 => return self.stalled.push(entry),
            Ended::Work(_) => pair.send_completions,
            Ended::Receive { .. } => pair.receive_completions,
        };
        let queue = self.completion_queues.get(handle);
        require!(queue.entries.len() < queue.capacity, "a completion queue has room for every completion");
        queue.entries.push_back(entry);
        if let Some(channel) = queue.channel.filter(|_| mem::take(&mut queue.is_armed)) {
            self.channels.get(channel).signal(handle);
        }
    }

    fn hand_over(&mut self, Entry { queue_pair, ended, mut outcome, bytes }: Entry) -> ibv_wc {
        // SAFETY: It holds only numbers.
        let mut completion: ibv_wc = unsafe { mem::transmute([JUNK; size_of::<ibv_wc>()]) };
        let pair = self.queue_pairs.get(queue_pair);
        let target = match &ended {
            Ended::Work(work) => {
                pair.sends_outstanding -= 1;
                // The provider reports a read as a send.
                let opcode = if work.operation == Operation::Write { IBV_WC_RDMA_WRITE } else { IBV_WC_SEND };
                (completion.wr_id, completion.opcode) = (work.id, opcode);
                _ = work.require_unchanged(&self.regions, pair.domain);
                (work.operation == Operation::Read).then_some(&work.pieces)
            }
            Ended::Receive { receive, source_queue, address_number } => {
                pair.receives_outstanding -= 1;
                (completion.wr_id, completion.opcode) = (receive.id, IBV_WC_RECV);
                (completion.byte_len, completion.src_qp) = (bytes.len() as u32, *source_queue);
                (completion.slid, completion.sl) = (address_number.unwrap_or(0xffff), 0);
                Some(&receive.pieces)
            }
        };
        if let Some(pieces) = target.filter(|_| outcome == Outcome::Done)
            && self.regions.write(pair.domain, pieces, IBV_ACCESS_LOCAL_WRITE, &bytes).is_err()
        {
            outcome = Outcome::BadLocalKey;
        }
        self.counts.local_key_failures += u64::from(outcome == Outcome::BadLocalKey);
        (completion.status, completion.vendor_err) = (outcome.status(), outcome as u32);
        (completion.qp_num, completion.wc_flags) = (pair.number, 0);
        completion
    }
}

/// Makes a completion queue.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_create_cq(
    context: *mut ibv_context,
    size: c_int,
    cq_context: *mut c_void,
    channel: *mut ibv_comp_channel,
    vector: c_int,
) -> *mut ibv_cq {
    let mut adapter = adapter();
    adapter.contexts.get(context);
    if !channel.is_null() {
        require!(adapter.channels.get(channel).context == context.into(), "a queue and its channel share a context");
        if adapter.settings.channels == 0 {
            return refuse(libc::EOPNOTSUPP);
        }
    }
    if !(1..=MOST_COMPLETIONS).contains(&size) || vector != 0 {
        return refuse(libc::EINVAL);
    }
    let capacity = (size as usize).next_power_of_two();
    // SAFETY: It is one of the bindings' structures.
    let structure = ibv_cq { context, channel, cq_context, cqe: capacity as c_int, ..unsafe { blank() } };
    let (context, channel) = (context.into(), (!channel.is_null()).then(|| channel.into()));
    let queue =
        CompletionQueue { context, channel, unacknowledged: 0, capacity, entries: VecDeque::new(), is_armed: false };
    adapter.completion_queues.add(structure, queue)
}

/// Destroys a completion queue.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_destroy_cq(queue: *mut ibv_cq) -> c_int {
    let (mut adapter, handle) = (adapter(), queue.into());
    let queue = adapter.completion_queues.remove(handle);
    adapter
        .queue_pairs
        .require_gone("completion queue", |pair| pair.send_completions == handle || pair.receive_completions == handle);
    require!(queue.unacknowledged == 0, "destroying a queue waits for ever unless every event was acknowledged");
    if let Some(channel) = queue.channel {
        adapter.channels.get(channel).forget(handle);
    }
    0
}

pub unsafe extern "C" fn poll(queue: *mut ibv_cq, room: c_int, completions: *mut ibv_wc) -> c_int {
    let mut adapter = adapter();
    adapter.step();
    for count in 0..room {
        let Some(entry) = adapter.completion_queues.get(queue).entries.pop_front() else { return count };
        // As in the provider, a completion that has outlived its queue pair is an error.
        if !adapter.queue_pairs.living.contains_key(&entry.queue_pair) {
            return if count > 0 { count } else { -libc::EINVAL };
        }
        // SAFETY: The caller gives room for this many.
        unsafe { completions.add(count as usize).write(adapter.hand_over(entry)) };
    }
    room
}

/// Asks for one event, at the next completion. Those that are in the queue already cause none.
pub extern "C" fn arm(queue: *mut ibv_cq, solicited_only: c_int) -> c_int {
    let mut adapter = adapter();
    let queue = adapter.completion_queues.get(queue);
    require!(solicited_only == 0, "there are no solicited events");
    require!(queue.channel.is_some(), "only a queue with a channel is armed");
    queue.is_armed = true;
    0
}
