//! The `flitwire` command: picks the subcommand and turns its error into a message and an exit status.

mod perf;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Tools for the Flitwire messaging engine.
#[derive(Parser)]
#[command(name = "flitwire", version)]
enum Command {
    /// Times checked messages between two pinned processes
    Perf(perf::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Perf(args) => perf::run(&args),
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
