//! How a record is put in a link's memory.

use flitwire_pkt::record::Head;

/// Whether a record's body may be written in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Portion {
    /// All or nothing, for a body of at most [`INJECT_LIMIT`](crate::INJECT_LIMIT) bytes.
    Whole,
    /// The same, and no [`flush`](super::Link::flush) will follow, so the record may share its journey with later ones.
    Deferred,
    /// As much as fits.
    Prefix,
}

/// A body this short is never cut, so it reaches the [`Handler`](super::Handler) in one piece.
pub const UNCUT: usize = 40;

/// Puts a record at the start of `place`, which has room for it, and gives its length.
#[inline(always)]
pub fn write_record(place: &mut [u8], head: Head, body: &[u8]) -> usize {
    let (start, rest) = place.split_at_mut(Head::SIZE);
    write_head(start, head, body.len());
    crate::memory::copy(rest, body);
    Head::SIZE + body.len()
}

/// Writes the head of a record whose body has this `length`.
#[inline(always)]
pub(crate) fn write_head(place: &mut [u8], head: Head, length: usize) {
    let words = head.to_words(length as u16);
    place[..8].copy_from_slice(&words[0].to_le_bytes());
    place[8..Head::SIZE].copy_from_slice(&words[1].to_le_bytes());
}

/// Makes a record's body in the room that it is given, and gives its head and length; or `None`, to write nothing.
pub trait Fill: FnOnce(&mut [u8]) -> Option<(Head, usize)> {}

impl<F: FnOnce(&mut [u8]) -> Option<(Head, usize)>> Fill for F {}

/// Has `fill` make a record that takes at most all of `place`, and gives the length of its body.
pub fn fill_record(place: &mut [u8], fill: impl Fill) -> Option<usize> {
    let (head, length) = fill(&mut place[Head::SIZE..])?;
    write_head(place, head, length);
    Some(length)
}
