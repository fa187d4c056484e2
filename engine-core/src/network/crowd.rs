//! Counts the peers that are sending heavily, so that each can be told to keep to its share of the window, and
//! while frames are being lost, one that is getting more than the others to let them catch up.

use super::Nanos;
use flitwire_pkt::frame::Sequence;

/// Time is cut into periods of this length.
const PERIOD: Nanos = 1 << 26;
/// A sender is heavy in one if it delivers this many frames.
const HEAVY: u32 = 128;
/// How long a loss is remembered. With none, the shares are even already, or uneven because some senders want less.
const LOSS_MEMORY: Nanos = 1_000_000_000;
/// The bit of an `ACK`'s count that tells a sender that it is ahead.
const AHEAD: u8 = 0x80;

/// Where a sender stands among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    /// How many are heavy; at least one.
    pub senders: u8,
    /// Frames are being lost, and it has delivered over an eighth more than an even share of this period's frames.
    pub is_ahead: bool,
}

impl Standing {
    pub const ALONE: Self = Self { senders: 1, is_ahead: false };

    pub fn from_byte(byte: u8) -> Self {
        Self { senders: (byte & !AHEAD).max(1), is_ahead: byte & AHEAD != 0 }
    }

    pub fn to_byte(self) -> u8 {
        self.senders.min(!AHEAD) | if self.is_ahead { AHEAD } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Crowd {
    period: u32,
    /// In that period, and in the one before it.
    heavy: [u8; 2],
    /// What all peers have delivered in that period.
    frames: u64,
    lossy_until: Nanos,
}

/// What one peer has done in the last period in which it was acknowledged.
#[derive(Default)]
pub(super) struct Tally {
    period: Option<u32>,
    /// The frame that was expected at its last acknowledgement.
    expected: Sequence,
    frames: u32,
}

impl Crowd {
    /// Some peer's frames have a gap.
    pub fn on_gap(&mut self, now: Nanos) {
        self.lossy_until = now + LOSS_MEMORY;
    }

    /// Notes how far a peer has got.
    pub fn count(&mut self, peer: &mut Tally, expected: Sequence, now: Nanos) -> Standing {
        let period = (now / PERIOD) as u32;
        match period.wrapping_sub(core::mem::replace(&mut self.period, period)) {
            0 => {}
            1 => (self.heavy, self.frames) = ([0, self.heavy[0]], 0),
            _ => (self.heavy, self.frames) = ([0, 0], 0),
        }
        if peer.period.replace(period) != Some(period) {
            (peer.expected, peer.frames) = (expected, 0);
        }
        let (was_heavy, newly) =
            (peer.frames >= HEAVY, expected.since(core::mem::replace(&mut peer.expected, expected)));
        peer.frames = peer.frames.saturating_add(newly);
        self.frames += u64::from(newly);
        let is_heavy = peer.frames >= HEAVY;
        if is_heavy && !was_heavy {
            self.heavy[0] = self.heavy[0].saturating_add(1);
        }
        let senders = self.heavy[0].max(self.heavy[1]).max(1);
        let has_more = 8 * u64::from(peer.frames) * u64::from(senders) > 9 * self.frames;
        Standing { senders, is_ahead: is_heavy && has_more && now < self.lossy_until }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sender_well_above_an_even_share_is_told_that_it_is_ahead_and_only_after_a_loss() {
        for (rates, now, is_ahead) in [
            ([10, 11, 12], 0, [false; 3]),
            ([10, 10, 13], 0, [false, false, true]),
            ([10, 10, 13], LOSS_MEMORY, [false; 3]),
        ] {
            let (mut crowd, mut peers) = (Crowd::default(), <[Tally; 3]>::default());
            crowd.on_gap(0);
            let mut round = |round: u32| {
                let mut count = |peer: usize| crowd.count(&mut peers[peer], Sequence(round * rates[peer]), now);
                [0, 1, 2].map(|peer| Standing::from_byte(count(peer).to_byte()))
            };
            assert!((0..8).all(|number| round(number) == [Standing::ALONE; 3]));
            (8..100).for_each(|number| _ = round(number));
            assert_eq!(round(100), is_ahead.map(|is_ahead| Standing { senders: 3, is_ahead }));
        }
    }
}
