//! The choices that a seed makes about nodes, what they use, and messages.

use super::world::Pace;
use super::{Hardware, Setup};
use fastrand::Rng;
use flitwire_core::network::{Delivery, Nanos, Options};
use flitwire_core::{Count, Label, Limits, Service, Tag};
use flitwire_pkt::Secret;
use flitwire_pkt::frame::Sequence;

/// Room in a peer table for those that have left and are not yet forgotten.
const SPARE_PEERS: usize = 4;
/// The bits that tags vary in: few, so that receives compete, and at both ends of the word.
const TAG_BITS: u64 = 0xc000_0000_0000_0003;

/// What a run may use beyond plain sends, injects and receives.
#[derive(Clone, Copy)]
pub(super) enum Feature {
    Data,
    Levels,
    Silent,
    Layouts,
    /// Injects in place, and with the hint of more.
    InPlace,
    Cancels,
    Claims,
    Consuming,
    MultiReceive,
    Queues,
    Accesses,
    PageLists,
    Datagrams,
    Sleep,
    DeviceCopies,
}

/// The features of one run. Each is often left out, so that none always keeps another from its fast path.
#[derive(Clone, Copy)]
pub(super) struct Repertoire(u32);

impl Repertoire {
    pub fn random(random: &mut Rng) -> Self {
        let (one, other) = (random.u32(..), random.u32(..));
        Self(pick(random, &[0, one & other, one, one, one | other, u32::MAX]))
    }

    pub fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 == 1
    }

    /// Whether it fills the table of operations with some that the application keeps no count of.
    pub fn goes_past_quotas(self) -> bool {
        [Feature::Claims, Feature::Consuming, Feature::MultiReceive, Feature::Accesses].iter().any(|&it| self.has(it))
    }
}

/// How an application takes its completions. Only `Shared` always takes them all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Shared,
    Separate,
    Mixed,
}

/// How one node's application behaves.
#[derive(Clone, Copy)]
pub(super) struct Habits {
    pub repertoire: Repertoire,
    /// The longest message or access.
    pub longest: usize,
    pub service: Service,
    pub reading: Reading,
    pub sleeps: bool,
}

impl Habits {
    pub fn random(random: &mut Rng, repertoire: Repertoire, longest: usize) -> Self {
        let mut has = |feature, one_in| repertoire.has(feature) && random.u8(..one_in) == 0;
        let service = if has(Feature::Datagrams, 4) { Service::Datagrams } else { Service::Reliable };
        let (sleeps, has_queues) = (has(Feature::Sleep, 2), has(Feature::Queues, 2));
        let reading = if has_queues { pick(random, &[Reading::Separate, Reading::Mixed]) } else { Reading::Shared };
        Self { repertoire, longest, service, reading, sleeps }
    }

    pub fn sends_datagrams(self) -> bool {
        self.service == Service::Datagrams
    }
}

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub(super) fn setup(random: &mut Rng, nodes: usize, delivery: Delivery, repertoire: Repertoire) -> Setup {
    let limits = Limits {
        peers: nodes + SPARE_PEERS,
        operations: pick(random, &[4, 8, 64, 512]),
        unexpected_messages: pick(random, &[0, 1, 50, 1000]),
        unexpected_bytes: pick(random, &[0, 1000, 64 << 10, 4 << 20]),
    };
    let options = Options {
        send_memory: pick(random, &[0, 70_000, 300_000, 4 << 20]),
        held_frames: pick(random, &[0, 3, 64, 1024, 1024]),
        first_sequence: random.bool().then(|| Sequence(pick(random, &[u32::MAX, u32::MAX / 2]) - random.u32(..100))),
        ..Setup::default().options
    };
    let frame_size = pick(random, &[512, 513, 1472, 1472, 8972, 16_383, 65_507]);
    let may_copy = repertoire.has(Feature::DeviceCopies);
    let hardware = Hardware {
        delivery,
        frame_size,
        receive_window: pick(random, &[0, 20_000, 200_000, 4 << 20]),
        bounces: random.bool(),
        longest_copy: if may_copy { pick(random, &[0, 100_000, 1 << 30, 1 << 30]) } else { 0 },
        zero_copy_after: pick(random, &[None, Some(0), Some(2)]),
    };
    let first_id = random.bool().then(|| u32::MAX - random.u32(..=nodes as u32));
    Setup { limits, options, hardware, secret: Secret(random.u128(..).to_le_bytes()), first_id }
}

/// Mostly a few, since a crowd takes long and spreads its traffic thin.
pub(super) fn node_count(random: &mut Rng) -> usize {
    match random.u16(..1000) {
        0 => 64,
        1..6 => random.usize(9..32),
        6..100 => random.usize(5..=8),
        _ => pick(random, &[2, 2, 2, 3, 3, 4]),
    }
}

/// One of `choices`, each half as likely as the one before it. The costly ones come last.
pub(super) fn pick_early<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[(random.u32(..).leading_zeros() as usize).min(choices.len() - 1)]
}

/// From polling far more often than a frame takes to cross, to hardly keeping up.
pub(super) fn pace(random: &mut Rng, delay: Nanos) -> Pace {
    let shortest_step = pick_early(random, &[delay, delay / 2, delay / 8, 0]).max(Pace::KEEN.shortest_step);
    Pace { shortest_step, precision: pick_early(random, &[1, 2, 2, Pace::KEEN.precision]) }
}

/// Where a node's counters start: at zero, or so close to their wrap that they cross it.
pub(super) fn first_count(random: &mut Rng) -> Count {
    let near_wrap = Count { successes: u64::MAX - random.u64(..20), errors: u64::MAX - random.u64(..3) };
    pick(random, &[Count::default(), near_wrap])
}

pub(super) fn label(random: &mut Rng) -> Label {
    if random.u8(..4) == 0 { Label::Untagged } else { Label::Tagged(Tag(random.u64(..) & TAG_BITS)) }
}

pub(super) fn ignored_bits(random: &mut Rng) -> u64 {
    let some = random.u64(..) & TAG_BITS;
    pick(random, &[0, some, some, u64::MAX])
}

/// A length up to `longest`, often next to one at which the protocol changes.
pub(super) fn length(random: &mut Rng, longest: usize) -> usize {
    let length = match random.u8(..10) {
        0 => 0,
        1..4 => random.usize(..64),
        4..6 => pick(random, &[32, 40, 256, 480, 496, 512, 1440, 1456, 4096]) + random.usize(..3) - 1,
        6..9 => random.usize(..6000),
        _ if random.u8(..4) == 0 => pick(random, &[32 << 10, 64 << 10, 256 << 10]) + random.usize(..3) - 1,
        _ => random.usize(..=longest),
    };
    length % (longest + 1)
}
