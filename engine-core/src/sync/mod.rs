//! The atomics that lie in shared memory. With `--cfg loom` they are stand-ins that a model checker follows.

#[cfg(not(loom))]
pub use core::sync::atomic::{AtomicU32, AtomicU64, fence};

#[cfg(loom)]
pub mod model;
#[cfg(loom)]
pub use {
    loom::sync::atomic::fence,
    model::{AtomicU32, AtomicU64},
};
