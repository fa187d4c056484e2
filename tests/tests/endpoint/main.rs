//! Tests the public API as programs use it, on real shared memory and loopback sockets.

#[path = "../harness/mod.rs"]
mod harness;
#[macro_use]
mod ways;

mod bad_input;
mod buffers;
mod bursts;
mod conformance;
mod crowds;
mod events;
mod favourites;
mod fork;
mod leaving;
mod meeting;
mod options;
mod probing;
mod remote_memory;
mod resources;
mod seccomp;
mod settings;
