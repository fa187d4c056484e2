//! Counts this thread's cycles with the best counter that the kernel gives.

use anyhow::{Context, Result};
use perf_event::events::Hardware;
use perf_event::{Builder, Counter};
use quanta::Clock;
use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CyclesKind {
    CoreCycles,
    /// Leaves out system calls: all that an unprivileged process may count on many systems.
    UserCycles,
    /// A fixed rate, whatever the core's clock does.
    TimestampTicks,
}

pub struct Cycles {
    kind: CyclesKind,
    source: Source,
}

enum Source {
    Counter(Counter),
    Timestamps(Clock),
}

impl Cycles {
    pub fn open(clock: &Clock) -> Self {
        let counted = |kind| Some(Self { kind, source: Source::Counter(open_counter(kind)?) });
        counted(CyclesKind::CoreCycles)
            .or_else(|| counted(CyclesKind::UserCycles))
            .unwrap_or_else(|| Self { kind: CyclesKind::TimestampTicks, source: Source::Timestamps(clock.clone()) })
    }

    pub fn kind(&self) -> CyclesKind {
        self.kind
    }

    pub fn read(&mut self) -> Result<u64> {
        match &mut self.source {
            Source::Counter(counter) => counter.read().context("cannot read the cycle counter"),
            Source::Timestamps(clock) => Ok(clock.raw()),
        }
    }
}

fn open_counter(kind: CyclesKind) -> Option<Counter> {
    let mut builder = Builder::new(Hardware::CPU_CYCLES);
    // Pinned, because a counter that took turns with others would count only part of a batch.
    builder.pinned(true).exclude_kernel(matches!(kind, CyclesKind::UserCycles));
    let mut counter = builder.build().ok()?;
    counter.enable().ok()?;
    // Some hypervisors offer a counter that never moves.
    let first = counter.read().ok()?;
    (counter.read().ok()? > first).then_some(counter)
}
