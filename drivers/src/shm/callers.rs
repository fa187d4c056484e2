//! Calls that have been accepted and are not yet a peer's. Anyone can make one, so those without proof get little.

use super::meeting::{Arrival, Heard};
use super::socket::{MOST_QUEUED, Socket};
use super::{Shm, system};
use flitwire_core::Cause;
use flitwire_core::link::{Handler, Slot};
use flitwire_pkt::Address;
use rustix::io::Errno;
use std::collections::VecDeque;
use std::mem;

/// Past this many callers that cannot be admitted yet, the rest wait in the listener's queue. It is large because a
/// peer that does have a slot waits there with them.
const MOST_WAITING: usize = 1024;
/// Past this many that have said nothing, the oldest is dropped. A peer greets as soon as it has dialled, and dials
/// again if it was too late.
const MOST_SILENT: usize = 32;

#[derive(Default)]
pub(super) struct Callers {
    /// They have proved the secret, and may have written messages that they count as sent.
    waiting: Vec<(Socket, Option<Arrival>)>,
    silent: VecDeque<Socket>,
}

impl Callers {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.silent.is_empty()
    }
}

impl Shm {
    /// Tries again with those who could not be admitted before, and accepts every call that had been made by now.
    pub(super) fn receive_callers(&mut self, handler: &mut impl Handler) {
        let Callers { waiting, silent } = mem::take(&mut self.callers);
        for (socket, arrival) in waiting.into_iter().chain(silent.into_iter().map(|socket| (socket, None))) {
            let silent = self.receive_caller(handler, socket, arrival);
            self.callers.silent.extend(silent);
        }
        for _ in 0..MOST_QUEUED {
            if self.callers.waiting.len() >= MOST_WAITING {
                break;
            }
            match self.listener.accept() {
                Ok(socket) => self.receive_new_caller(handler, socket),
                Err(Errno::ACCESS) => self.statistics.foreign += 1,
                Err(_) => break,
            }
        }
    }

    fn receive_new_caller(&mut self, handler: &mut impl Handler, socket: Socket) {
        let silent = self.receive_caller(handler, socket, None);
        self.callers.silent.extend(silent);
        if self.callers.silent.len() > MOST_SILENT
            && let Some(oldest) = self.callers.silent.pop_front()
            && self.receive_caller(handler, oldest, None).is_some()
        {
            self.statistics.foreign += 1;
        }
    }

    /// Admits a caller, keeps it waiting or turns it away. The socket is handed back if nothing has come on it.
    fn receive_caller(
        &mut self,
        handler: &mut impl Handler,
        socket: Socket,
        arrival: Option<Arrival>,
    ) -> Option<Socket> {
        match arrival.map_or_else(|| self.read_greeting(&socket), |arrival| Ok(Heard::All(arrival))) {
            Ok(Heard::Nothing) => return Some(socket),
            Ok(Heard::Proof) => self.callers.waiting.push((socket, None)),
            Ok(Heard::All(arrival)) if self.departures.claim_call(&arrival.address) => {}
            Ok(Heard::All(arrival)) => self.admit(handler, socket, arrival),
            Err(_) => self.statistics.foreign += 1,
        }
        None
    }

    /// Slots and descriptors come back as peers leave, so a caller waits for them. It is hung up on for want of memory.
    fn admit(&mut self, handler: &mut impl Handler, socket: Socket, arrival: Arrival) {
        let Some(slot) = self.slot_for(handler, &arrival.address) else {
            return self.callers.waiting.push((socket, Some(arrival)));
        };
        let opened = if self.channel(slot).is_some() { Ok(()) } else { self.open_channel(slot, &arrival.address) };
        match opened.map_err(|error| system(&error)) {
            Ok(()) => self.join(slot, socket, arrival),
            Err(Cause::System(libc::EMFILE | libc::ENFILE)) => self.callers.waiting.push((socket, Some(arrival))),
            Err(cause) => handler.lost(slot, cause),
        }
    }

    /// A slot that has had no greeting yet.
    fn slot_for(&mut self, handler: &mut impl Handler, address: &Address) -> Option<Slot> {
        let slot = handler.admit(address)?;
        self.hear_from(slot);
        if self.channel(slot).is_some_and(|channel| channel.peer.doorbell.is_some()) {
            // The peer removed this endpoint and has come back.
            self.report_end(handler, slot, Cause::Left);
            return handler.admit(address);
        }
        Some(slot)
    }
}
