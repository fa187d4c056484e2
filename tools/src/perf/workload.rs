//! The timed work: one side's half of a ping-pong or of a stream, with every message stamped and checked.
//!
//! Each variant is a loop of its own, chosen once a batch, that neither allocates nor reads a clock.

use anyhow::{Context, Result, anyhow};
use flitwire::{Buffer, Endpoint, Error, Filter, Tag};

use super::link::Link;
use super::one_sided::OneSided;
use super::plan::{Buffers, Plan, Role, Test, WINDOW};
use super::slots::{INCOMING, NO_SLOT, OUTGOING, Slots};
use super::stamp::{is_stamped, stamp};

/// MPI libraries ignore a protocol bit in every receive, so these receives do too.
pub const IGNORED: u64 = 1 << 32;
pub const DATA: Tag = Tag(1);
const ACK: Tag = Tag(2);
const FIRST_UNMATCHED_TAG: u64 = 1000;
const DEPTH: u64 = 1000;
/// Not zero, so that every page is really touched and a fresh buffer does not pass for message 0.
const FILLER: u8 = 0xa5;

type Batch = fn(&mut TwoSided, &mut Link, u64) -> Result<()>;

pub enum Workload {
    TwoSided(Box<TwoSided>),
    OneSided(Box<OneSided>),
}

impl Workload {
    pub fn prepare(link: &mut Link, plan: &Plan, size: usize, role: Role) -> Result<Self> {
        let mut messages = allocate(link, plan, plan.test.messages_per_round(size), size)?;
        Ok(if plan.test.is_one_sided() {
            Self::OneSided(OneSided::prepare(link, plan.test, role, plan.buffers, messages.remove(0))?.into())
        } else {
            Self::TwoSided(TwoSided::new(plan, size, role, messages).into())
        })
    }

    pub fn messages_per_round(&self) -> usize {
        match self {
            Self::TwoSided(work) => work.messages_per_round,
            Self::OneSided(_) => 1,
        }
    }

    /// Runs this side's half of `rounds` round trips, windows or one-sided operations.
    pub fn run(&mut self, link: &mut Link, rounds: u64) -> Result<()> {
        match self {
            Self::TwoSided(work) => (work.batch)(work, link, rounds),
            Self::OneSided(work) => work.run(link, rounds),
        }
    }
}

pub struct TwoSided {
    batch: Batch,
    slots: Slots,
    messages_per_round: usize,
    sent: u64,
    received: u64,
}

/// Posts the receives that `deep` runs behind. They stay for the life of the endpoint, so once serves every size.
pub fn post_unmatched(link: &mut Link, test: Test) -> Result<()> {
    let depth = if test == Test::Deep { DEPTH } else { 0 };
    for tag in (FIRST_UNMATCHED_TAG..FIRST_UNMATCHED_TAG + depth).map(Tag) {
        let posted = link.endpoint.receive(Filter::tag(tag).ignoring(IGNORED), Buffer::default(), NO_SLOT);
        posted.map_err(Error::from).context("cannot post the receives that never match")?;
    }
    Ok(())
}

impl TwoSided {
    fn new(plan: &Plan, size: usize, role: Role, mut messages: Vec<Buffer>) -> Self {
        let messages_per_round = messages.len();
        let ack = vec![Buffer::from(vec![0])];
        let slots = match role {
            _ if plan.test.is_ping_pong() => Slots::new(messages.split_off(1), messages),
            Role::Leader => Slots::new(ack, messages),
            Role::Follower => Slots::new(messages, ack),
        };
        let batch: Batch = match (plan.test, role, plan.injects(size)) {
            (Test::Latency | Test::Deep, Role::Leader, true) => Self::ping::<true>,
            (Test::Latency | Test::Deep, Role::Leader, false) => Self::ping::<false>,
            (Test::Latency | Test::Deep, Role::Follower, true) => Self::pong::<true>,
            (Test::Latency | Test::Deep, Role::Follower, false) => Self::pong::<false>,
            (Test::Touched, Role::Leader, true) => Self::send_windows::<true, true>,
            (Test::Touched, Role::Leader, false) => Self::send_windows::<false, true>,
            (Test::Touched, Role::Follower, _) => Self::receive_windows::<true>,
            (_, Role::Leader, true) => Self::send_windows::<true, false>,
            (_, Role::Leader, false) => Self::send_windows::<false, false>,
            (_, Role::Follower, _) => Self::receive_windows::<false>,
        };
        Self { batch, slots, messages_per_round, sent: 0, received: 0 }
    }

