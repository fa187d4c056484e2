//! The types and constants of libfabric that a provider uses, for 64-bit Linux.
//!
//! Nothing is linked: `NAME_fn` is the type of a pointer to the function `NAME`. The script `generate` writes it all
//! from the headers of libfabric 1.17, but for what [`later`] releases have added.
#![no_std]
#![allow(missing_docs, non_camel_case_types, non_upper_case_globals, clippy::type_complexity)]

use core::ffi::{c_char, c_int, c_long, c_uint, c_void};
pub use libc::iovec;

include!("generated.rs");

pub const FI_ADDR_UNSPEC: fi_addr_t = u64::MAX;
pub const FI_ADDR_NOTAVAIL: fi_addr_t = u64::MAX;

/// A release of libfabric as one number.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

/// What later releases have added. A program has a struct's new fields only if it asked for that release.
pub mod later {
    use core::ffi::c_int;

    /// From 1.20.
    #[repr(C)]
    pub struct fi_cq_err_entry {
        pub earlier: super::fi_cq_err_entry,
        pub src_addr: super::fi_addr_t,
    }

    /// From 2.5.
    #[repr(C)]
    pub struct fi_domain_attr {
        pub earlier: super::fi_domain_attr,
        pub max_ep_auth_key: usize,
        pub max_group_id: u32,
        pub max_cntr_value: u64,
        pub max_err_cntr_value: u64,
    }

    pub const FI_PROGRESS_CONTROL_UNIFIED: super::fi_progress = 3;
    pub const FI_OPT_MAX_MSG_SIZE: c_int = 12;
    pub const FI_OPT_MAX_RMA_SIZE: c_int = 14;
    pub const FI_OPT_MAX_ATOMIC_SIZE: c_int = 15;
    pub const FI_OPT_INJECT_MSG_SIZE: c_int = 16;
    pub const FI_OPT_INJECT_ATOMIC_SIZE: c_int = 19;
    /// A flag of `fi_getinfo`: a utility provider is looking for one to run on.
    pub const OFI_CORE_PROV_ONLY: u64 = 1 << 59;
}
