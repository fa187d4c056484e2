//! The connections that others ask for.
//!
//! A caller takes no place in the peer table until it has proved the secret. Until then it has a descriptor, but only
//! for the peer timeout and with few others. A true peer that is hung up on calls again.

use super::Tcp;
use super::calls::{CHANGES, Proof, rank};
use super::opening::Opening;
use super::socket::{self, Socket};
use super::watcher::Source;
use flitwire_core::Cause;
use flitwire_core::link::{Handler, Slot};
use flitwire_core::network::Nanos;
use flitwire_pkt::frame::Reason;
use flitwire_pkt::record::Head;
use flitwire_pkt::{Address, stream};
use rustix::io::Errno;
use zerocopy::IntoBytes;

/// One more takes the place of the oldest, with those that have proved the secret going last.
const MOST_CALLERS: usize = 128;
/// How many are accepted before the poll goes on to other work.
const BURST: usize = 64;

pub(super) struct Caller {
    socket: Socket,
    serial: u64,
    heard: Opening,
    /// It has greeted this side, and is waiting to be answered.
    proof: Option<Proof>,
    /// The count of ticks when it last found the peer table full.
    crowded_out_in: Option<u64>,
    pub hang_up_at: Nanos,
}

impl Caller {
    pub fn is_waiting_for_room(&self) -> bool {
        self.crowded_out_in.is_some()
    }

    fn refuse(self, reason: Reason) -> Option<Self> {
        _ = Opening::new(stream::reset(reason), &[]).say(&self.socket);
        None
    }
}

impl Tcp {
    pub(super) fn accept_callers(&mut self, handler: &mut dyn Handler) {
        self.has_queue = true;
        for _ in 0..BURST {
            match self.listener.accept(&self.watcher) {
                Ok(socket) => self.add_caller(handler, socket),
                Err(Errno::AGAIN) => return self.has_queue = false,
                // The kernel looks for a descriptor before it looks for a call.
                Err(error) if socket::is_shortage(error) && !self.listener.has_call() => return self.has_queue = false,
                Err(error) if socket::is_shortage(error) && self.drop_unproved_caller().is_none() => return,
                // The others are errors of a connection that has ended in the queue.
                Err(_) => {}
            }
        }
    }

    fn add_caller(&mut self, handler: &mut dyn Handler, socket: Socket) {
        // A true peer greets only in its first poll after the connection is made, which may be long in coming.
        let (serial, hang_up_at) = (self.next_serial(), self.stopwatch.now().saturating_add(self.peer_timeout));
        let caller = Caller { socket, serial, heard: Opening::EMPTY, proof: None, crowded_out_in: None, hang_up_at };
        if let Some(mut caller) = self.serve_caller(handler, caller)
            && caller.socket.watch(Source::Caller(serial), CHANGES).is_ok()
        {
            if self.callers.len() == MOST_CALLERS && self.drop_unproved_caller().is_none() {
                self.drop_oldest_caller();
            }
            self.callers.push_back(caller);
        }
    }

    /// Frees the descriptor of the oldest caller that has not proved the secret; `None` if there is none.
    pub(super) fn drop_unproved_caller(&mut self) -> Option<()> {
        self.callers.remove(self.callers.iter().position(|caller| caller.proof.is_none())?);
        self.statistics.foreign += 1;
        Some(())
    }

    fn drop_oldest_caller(&mut self) -> Option<()> {
        self.statistics.foreign += u64::from(self.callers.pop_front()?.proof.is_none());
        Some(())
    }

    /// Reads from a caller that has yet to say what it wants.
    pub(super) fn hear_caller(&mut self, handler: &mut dyn Handler, serial: u64) {
        if self.callers.iter().any(|caller| caller.serial == serial && caller.proof.is_none()) {
            self.revisit_caller(handler, serial);
        }
    }

    /// Tries again with the callers that are waiting for an answer, and hangs up on those whose time is up.
    pub(super) fn review_callers(&mut self, handler: &mut dyn Handler, now: Nanos) {
        let waiting = self.callers.iter().filter(|caller| caller.proof.is_some());
        for serial in waiting.map(|caller| caller.serial).collect::<Vec<_>>() {
            self.revisit_caller(handler, serial);
        }
        while self.callers.front().is_some_and(|caller| caller.hang_up_at <= now) {
            self.drop_oldest_caller();
        }
    }

