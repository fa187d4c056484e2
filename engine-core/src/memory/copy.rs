//! Copying that does not call `memcpy` for a few bytes, where the call would cost more than the copy.

/// Copies `source` to the start of `target`, which is at least as long.
#[inline(always)]
pub(crate) fn copy(target: &mut [u8], source: &[u8]) {
    let target = &mut target[..source.len()];
    match source.len() {
        8..=16 => copy_ends::<8>(target, source),
        17..=32 => copy_ends::<16>(target, source),
        _ => target.copy_from_slice(source),
    }
}

/// Copies the first and the last `N` bytes, which may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(target: &mut [u8], source: &[u8]) {
    let last = source.len() - N;
    target[..N].copy_from_slice(&source[..N]);
    target[last..].copy_from_slice(&source[last..]);
}
