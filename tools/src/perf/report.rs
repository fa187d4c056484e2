//! Turns measurements into figures, and prints them as a table or as JSON.

use std::io::{self, Write};

use flitwire_tools::size_label;
use serde::Serialize;

use super::cores::Cores;
use super::cycles::CyclesKind;
use super::measure::{Batch, Measurement, Spread};
use super::plan::{Buffers, Device, Test};
use super::schedule::Punctuality;

/// What holds for every size of a run.
pub struct Setting {
    pub test: Test,
    pub rate: Option<u64>,
    pub device: Device,
    pub buffers: Buffers,
    pub ring_pages: Option<String>,
    pub cores: Cores,
    pub cycles_kind: CyclesKind,
}

pub enum Report {
    Table(Setting),
    Json(Setting),
}

/// One line of JSON.
#[derive(Serialize)]
struct Record<'a> {
    test: Test,
    size: usize,
    value: f64,
    unit: &'static str,
    device: Device,
    buffers: Buffers,
    #[serde(flatten)]
    details: Details,
    operations: u64,
    seconds: f64,
    ring_pages: Option<&'a str>,
    cores: [usize; 2],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details {
    /// An operation is one message.
    Flat { cycles_per_op: f64, cycles_kind: CyclesKind },
    /// An operation is one round trip.
    Paced {
        rate: Option<u64>,
        achieved_rate: f64,
        rate_held: bool,
        unsent: u64,
        p50: u64,
        p99: u64,
        p99_9: u64,
        max: u64,
    },
}

impl Setting {
    pub fn title(&self) -> String {
        let pace = self.rate.map_or(String::new(), |rate| format!(" at {rate} messages/s"));
        format!("{} over {}{pace}, {} buffers", self.test, self.device, self.buffers)
    }

    /// The mean, in the test's unit.
    pub fn value(&self, size: usize, measurement: &Measurement) -> f64 {
        match measurement {
            Measurement::Flat(batch, _) => figure(self.test, size, batch),
            Measurement::Paced(run) => run.mean,
        }
    }

    /// In nanoseconds. Those of a paced run are not halved, as that would halve each stall too.
    pub fn percentiles(&self, measurement: &Measurement) -> Option<[u64; 4]> {
        match measurement {
            Measurement::Flat(_, Some(Spread(times))) if self.test.is_ping_pong() => {
                Some(times.map(|time| time.div_ceil(2)))
            }
            Measurement::Flat(_, spread) => spread.as_ref().map(|spread| spread.0),
            Measurement::Paced(run) => Some(run.spread.0),
        }
    }

    fn record(&self, size: usize, measurement: &Measurement) -> Record<'_> {
        let &Self { test, rate, device, buffers, cores, cycles_kind, .. } = self;
        let (details, operations, elapsed) = match measurement {
            Measurement::Flat(batch, _) => {
                (Details::Flat { cycles_per_op: cycles_per_op(batch), cycles_kind }, batch.messages, batch.elapsed)
            }
            Measurement::Paced(run) => {
                let (achieved_rate, rate_held, [p50, p99, p99_9, max]) = (run.achieved, run.is_held, run.spread.0);
                let details =
                    Details::Paced { rate, achieved_rate, rate_held, unsent: run.unsent, p50, p99, p99_9, max };
                (details, run.answered, run.elapsed)
            }
        };
        Record {
            test,
            size,
            value: self.value(size, measurement),
            unit: unit(test),
            device,
            buffers,
            details,
            operations,
            seconds: elapsed.as_secs_f64(),
            ring_pages: self.ring_pages.as_deref(),
            cores: [cores.leader, cores.follower],
        }
    }
}

impl Report {
    pub fn setting(&self) -> &Setting {
        let (Self::Table(setting) | Self::Json(setting)) = self;
        setting
    }

