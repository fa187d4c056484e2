//! Makes a reliable, ordered [`Link`](crate::link::Link) out of a [`Device`] that may lose, duplicate and reorder frames.

mod attendance;
mod congestion;
mod connection;
mod control;
mod copier;
mod copies;
mod crowd;
mod device;
mod frame_blocks;
mod frame_pool;
mod handshake;
mod inbound;
mod inspect;
mod lent_train;
mod link;
mod loans;
mod lookup;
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
mod zero_copy;

pub use copier::{Copier, CopyError, CopyId};
pub use device::{Bounce, Capabilities, Clock, Delivery, Device, Nanos};
pub use handshake::more_patient;
pub use replays::{Group, Spent};
pub use restraint::LONGEST_PAUSE;
pub use silence::UNREACHABLE_FOR;
pub use zero_copy::{ZERO_COPY_MEMORY, ZeroCopy};

use crate::link::{Activity, Handler, Slot, Statistics};
use crate::memory::{Arena, FixedVec, WorkList};
use crate::{Cause, Error, INJECT_LIMIT, Limits};
use attendance::Attendance;
use connection::{Connection, Phase};
use control::{Answers, Control};
use copies::Copies;
use crowd::Crowd;
use flitwire_pkt::frame::{Header, Reason, Sequence};
use flitwire_pkt::record::Head;
use flitwire_pkt::{Address, Locator, Secret};
use frame_pool::FramePool;
use pieces::Assembly;
use receiver::HoldingPool;
use restraint::Restraint;

/// How long an acknowledgement waits for a frame to ride on, unless the sender asked for it.
const ACK_DELAY: Nanos = 100_000;
/// The most bytes that may be on their way to one peer.
const MOST_IN_FLIGHT: u32 = 2 << 20;
/// Longer messages wait for their receive rather than take up the receiver's credit.
pub const EAGER_LIMIT: usize = 256 << 10;
/// About what a host can send in the time that an offer takes to be answered.
const HEAD_START: usize = 96 << 10;
/// How long after its last frame the link still counts as busy.
pub const BUSY_FOR: Nanos = 10_000_000;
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
    attendance: Attendance,
    statistics: Statistics,
    callers: heapless::Vec<inbound::Caller, 32>,
    answers: Answers,
    lookup: Option<lookup::Lookup>,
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
            attendance: Attendance::default(),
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
                self.frames.loans.forget(slot);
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
}
