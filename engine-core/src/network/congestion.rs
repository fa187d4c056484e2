//! How many frames may be in the network at once: doubling until the first loss, then one more each round trip,
//! and a cut of three tenths for each round trip with a loss. Behind a long queue it grows less and is cut more.

use super::Nanos;
use flitwire_pkt::frame::Sequence;

/// Enough for a 64 KiB message to need no second round trip.
const INITIAL: u32 = 64;
const LEAST: u32 = 4;
/// A wait this long shows that the path is full, so that more frames would only bring the next loss nearer.
const STANDING_QUEUE: Nanos = 1_000_000;
/// Behind such a queue, the window grows by one frame in this many round trips.
const CAUTION: u32 = 4;

pub(super) struct Congestion {
    window: u32,
    most: u32,
    /// The window doubles while it is below this.
    threshold: u32,
    /// Frames delivered since the window last grew.
    delivered: u32,
    /// Frames before this were sent before the last cut, so their loss is old news.
    recovery_end: Option<Sequence>,
}

impl Congestion {
    pub fn new(most: u32) -> Self {
        Self { window: INITIAL.min(most), most, threshold: most, delivered: 0, recovery_end: None }
    }

    /// For a device that controls congestion itself.
    pub fn wide_open(most: u32) -> Self {
        Self { window: most, ..Self::new(most) }
    }

    #[inline]
    pub fn window(&self) -> u32 {
        self.window
    }

    /// Whether the delivery of the only frame in flight would change nothing.
    #[inline(always)]
    pub fn is_unmoved_by_one(&self) -> bool {
        self.recovery_end.is_none() && self.window / 4 > 1
    }

    /// `count` frames have arrived, out of `in_flight`; all before `acknowledged` are there.
    #[inline]
    pub fn on_delivery(&mut self, count: u32, in_flight: u32, acknowledged: Sequence, queueing: Nanos) {
        self.recovery_end.take_if(|end| !acknowledged.is_before(*end));
        // A window that is not being used has not been shown to be safe.
        if self.recovery_end.is_some() || in_flight < self.window / 4 {
            return;
        }
        let is_path_full = queueing > STANDING_QUEUE;
        if self.window < self.threshold && !is_path_full {
            self.window = (self.window + count).min(self.threshold);
        } else {
            self.delivered += count;
            let price = if is_path_full { CAUTION * self.window } else { self.window };
            let growth = self.delivered / price;
            self.delivered %= price;
            self.window = (self.window + growth).min(self.most);
        }
    }

    /// Frame `lost` did not arrive; `next` is the first that has not been written.
    pub fn on_loss(&mut self, lost: Sequence, next: Sequence, queueing: Nanos) {
        if self.recovery_end.is_none_or(|end| !lost.is_before(end)) {
            self.window = (self.window * 7 / 10).max(LEAST).min(self.most);
            self.threshold = self.window;
            self.recovery_end = Some(next);
        } else if queueing > STANDING_QUEUE {
            // Each frame that a full queue drops is one too many, and after doubling they can be most of the window.
            self.window = (self.window - 1).max(LEAST).min(self.most);
            self.threshold = self.window;
        }
    }

    /// Nothing has got through for several timeouts. If the peer was only busy, the window soon doubles back.
    pub fn on_silence(&mut self) {
        self.window = LEAST.min(self.most);
    }
}
