//! What the `flitwire` command shares with the benchmarks.

pub mod plot;

/// The size in the largest unit that states it exactly.
pub fn size_label(size: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let exact = units.into_iter().find(|&(shift, _)| size > 0 && size.trailing_zeros() >= shift);
    let (shift, unit) = exact.unwrap_or((0, "B"));
    format!("{} {unit}", size >> shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_labelled_exactly() {
        assert_eq!([0, 13, 4096, 4097, 3 << 20].map(size_label), ["0 B", "13 B", "4 KiB", "4097 B", "3 MiB"]);
    }
}
