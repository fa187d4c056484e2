//! What the kernel says about this host's memory.

use std::{fs, io, sync::OnceLock};

use rustix::process::{Resource, getrlimit};

use crate::Pages;

/// The default hugetlb size, whether or not any such page is free.
pub(crate) fn hugetlb_pages() -> Option<Pages> {
    static SIZE: OnceLock<usize> = OnceLock::new();
    remember(&SIZE, || size_field(&fs::read_to_string("/proc/meminfo").ok()?, "Hugepagesize:")).map(Pages::Hugetlb)
}

/// 2 MiB over 4 KiB base pages, and more over the larger base pages of some aarch64 kernels.
pub(crate) fn transparent_pages() -> Option<Pages> {
    static SIZE: OnceLock<usize> = OnceLock::new();
    let read = || fs::read_to_string("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").ok()?.trim().parse().ok();
    remember(&SIZE, read).map(Pages::Transparent)
}

pub(crate) fn base_pages() -> Pages {
    Pages::Base(rustix::param::page_size())
}

/// Refuses a length that could never be backed. The kernel would accept it for a memfd, then kill a process for room.
pub(crate) fn check_region_len(len: usize) -> io::Result<()> {
    if len == 0 {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a region cannot be empty"));
    }
    let system = rustix::system::sysinfo();
    let memory = (system.totalram as usize).saturating_mul(system.mem_unit as usize);
    if len > memory {
        let message = format!("a region of {len} bytes is larger than this host's {memory} bytes of memory");
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
    }
    Ok(())
}

/// Refuses a length that a memfd may not have. The kernel would answer with `SIGXFSZ`, which ends the process.
pub(crate) fn check_file_len(len: usize) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(most) if len as u64 > most => {
            Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("`ulimit -f` allows only {most}")))
        }
        _ => Ok(()),
    }
}

/// The bytes in the first line of the form `name 2048 kB`.
pub(crate) fn size_field(text: &str, name: &str) -> Option<usize> {
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    value.strip_suffix("kB")?.trim().parse::<usize>().ok()?.checked_mul(1024)
}

/// Keeps successes only, since a read can fail just because descriptors ran out for a moment.
fn remember(cell: &OnceLock<usize>, read: impl FnOnce() -> Option<usize>) -> Option<usize> {
    cell.get().copied().or_else(|| read().filter(|size| size.is_power_of_two()).map(|size| *cell.get_or_init(|| size)))
}
