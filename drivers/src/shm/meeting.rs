//! How two local endpoints meet. Each sends one greeting, with its segment, its doorbell and its pidfd.
//!
//! The side that dials writes to its ring at once, without waiting to be accepted. The other answers on the same
//! socket, unless it has dialled too.

use super::channel::Channel;
use super::contact::Contact;
use super::doorbell::PeerDoorbell;
use super::peer::Peer;
use super::segments::PeerLane;
use super::socket::{Read, Socket};
use super::watcher::Watcher;
use super::{Shm, system};
use flitwire_core::link::Slot;
use flitwire_core::{Cause, Route};
use flitwire_pkt::Address;
use flitwire_pkt::handshake::{Greeting, Proposal, Terms};
use rustix::io::Errno;
use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use zerocopy::{FromBytes, IntoBytes};

/// A greeting that has proved the secret, with what came with it.
pub(super) struct Arrival {
    pub address: Address,
    terms: Terms,
    lane: PeerLane,
    doorbell: PeerDoorbell,
    process: Option<OwnedFd>,
}

/// What a socket has brought of its greeting.
pub(super) enum Heard {
    Nothing,
    /// It has proved the secret, and stays on the socket until this process can take its descriptors.
    Proof,
    All(Arrival),
}

impl Shm {
    /// Makes the channel for a slot; its greeting has yet to be sent.
    pub(super) fn open_channel(&mut self, slot: Slot, address: &Address) -> io::Result<()> {
        let peer = Peer::new(self.terms.has_cross_memory());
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

    /// Sends the channel's greeting, dialling first if need be. One that cannot go yet is tried again at each tick.
    /// It breaks if no other could go either, because this user has too many descriptors in flight.
    pub(super) fn greet(&mut self, slot: Slot) -> ControlFlow<()> {
        let Some(channel) = self.channels[slot.index()].as_mut() else { return ControlFlow::Continue(()) };
        let greeting = greeting(self.terms, channel.lane.offset, &self.own, &channel.address);
        let files = [channel.lane.segment_fd(), self.doorbell.fd()].into_iter();
        let files: Vec<_> = files.chain(self.process.as_ref().map(OwnedFd::as_fd)).collect();
        let send = |socket: &Socket| socket.send(greeting.as_bytes(), &files);
        let sent = match &channel.peer.contact.socket {
            Some(socket) => send(socket),
            None => dial(&self.watcher, slot, &channel.address, send).map(|contact| channel.peer.contact = contact),
        };
        match sent {
            Ok(()) => channel.is_greeted = true,
            Err(Errno::AGAIN) => {}
            Err(Errno::TOOMANYREFS) => return ControlFlow::Break(()),
            Err(Errno::CONNREFUSED | Errno::CONNRESET | Errno::PIPE | Errno::ACCESS | Errno::SRCH) => {
                channel.peer.end = Some(Cause::Gone)
            }
            Err(error) => channel.peer.end = Some(system(&error.into())),
        }
        ControlFlow::Continue(())
    }

    /// The greeting on a socket, if it has come. It is left there while this process is short of descriptors, since
    /// its sender may have written messages that it counts as sent.
    pub(super) fn read_greeting(&self, socket: &Socket) -> Result<Heard, Cause> {
        let mut buffer = [0; 256];
        let (bytes, files) = match socket.peek(&mut buffer) {
            Read::Message(bytes, files) => (bytes, Some(files)),
            Read::OutOfFiles(bytes) => (bytes, None),
            Read::Nothing => return Ok(Heard::Nothing),
            Read::Closed => return Err(Cause::Gone),
        };
        let (theirs, _) = Greeting::read_from_prefix(bytes).map_err(|_| Cause::Protocol)?;
        let sender = theirs.sender(&self.own).filter(|sender| Route::between(&self.own, sender) == Some(Route::Local));
        let address = sender.ok_or(Cause::Protocol)?;
        let Some(terms) = self.terms.agree(&theirs.proposal.terms) else {
            // The other side comes to the same answer from this side's terms.
            _ = socket.send(greeting(self.terms, 0, &self.own, &address).as_bytes(), &[]);
            return Err(Cause::Version);
        };
        let Some(mut files) = files else { return Ok(Heard::Proof) };
        let (segment, doorbell) = files.next().zip(files.next()).ok_or(Cause::Protocol)?;
        let lane = PeerLane::open(segment, theirs.proposal.channel.get()).map_err(|error| system(&error))?;
        let doorbell = PeerDoorbell::open(doorbell).map_err(|error| system(&error))?;
        socket.skip();
        Ok(Heard::All(Arrival { address, terms, lane, doorbell, process: files.next() }))
    }

    fn attach(&mut self, slot: Slot, arrival: Arrival) {
        let process = arrival.process.and_then(|process| self.watcher.watch(process, slot).ok());
        let Some(channel) = self.channel(slot) else { return };
        channel.peer.allows_cross_memory &= arrival.terms.has_cross_memory();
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
                Ok(Heard::All(arrival)) => self.attach(slot, arrival),
                Ok(Heard::Nothing | Heard::Proof) => {}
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

    /// Makes a caller's socket that of the channel in `slot`, and answers on it unless this side has dialled too.
    pub(super) fn join(&mut self, slot: Slot, socket: Socket, arrival: Arrival) {
        let socket = self.watcher.watch(socket, slot);
        self.attach(slot, arrival);
        let Some(peer) = self.channel(slot).map(|channel| &mut channel.peer) else { return };
        match socket {
            Ok(socket) if peer.contact.socket.is_some() => peer.contact.second = Some(socket),
            Ok(socket) => {
                peer.contact.socket = Some(socket);
                _ = self.greet(slot);
            }
            Err(error) => peer.end = Some(system(&error.into())),
        }
    }
}

fn greeting(terms: Terms, lane_offset: usize, own: &Address, other: &Address) -> Greeting {
    let channel = (lane_offset as u64).into();
    Greeting::new(Proposal { terms, channel, attempt: 0.into(), first_sequence: 0.into() }, own, other)
}

/// Calls `address` and greets it at once, or leaves no call open: a silent one may be taken for a stranger's.
fn dial(
    watcher: &Watcher,
    slot: Slot,
    address: &Address,
    greet: impl Fn(&Socket) -> Result<(), Errno>,
) -> Result<Contact, Errno> {
    let socket = Socket::dial(address)?;
    // A peer that dies before it answers may leave its listener open in a forked child.
    let (process, socket) = (socket.process()?, watcher.watch(socket, slot)?);
    if let Err(error) = greet(&socket) {
        watcher.forget(socket.as_fd());
        // The next call tells a listener that dropped this one from a listener that has closed.
        return Err(if matches!(error, Errno::PIPE | Errno::CONNRESET) { Errno::AGAIN } else { error });
    }
    let process = process.and_then(|process| watcher.watch(process, slot).ok());
    Ok(Contact { socket: Some(socket), second: None, process })
}