    fn ping<const INJECT: bool>(&mut self, link: &mut Link, rounds: u64) -> Result<()> {
        for _ in 0..rounds {
            self.send_one::<INJECT>(link)?;
            self.receive_one(link)?;
        }
        Ok(())
    }

    fn pong<const INJECT: bool>(&mut self, link: &mut Link, rounds: u64) -> Result<()> {
        for _ in 0..rounds {
            self.receive_one(link)?;
            self.send_one::<INJECT>(link)?;
        }
        Ok(())
    }

    fn send_windows<const INJECT: bool, const WHOLE: bool>(&mut self, link: &mut Link, rounds: u64) -> Result<()> {
        let window = self.window();
        for _ in 0..rounds {
            self.slots.receive(link, Filter::tag(ACK), INCOMING)?;
            let first = self.sent;
            for index in 0..window {
                self.transmit::<INJECT, WHOLE>(link, OUTGOING + index, first + index as u64)?;
            }
            self.sent += window as u64;
            self.slots.collect(link)?;
        }
        Ok(())
    }

    fn receive_windows<const WHOLE: bool>(&mut self, link: &mut Link, rounds: u64) -> Result<()> {
        let window = self.window();
        for _ in 0..rounds {
            for index in 0..window {
                self.slots.receive(link, Filter::tag(DATA).ignoring(IGNORED), INCOMING + index)?;
            }
            self.slots.collect(link)?;
            let first = self.received;
            for index in 0..window {
                self.verify::<WHOLE>(INCOMING + index, first + index as u64)?;
            }
            self.received += window as u64;
            self.slots.inject(link, ACK, OUTGOING)?;
        }
        Ok(())
    }

    /// Restating the bound lets the compiler drop the check on each slot's index.
    #[inline(always)]
    fn window(&self) -> usize {
        self.messages_per_round.min(WINDOW)
    }

    #[inline(always)]
    fn send_one<const INJECT: bool>(&mut self, link: &mut Link) -> Result<()> {
        self.transmit::<INJECT, false>(link, OUTGOING, self.sent)?;
        self.sent += 1;
        if INJECT { Ok(()) } else { self.slots.collect(link) }
    }

    #[inline(always)]
    fn receive_one(&mut self, link: &mut Link) -> Result<()> {
        self.slots.receive(link, Filter::tag(DATA).ignoring(IGNORED), INCOMING)?;
        self.slots.collect(link)?;
        self.verify::<false>(INCOMING, self.received)?;
        self.received += 1;
        Ok(())
    }

    #[inline(always)]
    fn transmit<const INJECT: bool, const WHOLE: bool>(
        &mut self,
        link: &mut Link,
        slot: usize,
        number: u64,
    ) -> Result<()> {
        stamp::<WHOLE>(self.slots.bytes(slot), number);
        if INJECT { self.slots.inject(link, DATA, slot) } else { self.slots.send(link, DATA, slot) }
    }

    #[inline(always)]
    fn verify<const WHOLE: bool>(&mut self, slot: usize, number: u64) -> Result<()> {
        if is_stamped::<WHOLE>(self.slots.bytes(slot), number) { Ok(()) } else { Err(wrong_message(number)) }
    }
}

#[cold]
#[inline(never)]
fn wrong_message(number: u64) -> anyhow::Error {
    anyhow!("message {number} arrived with the wrong contents")
}

/// Also has the link allow for messages of this size.
pub fn allocate(link: &mut Link, plan: &Plan, count: usize, size: usize) -> Result<Vec<Buffer>> {
    link.allow_for(size);
    filled_buffers(&mut link.endpoint, plan.buffers, count, size)
        .with_context(|| format!("cannot allocate {count} {} buffers of {size} bytes", plan.buffers))
}

fn filled_buffers(endpoint: &mut Endpoint, kind: Buffers, count: usize, size: usize) -> Result<Vec<Buffer>> {
    if kind == Buffers::Engine && size > 0 {
        let mut buffers = endpoint.alloc_many(count, size)?;
        buffers.iter_mut().for_each(|buffer| buffer.fill(FILLER));
        return Ok(buffers);
    }
    let on_the_heap = |_| {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size)?;
        bytes.resize(size, FILLER);
        Ok(Buffer::from(bytes))
    };
    (0..count).map(on_the_heap).collect()
}
