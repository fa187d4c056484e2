//! Registered memory, cut into equal slots that are lent to the device one packet at a time.

use super::{Access, Domain, Registration};
use flitwire_hugepages::{Pages, Policy, PrivateRegion};
use flitwire_verbs_sys::ibv_sge;
use std::io;
use std::ops::RangeInclusive;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use volatile::VolatilePtr;

const CACHE_LINE: usize = 64;
const WORD: usize = size_of::<Word>();
/// Frames that are copied by words. Longer ones are worth a call of `memcpy`.
pub(super) const SHORT: RangeInclusive<usize> = WORD..=CACHE_LINE;

pub struct Pool {
    /// Taken only by `drop`.
    memory: Option<(Registration, PrivateRegion)>,
    start: usize,
    stride: usize,
    key: u32,
}

impl Pool {
    /// The bytes that a pool pins.
    pub fn size(slots: usize, longest: usize) -> usize {
        slots * Self::stride(longest)
    }

    /// An odd number of lines, so that the slots' first lines spread over the whole cache.
    fn stride(longest: usize) -> usize {
        (longest.div_ceil(CACHE_LINE) | 1) * CACHE_LINE
    }

    pub(super) fn new(domain: &Arc<Domain>, slots: usize, longest: usize, pages: Policy) -> io::Result<Self> {
        let size = Self::size(slots, longest);
        let mut region = PrivateRegion::new(size, pages)?;
        let (start, mapped) = (region.as_mut_ptr(), region.len());
        // Before Linux 5.12 a fork could part the parent from the pages that the device has, and since then it copies
        // them all.
        // SAFETY: the range is the region's, and the advice changes nothing in this process.
        unsafe { libc::madvise(start.cast(), mapped, libc::MADV_DONTFORK) };
        let start = start.expose_provenance();
        // SAFETY: no peer may write it.
        let registration = unsafe { domain.register(start..start + size, Access::Target) }?;
        let key = registration.local_key;
        Ok(Self { memory: Some((registration, region)), start, stride: Self::stride(longest), key })
    }

    /// Describes a slot to the device.
    pub(super) fn piece(&self, slot: usize, length: usize) -> ibv_sge {
        ibv_sge { addr: (self.start + slot * self.stride) as u64, length: length as u32, lkey: self.key }
    }

    pub(super) fn pages(&self) -> Option<Pages> {
        self.memory.as_ref().map(|(_, region)| region.pages())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if let Some((registration, region)) = self.memory.take()
            && registration.end().is_err()
        {
            std::mem::forget(region);
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Word(u128);

/// # Safety
/// There is room for `bytes` at `address` in a pool, and the device does not have that slot.
#[inline(always)]
pub(super) unsafe fn write(address: u64, bytes: &[u8]) {
    let target = ptr::with_exposed_provenance_mut::<u8>(address as usize);
    // SAFETY: every word lies within `bytes`, and so within the room.
    unsafe {
        let copy_word = |at: usize| {
            let word = bytes.as_ptr().add(at).cast::<Word>().read();
            VolatilePtr::new(NonNull::new_unchecked(target.add(at).cast())).write(word);
        };
        if !SHORT.contains(&bytes.len()) {
            // No stable copy is volatile. This one cannot move past the call that hands the slot over.
            return target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        copy_word(0);
        copy_word(bytes.len() - WORD);
        if bytes.len() > 2 * WORD {
            copy_word(WORD);
        }
        if bytes.len() > 3 * WORD {
            copy_word(2 * WORD);
        }
    }
}

/// # Safety
/// The bytes are in a pool, and the device does not get their slot while they are borrowed.
#[inline(always)]
pub(super) unsafe fn read<'a>(address: u64, length: usize) -> &'a [u8] {
    // SAFETY: a pool starts as zeroes, and the rest is the caller's promise.
    unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), length) }
}
