//! How two local endpoints meet. Each sends one greeting, with its segment, its doorbell and its pidfd.
//!
//! The side that dials writes to its ring at once, without waiting to be accepted. The other answers on the same
//! socket, unless it has dialled too.

use super::channel::Channel;
use super::doorbell::PeerDoorbell;
use super::peer::Peer;
use super::segments::PeerLane;
use super::socket::{Read, Socket};
use super::{Shm, system};
use flitwire_core::link::{Handler, Slot};
use flitwire_core::{Cause, Route};
use flitwire_pkt::Address;
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use zerocopy::{FromBytes, IntoBytes};

/// Past this many callers that cannot be admitted yet, the rest wait in the listener's queue. It is large because a
/// peer that does have a slot waits there with them.
const MOST_CALLERS: usize = 1024;

/// A greeting that has proved the secret, with what came with it.
pub(super) struct Arrival {
    address: Address,
    terms: Terms,
    lane: PeerLane,
    doorbell: PeerDoorbell,
    process: Option<OwnedFd>,
}

/// A connection that has been accepted and not yet given to a peer.
pub(super) struct Caller {
    socket: Socket,
    arrival: Option<Arrival>,
}

impl Shm {
    /// Makes the channel for a slot; its greeting has yet to be sent.
    pub(super) fn open_channel(&mut self, slot: Slot, address: &Address) -> io::Result<()> {
        let peer = Peer::new(self.terms.features.get() & Terms::CROSS_MEMORY != 0);
        let channel = Channel::new(self.segments.open_lane()?, address, peer);
        if self.channels.len() <= slot.index() {
            self.channels.resize_with(slot.index() + 1, || None);
        }
        self.channels[slot.index()] = Some(channel);
        self.active.push(slot);
        // Either list may come to hold every channel, and parking or waking a ring must not allocate.
        let count = self.active.len() + self.parked.len();
        self.active.reserve(count - self.active.len());
        self.parked.reserve(count - self.parked.len());
        Ok(())
    }

    /// Sends the channel's greeting, dialling first if need be. A queue that is full is tried again at each tick.
    pub(super) fn greet(&mut self, slot: Slot) {
        let Some(channel) = self.channels[slot.index()].as_mut() else { return };
        let mut send = || {
            let contact = &mut channel.peer.contact;
            let socket = match &mut contact.socket {
                Some(socket) => socket,
                none => {
                    let socket = Socket::dial(&channel.address)?;
                    // A peer that dies before it answers may leave its listener open in a forked child.
                    contact.process = socket.process()?.and_then(|process| self.watcher.watch(process, slot).ok());
                    none.insert(self.watcher.watch(socket, slot)?)
                }
            };
            let channel_number = (channel.lane.offset as u64).into();
            let proposal =
                Proposal { terms: self.terms, channel: channel_number, attempt: 0.into(), first_sequence: 0.into() };
            let files = [channel.lane.segment_fd(), self.doorbell.fd()].into_iter();
            let files: Vec<_> = files.chain(self.process.as_ref().map(OwnedFd::as_fd)).collect();
            socket.send(Greeting::new(proposal, &self.own, &channel.address).as_bytes(), &files)
        };
        match send() {
            Ok(()) => channel.is_greeted = true,
            Err(Errno::AGAIN | Errno::TOOMANYREFS) => {}
            Err(Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE | Errno::ACCESS | Errno::SRCH) => {
                channel.peer.end = Some(Cause::Gone)
            }
            Err(error) => channel.peer.end = Some(system(&error.into())),
        }
    }

    /// The greeting on a socket, if it has come. It is left there while this process is short of descriptors, since
    /// its sender may have written messages that it counts as sent.
    fn read_greeting(&self, socket: &Socket) -> Result<Option<Arrival>, Cause> {
        let mut buffer = [0; 256];
        let (bytes, mut files) = match socket.peek(&mut buffer) {
            Read::Message(bytes, files) => (bytes, files),
            Read::Nothing | Read::OutOfFiles => return Ok(None),
            Read::Closed => return Err(Cause::Gone),
        };
        let (greeting, _) = Greeting::read_from_prefix(bytes).map_err(|_| Cause::Protocol)?;
        let sender =
            greeting.sender(&self.own).filter(|sender| Route::between(&self.own, sender) == Some(Route::Local));
        let address = sender.ok_or(Cause::Protocol)?;
        let terms = self.terms.agree(&greeting.proposal.terms).ok_or(Cause::Version)?;
        let (segment, doorbell) = files.next().zip(files.next()).ok_or(Cause::Protocol)?;
        let lane = PeerLane::open(segment, greeting.proposal.channel.get()).map_err(|error| system(&error))?;
        let doorbell = PeerDoorbell::open(doorbell).map_err(|error| system(&error))?;
        socket.skip();
        Ok(Some(Arrival { address, terms, lane, doorbell, process: files.next() }))
    }

