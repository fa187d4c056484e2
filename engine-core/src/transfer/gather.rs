//! Writes a part of an operation's buffer to a link, whether or not its bytes are in one piece.

use crate::Buffer;
use crate::layout::{self, LEAST_PACK_ROOM};
use crate::link::{Link, Portion, Slot};
use core::ops::Range;
use flitwire_pkt::record::Head;

/// From this length, a run of bytes is worth records of its own.
const LEAST_RUN: usize = 4096;
/// How much is packed before the poll goes on to other work.
pub(super) const BUDGET: usize = 1 << 20;

/// Writes a prefix of `range` under `head`, and gives its length; `None` if nothing was written.
#[inline(always)]
pub(super) fn write_prefix(
    link: &mut impl Link,
    peer: Slot,
    head: Head,
    buffer: &mut impl Buffer,
    range: Range<usize>,
) -> Option<usize> {
    match buffer.layout() {
        None => link.write(peer, head, &buffer[range], Portion::Prefix),
        Some(_) => write_scattered(link, peer, head, buffer, range),
    }
}

#[inline(never)]
fn write_scattered(
    link: &mut impl Link,
    peer: Slot,
    mut head: Head,
    buffer: &mut impl Buffer,
    range: Range<usize>,
) -> Option<usize> {
    let mut offset = range.start;
    while offset < range.end && offset - range.start < BUDGET {
        let Some(written) = write_next(link, peer, head, buffer, offset..range.end) else { break };
        (offset, head) = (offset + written, Head::MORE);
    }
    Some(offset - range.start).filter(|&written| written > 0)
}

fn write_next(
    link: &mut impl Link,
    peer: Slot,
    head: Head,
    buffer: &mut impl Buffer,
    rest: Range<usize>,
) -> Option<usize> {
    let run = buffer.layout()?.run(rest.start);
    if run.len() >= LEAST_RUN {
        return link.write(peer, head, &run[..run.len().min(rest.len())], Portion::Prefix);
    }
    link.write_in_place(peer, rest.len().min(LEAST_PACK_ROOM)..=rest.len(), |room| {
        Some((head, layout::pack(buffer, rest.start, room))).filter(|&(_, packed)| packed > 0)
    })
}
