//! The arithmetic of each type of element.

use core::cmp::Ordering;
use core::ops::Sub;

pub(super) trait Number: Copy {
    const SIZE: usize = size_of::<Self>();

    /// From and to exactly `SIZE` little-endian bytes.
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn order(self, other: Self) -> Option<Ordering>;
    fn from_truth(truth: bool) -> Self;

    fn truth(self) -> bool {
        self.order(Self::from_truth(false)) != Some(Ordering::Equal)
    }

    fn bits(self) -> u128 {
        let mut bytes = [0; 16];
        self.store(&mut bytes[..Self::SIZE]);
        u128::from_le_bytes(bytes)
    }

    fn from_bits(bits: u128) -> Self {
        Self::load(&bits.to_le_bytes()[..Self::SIZE])
    }
}

macro_rules! numbers {
    ($plus:ident, $times:ident: $($type:ty),+) => {$(
        impl Number for $type {
            fn load(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("one element"))
            }

            fn store(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }

            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            fn times(self, other: Self) -> Self {
                self.$times(other)
            }

            fn order(self, other: Self) -> Option<Ordering> {
                self.partial_cmp(&other)
            }

            fn from_truth(truth: bool) -> Self {
                truth.into()
            }
        }
    )+};
}

numbers!(wrapping_add, wrapping_mul: i8, u8, i16, u16, i32, u32, i64, u64, i128, u128);

const _: () = {
    use core::ops::{Add, Mul};
    numbers!(add, mul: f32, f64);
};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Complex<F>(F, F);

impl<F: Number + PartialEq + Sub<Output = F>> Number for Complex<F> {
    fn load(bytes: &[u8]) -> Self {
        Self(F::load(&bytes[..F::SIZE]), F::load(&bytes[F::SIZE..]))
    }

    fn store(self, bytes: &mut [u8]) {
        self.0.store(&mut bytes[..F::SIZE]);
        self.1.store(&mut bytes[F::SIZE..]);
    }

    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0), self.1.plus(other.1))
    }

    fn times(self, other: Self) -> Self {
        Self(self.0.times(other.0) - self.1.times(other.1), self.0.times(other.1).plus(self.1.times(other.0)))
    }

    fn order(self, other: Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }

    fn from_truth(truth: bool) -> Self {
        Self(F::from_truth(truth), F::from_truth(false))
    }
}
