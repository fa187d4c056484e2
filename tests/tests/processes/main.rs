//! Tests that need processes of their own: hosts that are short of something, containers, strangers and kills.
//!
//! Those that need root are run by `tests/run containers`.

#[path = "../harness/mod.rs"]
mod harness;

mod all_to_all;
mod chatter;
mod containers;
mod footprint;
mod kills;
mod scribbles;
mod shortages;
mod stopped;
mod strangers;
