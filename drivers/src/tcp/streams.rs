//! The open connections, and what has to be known of them all so that the idle ones are never visited.

use super::calls::Proof;
use super::inbound::{Inbound, Intake, SCRATCH};
use super::outbound::{Outbound, Spares};
use super::socket::{Socket, cause_of};
use super::unacknowledged;
use super::watcher::Source;
use flitwire_core::Cause;
use flitwire_core::link::{Handler, Slot};
use flitwire_core::network::{Group, Nanos, Spent};
use flitwire_pkt::frame::Reason;
use flitwire_pkt::record::Head;
use flitwire_pkt::stream;
use rustix::event::epoll::EventFlags;
use rustix::io::Errno;
use rustix::net::{self, Shutdown, sockopt};
use std::os::fd::{AsFd, BorrowedFd};

pub(super) struct Stream {
    socket: Socket,
    inbound: Inbound,
    outbound: Outbound,
    /// The number in the peer's greeting.
    pub peer_attempt: u64,
    peer_group: Group,
    pub heard_at: Nanos,
    /// Nothing has come since the last check.
    is_quiet: bool,
    /// Why nothing more can be sent. The peer is lost only once all that came from it has been read.
    failure: Option<Cause>,
    /// It is among those that have been written to since the last poll.
    is_listed: bool,
    /// The last thing written is a `HURRY`.
    has_hurried: bool,
    /// The kernel is sending keepalive probes.
    is_probing: bool,
}

impl Stream {
    pub fn unread(&self) -> usize {
        self.socket.unread()
    }

    /// Has the kernel probe a peer that has been quiet. Its own kernel answers, so one that is only busy is safe.
    pub fn check(&mut self) {
        if std::mem::replace(&mut self.is_quiet, true) && !self.is_probing {
            self.is_probing = sockopt::set_socket_keepalive(&self.socket, true).is_ok();
        }
    }
}

pub(super) struct Streams {
    /// By slot.
    table: Vec<Option<Box<Stream>>>,
    pub count: usize,
    /// Those that have been written to since the last poll.
    written: Vec<Slot>,
    /// How many are waiting for room in their sockets.
    pub blocked: usize,
    /// The one that is read in every poll, and so is not watched for arrivals.
    favourite: Option<Slot>,
    /// One has been found waiting for an acknowledgement, which gives no signal.
    pub is_settling: bool,
    /// Grows whenever bytes move.
    pub pulse: u64,
    pub spent: Spent,
    spares: Spares,
    scratch: Box<[u8]>,
}

impl Streams {
    pub fn new() -> Self {
        Self {
            table: Vec::new(),
            count: 0,
            written: Vec::new(),
            blocked: 0,
            favourite: None,
            is_settling: false,
            pulse: 0,
            spent: Spent::default(),
            spares: Spares::default(),
            scratch: vec![0; SCRATCH].into(),
        }
    }

    pub fn get(&mut self, peer: Slot) -> Option<&mut Stream> {
        self.table.get_mut(peer.index())?.as_deref_mut()
    }

    pub fn socket(&self, peer: Slot) -> Option<BorrowedFd<'_>> {
        Some(self.table.get(peer.index())?.as_ref()?.socket.as_fd())
    }

    pub fn open(&mut self, peer: Slot, mut socket: Socket, proof: &Proof, now: Nanos) -> Result<(), Errno> {
        socket.watch(Source::Peer(peer), EventFlags::IN)?;
        if self.table.len() <= peer.index() {
            self.table.resize_with(peer.index() + 1, || None);
        }
        self.table[peer.index()] = Some(Box::new(Stream {
            socket,
            inbound: Inbound::new(),
            outbound: Outbound::default(),
            peer_attempt: proof.attempt,
            peer_group: Group::of(&proof.sender),
            heard_at: now,
            is_quiet: false,
            failure: None,
            is_listed: false,
            has_hurried: false,
            is_probing: false,
        }));
        self.count += 1;
        self.pulse += 1;
        // The list may come to hold every stream, and a write must not allocate.
        self.written.reserve(self.count - self.written.len());
        Ok(())
    }

    /// Tells the peer that this side is leaving, if the socket has room for that, and hangs up.
    pub fn close(&mut self, peer: Slot) {
        let Some(mut stream) = self.table.get_mut(peer.index()).and_then(Option::take) else { return };
        self.spent.add(stream.peer_group, stream.peer_attempt);
        let Stream { socket, outbound, .. } = &mut *stream;
        self.count -= 1;
        self.blocked -= usize::from(std::mem::take(&mut outbound.is_blocked));
        self.written.retain(|&slot| slot != peer);
        self.favourite.take_if(|slot| *slot == peer);
        outbound.add_head(&mut self.spares, stream::reset(Reason::CLOSED));
        _ = outbound.flush(socket, &mut self.spares);
        outbound.clear(&mut self.spares);
        socket.discard_input(&mut self.scratch);
    }

    /// Reads once from a stream.
    pub fn read(&mut self, peer: Slot, handler: &mut dyn Handler, now: Nanos) -> Option<Result<Intake, Cause>> {
        let stream = self.table.get_mut(peer.index())?.as_deref_mut()?;
        let outcome = stream.inbound.read(&stream.socket, &mut self.scratch, peer, handler);
        if outcome.is_ok_and(|intake| intake.bytes > 0) {
            (stream.heard_at, stream.is_quiet, self.pulse) = (now, false, self.pulse + 1);
            if std::mem::take(&mut stream.is_probing) {
                _ = sockopt::set_socket_keepalive(&stream.socket, false);
            }
        }
        // The kernel reports an error once, so a read that follows a failed send sees only an end.
        Some(outcome.map_err(|cause| stream.failure.filter(|_| cause == Cause::Gone).unwrap_or(cause)))
    }

    pub fn favourite(&self) -> Option<Slot> {
        self.favourite
    }

    pub fn set_favourite(&mut self, peer: Option<Slot>) {
        let former = std::mem::replace(&mut self.favourite, peer);
        former.into_iter().chain(peer).for_each(|peer| self.watch(peer));
    }

    /// Brings what is reported of a stream into line with its state.
    #[cold]
    fn watch(&mut self, peer: Slot) {
        let mut events = if self.favourite == Some(peer) { EventFlags::empty() } else { EventFlags::IN };
        let Some(stream) = self.get(peer) else { return };
        events.set(EventFlags::OUT, stream.outbound.is_blocked);
        if let Err(error) = stream.socket.watch(Source::Peer(peer), events) {
            // Nothing would show the end that this brings about, so the stream has to be read unasked.
            stream.failure.get_or_insert(cause_of(error));
            _ = net::shutdown(&stream.socket, Shutdown::Both);
            self.list(peer);
        }
    }
}

