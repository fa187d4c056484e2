//! What the turns come to: a table with the least lead first, and the cells that are out of step with their line.

use crate::cell::{Cell, Line};
use crate::conductor::Entry;
use crate::contender::Contender;
use crate::placement::Placement;
use itertools::Itertools;

/// How much longer a size may take than a larger one.
const SIZE_SLACK: f64 = 1.15;

/// A contender's turns at a cell, on one placement.
pub struct Figure {
    pub contender: Contender,
    /// The median.
    pub nanoseconds: f64,
    /// The distance between the quartiles, as a share of the median.
    spread: f64,
    turns: usize,
    resident_bytes: usize,
}

impl Figure {
    fn of(entry: &Entry, placement: Placement) -> Option<Self> {
        let turns = entry.turns.iter().filter(|turn| turn.placement == Some(placement));
        let times: Vec<_> = turns.map(|turn| turn.nanoseconds).sorted_by(f64::total_cmp).collect();
        let [low, nanoseconds, high] = [1, 2, 3].map(|quarter| times.get(times.len() * quarter / 4).copied());
        Some(Self {
            contender: entry.contender,
            nanoseconds: nanoseconds?,
            spread: (high? - low?) / nanoseconds?,
            turns: times.len(),
            resident_bytes: entry.turns[0].resident_bytes,
        })
    }
}

pub struct Row {
    pub name: String,
    pub cell: Cell,
    pub placement: Placement,
    pub own: Option<Figure>,
    /// The quickest first.
    pub peers: Vec<Figure>,
}

impl Row {
    fn lead(&self) -> Option<f64> {
        Some(self.peers.first()?.nanoseconds / self.own.as_ref()?.nanoseconds)
    }
}

/// The rows of a line, all on the placement that had most of its turns.
pub fn rows(line: &Line, results: &[(Cell, Vec<Entry>)]) -> Vec<Row> {
    let turns = || results.iter().flat_map(|(_, entries)| entries).flat_map(|entry| &entry.turns);
    let count = |placement| turns().filter(|turn| turn.placement == Some(placement)).count();
    let placement = if count(Placement::Near) >= count(Placement::Far) { Placement::Near } else { Placement::Far };
    let row = |(cell, entries): &(Cell, Vec<Entry>)| {
        let peers = entries[1..].iter().filter_map(|entry| Figure::of(entry, placement));
        let peers = peers.sorted_by(|a, b| a.nanoseconds.total_cmp(&b.nanoseconds)).collect();
        Row { name: line.name(), cell: *cell, placement, own: Figure::of(&entries[0], placement), peers }
    };
    results.iter().map(row).collect()
}

/// In Markdown. Cells that Flitwire did not finish come first, and those with no peer last.
pub fn table(lines: &[Vec<Row>]) -> String {
    let rank = |row: &Row| if row.own.is_none() { 0.0 } else { row.lead().unwrap_or(f64::MAX) };
    let show = |figure: &Figure| format!("{:.1} ±{:.0}% ({})", figure.nanoseconds, 50.0 * figure.spread, figure.turns);
    let mut table = tabled::builder::Builder::new();
    table.push_record(["Lead", "Cell", "Cores", "Flitwire, ns (turns)", "Best peer, ns (turns)"]);
    for row in lines.iter().flatten().sorted_by(|a, b| rank(a).total_cmp(&rank(b))) {
        table.push_record([
            row.lead().map(|lead| format!("{lead:.2}x")).unwrap_or_default(),
            format!("{}, {}", row.name, row.cell.detail()),
            row.placement.to_string(),
            row.own.as_ref().map_or("no figure".into(), show),
            row.peers.first().map(|peer| format!("{} {}", show(peer), peer.contender)).unwrap_or_default(),
        ]);
    }
    table.build().with(tabled::settings::Style::markdown()).to_string()
}

/// Each size that is slower than a larger one, and what each step in depth or peers costs.
pub fn remarks(line: &[Row]) -> Vec<String> {
    let figures: Vec<_> = line.iter().filter_map(|row| Some((row, row.own.as_ref()?))).collect();
    let remark = |(&(row, small), &(next, large)): (&(&Row, &Figure), &(&Row, &Figure))| {
        let (cell, larger, time) = (row.cell, next.cell, large.nanoseconds / small.nanoseconds);
        let pair = format!("{}, from {} to {}", row.name, cell.detail(), larger.detail());
        if cell.size != larger.size {
            return (time * SIZE_SLACK < 1.0).then(|| format!("{pair}: the smaller takes {:.2}x as long", 1.0 / time));
        }
        let growth = (larger.depth * larger.peers) as f64 / (cell.depth * cell.peers) as f64;
        let memory = large.resident_bytes as f64 / small.resident_bytes as f64;
        Some(format!(
            "{pair}: {growth:.1}x as many take {time:.2}x the time for each message, and {memory:.1}x the memory"
        ))
    };
    figures.iter().tuple_windows().filter_map(remark).collect()
}
