//! The work that falls due with time: sending what waits, acknowledging, probing, and giving up on a peer.

use super::connection::Phase;
use super::handshake::{LONGEST_PATIENCE, more_patient};
use super::sender::Timeout;
use super::{Connections, Device, Nanos};
use crate::Cause;
use crate::link::{Handler, Slot};
use crate::memory::WorkList;

impl Connections<'_> {
    /// Sends the frames that wait, and the acknowledgements that none of them carried.
    pub(super) fn send_due(&mut self, device: &mut impl Device, now: Nanos) {
        self.for_each_watched(|this, slot| {
            let connection = this.table[slot.index()].as_mut()?;
            if let Phase::Open(open) = &mut connection.phase {
                if open.sender.has_due() {
                    open.transmit(&mut this.frames, device, (slot, &connection.locator), now, &mut this.statistics);
                }
                if open.receiver.ack_at.is_some_and(|at| at <= now) {
                    open.ack(&this.holding, &mut this.crowd, &this.attendance, &connection.locator, now).send(device);
                }
            }
            Some(())
        });
    }

    pub(super) fn run_timers(&mut self, handler: &mut impl Handler, device: &mut impl Device, now: Nanos) {
        self.for_each_watched(|this, slot| {
            match this.repeat_overdue(handler, slot, device, now)? {
                Timeout::Waited(patience) if this.is_silence_suspect(slot, device, now) => {
                    this.count_silence(handler, slot, patience, now);
                }
                Timeout::Waited(_) => {}
                Timeout::Blocked => this.lose(handler, slot, Cause::Path),
            }
            Some(())
        });
    }

    /// Sends again whatever has had no answer, and tells if that is a frame which the peer had to acknowledge.
    fn repeat_overdue(
        &mut self,
        handler: &mut impl Handler,
        slot: Slot,
        device: &mut impl Device,
        now: Nanos,
    ) -> Option<Timeout> {
        let may_ask = self.get(slot)?.is_overdue(now) && self.may_ask(slot, now);
        let connection = self.table[slot.index()].as_mut()?;
        let (own, to) = (connection.callsign(), &connection.locator);
        match &mut connection.phase {
            Phase::Greeting { repeat_at, patience, .. } => {
                repeat_at.filter(|&at| at <= now)?;
                *patience = more_patient(*patience);
                *repeat_at = (*patience < LONGEST_PATIENCE).then_some(now + *patience);
                if may_ask {
                    connection.send_hello(device);
                }
                None
            }
            Phase::Open(open) => {
                open.sender.look_for_losses(&mut self.frames, now);
                let timeout = match open.sender.vain_wait(now) {
                    Some(waited) if may_ask => {
                        let frame_size = open.sender.outbox.frame_size;
                        let timeout = open.sender.probe(&mut self.frames, waited, now);
                        if open.sender.outbox.frame_size < frame_size {
                            handler.narrowed(slot, open.sender.outbox.frame_size);
                        }
                        timeout
                    }
                    Some(waited) => {
                        open.sender.back_off(now);
                        Some(Timeout::Waited(waited))
                    }
                    None => None,
                };
                if timeout.is_some() || open.sender.has_due() {
                    open.transmit(&mut self.frames, device, (slot, to), now, &mut self.statistics);
                }
                if may_ask && open.sender.needs_ping() {
                    open.ping(own, to).send(device);
                }
                timeout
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
