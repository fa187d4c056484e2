//! Each kind of region, on whatever pages this host has.

mod kernel_view;

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::ptr::NonNull;

use flitwire_hugepages::{MappedRegion, Pages, Policy, PrivateRegion, Reservation, SharedRegion};
use kernel_view::{MIB, assert_backed_by, smaps_size};
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::{Errno, FdFlags};

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(SharedRegion, MappedRegion, PrivateRegion, Reservation)>();
};

/// Makes a region of each kind, checks them against the kernel's account, and returns the pages that they report.
fn checked_pages(len: usize, policy: Policy) -> [Pages; 2] {
    let private = PrivateRegion::new(len, policy).unwrap();
    assert_eq!(private.len(), len.next_multiple_of(private.pages().size()));
    assert_backed_by(private.as_ptr(), private.len(), private.pages());

    let shared = SharedRegion::create(len, policy).unwrap();
    assert_eq!(shared.len(), len.next_multiple_of(shared.pages().size()));
    assert_backed_by(shared.as_ptr().as_ptr(), shared.len(), shared.pages());

    let mapped = open(&shared);
    assert_eq!(mapped.len(), shared.len());
    assert_backed_by(mapped.as_ptr().as_ptr(), mapped.len(), shared.pages());
    [private.pages(), shared.pages()]
}

fn open(region: &SharedRegion) -> MappedRegion {
    MappedRegion::open(region.fd().try_clone_to_owned().unwrap()).unwrap()
}

fn is_base(pages: Pages) -> bool {
    matches!(pages, Pages::Base(_))
}

fn memfd(len: u64, seals: SealFlags) -> OwnedFd {
    let file = fs::memfd_create("test", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).unwrap();
    fs::ftruncate(&file, len).unwrap();
    fs::fcntl_add_seals(&file, seals).unwrap();
    file
}

/// Going through the kernel makes a bad pointer an error, and needs no `unsafe`.
fn own_memory() -> File {
    File::options().read(true).write(true).open("/proc/self/mem").unwrap()
}

fn write(start: NonNull<u8>, offset: usize, bytes: &[u8]) {
    own_memory().write_all_at(bytes, (start.addr().get() + offset) as u64).unwrap();
}

fn read(start: NonNull<u8>, offset: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0xff; len];
    own_memory().read_exact_at(&mut bytes, (start.addr().get() + offset) as u64).unwrap();
    bytes
}

#[test]
fn off_gives_base_pages() {
    assert_eq!(checked_pages(4 * MIB + 1, Policy::Off).map(is_base), [true; 2]);
}

#[test]
fn prefer_spends_no_huge_page_on_a_small_request() {
    for len in [1, MIB - 1] {
        assert_eq!(checked_pages(len, Policy::Prefer).map(is_base), [true; 2]);
    }
}

#[test]
fn prefer_takes_huge_pages_where_require_can() {
    for len in [MIB, 5 * MIB] {
        let required = [
            PrivateRegion::new(len, Policy::Require).map(|region| region.pages()),
            SharedRegion::create(len, Policy::Require).map(|region| region.pages()),
        ];
        let expect_huge = required.map(|pages| pages.is_ok_and(|pages| len >= pages.size() / 2));
        assert_eq!(checked_pages(len, Policy::Prefer).map(|pages| !is_base(pages)), expect_huge);
    }
}

#[test]
fn require_never_settles_for_base_pages() {
    match SharedRegion::create(1, Policy::Require).map(drop) {
        Ok(()) => assert_eq!(checked_pages(1, Policy::Require).map(is_base), [false; 2]),
        Err(error) => assert!(error.to_string().contains("vm.nr_hugepages"), "{error}"),
    }
}

#[test]
#[ignore = "needs free hugetlb pages: tests/run hugetlb"]
fn hugetlb_pages_come_first_and_go_back_to_the_pool() {
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    let size = kernel_view::number_after(&meminfo, "Hugepagesize:") * 1024;
    let free = kernel_view::number_after(&meminfo, "HugePages_Free:");
    // Were any page kept, this many rounds would drain a small pool.
    for _ in 0..=free.min(16) {
        assert_eq!(checked_pages(size + 1, Policy::Prefer), [Pages::Hugetlb(size); 2]);
    }
    assert_eq!(checked_pages(1, Policy::Require), [Pages::Hugetlb(size); 2]);
    assert_eq!(checked_pages(size, Policy::Off).map(is_base), [true; 2]);
}

