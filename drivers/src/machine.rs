//! What the machine allows, apart from its devices.

use flitwire_hugepages::{Policy, SharedRegion};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use rustix::time::{ClockId, clock_getres};
use std::fs;
use std::io::IoSliceMut;

/// Each fact, with its name.
pub fn survey() -> Vec<(&'static str, String)> {
    vec![
        ("huge pages", huge_pages()),
        ("locked memory", locked_memory()),
        ("cross-memory attach", cross_memory()),
        ("clock", clock()),
    ]
}

fn setting(path: &str) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().into())
}

fn has(capability: CapabilitySet) -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(capability))
}

/// How many descriptors this process may have open.
pub(crate) fn descriptors() -> String {
    getrlimit(Resource::Nofile).current.map_or("unlimited".into(), |most| most.to_string())
}

fn huge_pages() -> String {
    let reserved = setting("/proc/sys/vm/nr_hugepages").unwrap_or("none".into());
    match SharedRegion::create(2 << 20, Policy::Prefer) {
        Ok(region) => format!("rings get {}; vm.nr_hugepages is {reserved}", region.pages()),
        Err(error) => format!("no shared memory can be had: {error}"),
    }
}

fn locked_memory() -> String {
    match getrlimit(Resource::Memlock).current {
        None => "unlimited".into(),
        Some(_) if has(CapabilitySet::IPC_LOCK) => "unlimited, by CAP_IPC_LOCK".into(),
        Some(bytes) => format!("{} KiB, which xdp, verbs and efa draw on; `ulimit -l` raises it", bytes >> 10),
    }
}

/// A process may always read itself unless the call is filtered, so Yama's part has to be worked out.
fn cross_memory() -> String {
    let (source, mut target) = ([1_u8], [0]);
    let remote = RemoteIoVec { base: source.as_ptr().expose_provenance(), len: 1 };
    let refusal = match process_vm_readv(Pid::this(), &mut [IoSliceMut::new(&mut target)], &[remote]) {
        Err(error) => format!("the kernel refuses it ({error})"),
        Ok(_) => match setting("/proc/sys/kernel/yama/ptrace_scope").as_deref() {
            None | Some("0") => return "allowed".into(),
            Some("1" | "2") if has(CapabilitySet::SYS_PTRACE) => return "allowed, by CAP_SYS_PTRACE".into(),
            Some(scope) => format!("kernel.yama.ptrace_scope is {scope}, and only 0 allows it between any two peers"),
        },
    };
    format!("{refusal}; long messages on the heap go through the rings")
}

fn clock() -> String {
    let source = setting("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    let tick = clock_getres(ClockId::MonotonicCoarse).tv_nsec / 1000;
    format!("{}, with a tick of {tick} µs", source.as_deref().unwrap_or("unknown"))
}