/// Sending.
impl Streams {
    fn list(&mut self, peer: Slot) {
        if self.get(peer).is_some_and(|stream| !std::mem::replace(&mut stream.is_listed, true)) {
            self.written.push(peer);
        }
    }

    /// Lists a stream for the next poll to flush; `None` if it cannot take a record now.
    fn begin_record(&mut self, peer: Slot) -> Option<()> {
        self.get(peer).filter(|stream| !stream.outbound.is_blocked && stream.failure.is_none())?.has_hurried = false;
        self.list(peer);
        Some(())
    }

    /// Runs `work`, and deals with its failure or with a change in whether the stream is blocked.
    #[inline(always)]
    fn send_by<T>(
        &mut self,
        peer: Slot,
        work: impl FnOnce(&mut Outbound, &Socket, &mut Spares) -> Result<T, Errno>,
    ) -> Option<T> {
        let stream = self.table.get_mut(peer.index())?.as_deref_mut()?;
        let was_blocked = stream.outbound.is_blocked;
        let outcome = work(&mut stream.outbound, &stream.socket, &mut self.spares);
        if let Err(error) = outcome {
            stream.failure.get_or_insert(cause_of(error));
            stream.outbound.clear(&mut self.spares);
            stream.outbound.is_blocked = false;
            // Whatever the error, reading now comes to an end.
            _ = net::shutdown(&stream.socket, Shutdown::Both);
        }
        if stream.outbound.is_blocked != was_blocked {
            self.blocked = if was_blocked { self.blocked - 1 } else { self.blocked + 1 };
            self.watch(peer);
        }
        outcome.ok()
    }

    #[inline(always)]
    pub fn write(&mut self, peer: Slot, head: Head, body: &[u8]) -> Option<usize> {
        self.begin_record(peer)?;
        let taken = self.send_by(peer, |outbound, socket, spares| outbound.write(socket, spares, head, body))??;
        self.pulse += 1;
        Some(taken)
    }

    /// Room for a record with a body of up to `length`, which counts only once it is [committed](Self::commit).
    pub fn reserve(&mut self, peer: Slot, length: usize) -> Option<&mut [u8]> {
        self.begin_record(peer)?;
        Some(self.table[peer.index()].as_mut()?.outbound.reserve(&mut self.spares, length))
    }

    pub fn commit(&mut self, peer: Slot, length: usize) {
        self.pulse += 1;
        self.send_by(peer, |outbound, socket, _| outbound.commit(socket, Head::SIZE + length));
    }

    pub fn flush(&mut self, peer: Slot) {
        self.send_by(peer, |outbound, socket, spares| outbound.flush(socket, spares));
    }

    /// Goes on with a stream whose socket has room again.
    pub fn resume(&mut self, peer: Slot) {
        self.pulse += 1;
        self.send_by(peer, |outbound, socket, spares| {
            outbound.is_blocked = false;
            outbound.flush(socket, spares)
        });
    }

    /// Flushes the streams that have been written to. It stops at one that has failed, and gives that.
    pub fn flush_written(&mut self) -> Option<Slot> {
        while let Some(peer) = self.written.pop() {
            self.flush(peer);
            let stream = self.get(peer)?;
            stream.is_listed = false;
            if stream.failure.is_some() {
                return Some(peer);
            }
        }
        None
    }

    /// Likewise, but leaves one that has failed for the next poll. Gives whether there is such a one.
    pub fn flush_before_sleep(&mut self) -> bool {
        self.flush_written().map(|failed| self.list(failed)).is_some()
    }

    /// Whether the peer's kernel has all that was written. From then on, not even a reset keeps it from the peer.
    pub fn settle(&mut self, peer: Slot) -> bool {
        self.flush(peer);
        let Some(stream) = self.get(peer).filter(|stream| stream.failure.is_none()) else { return true };
        if !stream.outbound.is_empty() {
            return false;
        }
        if !unacknowledged::bytes(stream.socket.as_fd()).is_ok_and(|bytes| bytes > 0) {
            return true;
        }
        if !stream.outbound.is_blocked && !std::mem::replace(&mut stream.has_hurried, true) {
            self.send_by(peer, |outbound, socket, spares| {
                outbound.add_head(spares, Head::new(stream::HURRY, 0, 0));
                outbound.flush(socket, spares)
            });
        }
        self.is_settling = true;
        false
    }
}
