//! Opening an RDMA device: each thing that can be missing is named, with its cure.

use crate::harness::pair::Way;
use crate::harness::process::{Child, in_child};
use crate::harness::traffic::*;
use flitwire::{Builder, Remote};
use nix::sys::resource::{Resource, setrlimit};
use std::fs;
use std::path::Path;

on_each_device!(a_wrong_name_is_refused, too_little_locked_memory_is_named,);

/// Gives the error's text.
#[track_caller]
pub fn assert_refused(builder: Builder, words: &[&str]) -> String {
    let error = builder.open().expect_err("it opened").to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error:?} lacks one of {words:?}");
    error
}

/// Has this test run again in a child for which `library` cannot be loaded, whatever the machine has installed.
pub fn without_library(library: &str, body: impl FnOnce()) {
    in_child(|_, _| body());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("without-{library}"));
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(library), "")).unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("LD_LIBRARY_PATH").unwrap_or_default());
    Child::with_variables("", &[("LD_LIBRARY_PATH", path.trim_end_matches(':'))]).finish();
}

#[test]
fn a_missing_library_is_named_and_other_devices_still_open() {
    without_library("libibverbs.so.1", || {
        for remote in [Remote::Verbs, Remote::Efa] {
            assert_refused(udp().remote(remote), &["libibverbs", "install"]);
        }
        udp().open().unwrap();
    });
}

#[test]
#[ignore = "needs a kernel with RDMA and no device: tests/run verbs"]
fn a_machine_with_no_device_says_so() {
    assert_refused(udp().remote(Remote::Verbs), &["no RDMA device"]);
}

#[test]
#[ignore = "needs Soft-RoCE: tests/run verbs"]
fn soft_roce_is_not_taken_for_efa() {
    assert_refused(udp().remote(Remote::Efa), &["rxe0", "EFA"]);
}

fn a_wrong_name_is_refused(way: Way) {
    assert_refused(way.builder.rdma_device("nonesuch"), &["nonesuch"]);
}

/// Only for this thread.
#[allow(unsafe_code)]
fn drop_privileges() {
    const VERSION_3: u32 = 0x2008_0522;
    // SAFETY: That version takes a header of two words, and six words of capabilities.
    assert_eq!(unsafe { libc::syscall(libc::SYS_capset, [VERSION_3, 0].as_mut_ptr(), [0u32; 6].as_ptr()) }, 0);
}

fn too_little_locked_memory_is_named(way: Way) {
    in_child(|_, _| {
        setrlimit(Resource::RLIMIT_MEMLOCK, 64 << 10, 64 << 10).unwrap();
        drop_privileges();
        let error = assert_refused(way.builder, &["ulimit -l"]);
        let numbers: Vec<u64> =
            error.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect();
        let limit = *numbers.iter().find(|&&number| number == 64 || number == 64 << 10).expect(&error);
        assert!(numbers.iter().any(|&needed| needed > limit), "{error:?} does not say how much is needed");
    });
    Child::with_variables("", &[("EFA_DOUBLE", "memlock=1")]).finish();
}
