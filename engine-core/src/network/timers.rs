//! The work that falls due with time: sending what waits, acknowledging, probing, and giving up on a peer.

use super::connection::Phase;
use super::control::Control;
use super::handshake::more_patient;
use super::{Connections, Device, Nanos};
use crate::Cause;
use crate::link::{Handler, Slot};
use crate::memory::WorkList;
use flitwire_pkt::frame::{ConnectionId, Header, Kind};
use zerocopy::IntoBytes;

impl Connections<'_> {
    /// Sends the frames that wait, and the acknowledgements that none of them carried.
    pub(super) fn send_due(&mut self, device: &mut impl Device, now: Nanos) {
        self.for_each_watched(|this, slot| {
            let connection = this.table[slot.index()].as_mut()?;
            if let Phase::Open(open) = &mut connection.phase {
                if open.sender.has_due() {
                    open.transmit(&mut this.frames, device, &connection.locator, now, &mut this.statistics);
                }
                if open.receiver.ack_at.is_some_and(|at| at <= now) {
                    open.ack(&this.holding, &connection.locator).send(device);
                }
            }
            Some(())
        });
    }

    pub(super) fn run_timers(&mut self, handler: &mut impl Handler, device: &mut impl Device, now: Nanos) {
        self.for_each_watched(|this, slot| {
            let waited = this.repeat_overdue(slot, device, now)?;
            let connection = this.get(slot)?;
            connection.silence += waited;
            if connection.silence >= this.options.peer_timeout {
                this.lose(handler, slot, Cause::Silent);
            }
            Some(())
        });
    }

    /// Sends again whatever has had no answer, and gives how long that was waited for.
    fn repeat_overdue(&mut self, slot: Slot, device: &mut impl Device, now: Nanos) -> Option<Nanos> {
        let connection = self.table[slot.index()].as_mut()?;
        let to = &connection.locator;
        match &mut connection.phase {
            Phase::Greeting { repeat_at, patience, .. } => (*repeat_at <= now).then(|| {
                let header = Header::new(Kind::HELLO, ConnectionId::NONE);
                Control::new(to, header, connection.greeting.as_bytes()).send(device);
                let waited = core::mem::replace(patience, more_patient(*patience));
                *repeat_at = now + *patience;
                waited
            }),
            Phase::Open(open) => {
                let waited = open.sender.on_time(&mut self.frames, now);
                if waited.is_some() || open.sender.has_due() {
                    open.transmit(&mut self.frames, device, to, now, &mut self.statistics);
                }
                if waited.is_some() && open.sender.needs_ping() {
                    open.ping(connection.id, to).send(device);
                }
                waited
            }
        }
    }

    /// Runs `work` on each watched connection, then stops watching those with nothing pending.
    #[inline]
    fn for_each_watched(&mut self, mut work: impl FnMut(&mut Self, Slot) -> Option<()>) {
        self.next_deadline = Nanos::MAX;
        let step = |this: &mut Self, slot| {
            work(this, slot);
            let deadline = this.get(slot).and_then(|connection| connection.deadline());
            this.next_deadline = this.next_deadline.min(deadline.unwrap_or(Nanos::MAX));
            deadline.is_some()
        };
        WorkList::retain(self, |this| &mut this.watched, step);
    }
}
