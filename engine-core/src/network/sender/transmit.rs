//! Handing frames to the device, in trains where they lie end to end.

use super::Sender;
use super::lend::lend_copy;
use crate::link::Slot;
use crate::memory::Index;
use crate::network::frame_pool::{Fate, Frame, FramePool};
use crate::network::lent_train::Shape;
use crate::network::{ACK_DELAY, Device, Nanos, pieces};
use flitwire_pkt::Locator;
use flitwire_pkt::frame::Header;
use flitwire_pkt::record::Head;

/// Where frames go, and what all their headers have in common.
pub(in crate::network) struct Wire<'a, D> {
    pub device: &'a mut D,
    pub peer: Slot,
    pub to: &'a Locator,
    pub header: Header,
    pub now: Nanos,
}

impl Sender {
    /// Sends a short record in a frame of its own, if there is nothing to repair, nothing waiting and no need yet to ask
    /// for an acknowledgement. Otherwise it changes nothing.
    #[inline(always)]
    pub fn send_alone(&mut self, pool: &mut FramePool, wire: Wire<impl Device>, head: Head, body: &[u8]) -> Option<()> {
        // No window is wider than the peer's, and while nothing is lost or held every frame that was sent is in flight.
        let window = self.congestion.window();
        let is_usual = self.outbox.unsent.is_none() && self.lost | self.held == 0 && pool.has_spare();
        (is_usual && self.in_flight + 1 < window && !self.is_ack_due(1)).then_some(())?;
        let Wire { device, to, header, now, .. } = wire;
        self.outbox.send_alone(pool, (header, head, body), now, |frame| device.transmit(to, frame, frame.len()) > 0)?;
        self.unrequested += 1;
        self.count_in_flight(1, now);
        Some(())
    }

    /// Whether a frame is waiting that the window would let go.
    #[inline]
    pub fn has_due(&self) -> bool {
        self.outbox.unsent.is_some() || self.lost > 0 && self.in_flight < self.congestion.window()
    }

    /// Sends the frames that are due, each with a copy of `header`. Gives how many went for a second time, or `None`
    /// if none went at all.
    #[inline]
    pub fn transmit(&mut self, pool: &mut FramePool, mut wire: Wire<impl Device>) -> Option<u32> {
        let (lost_before, in_flight_before) = (self.lost, self.in_flight);
        let mut next = if self.lost > 0 { self.outbox.frames.first() } else { self.outbox.unsent };
        while let Some(first) = next {
            let frame = &pool.frames[first];
            // A burst of repeats would only be lost again, but a probe has to go whatever the window says.
            let allowed = match frame.transmissions {
                0 => u32::MAX,
                _ => self.congestion.window().saturating_sub(self.in_flight).max((self.lost == lost_before).into()),
            };
            if frame.fate != Fate::Due || allowed == 0 {
                next = pool.frames.next(first);
                continue;
            }
            let most = allowed.min(self.congestion.longest_train());
            let (count, after) = self.send_train(pool, &mut wire, first, most);
            next = after.filter(|_| count > 0);
        }
        (self.in_flight > in_flight_before).then(|| lost_before - self.lost)
    }

