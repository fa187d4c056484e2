//! Hints to the processor about memory that is about to be used. Where there is no such instruction they do nothing.
#![allow(unsafe_code)]

/// How far ahead of a long copy its memory is asked for.
const DISTANCE: usize = 4096;
/// A copy longer than a jumbo frame keeps the processor's own prefetcher going.
const LONGEST_STEP: usize = 9000;

/// A lone message shorter than this is likely to be in cache, and then prefetching it only takes time.
pub const LIKELY_COLD: usize = 128 << 10;

/// Starts to take the cache line at `place` for writing.
#[inline(always)]
pub(crate) fn line_for_writing<T>(_place: *const T) {
    // SAFETY: a prefetch changes no memory and cannot fault. Processors without this one treat it as a no-op.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!("prefetchw [{}]", in(reg) _place, options(nostack, preserves_flags, readonly));
    }
    // SAFETY: a prefetch changes no memory and cannot fault.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!("prfm pstl1keep, [{}]", in(reg) _place, options(nostack, preserves_flags, readonly));
    }
}

#[inline(always)]
pub(super) fn line(_place: *const u8) {
    // SAFETY: a prefetch changes no memory and cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::asm!("prefetcht0 [{}]", in(reg) _place, options(nostack, preserves_flags, readonly));
    }
    // SAFETY: likewise.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        core::arch::asm!("prfm pldl1keep, [{}]", in(reg) _place, options(nostack, preserves_flags, readonly));
    }
}

/// Asks for `length` bytes at `start`, which need not be valid.
#[inline(always)]
pub(crate) fn lines(start: *const u8, length: usize) {
    (0..length).step_by(64).for_each(|offset| line(start.wrapping_add(offset)));
}

/// Asks for all of `bytes`, ahead of a copy by the kernel, which is slow to fetch them by itself.
pub fn warm(bytes: &[u8]) {
    lines(bytes.as_ptr(), bytes.len());
}

/// For a cold page of `length` bytes that has been filled up to `done`, and is about to get `step` more.
#[inline(always)]
pub(crate) fn page(start: *const u8, length: usize, done: usize, step: usize) {
    let from = if done == 0 { 0 } else { done + DISTANCE };
    if step > 0 {
        lines(start.wrapping_add(from), length.min(done + step + DISTANCE).saturating_sub(from));
    }
}

/// For a long buffer that is copied a frame at a time, of which `rest` remains: asks for a later `step` of it. The
/// processor's own prefetcher loses the thread between such short copies, and stops at each page.
#[inline(always)]
pub(crate) fn ahead(rest: &[u8], step: usize) {
    let distance = DISTANCE.max(step);
    if rest.len() > distance && step <= LONGEST_STEP {
        lines(rest.as_ptr().wrapping_add(distance), step);
    }
}
