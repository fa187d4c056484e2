//! The Internet checksum, a word at a time.
//!
//! A sum is of 64-bit words in the machine's byte order, with carries added back in. Its remainder by 65,535 is the
//! 16-bit sum of RFC 1071, in the same order.

use etherparse::checksum::u64_16bit_word::add_8bytes;
use volatile::VolatileRef;

#[derive(Clone, Copy, Default)]
pub(super) struct Sum(pub u64);

impl Sum {
    /// Adds bytes that start at an even offset.
    #[inline(always)]
    pub fn plus(self, bytes: &[u8]) -> Self {
        let (words, rest) = bytes.as_chunks();
        let sum = words.iter().fold(self.0, |sum, &word| add_8bytes(sum, word));
        Self(if rest.is_empty() { sum } else { add_8bytes(sum, padded(rest)) })
    }

    /// The same, while copying them to `target` for a NIC to read. The word after their last whole one is written even
    /// if it holds none of them, since it is a short packet's padding.
    #[inline(always)]
    pub fn plus_copied(self, bytes: &[u8], target: &mut [u64]) -> Self {
        let (words, rest) = bytes.as_chunks();
        let copy = |sum, (target, word): (&mut u64, &[u8; 8])| {
            write_for_nic(target, u64::from_ne_bytes(*word));
            add_8bytes(sum, *word)
        };
        let sum = copy(self.0, (&mut target[words.len()], &padded(rest)));
        Self(target.iter_mut().zip(words).fold(sum, copy))
    }

    /// The checksum that would complete it. That is never zero, which in UDP would mean that there is none.
    #[inline(always)]
    pub fn complement(self) -> [u8; 2] {
        (0xffff - (self.0 % 0xffff) as u16).to_ne_bytes()
    }

    /// Whether it includes its right checksum.
    #[inline(always)]
    pub fn is_complete(self) -> bool {
        self.0.is_multiple_of(0xffff)
    }
}

#[inline(always)]
fn padded(rest: &[u8]) -> [u8; 8] {
    rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)).to_le_bytes()
}

#[inline(always)]
pub(super) fn write_for_nic(word: &mut u64, value: u64) {
    VolatileRef::from_mut_ref(word).into_ptr().write(value);
}

/// Does `work` with a constant length for frames of a few whole words, where a loop would cost more than its body.
#[inline(always)]
pub(super) fn unrolled(frame: &[u8], work: impl FnOnce(&[u8]) -> Sum) -> Sum {
    match frame.len() {
        32 => work(&frame[..32]),
        40 => work(&frame[..40]),
        48 => work(&frame[..48]),
        _ => work(frame),
    }
}