    /// Sends due frames that lie end to end from `first`. Gives how many the device took, and the frame after them.
    #[inline]
    fn send_train(
        &mut self,
        pool: &mut FramePool,
        wire: &mut Wire<impl Device>,
        first: Index,
        most: u32,
    ) -> (usize, Option<Index>) {
        let (block, start, is_repeat) =
            (pool.frames[first].block, pool.frames[first].start, pool.frames[first].transmissions > 0);
        if is_repeat
            && pool.loans.holds(block)
            && let Some(device) = wire.device.zero_copy()
        {
            pool.loans.recall(device, &mut pool.blocks);
        }
        if usize::from(pool.frames[first].length) > self.outbox.frame_size {
            return (1, self.send_in_pieces(pool, wire, first));
        }
        let is_pressed = is_repeat || self.held > 0 || self.room() == 0 || !pool.has_spare();
        let (length, frame_size) = (usize::from(pool.frames[first].length), self.outbox.frame_size);
        let stride = if length == Shape::stride_within(frame_size) { length } else { frame_size };
        let (mut index, mut count) = (first, 0);
        let (end, last) = loop {
            let frame = &pool.frames[index];
            count += 1;
            let follower = pool.frames.next(index).filter(|&next| {
                let next = &pool.frames[next];
                let is_alike = next.fate == Fate::Due && (next.transmissions > 0) == is_repeat && next.block == block;
                is_alike && usize::from(frame.length) == stride && next.length <= frame.length && count < most
            });
            let wants_ack = follower.is_none() && (is_pressed || self.is_ack_due(count));
            let header = Header { kind: frame.kind, sequence: frame.sequence, wants_ack, ..wire.header };
            header.write(frame.bytes(&mut pool.blocks));
            match follower {
                Some(follower) => index = follower,
                None => break (frame.end(), header),
            }
        };
        let place = usize::from(start)..end;
        let is_lent =
            count > 1 && self.lost | self.held == 0 && lend_copy(pool, wire, (block, place.clone()), stride).is_some();
        let train = pool.blocks.bytes(block, place.start, place.len());
        let taken = if is_lent { count as usize } else { wire.device.transmit(wire.to, train, stride) };
        if taken == count as usize {
            self.count_unrequested(count, &last, wire.now);
        }
        let mut after = Some(first);
        for _ in 0..taken {
            let Some(index) = after else { break };
            after = pool.frames.next(index);
            self.on_sent(&mut pool.frames[index], after, wire.now);
        }
        (taken, after)
    }

    /// Gives the frame after it.
    #[cold]
    fn send_in_pieces(&mut self, pool: &mut FramePool, wire: &mut Wire<impl Device>, index: Index) -> Option<Index> {
        let (follower, frame) = (pool.frames.next(index), &mut pool.frames[index]);
        let header = Header { kind: frame.kind, sequence: frame.sequence, wants_ack: true, ..wire.header };
        let body = &frame.bytes(&mut pool.blocks)[Header::SIZE..];
        pieces::send(wire, header, body, self.outbox.frame_size);
        self.on_sent(frame, follower, wire.now);
        follower
    }

    #[inline]
    fn on_sent(&mut self, frame: &mut Frame, follower: Option<Index>, now: Nanos) {
        match frame.transmissions {
            0 => self.outbox.unsent = follower,
            _ => (self.lost, self.resends) = (self.lost - 1, self.resends.wrapping_add(1)),
        }
        (frame.fate, frame.sent_at, frame.transmissions) = (Fate::InFlight, now, frame.transmissions.saturating_add(1));
        self.count_in_flight(1, now);
    }

    #[inline(always)]
    pub(super) fn count_in_flight(&mut self, count: u32, now: Nanos) {
        // New frames do not put off the probe for older ones, or a steady sender would never notice a dead peer.
        if self.in_flight == 0 {
            self.last_event_at = now;
        }
        self.in_flight += count;
    }

    /// Whether the last of `count` more frames should ask for an acknowledgement.
    #[inline]
    pub(super) fn is_ack_due(&self, count: u32) -> bool {
        self.unrequested + count >= self.congestion.window() / 4
    }

    /// Follows the sending of `count` frames, of which the `last` had this header.
    #[inline]
    pub(super) fn count_unrequested(&mut self, count: u32, last: &Header, now: Nanos) {
        // The timeout stops allowing for a delayed acknowledgement, but this request comes later than its start.
        if last.wants_ack && self.unrequested > 0 {
            self.last_event_at = now.min(self.last_event_at + ACK_DELAY);
        }
        self.unrequested = if last.wants_ack { 0 } else { self.unrequested + count };
    }
}
