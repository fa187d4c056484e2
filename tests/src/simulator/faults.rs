//! What the simulated network may do to a frame.

use super::MICROSECOND;
use fastrand::Rng;
use flitwire_core::network::Nanos;

/// The network's habits. Each `f64` is a probability.
#[derive(Clone, Copy, Debug)]
pub struct Faults {
    /// The least time that a frame takes.
    pub delay: Nanos,
    /// The most that is added to each frame's delay, which reorders neighbours.
    pub jitter: Nanos,
    /// A frame is held up for as long as a hundred others take.
    pub straggling: f64,
    /// A frame is dropped.
    pub loss: f64,
    /// A frame starts a run of up to 40 that are all dropped.
    pub bursts: f64,
    /// A frame arrives twice.
    pub duplication: f64,
    /// The most by which its second copy is held back.
    pub duplicate_lag: Nanos,
    /// A frame is cut short.
    pub truncation: f64,
    /// The device takes only part of a train, or none of it.
    pub refusal: f64,
    /// A frame is handed over in one packet with the one before it.
    pub merging: f64,
    /// A device cannot expose a buffer, or gives up a copy halfway.
    pub failed_copies: f64,
}

impl Faults {
    /// A network that only takes time.
    pub const NONE: Self = Self {
        delay: 10 * MICROSECOND,
        jitter: 0,
        straggling: 0.0,
        loss: 0.0,
        bursts: 0.0,
        duplication: 0.0,
        duplicate_lag: 0,
        truncation: 0.0,
        refusal: 0.0,
        merging: 0.0,
        failed_copies: 0.0,
    };

    /// A mix in which each fault is as likely absent as not, so that none always hides another.
    pub fn random(random: &mut Rng) -> Self {
        let delay = MICROSECOND << random.u32(0..11);
        let jitter = if random.bool() { random.u64(0..2 * delay) } else { 0 };
        let mut up_to = |most: f64| if random.bool() { random.f64() * most } else { 0.0 };
        Self {
            delay,
            jitter,
            straggling: up_to(0.1),
            loss: up_to(0.3),
            bursts: up_to(0.01),
            duplication: up_to(0.2),
            duplicate_lag: (up_to(100.0) * delay as f64) as Nanos,
            truncation: up_to(0.1),
            refusal: up_to(0.5),
            merging: up_to(1.0),
            failed_copies: up_to(0.5),
        }
    }

    /// The same, less what a reliable device never does.
    #[must_use]
    pub fn lossless(self) -> Self {
        Self { loss: 0.0, bursts: 0.0, duplication: 0.0, truncation: 0.0, ..self }
    }

    pub(super) fn transit(&self, random: &mut Rng) -> Nanos {
        let straggle = if random.f64() < self.straggling { random.u64(0..100 * self.delay) } else { 0 };
        self.delay + random.u64(0..=self.jitter) + straggle
    }
}
