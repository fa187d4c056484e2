//! Turns the library's error numbers into what is missing and how to get it.

use rustix::process::{Resource, getrlimit};
use std::fmt::Display;
use std::io;

/// Puts what was being done before an error.
pub fn during(action: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{action}: {error}"))
}

fn with(error: &io::Error, advice: impl Display) -> io::Error {
    io::Error::new(error.kind(), format!("{error}; {advice}"))
}

pub fn on_listing(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::ENOSYS) => {
            let reason =
                "the kernel has no RDMA support loaded; run `modprobe ib_uverbs`, and load the device's driver";
            io::Error::new(io::ErrorKind::NotFound, reason)
        }
        Some(_) => during("listing the RDMA devices")(error),
        None => error,
    }
}

pub fn no_device<'a>(wanted: Option<&str>, names: impl Iterator<Item = &'a str>) -> io::Error {
    let reason = match (wanted, names.collect::<Vec<_>>().join(", ")) {
        (Some(wanted), names) if !names.is_empty() => format!("no RDMA device is named {wanted:?}; there are {names}"),
        _ => "there is no RDMA device; if `rdma link` shows one, install its library (ibverbs-providers on Debian and \
            Ubuntu), and give a container /dev/infiniband"
            .into(),
    };
    io::Error::new(io::ErrorKind::NotFound, reason)
}

pub fn on_opening(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => with(&error, "this user needs to read and write /dev/infiniband/uverbs*"),
        Some(libc::ENOENT) => with(&error, "/dev/infiniband lacks the device; a container has to be given it"),
        _ => error,
    }
}

/// The bytes that this process may lock; `None` if there is no limit.
pub fn memlock() -> Option<usize> {
    getrlimit(Resource::Memlock).current.and_then(|limit| limit.try_into().ok())
}

/// For a step that pins memory. `needed` is what the whole endpoint takes.
pub fn on_pinning(error: io::Error, needed: usize) -> io::Error {
    // The kernel says EPERM if the limit is zero.
    match (error.raw_os_error(), memlock()) {
        (Some(libc::ENOMEM | libc::EPERM), Some(limit)) => with(
            &error,
            format_args!(
                "this endpoint needs {} KiB of locked memory, and the memlock limit is {} KiB for the whole process: \
                raise it (`ulimit -l`, limits.conf or LimitMEMLOCK), or grant CAP_IPC_LOCK",
                needed.div_ceil(1024),
                limit / 1024
            ),
        ),
        _ => error,
    }
}
