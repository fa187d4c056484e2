//! Draws each line that has a whole curve of sizes: an echo as latency, and a stream as bandwidth.

use crate::cell::{Line, Pattern};
use crate::contender::Contender;
use crate::report::{Figure, Row};
use flitwire_tools::plot::{self, Series};
use std::path::Path;

/// Fewer sizes than these make no curve.
const LEAST_SIZES: usize = 5;

pub fn draw(line: &Line, rows: &[Row], folder: &Path) -> anyhow::Result<()> {
    if line.sizes.len() < LEAST_SIZES || line.cells().len() > line.sizes.len() {
        return Ok(());
    }
    let is_bandwidth = matches!(line.pattern, Pattern::Stream | Pattern::Both);
    let point = |row: &Row, figure: &Figure| {
        (row.cell.size, if is_bandwidth { row.cell.size as f64 / figure.nanoseconds } else { figure.nanoseconds })
    };
    let series = Contender::all_for(line).into_iter().map(|contender| {
        let figure = |row: &Row| {
            row.own
                .iter()
                .chain(&row.peers)
                .find(|figure| figure.contender == contender)
                .map(|figure| point(row, figure))
        };
        Series { name: contender.to_string(), points: rows.iter().filter_map(figure).collect() }
    });
    let series: Vec<_> = series.filter(|series| !series.points.is_empty()).collect();
    let (title, unit) = if is_bandwidth { ("Bandwidth", "GB/s") } else { ("Latency", "ns") };
    let title = format!("{title}: {}, on {} cores", line.name(), rows[0].placement);
    plot::draw(&folder.join(line.name().replace(' ', "-")).with_extension("svg"), &title, unit, &series)
}
