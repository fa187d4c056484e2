//! Makes a reliable, ordered [`Link`] out of a [`Device`] that may lose, duplicate and reorder frames.

mod congestion;
mod connection;
mod control;
mod copier;
mod copies;
mod crowd;
mod device;
mod frame_blocks;
mod handshake;
mod inbound;
mod inspect;
mod outbox;
mod path;
mod pieces;
mod receiver;
mod replays;
mod restraint;
mod round_trip;
mod sender;
mod silence;
mod timers;

pub use copier::{Copier, CopyError, CopyId};
pub use device::{Bounce, Capabilities, Clock, Delivery, Device, Nanos};
pub use handshake::more_patient;
pub use replays::{Group, Spent};
pub use silence::UNREACHABLE_FOR;

use crate::inspect::{Effort, LinkFigures};
use crate::link::{Activity, Fill, Handler, Link, Portion, PullTarget, Slot, Statistics, fill_record};
use crate::link::{CopyWay, Ending, Pull, Pulled, UNCUT, Wait};
use crate::memory::{Arena, FixedVec, WorkList};
use crate::{Cause, Error, INJECT_LIMIT, Limits};
use connection::{Connection, Phase};
use control::{Answers, Control};
use copies::{Copies, Lane};
use core::ops::RangeInclusive;
use core::time::Duration;
use crowd::Crowd;
use flitwire_pkt::frame::{self, Header, Kind, Reason, Sequence};
use flitwire_pkt::record::{Exposure, Head};
use flitwire_pkt::{Address, Locator, Secret};
use outbox::FramePool;
use pieces::Assembly;
use receiver::HoldingPool;
use restraint::Restraint;
use sender::{Sender, Wire};

/// How long an acknowledgement waits for a frame to ride on, unless the sender asked for it.
const ACK_DELAY: Nanos = 100_000;
/// The most bytes that may be on their way to one peer.
const MOST_IN_FLIGHT: u32 = 2 << 20;
/// Longer messages wait for their receive rather than take up the receiver's credit.
pub const EAGER_LIMIT: usize = 256 << 10;
/// How long after its last frame the link still counts as busy.
pub const BUSY_FOR: Nanos = 10_000_000;
/// A reset is never acknowledged, so a close is said this many times.
const FAREWELLS: usize = 3;
/// How often a peer that the engine is waiting for is asked whether it is still there.
pub const CHECK_EVERY: Nanos = 250_000_000;

const SCRATCH: usize = Header::SIZE + Head::SIZE + INJECT_LIMIT;

/// How a [`Network`] behaves, and how much it holds.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Random bits that no peer knows, from which connection ids are made.
    pub entropy: Secret,
    /// A peer is lost when it has answered nothing for this long while this side was polling and probing.
    pub peer_timeout: Nanos,
    /// Bytes of unacknowledged frames, for all peers together. Each peer has room for one short message beyond it.
    pub send_memory: usize,
    /// Frames that can wait for an earlier one, for all peers together.
    pub held_frames: usize,
    /// The number of each connection's first frame; random if `None`.
    pub first_sequence: Option<Sequence>,
}

impl Options {
    /// The usual options.
    pub fn new(entropy: Secret) -> Self {
        Self { entropy, peer_timeout: 30_000_000_000, send_memory: 64 << 20, held_frames: 4096, first_sequence: None }
    }
}

/// A link over a network device.
pub struct Network<'m, D, C> {
    device: D,
    clock: C,
    connections: Connections<'m>,
    activity: Activity,
    /// By slot.
    copies: FixedVec<'m, Copies>,
    /// For a datagram, and for a body that is made in one piece and then cut into frames.
    scratch: [u8; SCRATCH],
}

/// All of a [`Network`] but its device, so that frames can be handled while the device is lending them out.
struct Connections<'m> {
    /// By slot.
    table: FixedVec<'m, Option<Connection>>,
    count: usize,
    frames: FramePool<'m>,
    holding: HoldingPool<'m>,
    assembly: Assembly<'m>,
    /// The connections that have a timer running or frames to send.
    watched: WorkList<'m>,
    /// No watched connection needs anything before this.
    next_deadline: Nanos,
    last_heard_at: Nanos,
    statistics: Statistics,
    callers: heapless::Vec<inbound::Caller, 32>,
    answers: Answers,
    lookup: Option<handshake::Lookup>,
    /// A peer was lost in this poll.
    has_just_lost: bool,
    /// How many random numbers have been drawn.
    draws: u64,
    /// The highest that this side has put in a greeting.
    attempts: u64,
    spent: Spent,
    crowd: Crowd,
    restraint: Restraint,
    own: Address,
    options: Options,
    capabilities: Capabilities,
}

