//! Being loaded: the provider's one symbol, and the functions that it needs of the libfabric that loaded it.
//!
//! They are looked up and not linked, so one build serves every release, and building needs no libfabric.

use super::{fabric, info, log};
use crate::settings::VARIABLES;
use flitwire_fabric_sys::*;
use libloading::os::unix::{Library, RTLD_NOW};
use std::cell::UnsafeCell;
use std::ffi::{CString, c_char};
use std::sync::OnceLock;
use std::{panic, ptr};

pub(super) struct Host {
    pub duplicate_info: fi_dupinfo_fn,
    pub free_info: fi_freeinfo_fn,
    pub describe_error: fi_strerror_fn,
    pub log: fi_log_fn,
    pub is_logging: fi_log_enabled_fn,
    define_variable: fi_param_define_fn,
    get_variable: fi_param_get_fn,
    /// libfabric keeps notes of its own in it.
    pub provider: UnsafeCell<fi_provider>,
}

// SAFETY: only libfabric touches the provider, and it writes to it only while it loads it, under a lock.
unsafe impl Sync for Host {}
// SAFETY: its pointers are to code and constants.
unsafe impl Send for Host {}

static HOST: OnceLock<Host> = OnceLock::new();

pub(super) fn host() -> &'static Host {
    HOST.get().expect("libfabric calls `fi_prov_ini` first")
}

/// The function behind one of the bindings' pointers, which a symbol that was found always has.
pub(super) fn function<F>(pointer: Option<F>) -> F {
    pointer.expect("a symbol is not null")
}

impl Host {
    fn find() -> Option<Self> {
        let number = |text: &str| text.parse().unwrap_or(0);
        // SAFETY: the library is loaded already, so nothing of it runs; each type is from its headers.
        unsafe {
            let library = Library::open(Some("libfabric.so.1"), RTLD_NOW | libc::RTLD_NOLOAD).ok()?;
            let provider = fi_provider {
                version: version(number(env!("CARGO_PKG_VERSION_MAJOR")), number(env!("CARGO_PKG_VERSION_MINOR"))),
                // Releases only add what a program has to ask for, and `fi_getinfo` refuses what it does not know.
                fi_version: (*library.get::<fi_version_fn>(b"fi_version").ok()?)?(),
                context: fi_context { internal: [ptr::null_mut(); 4] },
                name: c"flitwire".as_ptr(),
                getinfo: Some(info::get),
                fabric: Some(fabric::open),
                cleanup: None,
            };
            Some(Self {
                duplicate_info: *library.get(b"fi_dupinfo").ok()?,
                free_info: *library.get(b"fi_freeinfo").ok()?,
                describe_error: *library.get(b"fi_strerror").ok()?,
                log: *library.get(b"fi_log").ok()?,
                is_logging: *library.get(b"fi_log_enabled").ok()?,
                define_variable: *library.get(b"fi_param_define").ok()?,
                get_variable: *library.get(b"fi_param_get").ok()?,
                provider: provider.into(),
            })
        }
    }
}

fn load() -> Option<*mut fi_provider> {
    let found = Host::find()?;
    let host = HOST.get_or_init(|| found);
    // This library has a `std` of its own, so the hook is not the program's.
    panic::set_hook(Box::new(|panic| log::warn(panic)));
    for (name, help) in VARIABLES {
        let (name, help) = (CString::new(name).ok()?, CString::new(help).ok()?);
        let (define, provider) = (function(host.define_variable), host.provider.get());
        // SAFETY: the format takes one string, and libfabric copies both.
        unsafe { define(provider, name.as_ptr(), FI_PARAM_STRING, c"%s".as_ptr(), help.as_ptr()) };
    }
    Some(host.provider.get())
}

/// What libfabric calls in each library on `FI_PROVIDER_PATH`.
#[unsafe(no_mangle)]
extern "C" fn fi_prov_ini() -> *mut fi_provider {
    panic::catch_unwind(load).ok().flatten().unwrap_or(ptr::null_mut())
}

/// The value of `FI_FLITWIRE_NAME`, from the environment or libfabric's own file of settings.
pub fn variable(name: &str) -> Option<String> {
    let (name, mut value) = (CString::new(name).ok()?, ptr::null::<c_char>());
    // SAFETY: every variable is defined as a string, so libfabric stores a pointer to one or nothing.
    unsafe {
        function(host().get_variable)(host().provider.get(), name.as_ptr(), (&raw mut value).cast());
        super::memory::text(value)
    }
}
