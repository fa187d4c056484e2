//! The kinds of page that can back a region.

use std::fmt;

/// The pages that a region really got, with their size in bytes. Prints as, say, `2 MiB transparent huge pages`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pages {
    /// Huge pages from the pool that `vm.nr_hugepages` sets aside. They are never split or swapped.
    Hugetlb(usize),
    /// Huge pages made from ordinary memory. The kernel may split them later, to swap them out for example.
    Transparent(usize),
    /// The system's ordinary pages.
    Base(usize),
}

impl Pages {
    /// The size of one page in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Hugetlb(size) | Self::Transparent(size) | Self::Base(size) => size,
        }
    }
}

impl fmt::Display for Pages {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Hugetlb(_) => "hugetlb",
            Self::Transparent(_) => "transparent huge",
            Self::Base(_) => "base",
        };
        let (shift, unit) = match self.size().trailing_zeros() {
            30.. => (30, "GiB"),
            20.. => (20, "MiB"),
            10.. => (10, "KiB"),
            _ => (0, "B"),
        };
        write!(formatter, "{} {unit} {kind} pages", self.size() >> shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_size_and_kind() {
        assert_eq!(Pages::Hugetlb(1 << 30).to_string(), "1 GiB hugetlb pages");
        assert_eq!(Pages::Transparent(2 << 20).to_string(), "2 MiB transparent huge pages");
        assert_eq!(Pages::Base(4096).to_string(), "4 KiB base pages");
    }
}
