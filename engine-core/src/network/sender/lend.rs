//! Sending a train of a long body from the device's own memory, which saves it a copy.

use super::{Sender, Wire};
use crate::memory::Index;
use crate::network::frame_pool::FramePool;
use crate::network::lent_train::{Train, is_worth_copying};
use crate::network::loans::Owner;
use crate::network::{Clock, Device};
use core::ops::Range;
use flitwire_pkt::frame::Header;
use flitwire_pkt::record::Head;

/// A shorter body takes no longer to copy.
pub(in crate::network) const LEAST_LENT: usize = 8 << 10;
/// While others are on their way, a shorter one is better off sharing a send with those that follow.
const LEAST_IN_STREAM: usize = 32 << 10;

impl Sender {
    /// Sends the start of a body of at least [`LEAST_LENT`] bytes, and gives how much. If the device cannot, or there is
    /// anything to repair, anything waiting or too little room, it sends nothing.
    pub fn lend(
        &mut self,
        pool: &mut FramePool,
        wire: Wire<impl Device>,
        clock: &impl Clock,
        head: Head,
        body: &[u8],
    ) -> Option<usize> {
        (body.len() >= LEAST_IN_STREAM || self.outbox.frames.is_empty()).then_some(())?;
        let device = wire.device.zero_copy().filter(|device| device.serves(wire.to))?;
        let header = Header { sequence: self.outbox.next, ..wire.header };
        let mut train = Train::new(self.outbox.frame_size, header, head, body)?;
        let (shape, count, room) = (train.shape, train.shape.count as u32, self.room());
        let is_usual = self.outbox.unsent.is_none() && self.lost | self.held == 0;
        let fits = count <= room.min(self.congestion.longest_train()) && pool.has_spare_train(shape.count);
        (is_usual && fits && pool.loans.admit(device, Owner { peer: wire.peer, stride: shape.stride })).then_some(())?;

        train.header.wants_ack = room < 2 * count || !pool.has_spare_train(2 * shape.count) || self.is_ack_due(count);
        let place = pool.loans.lend(device, pool.blocks.numbers.upcoming(), &train, clock)?;
        let is_gone = device.transmit_from(wire.to, place, shape.stride);
        // Frames that have been in that memory may be seen, so even those that it refused cannot be made again.
        self.outbox.push_lent(pool, &train, is_gone.then_some(wire.now));
        if is_gone {
            self.count_in_flight(count, wire.now);
            self.count_unrequested(count, &train.header, wire.now);
        } else {
            self.lost += count;
        }
        Some(train.taken())
    }
}

/// Sends a train of new frames that is in its block, if one more copy costs less than the device's own. If this gives
/// `None`, it is still to be sent.
#[inline(never)]
pub(super) fn lend_copy(
    pool: &mut FramePool,
    wire: &mut Wire<impl Device>,
    (block, place): (Index, Range<usize>),
    stride: usize,
) -> Option<()> {
    let (FramePool { blocks, loans, .. }, Wire { device, peer, to, .. }) = (pool, wire);
    let train = blocks.bytes(block, place.start, place.len());
    is_worth_copying(train, stride).then_some(())?;
    let device = device.zero_copy().filter(|device| device.serves(to))?;
    (!loans.holds(block) && loans.admit(device, Owner { peer: *peer, stride })).then_some(())?;
    let room = loans.lend_copy(device, block, train, stride)?;
    if device.transmit_from(to, room, stride) {
        return Some(());
    }
    // A part of it may have gone.
    loans.recall(device, blocks);
    None
}
