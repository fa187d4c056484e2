//! A process that can get no huge pages. It is a program of its own because the switch covers every thread.

mod kernel_view;

use std::fs;

use flitwire_hugepages::{Pages, Policy, PrivateRegion, SharedRegion};
use kernel_view::{MIB, assert_backed_by, number_after};

/// More than the hugetlb pool could supply.
fn beyond_the_pool() -> usize {
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let surplus: usize = fs::read_to_string("/proc/sys/vm/nr_overcommit_hugepages").unwrap().trim().parse().unwrap();
    (number_after(&meminfo, "HugePages_Total:") + surplus) * number_after(&meminfo, "Hugepagesize:") * 1024 + 4 * MIB
}

#[test]
fn prefer_falls_back_and_require_names_the_cure() {
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
    let len = beyond_the_pool();
    let base = Pages::Base(rustix::param::page_size());

    let private = PrivateRegion::new(len, Policy::Prefer).unwrap();
    assert_eq!(private.pages(), base);
    assert_backed_by(private.as_ptr(), len, base);
    drop(private);

    let shared = SharedRegion::create(len, Policy::Prefer).unwrap();
    assert_eq!(shared.pages(), base);
    assert_backed_by(shared.as_ptr().as_ptr(), len, base);
    drop(shared);

    for result in
        [PrivateRegion::new(len, Policy::Require).map(drop), SharedRegion::create(len, Policy::Require).map(drop)]
    {
        let error = result.unwrap_err();
        assert!(error.to_string().contains("vm.nr_hugepages"), "{error}");
    }
}