    fn attach(&mut self, slot: Slot, arrival: Arrival) {
        let process = arrival.process.and_then(|process| self.watcher.watch(process, slot).ok());
        let Some(channel) = self.channel(slot) else { return };
        channel.peer.allows_cross_memory &= arrival.terms.features.get() & Terms::CROSS_MEMORY != 0;
        (channel.inbound, channel.peer.doorbell) = (Some(arrival.lane), Some(arrival.doorbell));
        if let Some(dialled) = std::mem::replace(&mut channel.peer.contact.process, process) {
            self.watcher.forget(dialled.as_fd());
        }
        self.wake(slot);
    }

    /// Reads what a known peer has put on its socket, and notes if it has gone.
    pub(super) fn hear_from(&mut self, slot: Slot) {
        let Some(Some(channel)) = self.channels.get(slot.index()) else { return };
        // Asked first, so that whatever the peer sent before it ended is read below.
        let mut end = channel.peer.contact.has_ended().then_some(Cause::Gone);
        if let (None, Some(socket)) = (&channel.peer.doorbell, channel.peer.contact.inbound()) {
            match self.read_greeting(socket) {
                Ok(Some(arrival)) => self.attach(slot, arrival),
                Ok(None) => {}
                Err(cause) => end = Some(cause),
            }
        }
        if let Some(peer) = self.channel(slot).map(|channel| &mut channel.peer) {
            if peer.doorbell.is_some() {
                peer.read_notices();
            }
            peer.end = peer.end.or(end);
        }
    }

    /// Accepts everyone who is waiting, and tries again with those who could not be admitted before.
    pub(super) fn receive_callers(&mut self, handler: &mut impl Handler) {
        for caller in std::mem::take(&mut self.callers) {
            self.receive_caller(handler, caller);
        }
        while self.callers.len() < MOST_CALLERS {
            match self.listener.accept() {
                Ok(socket) => self.receive_caller(handler, Caller { socket, arrival: None }),
                Err(Errno::ACCESS) => self.statistics.foreign += 1,
                Err(_) => break,
            }
        }
    }

    /// A caller for whom there is no room is kept waiting: it may have written messages that it counts as sent.
    fn receive_caller(&mut self, handler: &mut impl Handler, Caller { socket, arrival }: Caller) {
        let arrival = match arrival.map_or_else(|| self.read_greeting(&socket), |arrival| Ok(Some(arrival))) {
            Ok(Some(arrival)) => arrival,
            Ok(None) => return self.callers.push(Caller { socket, arrival: None }),
            Err(_) => return self.statistics.foreign += 1,
        };
        if self.departures.claim_call(&arrival.address) {
            return;
        }
        let Some(slot) = self.slot_for(handler, &arrival.address) else {
            return self.callers.push(Caller { socket, arrival: Some(arrival) });
        };
        let socket = self.watcher.watch(socket, slot);
        self.attach(slot, arrival);
        let Some(peer) = self.channel(slot).map(|channel| &mut channel.peer) else { return };
        match socket {
            Ok(socket) if peer.contact.socket.is_some() => peer.contact.second = Some(socket),
            Ok(socket) => {
                peer.contact.socket = Some(socket);
                self.greet(slot);
            }
            Err(error) => peer.end = Some(system(&error.into())),
        }
    }

    /// A slot with a channel that has had no greeting yet.
    fn slot_for(&mut self, handler: &mut impl Handler, address: &Address) -> Option<Slot> {
        let mut slot = handler.admit(address)?;
        self.hear_from(slot);
        if self.channel(slot).is_some_and(|channel| channel.peer.doorbell.is_some()) {
            // The peer removed this endpoint and has come back.
            self.report_end(handler, slot, Cause::Left);
            slot = handler.admit(address)?;
        }
        if self.channel(slot).is_none() {
            self.open_channel(slot, address).ok()?;
        }
        Some(slot)
    }
}
