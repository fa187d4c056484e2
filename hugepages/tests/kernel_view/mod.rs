//! The kernel's own account of this process's memory, to check the crate's reports against.

use std::fs;

use flitwire_hugepages::Pages;

pub const MIB: usize = 1 << 20;

/// The number that follows the first `name` in a `/proc` file's text.
pub fn number_after(text: &str, name: &str) -> usize {
    text.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap().parse().unwrap()
}

/// A size from the `/proc/self/smaps` entry that covers `pointer`, in bytes.
pub fn smaps_size(pointer: *const u8, name: &str) -> usize {
    let covers = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?).contains(&pointer.addr()))
    };
    let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
    let entry: Vec<_> = smaps.lines().skip_while(|line| covers(line) != Some(true)).collect();
    number_after(&entry.join("\n"), name) * 1024
}

/// Asserts that the `len` bytes at `pointer` are resident, on exactly `pages`.
#[track_caller]
pub fn assert_backed_by(pointer: *const u8, len: usize, pages: Pages) {
    let size = |name| smaps_size(pointer, name);
    assert_eq!((pointer.addr() % pages.size(), len % pages.size()), (0, 0), "not whole {pages}");
    let transparent = size("AnonHugePages:") + size("ShmemPmdMapped:");
    let resident = match pages {
        Pages::Hugetlb(_) => size("Shared_Hugetlb:") + size("Private_Hugetlb:"),
        Pages::Transparent(_) => transparent,
        Pages::Base(_) => size("Rss:"),
    };
    assert!(resident >= len, "only {resident} of {len} bytes are on {pages}");
    if !matches!(pages, Pages::Transparent(_)) {
        assert_eq!((size("KernelPageSize:"), transparent), (pages.size(), 0));
    }
}
