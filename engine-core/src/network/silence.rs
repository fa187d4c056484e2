//! Finding out that a peer has gone: asking it, reading what bounces, and counting how long it has not answered.
//!
//! A peer that does not answer may only be busy. So its silence counts only while it holds up the user's data,
//! or while there is a reason to think that no question can reach it.

use super::connection::Phase;
use super::{Bounce, CHECK_EVERY, Connections, Device, Nanos};
use crate::Cause;
use crate::link::{Handler, Slot, Wait};
use flitwire_pkt::frame::{Callsign, Header, Kind};
use flitwire_pkt::handshake::Greeting;
use zerocopy::FromBytes;

/// How long a report that a host is unreachable stands. Linux tries for 3 s to find a neighbour before each report.
pub const UNREACHABLE_FOR: Nanos = 5_000_000_000;

/// A run of questions with no answer.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))] // Every peer has an `Option` of it.
pub(super) struct Silence {
    total: Nanos,
    asked_at: Nanos,
}

impl Connections<'_> {
    /// Whether a peer has data to acknowledge, or seems to be out of reach.
    #[cold]
    pub(super) fn is_silence_suspect(&mut self, slot: Slot, device: &mut impl Device, now: Nanos) -> bool {
        let Some(connection) = &self.table[slot.index()] else { return false };
        let has_data = matches!(&connection.phase, Phase::Open(open) if open.sender.outbox.has_data(&mut self.frames));
        has_data || now < connection.unreachable_until || !device.is_working()
    }

    /// Notes that a peer has been asked again, after a wait that was meant to be `patience`. Any more than that was
    /// time in which this side did not poll.
    pub(super) fn count_silence(&mut self, handler: &mut impl Handler, slot: Slot, patience: Nanos, now: Nanos) {
        let Some(connection) = self.get(slot) else { return };
        let total = connection.silence.map_or(0, |before| before.total + patience.min(now - before.asked_at));
        connection.silence = Some(Silence { total, asked_at: now });
        if total >= self.options.peer_timeout {
            self.lose(handler, slot, Cause::Silent);
        }
    }

    /// Asks a peer that the engine is waiting for. A reset or a bounce may come of it.
    pub(super) fn check_on(
        &mut self,
        handler: &mut impl Handler,
        device: &mut impl Device,
        (slot, wait): (Slot, Wait),
        now: Nanos,
    ) {
        let has_evidence = self.capabilities.bounces;
        // Any frame shows as much as an answer would.
        if self.get(slot).is_none_or(|connection| core::mem::take(&mut connection.is_heard)) {
            return;
        }
        let may_ask = self.may_ask(slot, now);
        let Some(connection) = &mut self.table[slot.index()] else { return };
        let own = connection.callsign();
        let is_owed = match &mut connection.phase {
            Phase::Open(open) => {
                if may_ask {
                    open.ping(own, &connection.locator).send(device);
                }
                // The timer that repeats frames counts this silence, but it may have backed off too far to ask in time.
                if open.sender.outbox.has_data(&mut self.frames) {
                    return;
                }
                // Replies may be taking up the room that the user's data needs.
                wait == Wait::Send && !open.sender.outbox.frames.is_empty() || wait >= Wait::Transfer && !has_evidence
            }
            Phase::Greeting { repeat_at, .. } => {
                if may_ask && repeat_at.is_none() {
                    connection.send_hello(device);
                }
                wait >= Wait::Transfer
            }
        };
        if is_owed || self.is_silence_suspect(slot, device, now) {
            self.count_silence(handler, slot, CHECK_EVERY, now);
        } else if let Some(connection) = self.get(slot) {
            connection.silence = None;
        }
    }

    /// One of this side's frames has come back. Only a ping or a greeting counts: it holds this side's callsign, which
    /// nobody who has not seen the traffic can know.
    #[cold]
    pub(super) fn on_bounce(
        &mut self,
        handler: &mut impl Handler,
        frame: &[u8],
        why: Bounce,
        now: Nanos,
    ) -> Option<()> {
        let (header, body, _) = Header::split(frame)?;
        let callsign = match header.kind {
            Kind::PING => Callsign::from_bytes(body)?,
            Kind::HELLO => Greeting::read_from_bytes(body).ok()?.proposal.callsign(),
            _ => return None,
        };
        let slot = Slot(callsign.id.slot());
        let connection = self.get(slot).filter(|connection| connection.callsign() == callsign)?;
        match why {
            Bounce::Nobody => self.lose(handler, slot, Cause::Gone),
            Bounce::Unreachable => connection.unreachable_until = now + UNREACHABLE_FOR,
        }
        Some(())
    }
}
