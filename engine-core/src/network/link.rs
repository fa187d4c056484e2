//! What the engine asks of a [`Network`].

use super::connection::{Connection, Phase};
use super::copies::Lane;
use super::frame_blocks::BLOCK;
use super::frame_pool::FramePool;
use super::sender::{LEAST_LENT, Sender, Wire};
use super::{BUSY_FOR, Clock, Connections, Device, EAGER_LIMIT, HEAD_START, Nanos, Network};
use crate::inspect::{Effort, LinkFigures};
use crate::link::{Activity, Fill, Handler, Link, Portion, PullTarget, Slot, Statistics, fill_record};
use crate::link::{CopyWay, Ending, Pull, Pulled, UNCUT, Wait};
use crate::{Cause, INJECT_LIMIT};
use core::ops::RangeInclusive;
use core::time::Duration;
use flitwire_pkt::Address;
use flitwire_pkt::frame::{self, Header, Kind};
use flitwire_pkt::record::{Exposure, Head};

/// A reset is never acknowledged, so a close is said this many times.
const FAREWELLS: usize = 3;

impl<D: Device, C: Clock> Network<'_, D, C> {
    #[inline(never)]
    fn write_anyhow(&mut self, peer: Slot, head: Head, body: &[u8], portion: Portion) -> Option<usize> {
        if body.len() >= LEAST_LENT
            && portion == Portion::Prefix
            && let Some(taken) = self.lend(peer, head, body)
        {
            return Some(taken);
        }
        self.write_by(peer, |sender, frames, _| sender.write(frames, head, body, portion))
    }

    #[inline(never)]
    fn lend(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<usize> {
        // With two trains to come, a send for what is waiting costs less than filling its block by copy.
        if body.len() > 2 * BLOCK && self.connections.frames.loans.serves(peer) {
            self.flush(peer);
        }
        let Connections { table, frames, .. } = &mut self.connections;
        let Connection { phase: Phase::Open(open), locator, .. } = table.get_mut(peer.index())?.as_mut()? else {
            return None;
        };
        let (header, now) = (open.header(Kind::RECORDS), self.clock.now());
        let taken = open.sender.lend(
            frames,
            Wire { device: &mut self.device, peer, to: locator, header, now },
            &self.clock,
            head,
            body,
        )?;
        open.receiver.on_ack_carried();
        self.connections.watch(peer, 0);
        self.activity = Activity::Busy;
        Some(taken)
    }

    /// Has `write` add to an open connection's frames, and sees that they are sent.
    #[inline(always)]
    fn write_by(
        &mut self,
        peer: Slot,
        write: impl FnOnce(&mut Sender, &mut FramePool, &mut [u8]) -> Option<usize>,
    ) -> Option<usize> {
        let Connections { table, frames, .. } = &mut self.connections;
        let Phase::Open(open) = &mut table.get_mut(peer.index())?.as_mut()?.phase else { return None };
        let was_empty = open.sender.outbox.unsent.is_none();
        let taken = write(&mut open.sender, frames, &mut self.scratch)?;
        if open.sender.outbox.end_whole_train(frames) {
            self.flush(peer);
        } else if was_empty {
            self.connections.watch(peer, 0);
            self.activity = Activity::Busy;
        }
        Some(taken)
    }

    #[cold]
    fn answer_callers(&mut self, handler: &mut impl Handler, now: Nanos) {
        let Self { device, connections, .. } = self;
        for (from, greeting) in core::mem::take(&mut connections.callers) {
            connections.on_hello(handler, &from, &greeting, now, || device.frame_limit(&from));
        }
        connections.answers.drain(..).for_each(|answer| answer.send(device));
    }
}

