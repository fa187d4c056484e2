//! Chooses the lines of a run's plot.

use std::path::Path;

use anyhow::Result;
use flitwire_tools::plot::{self, Series};

use super::measure::{Measurement, Spread};
use super::report::{Setting, unit};

pub fn draw(path: &Path, setting: &Setting, measured: &[(usize, Measurement)]) -> Result<()> {
    let (percentiles, y_unit) = match unit(setting.test) {
        _ if setting.rate.is_some() => (Spread::NAMES.len(), "ns for a round trip, from when it was due"),
        _ if setting.test.is_ping_pong() => (2, "ns for half a round trip"),
        "ns" => (2, "ns"),
        // A window's times are in another unit than its rate.
        unit => (0, unit),
    };
    let line = |name: &str, figure: &dyn Fn(usize, &Measurement) -> Option<f64>| Series {
        name: name.into(),
        points: measured.iter().filter_map(|(size, found)| Some((*size, figure(*size, found)?))).collect(),
    };
    let mut lines = vec![line("mean", &|size, found| Some(setting.value(size, found)))];
    for (index, name) in Spread::NAMES.into_iter().enumerate().take(percentiles) {
        lines.push(line(name, &|_, found| Some(setting.percentiles(found)?[index] as f64)));
    }
    lines.retain(|line| !line.points.is_empty());

    let mut title = setting.title();
    if measured.iter().any(|(_, found)| matches!(found, Measurement::Paced(run) if !run.is_held)) {
        title += " (rate not always held)";
    }
    plot::draw(path, &title, y_unit, &lines)
}