#[test]
fn impossible_lengths_are_errors() {
    for (len, kind) in
        [(0, ErrorKind::InvalidInput), (1 << 60, ErrorKind::OutOfMemory), (usize::MAX, ErrorKind::OutOfMemory)]
    {
        for policy in [Policy::Prefer, Policy::Require, Policy::Off] {
            assert_eq!(SharedRegion::create(len, policy).unwrap_err().kind(), kind);
            assert_eq!(PrivateRegion::new(len, policy).unwrap_err().kind(), kind);
        }
        assert_eq!(Reservation::new(len).unwrap_err().kind(), kind);
    }
}

#[test]
fn a_private_region_starts_zeroed_and_keeps_what_is_written() {
    let mut region = PrivateRegion::new(3 * MIB, Policy::Prefer).unwrap();
    assert!(region.iter().all(|&byte| byte == 0));
    region.fill(7);
    assert!(region.iter().all(|&byte| byte == 7));
}

#[test]
fn a_shared_region_is_zeroed_sealed_and_closed_on_exec() {
    let region = SharedRegion::create(2 * MIB, Policy::Prefer).unwrap();
    assert!(read(region.as_ptr(), 0, region.len()).iter().all(|&byte| byte == 0));
    assert_eq!(fs::ftruncate(region.fd(), 0), Err(Errno::PERM));
    assert_eq!(fs::ftruncate(region.fd(), 2 * region.len() as u64), Err(Errno::PERM));
    assert_eq!(fs::fcntl_add_seals(region.fd(), SealFlags::FUTURE_WRITE), Err(Errno::PERM));
    assert_eq!(rustix::io::fcntl_getfd(region.fd()), Ok(FdFlags::CLOEXEC));
}

#[test]
fn both_sides_see_each_others_writes_and_the_mapping_outlives_the_creator() {
    let shared = SharedRegion::create(4 * MIB, Policy::Prefer).unwrap();
    let mapped = open(&shared);
    let last = shared.len() - 4;
    write(shared.as_ptr(), 0, b"ping");
    write(mapped.as_ptr(), last, b"pong");
    assert_eq!(read(shared.as_ptr(), last, 4), b"pong");
    drop(shared);
    assert_eq!(read(mapped.as_ptr(), 0, 4), b"ping");
}

#[test]
fn another_process_reads_the_region_through_its_descriptor() {
    let shared = SharedRegion::create(2 * MIB, Policy::Prefer).unwrap();
    write(shared.as_ptr(), 0, b"hello");
    let input = shared.fd().try_clone_to_owned().unwrap();
    assert_eq!(Command::new("head").args(["-c", "5"]).stdin(input).output().unwrap().stdout, b"hello");
}

#[test]
fn open_refuses_what_could_shrink_or_is_empty() {
    let (pipe, _writer) = std::io::pipe().unwrap();
    let program = File::open(std::env::current_exe().unwrap()).unwrap();
    let unsealed = [memfd(4096, SealFlags::empty()), memfd(4096, SealFlags::GROW), pipe.into(), program.into()];
    for file in unsealed.into_iter().chain([memfd(0, SealFlags::SHRINK)]) {
        assert_eq!(MappedRegion::open(file).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn open_refuses_what_cannot_be_written_or_backed() {
    let kind = |file| MappedRegion::open(file).unwrap_err().kind();
    assert_eq!(kind(memfd(4096, SealFlags::SHRINK | SealFlags::WRITE)), ErrorKind::PermissionDenied);
    assert_eq!(kind(memfd(1 << 46, SealFlags::SHRINK)), ErrorKind::OutOfMemory);

    let writable = memfd(4096, SealFlags::SHRINK);
    let read_only = File::open(format!("/proc/self/fd/{}", writable.as_raw_fd())).unwrap();
    assert_eq!(kind(read_only.into()), ErrorKind::PermissionDenied);
}

#[test]
fn a_reservation_costs_only_the_pages_written() {
    let reservation = Reservation::new(64 << 30).unwrap();
    let resident = || smaps_size(reservation.as_ptr().as_ptr(), "Rss:");
    assert_eq!((reservation.len(), resident()), (64 << 30, 0));
    for offset in [0, 5 << 30, reservation.len() - 1] {
        write(reservation.as_ptr(), offset, &[1]);
    }
    assert_eq!(resident(), 3 * rustix::param::page_size());
}

#[test]
fn a_dropped_reservation_returns_its_address_space() {
    // Together these exceed a 48-bit address space.
    assert!((0..1 << 13).all(|_| Reservation::new(64 << 30).is_ok()));
}
