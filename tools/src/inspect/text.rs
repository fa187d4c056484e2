//! The wording and the tables that both commands use on a terminal.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use bytesize::ByteSize;
use flitwire::inspect::{PeerFigures, PeerState};
use serde::Serialize;
use tabwriter::TabWriter;

use super::process::{EndpointView, PeerView, ProcessView};

/// Stands for a figure that there is none of.
pub const NONE: &str = "-";

/// Text that came from another process, with nothing left in it that a terminal or a table would act on.
pub fn tame(text: &str) -> String {
    text.escape_debug().to_string()
}

pub fn or_none(value: Option<impl Display>) -> String {
    value.map_or(NONE.into(), |value| value.to_string())
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// A variant of an enum, by its name in the JSON.
pub fn word(variant: impl Serialize) -> String {
    let value = serde_json::to_value(variant).unwrap_or_default();
    value.as_str().map_or_else(|| value.to_string(), |name| name.replace('_', " "))
}

/// Indented, with its columns lined up. With no rows it is nothing.
pub fn table(titles: &[&str], rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| format!("  {}\n", row.as_ref().join("\t"))).collect();
    if rows.is_empty() {
        return String::new();
    }
    let mut table = TabWriter::new(Vec::new());
    write!(table, "  {}\n{}", titles.join("\t"), rows.concat()).expect("a vector takes any bytes");
    String::from_utf8_lossy(&table.into_inner().expect("a vector takes any bytes")).into()
}

/// The process's name, and then each endpoint under its own heading.
pub fn process(view: &ProcessView, body: impl Fn(&EndpointView) -> String) -> String {
    let stopped = if view.stopped { ", stopped" } else { "" };
    let endpoints = view.endpoints.iter().map(|endpoint| format!("\n{}{}", heading(endpoint), body(endpoint)));
    format!("process {} ({}){stopped}\n{}", view.pid, tame(view.command), endpoints.collect::<String>())
}

fn heading(view: &EndpointView) -> String {
    let (figures, totals, unusual) = (view.figures, view.figures.totals, view.figures.statistics);
    let mut devices = Vec::from_iter(figures.ring_page_size.map(|page| format!("shm on {} pages", size(page))));
    if figures.network != "off" {
        let place = figures.socket.map(|socket| format!(" at {socket}"));
        devices.push(tame(&figures.network) + &place.unwrap_or_default());
    }
    let context = if figures.context == 0 { String::new() } else { format!(", context {}", figures.context) };
    let mut lines = vec![format!("endpoint {}{context}: {}", figures.name, devices.join(", "))];
    if !view.polling {
        let age = Duration::from_secs_f64(view.age_seconds);
        lines.push(format!("  NOT POLLING: these figures are from {age:.1?} ago, about when it last did"));
    }
    lines.extend(figures.network_failure.iter().map(|reason| format!("  NETWORK NOT WORKING: {}", tame(reason))));
    lines.push(format!(
        "  peers {}, pending transfers {}, posted receives {}, unmatched messages {}, untaken completions {}",
        figures.peer_count, totals.transfers, totals.posted, totals.unmatched, totals.completions
    ));
    let counts = [
        ("accesses/s", view.accesses_per_second.unwrap_or(0.0).round() as u64),
        ("malformed", unusual.malformed),
        ("foreign", unusual.foreign),
        ("duplicates", unusual.duplicates),
        ("reordered", unusual.reordered),
        ("dropped datagrams", unusual.dropped),
    ];
    let counts: Vec<_> =
        counts.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name} {count}")).collect();
    lines.extend((!counts.is_empty()).then(|| format!("  {}", counts.join(", "))));
    lines.join("\n") + "\n"
}

/// The titles for [`identity`].
pub const IDENTITY: [&str; 5] = ["PEER", "NAME", "WHERE", "DEVICE", "STATE"];

pub fn identity(PeerView { figures, device, .. }: &PeerView) -> [String; 5] {
    let PeerFigures { peer, name, socket, link, state, .. } = figures;
    let place = link.pid.map(|pid| format!("pid {pid}")).or(socket.map(|socket| socket.to_string()));
    let state = if let PeerState::Lost(cause) = state { format!("lost: {}", word(cause)) } else { word(state) };
    [peer.to_string(), name.to_string(), or_none(place), tame(device), state]
}
