//! Turns measurements into figures, and prints them as a table or as JSON.

use std::io::{self, Write};

use flitwire_tools::size_label;
use serde::Serialize;

use super::cores::Cores;
use super::cycles::CyclesKind;
use super::measure::{Batch, Spread};
use super::plan::{Buffers, Device, Test};

/// What holds for every size of a run.
pub struct Setting {
    pub test: Test,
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

/// One line of JSON. An operation is one message.
#[derive(Serialize)]
struct Record<'a> {
    test: Test,
    size: usize,
    value: f64,
    unit: &'static str,
    device: Device,
    buffers: Buffers,
    cycles_per_op: f64,
    cycles_kind: CyclesKind,
    operations: u64,
    seconds: f64,
    ring_pages: Option<&'a str>,
    cores: [usize; 2],
}

impl Report {
    pub fn heading(&self, out: &mut impl Write) -> io::Result<()> {
        let Self::Table(Setting { test, device, buffers, ring_pages, cores, cycles_kind }) = self else {
            return Ok(());
        };
        let rings = ring_pages.as_ref().map_or("no rings".into(), |pages| format!("rings on {pages}"));
        writeln!(out, "{test} over {device}, {buffers} buffers, {rings}, cores {cores}")?;

        let (times, window) = if test.is_ping_pong() {
            ("Times are half a round trip", String::new())
        } else if test.is_one_sided() {
            ("Times are of one operation, from start to completion", String::new())
        } else {
            ("Percentiles are of a whole window with its ack", format!("{:>8}", "window"))
        };
        let (counted, cycles) = match cycles_kind {
            CyclesKind::CoreCycles => ("core cycles", "cycles/op"),
            CyclesKind::UserCycles => ("core cycles outside the kernel", "cycles/op"),
            CyclesKind::TimestampTicks => ("timestamp ticks, as the kernel gives no core cycles", "ticks/op"),
        };
        writeln!(out, "{times}; {cycles} counts {counted}.\n")?;

        let mean = if unit(*test) == "ns" { "mean ns" } else { unit(*test) };
        write!(out, "{:>10}{mean:>12}{window}", "size")?;
        for title in ["p50 ns", "p99 ns", "p99.9 ns", "max ns", cycles] {
            write!(out, "{title:>12}")?;
        }
        writeln!(out)
    }

    pub fn row(&self, out: &mut impl Write, size: usize, batch: &Batch, spread: Option<&Spread>) -> io::Result<()> {
        let (Self::Table(setting) | Self::Json(setting)) = self;
        let test = setting.test;
        let value = figure(test, size, batch);
        let cycles_per_op = batch.cycles as f64 / batch.messages as f64;
        if let Self::Json(_) = self {
            let record = Record {
                test,
                size,
                value,
                unit: unit(test),
                device: setting.device,
                buffers: setting.buffers,
                cycles_per_op,
                cycles_kind: setting.cycles_kind,
                operations: batch.messages,
                seconds: batch.elapsed.as_secs_f64(),
                ring_pages: setting.ring_pages.as_deref(),
                cores: [setting.cores.leader, setting.cores.follower],
            };
            return writeln!(out, "{}", serde_json::to_string(&record)?);
        }

        write!(out, "{:>10}", size_label(size))?;
        if unit(test) == "ns" {
            write!(out, " {value:>11.1}")?;
        } else {
            write!(out, " {value:>11.3}{:>8}", test.messages_per_round(size))?;
        }
        for nanos in spread.into_iter().flat_map(|spread| spread.0) {
            write!(out, " {:>11}", if test.is_ping_pong() { nanos.div_ceil(2) } else { nanos })?;
        }
        writeln!(out, " {cycles_per_op:>11.1}")
    }
}

fn unit(test: Test) -> &'static str {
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
