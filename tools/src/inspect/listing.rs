//! `flitwire stat` with no process: those that it could show. It asks none of them anything.

use std::time::Duration;

use anyhow::Result;
use flitwire::inspect;
use serde::Serialize;

use super::process::Process;
use super::text;

#[derive(Serialize)]
struct Row {
    pid: u32,
    command: String,
    endpoints: usize,
    peers: u64,
    /// Since any of them last polled.
    age_seconds: Option<f64>,
}

pub fn run(is_json: bool) -> Result<()> {
    let rows: Vec<_> = inspect::processes()?.into_iter().filter_map(row).collect();
    let output = if is_json {
        rows.iter().map(super::json_line).collect::<Result<_>>()?
    } else if rows.is_empty() {
        "no process of this user has a Flitwire endpoint\n".into()
    } else {
        let cells = rows.iter().map(|Row { pid, command, endpoints, peers, age_seconds }| {
            let polled = age_seconds.map(|age| format!("{:.1?} ago", Duration::from_secs_f64(age)));
            [pid.to_string(), text::tame(command), endpoints.to_string(), peers.to_string(), text::or_none(polled)]
        });
        text::table(&["PID", "COMMAND", "ENDPOINTS", "PEERS", "LAST POLLED"], cells)
    };
    super::print(&output).map(drop)
}

fn row(pid: u32) -> Option<Row> {
    let is_worth_a_note = |error: &flitwire::Error| !super::stat::is_gone(error);
    let sightings =
        inspect::last_known(pid).inspect_err(|error| _ = is_worth_a_note(error).then(|| crate::note(error)));
    let Process { command, sightings, .. } = Process::new(pid, sightings.ok().filter(|found| !found.is_empty())?);
    Some(Row {
        pid,
        command,
        endpoints: sightings.len(),
        peers: sightings.iter().map(|sighting| sighting.report.endpoint.peer_count).fold(0, u64::saturating_add),
        age_seconds: sightings.iter().map(|sighting| sighting.age).min().map(|age| age.as_secs_f64()),
    })
}
