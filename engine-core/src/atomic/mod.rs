//! What an atomic operation does to an array of numbers.

mod number;
mod shared;

use core::cmp::Ordering;
use number::{Complex, Number};

/// The most bytes of a region that one atomic operation can cover.
pub const ATOMIC_LIMIT: usize = 4096;

/// The type of an array's elements, which are little-endian and need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Element {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    F32,
    F64,
    /// Two `f32`s, the real part first.
    ComplexF32,
    /// Two `f64`s, the real part first.
    ComplexF64,
}

impl Element {
    /// Every type, in the order of their numbers on the wire.
    pub const ALL: [Self; 14] = {
        use Element::*;
        [I8, U8, I16, U16, I32, U32, I64, U64, I128, U128, F32, F64, ComplexF32, ComplexF64]
    };

    /// The length of one element in bytes.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::ComplexF32 => 8,
            Self::I128 | Self::U128 | Self::ComplexF64 => 16,
        }
    }

    fn is_complex(self) -> bool {
        matches!(self, Self::ComplexF32 | Self::ComplexF64)
    }

    fn is_integer(self) -> bool {
        !(self.is_complex() || matches!(self, Self::F32 | Self::F64))
    }
}

/// What becomes of each element, the `target`, given its `operand` and perhaps its `comparand`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// The lesser of the two.
    Min,
    /// The greater of the two.
    Max,
    /// Their sum. Integers wrap.
    Sum,
    /// Their product. Integers wrap.
    Product,
    /// One if either is not zero, else zero.
    LogicalOr,
    /// One if neither is zero, else zero.
    LogicalAnd,
    /// One if just one of them is zero, else zero.
    LogicalXor,
    /// `target | operand`.
    BitOr,
    /// `target & operand`.
    BitAnd,
    /// `target ^ operand`.
    BitXor,
    /// It stays as it is, and is fetched.
    Read,
    /// The operand.
    Write,
    /// The operand if `comparand == target`.
    SwapIfEqual,
    /// The operand if `comparand != target`.
    SwapIfNotEqual,
    /// The operand if `comparand <= target`.
    SwapIfLessOrEqual,
    /// The operand if `comparand < target`.
    SwapIfLess,
    /// The operand if `comparand >= target`.
    SwapIfGreaterOrEqual,
    /// The operand if `comparand > target`.
    SwapIfGreater,
    /// The operand in the bits that are set in the comparand.
    MaskedSwap,
}

impl Update {
    /// Every update, in the order of their numbers on the wire.
    #[rustfmt::skip]
    pub const ALL: [Self; 19] = {
        use Update::*;
        [
            Min, Max, Sum, Product, LogicalOr, LogicalAnd, LogicalXor, BitOr, BitAnd, BitXor, Read, Write, SwapIfEqual,
            SwapIfNotEqual, SwapIfLessOrEqual, SwapIfLess, SwapIfGreaterOrEqual, SwapIfGreater, MaskedSwap,
        ]
    };

    /// Whether it takes comparands as well as operands.
    #[inline]
    pub fn compares(self) -> bool {
        self as u8 >= Self::SwapIfEqual as u8
    }

    /// Whether it is defined for `element`: bits are for integers, and complex numbers have no order.
    #[inline]
    pub fn suits(self, element: Element) -> bool {
        match self {
            Self::BitOr | Self::BitAnd | Self::BitXor | Self::MaskedSwap => element.is_integer(),
            Self::Min | Self::Max => !element.is_complex(),
            Self::SwapIfLessOrEqual | Self::SwapIfLess => !element.is_complex(),
            Self::SwapIfGreaterOrEqual | Self::SwapIfGreater => !element.is_complex(),
            _ => true,
        }
    }

