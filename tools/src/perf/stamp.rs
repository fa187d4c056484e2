//! Writes a message's number into it and checks it on arrival.
//!
//! A stamp is the number's eight little-endian bytes, repeated from the start of the message for any length. It is
//! written to the first and last eight bytes, or to all of them if `WHOLE`.

use multiversion::multiversion;

#[inline(always)]
pub fn stamp<const WHOLE: bool>(message: &mut [u8], number: u64) {
    let size = message.len();
    if size < 8 {
        return stamp_short(message, number);
    }
    if WHOLE {
        stamp_words(message.as_chunks_mut().0, number);
    }
    message[..8].copy_from_slice(&number.to_le_bytes());
    message[size - 8..].copy_from_slice(&last_word(size, number).to_le_bytes());
}

#[inline(always)]
pub fn is_stamped<const WHOLE: bool>(message: &[u8], number: u64) -> bool {
    let (Some(&first), Some(&last)) = (message.first_chunk(), message.last_chunk()) else {
        return is_stamped_short(message, number);
    };
    let mut wrong =
        (u64::from_le_bytes(first) ^ number) | (u64::from_le_bytes(last) ^ last_word(message.len(), number));
    if WHOLE {
        wrong |= wrong_bits(message.as_chunks().0, number);
    }
    wrong == 0
}

/// The last eight bytes start part of the way through the number unless the size is a multiple of eight.
#[inline(always)]
fn last_word(size: usize, number: u64) -> u64 {
    number.rotate_right((size % 8 * 8) as u32)
}

#[cold]
fn stamp_short(message: &mut [u8], number: u64) {
    message.copy_from_slice(&number.to_le_bytes()[..message.len()]);
}

#[cold]
fn is_stamped_short(message: &[u8], number: u64) -> bool {
    number.to_le_bytes().starts_with(message)
}

/// Vectors that straddle cache lines cost up to twice as much, and the allocator aligns a heap buffer to 16 bytes only.
#[inline(always)]
fn words_before_a_line(words: &[[u8; 8]]) -> usize {
    (words.as_ptr().addr().wrapping_neg() % 64 / 8).min(words.len())
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn stamp_words(words: &mut [[u8; 8]], number: u64) {
    let (head, body) = words.split_at_mut(words_before_a_line(words));
    for part in [head, body] {
        for word in part {
            *word = number.to_le_bytes();
        }
    }
}

/// Gathers the differences rather than stopping at the first, which would keep the loop from being vectorised.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn wrong_bits(words: &[[u8; 8]], number: u64) -> u64 {
    let (head, body) = words.split_at(words_before_a_line(words));
    let mut wrong = 0;
    for part in [head, body] {
        for &word in part {
            wrong |= u64::from_le_bytes(word) ^ number;
        }
    }
    wrong
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBER: u64 = 0x0807_0605_0403_0201;

    fn sizes() -> impl Iterator<Item = usize> {
        (0..80).chain([511, 512, 1029])
    }

    #[test]
    fn a_whole_stamp_repeats_the_number_at_any_alignment() {
        for (size, offset) in sizes().flat_map(|size| (0..64).map(move |offset| (size, offset))) {
            let message = &mut vec![0; offset + size][offset..];
            stamp::<true>(message, NUMBER);
            assert!(message.iter().copied().eq((1..=8).cycle().take(size)), "{size} bytes at {offset}");
            assert!(is_stamped::<true>(message, NUMBER));
        }
    }

    #[test]
    fn a_stamp_on_the_ends_leaves_the_middle_alone() {
        let mut message = [0; 20];
        stamp::<false>(&mut message, NUMBER);
        assert_eq!(message, [1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0, 0, 5, 6, 7, 8, 1, 2, 3, 4]);
    }

    #[test]
    fn every_stamped_byte_is_checked() {
        for size in sizes() {
            let mut message = vec![0; size];
            stamp::<true>(&mut message, NUMBER);
            for index in 0..size {
                message[index] ^= 0x40;
                assert!(!is_stamped::<true>(&message, NUMBER), "byte {index} of {size}");
                let in_the_middle = index >= 8 && index + 8 < size;
                assert_eq!(is_stamped::<false>(&message, NUMBER), in_the_middle, "byte {index} of {size}");
                message[index] ^= 0x40;
            }
        }
    }

    #[test]
    fn a_message_does_not_pass_for_the_next() {
        for size in sizes() {
            let mut message = vec![0; size];
            stamp::<false>(&mut message, NUMBER);
            assert!(is_stamped::<false>(&message, NUMBER));
            assert_eq!(is_stamped::<false>(&message, NUMBER + 1), size == 0);
        }
    }
}
