//! What the tests of the public API share: checked messages, endpoints joined in one thread, and child processes.
#![allow(dead_code, reason = "each test binary uses a part")]

pub mod deaths;
pub mod hosts;
pub mod local;
pub mod log;
pub mod pair;
pub mod paths;
pub mod process;
pub mod rdma;
mod routes;
pub mod seccomp;
pub mod signals;
pub mod simulated;
pub mod traffic;
pub mod xdp;