    #[inline]
    fn result<N: Number>(self, target: N, operand: N, comparand: N) -> N {
        let swap_if = |is_swapped| if is_swapped { operand } else { target };
        let order = comparand.order(target);
        match self {
            Self::Min => swap_if(operand.order(target) == Some(Ordering::Less)),
            Self::Max => swap_if(operand.order(target) == Some(Ordering::Greater)),
            Self::Sum => target.plus(operand),
            Self::Product => target.times(operand),
            Self::LogicalOr => N::from_truth(target.truth() || operand.truth()),
            Self::LogicalAnd => N::from_truth(target.truth() && operand.truth()),
            Self::LogicalXor => N::from_truth(target.truth() != operand.truth()),
            Self::BitOr => N::from_bits(target.bits() | operand.bits()),
            Self::BitAnd => N::from_bits(target.bits() & operand.bits()),
            Self::BitXor => N::from_bits(target.bits() ^ operand.bits()),
            Self::Read => target,
            Self::Write => operand,
            Self::SwapIfEqual => swap_if(order == Some(Ordering::Equal)),
            Self::SwapIfNotEqual => swap_if(order != Some(Ordering::Equal)),
            Self::SwapIfLessOrEqual => swap_if(order.is_some_and(Ordering::is_le)),
            Self::SwapIfLess => swap_if(order.is_some_and(Ordering::is_lt)),
            Self::SwapIfGreaterOrEqual => swap_if(order.is_some_and(Ordering::is_ge)),
            Self::SwapIfGreater => swap_if(order.is_some_and(Ordering::is_gt)),
            Self::MaskedSwap => N::from_bits(operand.bits() & comparand.bits() | target.bits() & !comparand.bits()),
        }
    }

    #[inline]
    fn apply<N: Number>(self, targets: &mut [u8], operands: &mut [u8], comparands: &[u8]) {
        let mut comparands = comparands.chunks_exact(N::SIZE).map(N::load);
        for (target, operand) in targets.chunks_exact_mut(N::SIZE).zip(operands.chunks_exact_mut(N::SIZE)) {
            let (before, given) = (N::load(target), N::load(operand));
            before.store(operand);
            self.result(before, given, comparands.next().unwrap_or(given)).store(target);
        }
    }
}

/// An atomic operation on an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Atomic {
    pub(crate) update: Update,
    pub(crate) element: Element,
    pub(crate) fetches: bool,
}

impl Atomic {
    /// Applies `update` to each element. A read and the swaps always fetch.
    #[inline]
    pub fn new(update: Update, element: Element) -> Self {
        Self { update, element, fetches: update.compares() || update == Update::Read }
    }

    /// Brings back the elements as they were before.
    #[inline]
    pub fn fetching(self) -> Self {
        Self { fetches: true, ..self }
    }

    /// How many arrays its arguments are: operands, and perhaps comparands.
    #[inline]
    pub(crate) fn arrays(self) -> usize {
        if self.update.compares() { 2 } else { 1 }
    }

    /// Whether it can be applied to this many bytes.
    #[inline]
    pub(crate) fn fits(self, length: usize) -> bool {
        self.update.suits(self.element) && length & (self.element.size() - 1) == 0 && length <= ATOMIC_LIMIT
    }

    /// How many bytes of a region `size` bytes of arguments are for; `None` if they will not do.
    #[inline]
    pub(crate) fn length_for(self, size: usize) -> Option<usize> {
        let length = if self.update.compares() { size / 2 } else { size };
        (self.fits(length) && length * self.arrays() == size).then_some(length)
    }

    /// Updates `targets` from `arguments`, and leaves their former values in place of the operands.
    pub(crate) fn apply(self, targets: &mut [u8], arguments: &mut [u8]) {
        let (operands, comparands) = arguments.split_at_mut(targets.len());
        self.apply_parts(targets, operands, comparands);
    }

    #[inline(always)]
    fn apply_parts(self, targets: &mut [u8], operands: &mut [u8], comparands: &[u8]) {
        let apply = match self.element {
            Element::I8 => Update::apply::<i8>,
            Element::U8 => Update::apply::<u8>,
            Element::I16 => Update::apply::<i16>,
            Element::U16 => Update::apply::<u16>,
            Element::I32 => Update::apply::<i32>,
            Element::U32 => Update::apply::<u32>,
            Element::I64 => Update::apply::<i64>,
            Element::U64 => Update::apply::<u64>,
            Element::I128 => Update::apply::<i128>,
            Element::U128 => Update::apply::<u128>,
            Element::F32 => Update::apply::<f32>,
            Element::F64 => Update::apply::<f64>,
            Element::ComplexF32 => Update::apply::<Complex<f32>>,
            Element::ComplexF64 => Update::apply::<Complex<f64>>,
        };
        apply(self.update, targets, operands, comparands);
    }
}
