//! Puts a fresh mapping on transparent huge pages, and makes sure that the kernel obliged.

use std::{fs, io};

use crate::host;
use crate::mapping::{Advice, Mapping};

/// A collapse gives EAGAIN while a page is briefly locked or pinned.
const COLLAPSE_RETRIES: usize = 4;

/// Succeeds only if huge pages back the whole mapping, whose start and length must be multiples of `page_size`.
pub(crate) fn back(mapping: &Mapping, page_size: usize) -> io::Result<()> {
    mapping.advise(Advice::HugePages)?;
    // Where the system's settings allow, this fault brings a huge page. Elsewhere it brings the one base page without
    // which a collapse refuses; the collapse ignores those settings.
    for offset in (0..mapping.len()).step_by(page_size) {
        mapping.advise_part(Advice::Populate, offset, 1)?;
    }
    // Linux before 6.1 cannot collapse, yet the faults may have been enough.
    collapse(mapping).or_else(|error| if is_wholly_huge(mapping) { Ok(()) } else { Err(error) })
}

fn collapse(mapping: &Mapping) -> io::Result<()> {
    for _ in 0..COLLAPSE_RETRIES {
        match mapping.advise(Advice::Collapse) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::yield_now(),
            result => return result,
        }
    }
    mapping.advise(Advice::Collapse)
}

fn is_wholly_huge(mapping: &Mapping) -> bool {
    let Ok(smaps) = fs::read("/proc/self/smaps") else { return false };
    area_is_wholly_huge(&String::from_utf8_lossy(&smaps), mapping.address()).unwrap_or(false)
}

/// The kernel merges like neighbours into one area, so this can miss a huge mapping but never invents one.
fn area_is_wholly_huge(smaps: &str, address: usize) -> Option<bool> {
    let heading = smaps.lines().find(|line| heading_covers(line, address) == Some(true))?;
    let (_, area) = smaps.split_once(heading)?;
    let field = |name| host::size_field(area, name);
    Some(field("AnonHugePages:")? + field("ShmemPmdMapped:")? == field("Size:")?)
}

fn heading_covers(line: &str, address: usize) -> Option<bool> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let parse = |hex| usize::from_str_radix(hex, 16).ok();
    Some((parse(start)?..parse(end)?).contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMAPS: &str = "\
00200000-00600000 rw-p 00000000 00:00 0
Size:               4096 kB
AnonHugePages:      2048 kB
ShmemPmdMapped:        0 kB
00600000-00a00000 rw-s 00000000 00:01 7 /memfd:flitwire (deleted)
Size:               4096 kB
AnonHugePages:         0 kB
ShmemPmdMapped:     4096 kB
";

    #[test]
    fn only_an_area_that_is_huge_throughout_counts() {
        assert_eq!(area_is_wholly_huge(SMAPS, 0x20_0000), Some(false));
        assert_eq!(area_is_wholly_huge(SMAPS, 0x60_0000), Some(true));
        assert_eq!(area_is_wholly_huge(SMAPS, 0x80_0000), Some(true));
        assert_eq!(area_is_wholly_huge(SMAPS, 0xa0_0000), None);
    }
}
