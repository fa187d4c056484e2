//! `flitwire stat` and `flitwire dump`: what the endpoints of another process say of themselves.

pub mod dump;
mod listing;
mod options;
mod process;
mod rates;
pub mod stat;
mod text;

use std::io::{self, Write};

use anyhow::Result;

/// Prints a whole screen or line at once, and gives whether anyone is still reading.
fn print(text: &str) -> Result<bool> {
    let out = &mut io::stdout().lock();
    crate::has_reader(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

fn json_line(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}
