//! The two halves of a context, each of which is bound, enabled and closed by itself.

use super::State;
use crate::abi::log;
use crate::errno::{Result, refusal};
use flitwire::Queue;
use flitwire_fabric_sys::*;

/// The transmit or the receive half.
#[derive(Clone, Copy, Default)]
pub struct Side {
    pub is_enabled: bool,
    pub(super) has_queue: bool,
    /// `FI_COMPLETION`, if the queue is not selective.
    forced: u64,
    /// Flags that mean nothing here, as that one does with no queue.
    ignored: u64,
}

impl Side {
    pub(super) fn new(kind: fi_ep_type) -> Self {
        // A datagram has been transmitted when it has left.
        Self { ignored: FI_COMPLETION | if kind == FI_EP_DGRAM { FI_TRANSMIT_COMPLETE } else { 0 }, ..Self::default() }
    }

    pub fn bind_queue(&mut self, is_selective: bool) {
        (self.has_queue, self.ignored) = (true, self.ignored & !FI_COMPLETION);
        self.forced = if is_selective { 0 } else { FI_COMPLETION };
    }

    pub fn unbind(&mut self) {
        *self = Self { ignored: self.ignored | FI_COMPLETION, ..Self::default() };
    }
}

impl State {
    #[inline(always)]
    pub fn side(&mut self, queue: Queue) -> &mut Side {
        &mut self.sides[queue as usize]
    }

    /// An operation's flags, as the side's bindings make them.
    #[inline(always)]
    pub(super) fn flags(&mut self, queue: Queue, flags: u64) -> Result<u64> {
        let side = self.side(queue);
        if !side.is_enabled {
            return Err(refusal(FI_EOPBADSTATE, "the endpoint or its context is not enabled"));
        }
        Ok(flags & !side.ignored | side.forced)
    }

    /// Drops the operations of a side that has closed, since their buffers are the program's again.
    pub fn abandon_side(&mut self, queue: Queue) -> Result {
        if !self.endpoint.end_operations(queue)?.is_empty() {
            log::warn("a context closed with transfers under way, so its connections to their peers have been ended");
        }
        self.discard_completions();
        Ok(())
    }

    /// They have been counted, and with no queue to be read from they would fill the engine's table.
    #[inline(never)]
    pub(super) fn discard_completions(&mut self) {
        for queue in [Queue::Send, Queue::Receive] {
            while !self.side(queue).has_queue && self.endpoint.next_completion(Some(queue)).is_some() {}
        }
    }
}
