//! Sending a train of a long body from the device's own memory, which saves it a copy.

use super::{Sender, Wire};
use crate::link::Slot;
use crate::network::frame_pool::FramePool;
use crate::network::lent_train::Train;
use crate::network::loans::Owner;
use crate::network::{Clock, Device};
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
        (peer, head, body): (Slot, Head, &[u8]),
    ) -> Option<usize> {
        (body.len() >= LEAST_IN_STREAM || self.outbox.frames.is_empty()).then_some(())?;
        let device = wire.device.zero_copy().filter(|device| device.serves(wire.to))?;
        let header = Header { sequence: self.outbox.next, ..wire.header };
        let mut train = Train::new(self.outbox.frame_size, header, head, body)?;
        let (shape, count, room) = (train.shape, train.shape.count as u32, self.room());
        let is_usual = self.outbox.unsent.is_none() && self.lost | self.held == 0;
        let fits = count <= room.min(self.congestion.longest_train()) && pool.has_spare_train(shape.count);
        (is_usual && fits && pool.loans.admit(device, Owner { peer, stride: shape.stride })).then_some(())?;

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
