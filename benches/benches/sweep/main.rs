//! Times every kind of work through every interface, beside the peers that can do the same. `benches/sweep` runs it.

mod cell;
mod channel;
mod conductor;
mod contender;
mod placement;
mod plots;
mod report;
mod rounds;
mod side;
mod slots;
mod via;

use cell::Line;
use clap::{Parser, Subcommand};
use contender::Contender;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Times each cell of cells.txt beside its peers, and prints them with the least lead first.
#[derive(Parser)]
#[command(bin_name = "benches/sweep", args_conflicts_with_subcommands = true)]
struct Args {
    /// Only the lines that contain one of these, such as 'shm echo'.
    filters: Vec<String>,
    /// A line of your own instead, such as 'api udp stream vector --sizes 8,4KiB'.
    #[arg(long, conflicts_with = "filters")]
    line: Vec<String>,
    /// How many turns each contender has at each cell.
    #[arg(long, default_value_t = 7)]
    turns: usize,
    /// Leave the peers out.
    #[arg(long)]
    alone: bool,
    /// Draw each line of five sizes or more in this folder, as in `--plots docs/plots`.
    #[arg(long, value_name = "FOLDER")]
    plots: Option<PathBuf>,
    #[arg(long, hide = true)]
    bench: bool,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Side(side::Args),
}

fn main() -> ExitCode {
    let args = Args::parse();
    let Some(peers) = std::env::var_os("SWEEP_PEERS").map(PathBuf::from) else {
        eprintln!("sweep: skipped, since only benches/sweep sets up its peers and its network");
        return ExitCode::SUCCESS;
    };
    match &args.role {
        Some(Role::Side(side)) => {
            side::run(side, &peers);
            ExitCode::SUCCESS
        }
        None => sweep(&args, &peers),
    }
}

fn chosen_lines(args: &Args) -> Vec<&str> {
    if !args.line.is_empty() {
        return args.line.iter().map(String::as_str).collect();
    }
    let filters: Vec<_> = args.filters.iter().map(|filter| filter.trim().to_lowercase()).collect();
    let is_chosen = |text: &&str| filters.is_empty() || filters.iter().any(|filter| text.contains(filter));
    include_str!("cells.txt")
        .lines()
        .filter(|text| !text.is_empty() && !text.starts_with('#'))
        .filter(is_chosen)
        .collect()
}

fn sweep(args: &Args, peers: &Path) -> ExitCode {
    let parsed = |text| (text, Line::from_text(text).unwrap_or_else(|error| error.exit()));
    let lines: Vec<_> = chosen_lines(args).into_iter().map(parsed).collect();
    if lines.is_empty() {
        eprintln!("no line of cells.txt contains any of {:?}", args.filters);
        return ExitCode::FAILURE;
    }
    let mut has_failed = false;
    let mut time = |(text, line): &(&str, Line)| {
        eprintln!("{text}");
        let contenders = if args.alone { vec![Contender::Flitwire] } else { Contender::all_for(line) };
        let results = conductor::time(text, line, &contenders, args.turns, peers);
        has_failed |= results.iter().any(|(_, entries)| entries[0].turns.is_empty());
        let rows = report::rows(line, &results);
        if let Some(Err(error)) = args.plots.as_ref().map(|folder| plots::draw(line, &rows, folder)) {
            eprintln!("{error:#}");
            has_failed = true;
        }
        rows
    };
    let rows: Vec<_> = lines.iter().map(&mut time).collect();
    println!("{}\n", report::table(&rows));
    rows.iter().flat_map(|line| report::remarks(line)).for_each(|remark| println!("- {remark}"));
    if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
