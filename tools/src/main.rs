//! The `flitwire` command: picks the subcommand and turns its error into a message and an exit status.

mod info;
mod inspect;
mod perf;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

/// Tools for the Flitwire messaging engine.
#[derive(Parser)]
#[command(name = "flitwire", version)]
enum Command {
    /// Shows what a running program's endpoints are waiting for, and their latest packets
    Dump(inspect::dump::Args),
    /// Shows each device and its limits, or why it cannot be used
    Info(info::Args),
    /// Times checked messages between two pinned processes
    Perf(perf::Args),
    /// Shows a running program's peers and their rates, or lists the programs that have endpoints
    Stat(inspect::stat::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Dump(args) => inspect::dump::run(&args),
        Command::Info(args) => info::run(&args),
        Command::Perf(args) => perf::run(&args),
        Command::Stat(args) => inspect::stat::run(&args),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Writes a line to standard error in one piece, since two processes may share it, and does not mind if it is closed.
fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("flitwire: {message}\n").as_bytes());
}

/// A reader that has seen enough, such as `head`, ends the run without an error.
fn has_reader(written: io::Result<()>) -> Result<bool> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(error).context("cannot write the results"),
    }
}
