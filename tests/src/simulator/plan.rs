//! The choices that a seed makes about nodes and messages.

use super::{Hardware, Setup};
use fastrand::Rng;
use flitwire_core::network::{Delivery, Options};
use flitwire_core::{Label, Limits, Tag};
use flitwire_pkt::Secret;
use flitwire_pkt::frame::Sequence;

/// Room in a peer table for those that have left and are not yet forgotten.
const SPARE_PEERS: usize = 4;
/// The bits that tags vary in: few, so that receives compete, and at both ends of the word.
const TAG_BITS: u64 = 0xc000_0000_0000_0003;

pub(super) fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub(super) fn setup(random: &mut Rng, nodes: usize, delivery: Delivery) -> Setup {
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
    let hardware = Hardware { delivery, frame_size, receive_window: pick(random, &[0, 20_000, 200_000, 4 << 20]) };
    Setup { limits, options, hardware, secret: Secret(random.u128(..).to_le_bytes()) }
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
