//! The C boundary: libfabric's tables of functions, each of which turns its pointers into values and calls safe code.
//!
//! All of it rests on one contract, that of libfabric's manual. A pointer is null or valid for what its type and any
//! count say; an object is one of ours, and open; and a buffer is left alone until its operation has ended.
#![allow(unsafe_code)]

/// Defines functions for libfabric to call. Each body gives a `Result`, and no panic leaves it.
macro_rules! entries {
    ($(fn $name:ident $(<$($generic:ident: $bound:path),+>)? ($($argument:tt: $type:ty),*) -> $result:ty $body:block)+) => {$(
        pub(super) unsafe extern "C" fn $name $(<$($generic: $bound),+>)? ($($argument: $type),*) -> $result {
            // SAFETY: the body relies only on the contract above.
            #[allow(unused_unsafe)]
            let body = crate::abi::inlined(#[inline(always)] || unsafe { $body });
            crate::abi::guarded(body) as $result
        }
    )+};
}

mod address_vector;
mod atomics;
mod completion_queue;
mod counter;
mod domain;
mod endpoint;
mod event_queue;
mod fabric;
pub mod host;
mod info;
pub mod log;
pub mod memory;
mod messages;
mod object;
mod region;
mod remote_memory;
mod unsupported;

use crate::errno::{Errno, Result};
use flitwire_fabric_sys::FI_EOTHER;
use std::panic::{self, AssertUnwindSafe};

/// What a call gives when it succeeds.
trait Success {
    fn number(self) -> isize;
}

impl Success for () {
    #[inline(always)]
    fn number(self) -> isize {
        0
    }
}

impl Success for usize {
    #[inline(always)]
    fn number(self) -> isize {
        self as isize
    }
}

/// Only an argument can have an attribute.
#[inline(always)]
fn inlined<T: Success, F: FnOnce() -> Result<T>>(body: F) -> F {
    body
}

#[inline(always)]
fn guarded<T: Success>(body: impl FnOnce() -> Result<T>) -> isize {
    match panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Errno(FI_EOTHER))) {
        Ok(success) => success.number(),
        Err(Errno(number)) => -(number as isize),
    }
}
