//! Tests the public API as programs use it, on real shared memory and loopback sockets.

#[path = "../harness/mod.rs"]
mod harness;
#[macro_use]
mod ways;

mod bad_input;
mod buffers;
mod bursts;
mod completions;
mod conformance;
mod contexts;
mod counters;
mod crowds;
mod datagrams;
mod descriptor;
mod embedding;
mod events;
mod favourites;
mod fork;
mod in_place;
mod layouts;
mod leaving;
mod limits;
mod logging;
mod manners;
mod mapped_regions;
mod meeting;
mod mistakes;
mod multi_receive;
mod options;
mod page_lists;
mod probing;
mod remote_memory;
mod reports;
mod resources;
mod seccomp;
mod settings;
mod steps;
mod waiting;
mod writes;
