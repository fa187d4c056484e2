//! The types and constants of libibverbs and libefa that Flitwire uses, for 64-bit Linux.
//!
//! Nothing is linked: `NAME_fn` is the type of a pointer to the function `NAME`, for whoever loads the library. The
//! headers' inline functions are calls through [`ibv_context_ops`] and [`ibv_qp_ex`]. The script `generate` writes it
//! all from rdma-core's headers.
#![no_std]
#![allow(missing_docs, non_camel_case_types, non_upper_case_globals, clippy::type_complexity)]

use core::ffi::{c_char, c_int, c_long, c_uchar, c_uint, c_ulong, c_void};
// Their sizes differ between architectures.
use libc::{pthread_cond_t, pthread_mutex_t};

include!("generated.rs");
