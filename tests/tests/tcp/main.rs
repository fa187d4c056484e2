//! What is special to TCP: calls that cross or fail, strangers, streams cut at any byte, full sockets and resets.
#![allow(unsafe_code)]

#[path = "../harness/mod.rs"]
mod harness;

mod calls;
mod descriptors;
mod endings;
mod puppet;
mod steps;
mod strangers;
mod streams;
