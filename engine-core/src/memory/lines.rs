//! Copying whole cache lines. A streamed one is not read into the caches first, or taken from another core's.
#![allow(unsafe_code)]

use super::prefetch;

const AHEAD: usize = 2048;
pub(crate) const LINE: usize = 64;
pub(crate) type Line = [u8; LINE];

/// Copies each source to its target, which is as long and is made of whole lines. Each line is written from its end,
/// and all of them before anything that this thread writes afterwards.
#[inline(always)]
pub(crate) fn stream<'a>(copies: impl Iterator<Item = (&'a mut [u8], impl AsRef<[u8]>)>) {
    let _fence = Fence;
    for (target, source) in copies {
        assert!(target.as_ptr().addr().is_multiple_of(LINE));
        // SAFETY: the target is aligned, and is borrowed until after the fence.
        line_by_line(target, source.as_ref(), |target, source| unsafe { stream_line(target, source) });
    }
}

/// Copies whole lines through the caches.
#[inline(always)]
pub(crate) fn copy_lines(target: &mut [u8], source: &[u8]) {
    line_by_line(target, source, |target, source| *target = *source);
}

#[inline(always)]
fn line_by_line(target: &mut [u8], source: &[u8], copy: impl Fn(&mut Line, &Line)) {
    assert!(target.len().is_multiple_of(LINE) && target.len() == source.len());
    for (target, source) in target.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0) {
        prefetch::line(source.as_ptr().wrapping_add(AHEAD));
        copy(target, source);
    }
}

struct Fence;

impl Drop for Fence {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has it.
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        unsafe {
            core::arch::x86_64::_mm_sfence();
        }
        core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
    }
}

/// # Safety
/// `target` is aligned to its length, and nothing touches it before a [`Fence`] is dropped.
#[cfg(all(target_arch = "x86_64", not(miri)))]
#[inline(always)]
unsafe fn stream_line(target: &mut Line, source: &Line) {
    use core::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
    let (target, source) = (target.as_mut_ptr().cast::<__m128i>(), source.as_ptr().cast::<__m128i>());
    for index in (0..LINE / size_of::<__m128i>()).rev() {
        // SAFETY: both are in bounds, and the caller promises the rest.
        unsafe { _mm_stream_si128(target.add(index), _mm_loadu_si128(source.add(index))) };
    }
}

/// Other processors notice by themselves that whole lines are being written.
#[cfg(not(all(target_arch = "x86_64", not(miri))))]
#[inline(always)]
unsafe fn stream_line(target: &mut Line, source: &Line) {
    *target = *source;
}
