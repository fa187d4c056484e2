//! Sending a whole train of a long body from the device's own memory, which saves it a copy.

use super::{Sender, Wire};
use crate::link::Slot;
use crate::network::Device;
use crate::network::loans::{Owner, Shape};
use crate::network::outbox::FramePool;
use flitwire_pkt::frame::{Header, Kind};
use flitwire_pkt::record::{self, Head};

impl Sender {
    /// Sends the start of a body that is longer than a block, and gives how much. If the device cannot, or there is
    /// anything to repair, anything waiting or too little room, it changes nothing.
    pub fn lend(
        &mut self,
        pool: &mut FramePool,
        wire: Wire<impl Device>,
        peer: Slot,
        head: Head,
        body: &[u8],
    ) -> Option<usize> {
        let device = wire.device.zero_copy().filter(|device| device.serves(wire.to))?;
        let shape = Shape::within(self.outbox.frame_size)?;
        let (count, room) = (shape.count as u32, self.room());
        let is_usual = self.outbox.unsent.is_none() && self.lost | self.held == 0;
        let fits = count <= room.min(self.congestion.longest_train()) && pool.has_spare_train(shape.count);
        (is_usual && fits && pool.loans.admit(device, Owner { peer, shape })).then_some(())?;

        let start = Some(head).filter(|head| head.kind() != record::Kind::MORE);
        let kind = if start.is_some() { Kind::RECORDS } else { Kind::MORE };
        let first = Header { kind, sequence: self.outbox.next, ..wire.header };
        let wants_ack = room < 2 * count || !pool.has_spare_train(2 * shape.count) || self.is_ack_due(count);
        let (train, taken) =
            pool.loans.lend(device, pool.blocks.numbers.upcoming(), (first, wants_ack), start, body)?;
        let is_gone = device.transmit_from(wire.to, train, shape.stride);
        // Frames that have been in that memory may be seen, so even those that it refused cannot be made again.
        self.outbox.push_lent(pool, (kind, head), shape, is_gone.then_some(wire.now));
        if is_gone {
            self.count_in_flight(count, wire.now);
            self.count_unrequested(count, wants_ack, wire.now);
        } else {
            self.lost += count;
        }
        Some(taken)
    }
}
