//! Tests the public API as programs use it, on real shared memory and loopback sockets.

#[path = "../harness/mod.rs"]
mod harness;

mod bad_input;
mod buffers;
mod bursts;
mod conformance;
mod crowds;
mod favourites;
mod fork;
mod leaving;
mod meeting;
mod resources;
mod seccomp;
mod settings;