impl<D: Device, C: Clock> Link for Network<'_, D, C> {
    const CONCEALS: bool = true;

    fn connect(&mut self, peer: Slot, address: &Address) -> Result<(), Cause> {
        let locator = address.locator.ok_or(Cause::Gone)?;
        self.connections.begin(peer, address, locator, self.device.frame_limit(&locator), 0);
        self.activity = Activity::Busy;
        Ok(())
    }

    fn disconnect(&mut self, peer: Slot) -> PullTarget {
        if let Some(reset) = self.connections.forget(peer) {
            (0..FAREWELLS).for_each(|_| reset.send(&mut self.device));
        }
        self.abandon_copies(peer)
    }

    #[inline(always)]
    fn write(&mut self, peer: Slot, head: Head, body: &[u8], portion: Portion) -> Option<usize> {
        let Connections { table, frames, .. } = &mut self.connections;
        let Phase::Open(open) = &mut table.get_mut(peer.index())?.as_mut()?.phase else { return None };
        match open.sender.outbox.append(frames, head, body) {
            Some(()) => Some(body.len()),
            None => self.write_anyhow(peer, head, body, portion),
        }
    }

    #[inline(always)]
    fn write_at_once(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<usize> {
        let now = self.clock.now();
        let Connections { table, frames, .. } = &mut self.connections;
        let Connection { phase: Phase::Open(open), locator, .. } = table.get_mut(peer.index())?.as_mut()? else {
            return None;
        };
        let wire = Wire { device: &mut self.device, peer, to: locator, header: open.header(Kind::RECORDS), now };
        if body.len() > UNCUT || open.sender.send_alone(frames, wire, head, body).is_none() {
            let written = self.write_anyhow(peer, head, body, Portion::Whole);
            self.flush(peer);
            return written;
        }
        open.receiver.on_ack_carried();
        let deadline = now + open.sender.least_timeout();
        self.connections.watch(peer, deadline);
        self.activity = Activity::Busy;
        Some(body.len())
    }

    fn write_in_place(&mut self, peer: Slot, room: RangeInclusive<usize>, fill: impl Fill) -> Option<usize> {
        self.write_by(peer, |sender, frames, scratch| sender.write_in_place(frames, scratch, room, fill))
    }

    fn write_datagram(&mut self, peer: Slot, room: usize, fill: impl Fill) -> Option<usize> {
        let Some(Some(Connection { phase: Phase::Open(open), locator, .. })) = self.connections.table.get(peer.index())
        else {
            return None;
        };
        let length = fill_record(&mut self.scratch[Header::SIZE..][..Head::SIZE + room], fill)?;
        let frame = &mut self.scratch[..Header::SIZE + Head::SIZE + length];
        open.header(Kind::DATAGRAM).write(frame);
        (self.device.transmit(locator, frame, frame.len()) > 0).then_some(length)
    }

    /// Until the connection is open, it is what this side's own route allows.
    fn datagram_limit(&self, peer: Slot) -> usize {
        let frame_size = match self.connections.table.get(peer.index()) {
            Some(Some(Connection { phase: Phase::Open(open), .. })) => open.sender.path.agreed_size,
            Some(Some(connection)) => connection.offer.frame_size as usize,
            _ => frame::SMALLEST,
        };
        INJECT_LIMIT.min(frame_size - Header::SIZE - Head::SIZE)
    }

    #[inline(never)]
    fn flush(&mut self, peer: Slot) {
        let Connections { table, frames, statistics, .. } = &mut self.connections;
        let Some(Some(connection)) = table.get_mut(peer.index()) else { return };
        if let Phase::Open(open) = &mut connection.phase
            && open.sender.outbox.unsent.is_some()
        {
            open.transmit(frames, &mut self.device, (peer, &connection.locator), self.clock.now(), statistics);
            self.connections.watch(peer, 0);
            self.activity = Activity::Busy;
        }
    }

    #[inline(never)]
    fn poll(&mut self, handler: &mut impl Handler) {
        let Self { device, connections, .. } = self;
        let now = self.clock.now();
        connections.has_just_lost = false;
        connections.attendance.on_poll(now);
        // Acknowledgements go here, not after the receive, so that an answer from the user has the chance to carry them.
        if connections.next_deadline <= now {
            connections.send_due(device, now);
        }
        device.receive(now, &mut |from, packet| connections.on_packet(handler, from, packet, now));
        // Timeouts come after the receive, or a side that has not polled for a while would blame its peers.
        if connections.next_deadline <= now {
            connections.run_timers(handler, device, now);
        }
        let is_busy = !connections.watched.is_empty() || now < connections.last_heard_at + BUSY_FOR;
        self.activity = match connections.count {
            0 => Activity::Unused,
            _ if is_busy => Activity::Busy,
            _ => Activity::Quiet,
        };
        if !(connections.callers.is_empty() && connections.answers.is_empty()) {
            self.answer_callers(handler, now);
            self.activity = Activity::Busy;
        }
    }

    fn tend(&mut self, handler: &mut impl Handler) {
        self.poll(handler);
        self.device.bounces(&mut |frame, why| _ = self.connections.on_bounce(handler, frame, why, self.clock.now()));
        if let Some(device) = self.device.zero_copy() {
            self.connections.frames.loans.tidy(device);
        }
    }

    #[inline(always)]
    fn activity(&self) -> Activity {
        self.activity
    }

    fn pulse(&self) -> u64 {
        self.connections.last_heard_at
    }

    fn arm(&mut self) -> Duration {
        self.connections.attendance.on_sleep();
        let until_due = self.connections.next_deadline.saturating_sub(self.clock.now());
        self.device.arm().min(Duration::from_nanos(until_due))
    }

    fn settle(&mut self, peer: Slot) -> bool {
        self.flush(peer);
        let Connections { table, holding, crowd, attendance, .. } = &mut self.connections;
        let Some(Some(Connection { phase: Phase::Open(open), locator, .. })) = table.get_mut(peer.index()) else {
            return true;
        };
        // This side may be about to leave, and the peer cannot settle without its acknowledgement.
        if open.receiver.ack_at.is_some() {
            open.ack(holding, crowd, attendance, locator, self.clock.now()).send(&mut self.device);
        }
        open.sender.outbox.frames.is_empty()
    }

    fn time(&self) -> Nanos {
        self.clock.now()
    }

    fn check_on(&mut self, handler: &mut impl Handler, peer: Slot, wait: Wait) {
        self.connections.check_on(handler, &mut self.device, (peer, wait), self.clock.now());
    }

    fn has_stray_copies(&mut self) -> bool {
        self.device.copier().is_some_and(|copier| copier.has_strays())
    }

    fn eager_limit(&self) -> usize {
        EAGER_LIMIT
    }

    fn head_start(&self) -> usize {
        HEAD_START
    }

    /// Anything shorter costs less to send in frames than to register.
    #[allow(unsafe_code)]
    unsafe fn expose(&mut self, _: Slot, bytes: &mut [u8], way: CopyWay) -> Exposure {
        let copier = self.device.copier().filter(|copier| bytes.len() > EAGER_LIMIT && copier.longest(way) > 0);
        // SAFETY: the caller promises the same.
        copier.and_then(|copier| unsafe { copier.expose(bytes.into(), way) }).unwrap_or_default()
    }

    fn conceal(&mut self, exposure: Exposure, ending: Ending) {
        if let Some(copier) = self.device.copier() {
            copier.conceal(exposure, ending);
        }
    }

    #[allow(unsafe_code)]
    unsafe fn pull(&mut self, peer: Slot, pull: Pull, target: &mut [u8]) -> Pulled {
        // SAFETY: the caller promises the same.
        unsafe { self.copy_in(peer, Lane::Message, CopyWay::Read, pull.source.plus(pull.offset), target) }
    }

    #[allow(unsafe_code)]
    unsafe fn copy(&mut self, peer: Slot, way: CopyWay, remote: Exposure, local: &mut [u8]) -> Pulled {
        // SAFETY: the caller promises the same.
        unsafe { self.copy_in(peer, Lane::Access, way, remote, local) }
    }

    fn statistics(&self) -> Statistics {
        self.connections.statistics
    }

    fn figures(&self, peer: Slot, _: Effort) -> LinkFigures {
        self.connections.figures(peer).unwrap_or_default()
    }
}
