//! Who frees a buffer's bytes, and how that fits in one word.

use super::Buffer;
use super::scattered::Scattered;
use flitwire_hugepages::SharedRegion;
use std::sync::Arc;

/// What all the buffers that were cut from the same memory have in common.
pub(super) enum Pool {
    /// Engine buffers, each with this capacity.
    Region { _region: Arc<SharedRegion>, capacity: usize },
    /// The pieces of a multi-receive. Nothing uses the whole while there are any.
    Whole(Buffer),
}

#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// The bytes are the parts of a `Vec` with this capacity.
    Heap(usize),
    /// The buffer holds one count of this `Arc`.
    Pool(*const Pool),
    /// The buffer has no bytes of its own, and holds this `Box`.
    Scattered(*mut Scattered),
    /// The bytes are the caller's, who gave them this mark.
    Caller(u8),
}

const _: () = assert!(align_of::<Pool>() > Owner::MARKS && align_of::<Scattered>() > Owner::MARKS);

impl Owner {
    const POOL: usize = 0b001;
    const SCATTERED: usize = 0b011;
    const CALLER: usize = 0b101;
    const MARKS: usize = 0b111;

    /// A capacity is at most `isize::MAX`, so it can be doubled; an aligned pointer has low bits that can be marked.
    #[inline(always)]
    pub fn pack(self) -> *const Pool {
        match self {
            Self::Heap(capacity) => std::ptr::without_provenance(capacity << 1),
            Self::Pool(pool) => pool.map_addr(|address| address | Self::POOL),
            Self::Scattered(scattered) => scattered.map_addr(|address| address | Self::SCATTERED).cast(),
            Self::Caller(mark) => std::ptr::without_provenance(usize::from(mark) << u8::BITS | Self::CALLER),
        }
    }

    #[inline(always)]
    pub fn unpack(word: *const Pool) -> Self {
        let pointer = word.map_addr(|address| address & !Self::MARKS);
        match word.addr() & Self::MARKS {
            Self::POOL => Self::Pool(pointer),
            Self::SCATTERED => Self::Scattered(pointer.cast_mut().cast()),
            Self::CALLER => Self::Caller((word.addr() >> u8::BITS) as u8),
            _ => Self::Heap(word.addr() >> 1),
        }
    }
}