    pub fn heading(&self, out: &mut impl Write) -> io::Result<()> {
        let Self::Table(setting @ Setting { test, rate, ring_pages, cores, cycles_kind, .. }) = self else {
            return Ok(());
        };
        let rings = ring_pages.as_ref().map_or("no rings".into(), |pages| format!("rings on {pages}"));
        writeln!(out, "{}, {rings}, cores {cores}", setting.title())?;

        let (times, window) = if rate.is_some() {
            ("Times are of a whole round trip, from when its message was due", String::new())
        } else if test.is_ping_pong() {
            ("Times are half a round trip", String::new())
        } else if test.is_one_sided() {
            ("Times are of one operation, from start to completion", String::new())
        } else {
            ("Percentiles are of a whole window with its ack", format!("{:>8}", "window"))
        };
        let (counted, last_title) = match cycles_kind {
            _ if rate.is_some() => ("the messages that were answered", "achieved/s"),
            CyclesKind::CoreCycles => ("core cycles", "cycles/op"),
            CyclesKind::UserCycles => ("core cycles outside the kernel", "cycles/op"),
            CyclesKind::TimestampTicks => ("timestamp ticks, as the kernel gives no core cycles", "ticks/op"),
        };
        writeln!(out, "{times}; {last_title} counts {counted}.\n")?;

        let mean = if unit(*test) == "ns" { "mean ns" } else { unit(*test) };
        write!(out, "{:>10}{mean:>12}{window}", "size")?;
        for name in Spread::NAMES {
            write!(out, "{name:>9} ns")?;
        }
        writeln!(out, "{last_title:>12}")
    }

    pub fn row(&self, out: &mut impl Write, size: usize, measurement: &Measurement) -> io::Result<()> {
        let setting = match self {
            Self::Json(setting) => {
                return writeln!(out, "{}", serde_json::to_string(&setting.record(size, measurement))?);
            }
            Self::Table(setting) => setting,
        };
        let value = setting.value(size, measurement);
        write!(out, "{:>10}", size_label(size))?;
        if unit(setting.test) == "ns" {
            write!(out, " {value:>11.1}")?;
        } else {
            write!(out, " {value:>11.3}{:>8}", setting.test.messages_per_round(size))?;
        }
        for nanos in setting.percentiles(measurement).into_iter().flatten() {
            write!(out, " {nanos:>11}")?;
        }
        match measurement {
            Measurement::Flat(batch, _) => writeln!(out, " {:>11.1}", cycles_per_op(batch)),
            Measurement::Paced(run) => {
                writeln!(out, " {:>11.0}{}", run.achieved, if run.is_held { "" } else { "  not held" })
            }
        }
    }

    /// What to say if the rate was not held.
    pub fn shortfall(&self, size: usize, measurement: &Measurement) -> Option<String> {
        let Measurement::Paced(Punctuality { is_held: false, achieved, unsent, .. }) = measurement else { return None };
        let (rate, size) = (self.setting().rate?, size_label(size));
        let unsent = match unsent {
            0 => String::new(),
            count => format!("; {count} were never sent, and count with the time that they had waited"),
        };
        Some(format!(
            "{rate} messages/s could not be held at {size}: {achieved:.0}/s were answered, so the times include a backlog{unsent}"
        ))
    }
}

fn cycles_per_op(batch: &Batch) -> f64 {
    batch.cycles as f64 / batch.messages as f64
}

pub fn unit(test: Test) -> &'static str {
    match test {
        Test::Latency | Test::Deep | Test::Read | Test::Write | Test::FetchAdd => "ns",
        Test::Rate | Test::InjectRate => "Mmsg/s",
        Test::Bandwidth | Test::Touched => "GB/s",
    }
}

fn figure(test: Test, size: usize, batch: &Batch) -> f64 {
    let nanos_per_message = batch.elapsed.as_nanos() as f64 / batch.messages as f64;
    match test {
        Test::Latency | Test::Deep | Test::Read | Test::Write | Test::FetchAdd => nanos_per_message,
        Test::Rate | Test::InjectRate => 1e3 / nanos_per_message,
        Test::Bandwidth | Test::Touched => size as f64 / nanos_per_message,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn figures_are_in_their_units() {
        let batch = Batch { rounds: 1_000_000, messages: 2_000_000, elapsed: Duration::from_millis(500), cycles: 0 };
        assert_eq!(figure(Test::Latency, 8, &batch), 250.0);
        assert_eq!(figure(Test::Rate, 8, &batch), 4.0);
        assert_eq!(figure(Test::Bandwidth, 1000, &batch), 4.0);
    }
}
