//! What AF_XDP needs of the process and the kernel, and the words for when it is missing.

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use std::io::{self, ErrorKind};

pub(super) fn check_privileges() -> io::Result<()> {
    let held = capabilities(None)?.effective;
    let needed = [
        ("CAP_NET_RAW", CapabilitySet::NET_RAW),
        ("CAP_NET_ADMIN", CapabilitySet::NET_ADMIN | CapabilitySet::SYS_ADMIN),
        ("CAP_BPF", CapabilitySet::BPF | CapabilitySet::SYS_ADMIN),
    ];
    let missing: Vec<_> = needed.iter().filter(|(_, any)| !held.intersects(*any)).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let cure = "run it as root, or `setcap cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock+ep PROGRAM`";
    Err(io::Error::new(ErrorKind::PermissionDenied, format!("this process lacks {}; {cure}", missing.join(", "))))
}

/// Fails if `bytes` are more than the process could ever lock.
pub(super) fn check_locked_memory(bytes: usize) -> io::Result<()> {
    let is_exempt = capabilities(None)?.effective.contains(CapabilitySet::IPC_LOCK);
    if is_exempt || locked_memory_limit() >= bytes as u64 { Ok(()) } else { Err(too_little_locked_memory(bytes)) }
}

fn locked_memory_limit() -> u64 {
    getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX)
}

pub(super) fn too_little_locked_memory(bytes: usize) -> io::Error {
    let (needed, limit) = (bytes >> 10, locked_memory_limit() >> 10);
    let text = format!(
        "each socket locks {needed} KiB of memory, and RLIMIT_MEMLOCK allows {limit} KiB for all of this user's; \
        raise it with `ulimit -l`, or grant CAP_IPC_LOCK"
    );
    io::Error::new(ErrorKind::OutOfMemory, text)
}

/// For `map_err`, once the process is known to have its privileges: says `what` the kernel refused.
pub(super) fn refusal(what: &str) -> impl FnOnce(Errno) -> io::Error {
    move |error| {
        let cure = match error {
            Errno::PERM | Errno::ACCESS => {
                "; a user namespace's privileges do not count, and a seccomp filter or security module may forbid it"
            }
            Errno::AFNOSUPPORT | Errno::NOSYS | Errno::INVAL => {
                "; it takes Linux 5.9 or later, built with CONFIG_XDP_SOCKETS"
            }
            _ => "",
        };
        io::Error::new(error.kind(), format!("the kernel refused {what}: {error}{cure}"))
    }
}
