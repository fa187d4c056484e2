//! Atomics on memory that other threads or processes update too. Each element is changed by one atomic instruction.

use super::{Atomic, Update};
use core::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use zerocopy::FromBytes;

/// Held while any engine in this process updates elements that the processor cannot update by itself.
static IS_UPDATING: AtomicBool = AtomicBool::new(false);

impl Atomic {
    #[cold]
    fn apply_under_lock(self, targets: &mut [u8], arguments: &mut [u8]) {
        while IS_UPDATING.swap(true, Acquire) {
            core::hint::spin_loop();
        }
        self.apply(targets, arguments);
        IS_UPDATING.store(false, Release);
    }

    /// Whether the processor can update each element of `targets` by itself.
    #[inline(always)]
    pub(crate) fn is_native_at(self, targets: &[u8]) -> bool {
        let size = self.element.size();
        size <= size_of::<AtomicU64>() && targets.as_ptr().addr() & (size - 1) == 0
    }

    /// As [`apply`](Self::apply). Elements that are not native are atomic only with what this process does.
    #[inline(always)]
    pub(crate) fn apply_shared(self, targets: &mut [u8], arguments: &mut [u8]) {
        if !self.is_native_at(targets) {
            return self.apply_under_lock(targets, arguments);
        }
        let (operands, comparands) = arguments.split_at_mut(targets.len());
        // Counters are what peers contend for, and an addition never has to be tried again.
        let is_addition = self.update == Update::Sum && self.element.is_integer() && cfg!(target_endian = "little");
        macro_rules! update_each {
            ($cell:ty, $word:ty) => {{
                const SIZE: usize = size_of::<$word>();
                let Ok(cells) = <[$cell]>::mut_from_bytes(targets) else { unreachable!("they are whole and aligned") };
                let mut comparands = comparands.as_chunks::<SIZE>().0.iter();
                for (cell, operand) in cells.iter().zip(operands.as_chunks_mut::<SIZE>().0) {
                    let (given, comparand) = (*operand, comparands.next().map_or(&[][..], |comparand| comparand));
                    let update = |before: $word| {
                        let mut after = before.to_ne_bytes();
                        self.apply_parts(&mut after, &mut { given }, comparand);
                        Some(<$word>::from_ne_bytes(after)).filter(|&after| after != before)
                    };
                    let before = if is_addition {
                        cell.fetch_add(<$word>::from_ne_bytes(given), SeqCst)
                    } else {
                        cell.fetch_update(SeqCst, SeqCst, update).unwrap_or_else(|unchanged| unchanged)
                    };
                    *operand = before.to_ne_bytes();
                }
            }};
        }
        match self.element.size() {
            1 => update_each!(AtomicU8, u8),
            2 => update_each!(AtomicU16, u16),
            4 => update_each!(AtomicU32, u32),
            _ => update_each!(AtomicU64, u64),
        }
    }
}
