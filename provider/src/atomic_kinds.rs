//! libfabric's atomic operations and data types as the engine's.

use crate::errno::{Errno, Result};
use flitwire::{ATOMIC_LIMIT, Atomic, Element, Update, Verb};
use flitwire_fabric_sys::*;

/// Which of the three families of calls was used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Plain,
    Fetch,
    Compare,
}

#[derive(Clone, Copy)]
pub struct AtomicKind {
    pub family: Family,
    pub update: Update,
    pub element: Element,
}

impl AtomicKind {
    pub fn new(family: Family, datatype: fi_datatype, operation: fi_op) -> Result<Self> {
        let found = element(datatype).zip(update(operation)).filter(|&(element, update)| {
            update.suits(element)
                && update.compares() == (family == Family::Compare)
                && (update != Update::Read || family == Family::Fetch)
        });
        // A program asks about every pair, so this is not logged.
        found.map(|(element, update)| Self { family, update, element }).ok_or(Errno(libc::EOPNOTSUPP))
    }

    pub fn most_elements(self) -> usize {
        ATOMIC_LIMIT / self.element.size()
    }

    pub fn verb(self) -> Verb {
        let atomic = Atomic::new(self.update, self.element);
        Verb::Atomic(if self.family == Family::Plain { atomic } else { atomic.fetching() })
    }
}

fn element(datatype: fi_datatype) -> Option<Element> {
    Some(match datatype {
        FI_INT8 => Element::I8,
        FI_UINT8 => Element::U8,
        FI_INT16 => Element::I16,
        FI_UINT16 => Element::U16,
        FI_INT32 => Element::I32,
        FI_UINT32 => Element::U32,
        FI_INT64 => Element::I64,
        FI_UINT64 => Element::U64,
        FI_INT128 => Element::I128,
        FI_UINT128 => Element::U128,
        FI_FLOAT => Element::F32,
        FI_DOUBLE => Element::F64,
        FI_FLOAT_COMPLEX => Element::ComplexF32,
        FI_DOUBLE_COMPLEX => Element::ComplexF64,
        _ => return None,
    })
}

fn update(operation: fi_op) -> Option<Update> {
    Some(match operation {
        FI_MIN => Update::Min,
        FI_MAX => Update::Max,
        FI_SUM => Update::Sum,
        FI_PROD => Update::Product,
        FI_LOR => Update::LogicalOr,
        FI_LAND => Update::LogicalAnd,
        FI_LXOR => Update::LogicalXor,
        FI_BOR => Update::BitOr,
        FI_BAND => Update::BitAnd,
        FI_BXOR => Update::BitXor,
        FI_ATOMIC_READ => Update::Read,
        FI_ATOMIC_WRITE => Update::Write,
        FI_CSWAP => Update::SwapIfEqual,
        FI_CSWAP_NE => Update::SwapIfNotEqual,
        FI_CSWAP_LE => Update::SwapIfLessOrEqual,
        FI_CSWAP_LT => Update::SwapIfLess,
        FI_CSWAP_GE => Update::SwapIfGreaterOrEqual,
        FI_CSWAP_GT => Update::SwapIfGreater,
        FI_MSWAP => Update::MaskedSwap,
        _ => return None,
    })
}
