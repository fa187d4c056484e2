//! Address space that becomes memory only where it is used.

use std::io;
use std::ptr::NonNull;

use crate::mapping::{Advice, Mapping, unless_unknown};

/// A private range of zeroes that may span gigabytes, for a table that must grow without moving.
///
/// It costs one base page for each page written. Nothing is set aside, so a shortage of memory shows at that write, as
/// it does on the heap.
#[derive(Debug)]
pub struct Reservation {
    mapping: Mapping,
}

impl Reservation {
    /// Reserves `len` bytes of address space.
    ///
    /// # Errors
    /// If `len` is zero, or more than `ulimit -v` or strict overcommit (`vm.overcommit_memory=2`) allows.
    pub fn new(len: usize) -> io::Result<Self> {
        let mapping = Mapping::unreserved(len).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot reserve {len} bytes of address space: {error}"))
        })?;
        // Otherwise writing one byte could cost a whole huge page.
        mapping.advise_if_known(Advice::BasePages)?;
        Ok(Self { mapping })
    }

    /// The same, but a forked child finds zeroes in the first `wiped` bytes, which must be whole pages. Linux before
    /// 4.14 copies them like the rest.
    ///
    /// # Panics
    /// If `wiped` is more than `len`.
    pub fn with_wiped_start(len: usize, wiped: usize) -> io::Result<Self> {
        let reservation = Self::new(len)?;
        unless_unknown(reservation.mapping.advise_part(Advice::WipeOnFork, 0, wiped))?;
        Ok(reservation)
    }

    /// The first byte, page-aligned. The pointer is valid until the reservation is dropped.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.mapping.start()
    }

    /// The length in bytes, as asked for.
    #[inline]
    pub fn len(&self) -> usize {
        self.mapping.len()
    }
}
