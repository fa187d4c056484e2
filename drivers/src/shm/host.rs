//! Tells whether two endpoints can share memory.

use flitwire_pkt::{HostId, Secret};
use std::num::NonZeroU64;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

/// The same for all processes of this user that run on this boot of this kernel and see the same abstract sockets.
pub fn host_id() -> io::Result<HostId> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let namespace = fs::metadata("/proc/thread-self/ns/net")?.ino();
    let user = rustix::process::geteuid().as_raw();
    let hash = Secret::from_phrase(&boot).derive("host", format!("{namespace} {user}").as_bytes());
    Ok(HostId(NonZeroU64::new(hash).unwrap_or(NonZeroU64::MIN)))
}
