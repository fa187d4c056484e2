//! `flitwire dump`: what each endpoint is waiting for, what is waiting for it, and its latest packets.

use std::collections::BTreeSet;

use anyhow::Result;
use flitwire::inspect::{MOST_ENTRIES, Packet, PostedReceive, Report, Transfer, Unmatched, Way};
use serde::Serialize;

use super::options::{self, Options};
use super::process::{EndpointView, Process};
use super::text::{self, or_none, table, word};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The process to look at
    #[arg(value_parser = options::number::<u32>)]
    pid: u32,
    /// How many entries of each list to show, up to 1000
    #[arg(short, long, default_value = "20", value_parser = limit)]
    limit: usize,
    #[command(flatten)]
    options: Options,
}

fn limit(text: &str) -> Result<usize, String> {
    let limit = options::number(text).ok().filter(|limit| (1..=MOST_ENTRIES).contains(limit));
    limit.ok_or_else(|| format!("use a number from 1 to {MOST_ENTRIES}"))
}

#[derive(Serialize)]
pub struct Lists<'a> {
    transfers: &'a [Transfer],
    posted: &'a [PostedReceive],
    unmatched: &'a [Unmatched],
    packets: &'a [Packet],
}

pub fn run(args: &Args) -> Result<()> {
    let process = Process::look(args.pid, args.limit, args.options.wait)?;
    let mut view = process.view(None);
    for (endpoint, sighting) in view.endpoints.iter_mut().zip(&process.sightings) {
        let Report { transfers, posted, unmatched, packets, .. } = &sighting.report;
        endpoint.lists = sighting.has_answered.then_some(Lists { transfers, posted, unmatched, packets });
    }
    let output = match args.options.json {
        true => super::json_line(&view)?,
        false => text::process(&view, |endpoint| sections(endpoint, args.limit)),
    };
    super::print(&output).map(drop)
}

fn sections(endpoint: &EndpointView, limit: usize) -> String {
    let shown = peers_to_show(endpoint, limit);
    let peers = endpoint.peers.iter().filter(|peer| shown.contains(&peer.figures.peer)).map(text::identity);
    let peers = section("Peers", endpoint.figures.peer_count, &text::IDENTITY, peers);
    let Some(Lists { transfers, posted, unmatched, packets }) = endpoint.lists else {
        return peers + "\nOnly an endpoint that polls can give its lists. `--wait` allows it longer.\n";
    };
    let totals = endpoint.figures.totals;
    let transfers = transfers.iter().map(|&Transfer { peer, operation, tag, length, token, waits_for, .. }| {
        [peer.to_string(), word(operation), tag_text(tag), length.to_string(), format!("{token:#x}"), word(waits_for)]
    });
    let posted = posted.iter().map(|&PostedReceive { peer, tag, ignored, length, token, .. }| {
        let from = peer.map_or("any".into(), |peer| peer.to_string());
        let ignored = or_none((ignored != 0).then(|| format!("{ignored:#x}")));
        [from, tag_text(tag), ignored, length.to_string(), format!("{token:#x}")]
    });
    let unmatched = unmatched.iter().map(|&Unmatched { peer, tag, length, at_sender, .. }| {
        [peer.to_string(), tag_text(tag), length.to_string(), if at_sender { "at its sender" } else { "here" }.into()]
    });
    let mut packets: Vec<_> = packets.iter().filter(|packet| shown.contains(&packet.peer)).collect();
    packets.sort_by_key(|packet| (packet.peer, packet.way == Way::Received));
    let runs = packets.chunk_by(PartialEq::eq).map(|run| {
        let Packet { peer, way, kind, tag, length, .. } = *run[0];
        let tag = or_none(tag.map(|tag| tag_text(Some(tag))));
        [peer.to_string(), word(way), word(kind), tag, or_none(length), run.len().to_string()]
    });
    let runs = table(&["PEER", "WAY", "KIND", "TAG", "BYTES", "TIMES"], runs);
    let transfer_titles = ["PEER", "OPERATION", "TAG", "BYTES", "TOKEN", "WAITS FOR"];
    [
        peers,
        section("Pending sends and other transfers", totals.transfers, &transfer_titles, transfers),
        section("Posted receives", totals.posted, &["FROM", "TAG", "IGNORED", "BYTES", "TOKEN"], posted),
        section("Unmatched messages", totals.unmatched, &["FROM", "TAG", "BYTES", "KEPT"], unmatched),
        format!("\nLatest packets, oldest first: {}\n{runs}", packets.len()),
    ]
    .concat()
}

/// Each that the lists name, and others up to the limit.
fn peers_to_show(endpoint: &EndpointView, limit: usize) -> BTreeSet<u32> {
    let mut shown = BTreeSet::new();
    if let Some(lists) = &endpoint.lists {
        shown.extend(lists.transfers.iter().map(|transfer| transfer.peer));
        shown.extend(lists.posted.iter().filter_map(|receive| receive.peer));
        shown.extend(lists.unmatched.iter().map(|message| message.peer));
    }
    for peer in &endpoint.peers {
        if shown.len() < limit {
            shown.insert(peer.figures.peer);
        }
    }
    shown
}

fn section(title: &str, total: u64, titles: &[&str], rows: impl Iterator<Item = impl AsRef<[String]>>) -> String {
    let rows: Vec<_> = rows.collect();
    let count = match rows.len() as u64 {
        0 if total == 0 => "none".into(),
        shown if shown < total => format!("{shown} of {total}"),
        shown => shown.to_string(),
    };
    format!("\n{title}: {count}\n{}", table(titles, rows))
}

/// In hexadecimal, since a library such as MPI packs several fields into a tag.
fn tag_text(tag: Option<u64>) -> String {
    tag.map_or("untagged".into(), |tag| format!("{tag:#x}"))
}
