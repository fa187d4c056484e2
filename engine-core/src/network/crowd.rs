//! Counts the peers that are sending heavily, so that each can be told to keep to its share of the window.

use super::Nanos;
use flitwire_pkt::frame::Sequence;

/// Time is cut into periods of this length.
const PERIOD: Nanos = 1 << 26;
/// A sender is heavy in one if it delivers this many frames.
const HEAVY: u32 = 128;

#[derive(Default)]
pub(super) struct Crowd {
    period: u32,
    /// In that period, and in the one before it.
    heavy: [u8; 2],
}

/// What one peer has done in the last period in which it was acknowledged.
#[derive(Default)]
pub(super) struct Tally {
    period: Option<u32>,
    /// The frame that was expected then; `None` once it has been counted.
    start: Option<Sequence>,
}

impl Crowd {
    /// Notes how far a peer has got, and gives the number of heavy senders.
    pub fn count(&mut self, peer: &mut Tally, expected: Sequence, now: Nanos) -> u8 {
        let period = (now / PERIOD) as u32;
        match period.wrapping_sub(core::mem::replace(&mut self.period, period)) {
            0 => {}
            1 => self.heavy = [0, self.heavy[0]],
            _ => self.heavy = [0, 0],
        }
        if peer.period.replace(period) != Some(period) {
            peer.start = Some(expected);
        }
        if peer.start.take_if(|start| expected.since(*start) >= HEAVY).is_some() {
            self.heavy[0] = self.heavy[0].saturating_add(1);
        }
        self.heavy[0].max(self.heavy[1])
    }
}