impl<'m> Connections<'m> {
    fn new(
        arena: &mut Arena<'m>,
        limits: &Limits,
        own: &Address,
        options: Options,
        capabilities: Capabilities,
    ) -> Self {
        Self {
            table: arena.vec(limits.peers),
            count: 0,
            frames: FramePool::new(arena, limits.peers, options.send_memory),
            holding: HoldingPool::new(arena, options.held_frames, capabilities.largest_frame),
            assembly: Assembly::new(arena),
            watched: WorkList::new(arena, limits.peers),
            next_deadline: Nanos::MAX,
            last_heard_at: 0,
            statistics: Statistics::default(),
            callers: heapless::Vec::new(),
            answers: Answers::new(),
            lookup: None,
            has_just_lost: false,
            draws: 0,
            attempts: 0,
            spent: Spent::default(),
            crowd: Crowd::default(),
            restraint: Restraint::default(),
            own: *own,
            options,
            capabilities,
        }
    }

    fn get(&mut self, slot: Slot) -> Option<&mut Connection> {
        self.table.get_mut(slot.index())?.as_mut()
    }

    #[inline(always)]
    fn watch(&mut self, slot: Slot, deadline: Nanos) {
        self.watched.add(slot);
        self.next_deadline = self.next_deadline.min(deadline);
    }

    fn answer(&mut self, control: Control) {
        _ = self.answers.push(control);
    }

    /// Frees a connection, and gives the reset that would tell its peer.
    fn forget(&mut self, slot: Slot) -> Option<Control> {
        let connection = self.table.get_mut(slot.index())?.take()?;
        self.count -= 1;
        self.spent.add(connection.peer_group, connection.peer_attempt);
        let peer = match connection.phase {
            Phase::Greeting { welcomed, .. } => welcomed?,
            Phase::Open(mut open) => {
                while open.sender.outbox.pop(&mut self.frames).is_some() {}
                open.receiver.clear(&mut self.holding);
                open.peer
            }
        };
        debug_assert!(self.count > 0 || self.frames.is_empty() && self.holding.is_empty(), "frames have leaked");
        Some(Control::reset(&connection.locator, peer, Reason::CLOSED))
    }

    #[cold]
    fn lose(&mut self, handler: &mut impl Handler, slot: Slot, cause: Cause) {
        if let (Some(reset), Cause::Silent | Cause::Path) = (self.forget(slot), cause) {
            self.answer(reset);
        }
        self.has_just_lost = true;
        handler.lost(slot, cause);
    }
}

impl<'m, D: Device, C: Clock> Network<'m, D, C> {
    /// A link for the engine at `own`, which has these `limits`.
    pub fn new(
        arena: &mut Arena<'m>,
        limits: &Limits,
        own: &Address,
        options: Options,
        device: D,
        clock: C,
    ) -> Result<Self, Error> {
        limits.check()?;
        let connections = Connections::new(arena, limits, own, options, device.capabilities());
        let copies = arena.vec(limits.peers);
        arena.check()?;
        Ok(Self { device, clock, connections, activity: Activity::Unused, copies, scratch: [0; SCRATCH] })
    }

    /// How much of an arena [`new`](Self::new) takes.
    pub fn memory_needed(limits: &Limits, own: &Address, options: Options, device: &D) -> Result<usize, Error> {
        limits.check()?;
        Ok(Arena::measure(|arena| {
            drop((
                Connections::new(arena, limits, own, options, device.capabilities()),
                arena.vec::<Copies>(limits.peers),
            ));
        }))
    }

    /// The device that it runs on.
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The same, to change.
    pub fn device_mut(&mut self) -> &mut D {
        &mut self.device
    }

    /// As [`Engine::look_up`](crate::Engine::look_up).
    pub fn look_up(&mut self, locator: &Locator, secret: &Secret) -> Option<Address> {
        self.activity = Activity::Busy;
        self.connections.look_up(&mut self.device, locator, secret, self.clock.now())
    }

    #[inline(never)]
    fn write_anyhow(&mut self, peer: Slot, head: Head, body: &[u8], portion: Portion) -> Option<usize> {
        self.write_by(peer, |sender, frames, _| sender.write(frames, head, body, portion))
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
        if open.sender.outbox.has_whole_train(frames) {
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
        let wire = Wire { device: &mut self.device, to: locator, header: open.header(Kind::RECORDS), now };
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
            open.transmit(frames, &mut self.device, &connection.locator, self.clock.now(), statistics);
            self.connections.watch(peer, 0);
            self.activity = Activity::Busy;
        }
    }

    #[inline(never)]
    fn poll(&mut self, handler: &mut impl Handler) {
        let Self { device, connections, .. } = self;
        let now = self.clock.now();
        connections.has_just_lost = false;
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
    }

    #[inline(always)]
    fn activity(&self) -> Activity {
        self.activity
    }

    fn pulse(&self) -> u64 {
        self.connections.last_heard_at
    }

    fn arm(&mut self) -> Duration {
        let until_due = self.connections.next_deadline.saturating_sub(self.clock.now());
        self.device.arm().min(Duration::from_nanos(until_due))
    }

    fn settle(&mut self, peer: Slot) -> bool {
        self.flush(peer);
        let Connections { table, holding, crowd, .. } = &mut self.connections;
        let Some(Some(Connection { phase: Phase::Open(open), locator, .. })) = table.get_mut(peer.index()) else {
            return true;
        };
        // This side may be about to leave, and the peer cannot settle without its acknowledgement.
        if open.receiver.ack_at.is_some() {
            open.ack(holding, crowd, locator, self.clock.now()).send(&mut self.device);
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
