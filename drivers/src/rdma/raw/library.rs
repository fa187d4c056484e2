//! Loads the two libraries when they are first needed, so that a program starts on a machine that lacks them.

use flitwire_verbs_sys::*;
use libloading::Library;
use std::ffi::c_uint;
use std::io;
use std::sync::OnceLock;

/// Gives the bindings' function pointers without their `Option`.
pub trait Nullable {
    type Present;
}

impl<T> Nullable for Option<T> {
    type Present = T;
}

macro_rules! library {
    ($table:ident, $file:literal, $packages:literal, $($function:ident: $pointer:ident,)+) => {
        pub struct $table {
            $(pub $function: <$pointer as Nullable>::Present,)+
            _library: Library,
        }

        impl $table {
            /// It is never unloaded.
            pub fn get() -> io::Result<&'static Self> {
                static LOADED: OnceLock<Result<$table, libloading::Error>> = OnceLock::new();
                // SAFETY: rdma-core's initialisers ask nothing of their caller, and each type is from its headers.
                let load = || unsafe {
                    let library = Library::new($file)?;
                    Ok(Self { $($function: *library.get(stringify!($function).as_bytes())?,)+ _library: library })
                };
                LOADED.get_or_init(load).as_ref().map_err(|error| missing($file, $packages, error))
            }
        }
    };
}

fn missing(file: &str, packages: &str, error: &libloading::Error) -> io::Error {
    let advice = format!("install rdma-core 32 or later ({packages} on Debian and Ubuntu, libibverbs on Red Hat)");
    io::Error::new(io::ErrorKind::NotFound, format!("{file} cannot be loaded ({error}): {advice}"))
}

library! {
    Verbs, "libibverbs.so.1", "libibverbs1 and ibverbs-providers",
    ibv_get_device_list: ibv_get_device_list_fn,
    ibv_free_device_list: ibv_free_device_list_fn,
    ibv_get_device_name: ibv_get_device_name_fn,
    ibv_open_device: ibv_open_device_fn,
    ibv_close_device: ibv_close_device_fn,
    ibv_query_device: ibv_query_device_fn,
    ibv_query_port: ibv_query_port_fn,
    ibv_query_gid: ibv_query_gid_fn,
    _ibv_query_gid_table: _ibv_query_gid_table_fn,
    ibv_alloc_pd: ibv_alloc_pd_fn,
    ibv_dealloc_pd: ibv_dealloc_pd_fn,
    ibv_reg_mr: ibv_reg_mr_fn,
    ibv_dereg_mr: ibv_dereg_mr_fn,
    ibv_create_ah: ibv_create_ah_fn,
    ibv_destroy_ah: ibv_destroy_ah_fn,
    ibv_create_comp_channel: ibv_create_comp_channel_fn,
    ibv_destroy_comp_channel: ibv_destroy_comp_channel_fn,
    ibv_get_cq_event: ibv_get_cq_event_fn,
    ibv_ack_cq_events: ibv_ack_cq_events_fn,
    ibv_create_cq: ibv_create_cq_fn,
    ibv_destroy_cq: ibv_destroy_cq_fn,
    ibv_create_qp: ibv_create_qp_fn,
    ibv_modify_qp: ibv_modify_qp_fn,
    ibv_query_qp: ibv_query_qp_fn,
    ibv_destroy_qp: ibv_destroy_qp_fn,
    ibv_qp_to_qp_ex: ibv_qp_to_qp_ex_fn,
}

library! {
    Efa, "libefa.so.1", "ibverbs-providers",
    efadv_query_device: efadv_query_device_fn,
    efadv_create_qp_ex: efadv_create_qp_ex_fn,
}

impl Verbs {
    /// Whether the kernel copies pinned pages for the child of a fork. An older library cannot tell.
    pub fn is_fork_safe(&self) -> bool {
        const IBV_FORK_UNNEEDED: c_uint = 2;
        // SAFETY: that is the function's type in verbs.h, and it asks nothing of its caller.
        unsafe {
            let status = self._library.get::<unsafe extern "C" fn() -> c_uint>(b"ibv_is_fork_initialized");
            status.is_ok_and(|status| status() == IBV_FORK_UNNEEDED)
        }
    }
}