    fn revisit_caller(&mut self, handler: &mut dyn Handler, serial: u64) -> Option<()> {
        let caller = self.callers.remove(self.callers.iter().position(|caller| caller.serial == serial)?)?;
        let caller = self.serve_caller(handler, caller)?;
        self.callers.insert(self.callers.partition_point(|other| other.serial < serial), caller);
        Some(())
    }

    /// Gives the caller back if it has to wait, or be waited for.
    fn serve_caller(&mut self, handler: &mut dyn Handler, mut caller: Caller) -> Option<Caller> {
        if let Some(proof) = caller.proof {
            return self.admit(handler, caller, proof);
        }
        if caller.heard.hear(&caller.socket) == Ok(false) {
            return Some(caller);
        }
        match caller.heard.record() {
            Some((head, body)) if head.kind() == stream::HELLO => match self.verify(body) {
                Ok(proof) => return self.admit(handler, Caller { proof: Some(proof), ..caller }, proof),
                Err(reason) => _ = caller.refuse(reason),
            },
            Some((head, body)) if head.kind() == stream::LOOKUP => {
                if let Some(answer) = self.introduce(body) {
                    _ = answer.say(&caller.socket);
                    return None;
                }
            }
            _ => {}
        }
        self.statistics.foreign += 1;
        None
    }

    fn admit(&mut self, handler: &mut dyn Handler, caller: Caller, proof: Proof) -> Option<Caller> {
        // A caller that has not been answered has nothing more to say, except that it has given up.
        caller.socket.is_silent().then_some(())?;
        if let Some(objection) = self.streams.spent.objection(&self.own, &proof.sender, proof.attempt) {
            _ = Opening::new(Head::new(stream::STALE, 0, 0), objection.as_bytes()).say(&caller.socket);
            return None;
        }
        let Some(slot) = handler.admit(&proof.sender) else {
            // A peer may have left just now, by this link or another. Its slot is freed only after this tick or poll.
            let is_final = caller.crowded_out_in.is_some_and(|tick| tick < self.ticks) && !self.has_just_lost;
            return if is_final {
                caller.refuse(Reason::FULL)
            } else {
                Some(Caller { crowded_out_in: Some(self.ticks), ..caller })
            };
        };
        if self.calls.contains_key(&slot) {
            // The peer may have answered that call, used it and left, all before it made this one.
            self.pursue_call(handler, slot);
            if !self.calls.contains_key(&slot) && self.streams.get(slot).is_none() {
                return self.admit(handler, caller, proof);
            }
        }
        if let Some(stream) = self.streams.get(slot) {
            // A call that the peer dropped for this side's has the same number as its answer.
            (proof.attempt > stream.peer_attempt).then_some(())?;
            self.read_to_end(handler, slot);
            return self.admit(handler, caller, proof);
        }
        // Of two calls that cross, that of the lower rank is kept, if it has got through.
        let is_outranked = rank(&self.own) < rank(&proof.sender);
        if let Some(call) = self.calls.get_mut(&slot).filter(|call| is_outranked && call.inquiry.asked_on().is_some()) {
            call.hurry(caller.hang_up_at);
            return Some(Caller { crowded_out_in: None, ..caller });
        }
        let attempt = self.calls.remove(&slot).map(|call| call.attempt).unwrap_or_else(|| self.next_serial());
        if let Err(cause) = self.welcome(slot, caller.socket, &proof, attempt) {
            self.lose(handler, slot, cause);
        }
        None
    }

    /// Answers a call from `peer` that has been waiting for this side's own, which has failed; `None` if there is none.
    pub(super) fn fall_back_on_caller(
        &mut self,
        slot: Slot,
        peer: &Address,
        attempt: u64,
    ) -> Option<Result<(), Cause>> {
        let is_from_peer = |caller: &Caller| {
            caller.proof.is_some_and(|proof| rank(&proof.sender) == rank(peer)) && caller.socket.is_silent()
        };
        let caller = self.callers.remove(self.callers.iter().position(is_from_peer)?)?;
        Some(self.welcome(slot, caller.socket, &caller.proof?, attempt))
    }

    fn welcome(&mut self, slot: Slot, socket: Socket, proof: &Proof, attempt: u64) -> Result<(), Cause> {
        match self.greeting(stream::WELCOME, attempt, &proof.sender).say(&socket).map_err(socket::cause_of)? {
            true => self.open_stream(slot, socket, proof),
            false => Err(socket::cause_of(Errno::NOBUFS)),
        }
    }
}
