//! The one completion queue that all of a queue pair's work ends in, and the channel that signals it.

use super::Adapter;
use super::owned::{Owned, Plain, check};
use flitwire_verbs_sys::*;
use std::collections::VecDeque;
use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, ptr};

/// The most completions that one call takes.
const BURST: usize = 64;

/// What a request was. A failed completion has no valid opcode, so the request's id says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Receive,
    Send,
    Copy,
}

impl Work {
    pub(super) fn id(self, index: usize) -> u64 {
        (self as u64) << 32 | index as u64
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The peer had no receive posted.
    NotReady,
    /// The peer's device has no such queue pair, or this one has given up on reaching it.
    Nobody,
    Failed,
}

/// The end of one request. Each is handed out once.
pub struct Completion<'a>(pub(super) &'a ibv_wc);

impl Completion<'_> {
    #[inline(always)]
    pub fn work(&self) -> Work {
        match self.0.wr_id >> 32 {
            0 => Work::Receive,
            1 => Work::Send,
            _ => Work::Copy,
        }
    }

    #[inline(always)]
    pub fn index(&self) -> usize {
        self.0.wr_id as u32 as usize
    }

    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.0.status == IBV_WC_SUCCESS
    }

    /// Only SRD hears from the other side, and these are libefa's names for what it hears.
    pub fn outcome(&self) -> Outcome {
        match self.0.status {
            IBV_WC_SUCCESS => Outcome::Done,
            IBV_WC_RNR_RETRY_EXC_ERR => Outcome::NotReady,
            IBV_WC_REM_INV_RD_REQ_ERR | IBV_WC_RESP_TIMEOUT_ERR => Outcome::Nobody,
            _ => Outcome::Failed,
        }
    }
}

/// Completions that have left the queue.
pub struct Batch {
    entries: [ibv_wc; BURST],
    /// How many have not been handed out, or an error if it is negative.
    waiting: c_int,
    /// How many the last poll gave.
    taken: c_int,
    /// Those that a wait has taken from the queue. While there are any, they are the ones that `waiting` counts.
    set_aside: VecDeque<ibv_wc>,
}

impl Batch {
    pub fn new() -> Self {
        Self { entries: [Plain::zeroed(); BURST], waiting: 0, taken: 0, set_aside: VecDeque::new() }
    }

    /// Puts the next of those that are waiting in `entries`, and gives their number.
    #[cold]
    fn take_waiting(&mut self, waiting: c_int) -> c_int {
        if self.set_aside.is_empty() {
            return waiting;
        }
        let count = self.set_aside.len().min(BURST);
        self.entries.iter_mut().zip(self.set_aside.drain(..count)).for_each(|(entry, next)| *entry = next);
        self.waiting = self.set_aside.len() as c_int;
        count as c_int
    }

    /// Whether the last poll left nothing in the queue.
    pub fn was_last(&self) -> bool {
        self.taken < BURST as c_int
    }
}

pub struct CompletionQueue {
    pub(super) queue: Owned<ibv_cq>,
    channel: Option<Owned<ibv_comp_channel>>,
    poll: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    adapter: Arc<Adapter>,
}

impl CompletionQueue {
    pub(super) fn new(adapter: &Arc<Adapter>, depth: usize) -> io::Result<Self> {
        let (verbs, context) = (adapter.verbs, adapter.context.as_ptr());
        // SAFETY: the context is open. The fields are dropped in the order queue, channel, context.
        unsafe {
            let create = |channel| {
                let queue = (verbs.ibv_create_cq)(context, depth as c_int, ptr::null_mut(), channel, 0);
                Owned::new(queue, verbs.ibv_destroy_cq)
            };
            let poll = (*context).ops.poll_cq.ok_or(io::ErrorKind::Unsupported)?;
            let channel = Owned::new((verbs.ibv_create_comp_channel)(context), verbs.ibv_destroy_comp_channel)?;
            rustix::fs::fcntl_setfl(BorrowedFd::borrow_raw((*channel.as_ptr()).fd), rustix::fs::OFlags::NONBLOCK)?;
            let (queue, channel) = match create(channel.as_ptr()) {
                // Early EFA devices have no interrupts.
                Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => (create(ptr::null_mut())?, None),
                queue => (queue?, Some(channel)),
            };
            Ok(Self { queue, channel, poll, adapter: adapter.clone() })
        }
    }

    #[inline(always)]
    fn fill(&self, batch: &mut Batch) -> c_int {
        match std::mem::take(&mut batch.waiting) {
            // SAFETY: the queue is alive, and the batch has that much room.
            0 => unsafe { (self.poll)(self.queue.as_ptr(), BURST as c_int, batch.entries.as_mut_ptr()) },
            waiting => batch.take_waiting(waiting),
        }
    }

    /// The next completions; `None` if the queue cannot be read.
    #[inline(always)]
    pub fn poll<'a>(&self, batch: &'a mut Batch) -> Option<impl Iterator<Item = Completion<'a>> + use<'a>> {
        batch.taken = self.fill(batch);
        Some(batch.entries.get(..batch.taken as u32 as usize)?.iter().map(Completion))
    }

    /// It is readable after a completion that follows [`arm`](Self::arm).
    pub fn signal(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the descriptor is open for as long as the channel lives.
        self.channel.as_ref().map(|channel| unsafe { BorrowedFd::borrow_raw((*channel.as_ptr()).fd) })
    }

    /// Clears the signal and asks for the next one. Gives false if there will be none.
    pub fn arm(&self) -> bool {
        let Some(channel) = &self.channel else { return false };
        let (verbs, mut queue, mut tag) = (self.adapter.verbs, ptr::null_mut(), ptr::null_mut());
        // SAFETY: all three objects are alive. Each event is acknowledged at once, or destroying the queue would hang.
        unsafe {
            while (verbs.ibv_get_cq_event)(channel.as_ptr(), &mut queue, &mut tag) == 0 {
                (verbs.ibv_ack_cq_events)(queue, 1);
            }
            let request = (*self.adapter.context.as_ptr()).ops.req_notify_cq;
            request.is_some_and(|request| check(request(self.queue.as_ptr(), 0)).is_ok())
        }
    }

    /// Whether the next poll will give something. Asking takes it from the queue, so it waits in `batch`.
    pub fn has_any(&self, batch: &mut Batch) -> bool {
        if batch.waiting == 0 {
            batch.waiting = self.fill(batch);
        }
        batch.waiting > 0
    }

    /// Gives whether a request ends within `patience`. Its completion, and all the others, stay for the next polls.
    #[cold]
    pub fn wait_for(&self, batch: &mut Batch, work: Work, index: usize, patience: Duration) -> bool {
        let (start, is_it) = (Instant::now(), |entry: &ibv_wc| entry.wr_id == work.id(index));
        let mut set_aside = std::mem::take(&mut batch.set_aside);
        let mut has_ended = set_aside.iter().any(is_it);
        if !set_aside.is_empty() {
            batch.waiting = 0;
        }
        loop {
            // The clock is read first, so that a thread that was held up still takes one more look.
            let is_late = start.elapsed() >= patience;
            let count = self.fill(batch).max(0) as usize;
            has_ended |= batch.entries[..count].iter().any(is_it);
            set_aside.extend(&batch.entries[..count]);
            if has_ended || is_late && count == 0 {
                break;
            }
        }
        (batch.waiting, batch.set_aside) = (set_aside.len() as c_int, set_aside);
        has_ended
    }
}
