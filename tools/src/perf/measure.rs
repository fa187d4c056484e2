//! Times a workload on the leader: whole batches for the mean, then single rounds for the percentiles.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;
use quanta::Clock;

use super::control;
use super::cycles::{Cycles, CyclesKind};
use super::link::Link;
use super::paced::Pacer;
use super::schedule::Punctuality;
use super::workload::Workload;

const FIRST_ROUNDS: u64 = 4;
/// Beyond the longest run, and its time to catch up.
const LONGEST_NANOS: u64 = 3 * 3600 * 1_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

/// Rounds timed as one, with no clock read among them.
pub struct Batch {
    pub rounds: u64,
    pub messages: u64,
    pub elapsed: Duration,
    pub cycles: u64,
}

/// The 50th, 99th and 99.9th percentiles and the maximum of a round's time, in nanoseconds.
pub struct Spread(pub [u64; 4]);

impl Spread {
    pub const NAMES: [&str; 4] = ["p50", "p99", "p99.9", "max"];

    pub fn of(times: &Histogram<u64>) -> Self {
        Self([0.5, 0.99, 0.999, 1.0].map(|quantile| times.value_at_quantile(quantile)))
    }
}

/// For times in nanoseconds. Recording in it does not allocate.
pub fn histogram() -> Result<Histogram<u64>> {
    Ok(Histogram::new_with_max(LONGEST_NANOS, SIGNIFICANT_DIGITS)?)
}

/// What was found for one size.
pub enum Measurement {
    /// As fast as the rounds would go.
    Flat(Batch, Option<Spread>),
    Paced(Punctuality),
}

pub struct Stopwatch {
    least: Duration,
    clock: Clock,
    cycles: Cycles,
}

impl Stopwatch {
    pub fn new(least: Duration) -> Self {
        let clock = Clock::new();
        Self { least, cycles: Cycles::open(&clock), clock }
    }

    pub fn kind(&self) -> CyclesKind {
        self.cycles.kind()
    }

    /// Doubles the batch until one lasts long enough; the shorter ones are the warm-up.
    pub fn batch(&mut self, link: &mut Link, workload: &mut Workload) -> Result<Batch> {
        let mut rounds = FIRST_ROUNDS;
        loop {
            control::start_batch(link, rounds)?;
            let (cycles_before, start) = (self.cycles.read()?, Instant::now());
            workload.run(link, rounds)?;
            let (elapsed, cycles) = (start.elapsed(), self.cycles.read()?.saturating_sub(cycles_before));
            if elapsed > self.least {
                return Ok(Batch { rounds, messages: rounds * workload.messages_per_round() as u64, elapsed, cycles });
            }
            rounds *= 2;
        }
    }

    /// Sends at `rate` for the least time.
    pub fn pace(&self, link: &mut Link, pacer: Pacer, rate: u64) -> Result<Punctuality> {
        pacer.run(link, &self.clock, rate, self.least)
    }

    /// Timestamps each of as many rounds as, going by `batch`, fill the least time.
    pub fn spread(&self, link: &mut Link, workload: &mut Workload, batch: &Batch) -> Result<Spread> {
        let rounds = ((batch.rounds as f64 * self.least.div_duration_f64(batch.elapsed)) as u64).max(FIRST_ROUNDS);
        let mut times = histogram()?;
        control::start_batch(link, rounds)?;
        // One timestamp ends a round and starts the next, so that no stall can fall between two samples.
        let mut previous = self.clock.raw();
        for _ in 0..rounds {
            workload.run(link, 1)?;
            let now = self.clock.raw();
            times.saturating_record(self.clock.delta_as_nanos(previous, now));
            previous = now;
        }
        Ok(Spread::of(&times))
    }
}
