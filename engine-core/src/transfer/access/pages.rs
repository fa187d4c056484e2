//! Many pages between two regions, as one operation.
//!
//! The first request moves nothing and only has the target check the end of the last page, so a bad list touches no
//! page. Each page is then a request of its own. The last request sums them up, and carries the completion data.

use super::{Part, Request, Verb};
use crate::layout::LEAST_PACK_ROOM;
use crate::link::{Link, Portion, Slot};
use crate::memory::page_copy::copy_ahead;
use crate::regions::Regions;
use crate::transfer::gather::BUDGET;
use crate::{Buffer, Error, Mistake, Place, RemoteKey};
use flitwire_pkt::record::Head;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// The regions that a page list moves pages between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Paging {
    /// This side's region. Its rights do not matter.
    pub local: RemoteKey,
    /// The peer's.
    pub remote: RemoteKey,
    /// The length of every page in bytes.
    pub page_size: usize,
}

/// One entry of a page list. The operation's buffer holds the entries end to end.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Page {
    local: U64,
    remote: U64,
}

impl Page {
    /// The page that starts at these offsets, in bytes, in the two regions.
    pub fn new(local: u64, remote: u64) -> Self {
        Self { local: local.into(), remote: remote.into() }
    }

    /// The entry as it lies in a list.
    pub fn to_bytes(self) -> [u8; 16] {
        zerocopy::transmute!(self)
    }
}

fn pages_in(list: &[u8]) -> &[Page] {
    <[Page]>::ref_from_bytes(list).unwrap_or_default()
}

/// Writes a prefix of `bytes`, and meanwhile asks for as many at `next`, where a cold page follows.
pub(super) fn write_page(
    link: &mut impl Link,
    peer: Slot,
    mut head: Head,
    bytes: &[u8],
    next: Option<*const u8>,
) -> Option<usize> {
    let Some(next) = next else { return link.write(peer, head, bytes, Portion::Prefix) };
    let mut done = 0;
    while let rest @ [_, ..] = &bytes[done..]
        && let Some(written) = link.write_in_place(peer, rest.len().min(LEAST_PACK_ROOM)..=rest.len(), |room| {
            copy_ahead(room, &rest[..room.len()], next.wrapping_add(done));
            Some((head, room.len()))
        })
    {
        (done, head) = (done + written, Head::MORE);
        if done >= BUDGET {
            break;
        }
    }
    Some(done).filter(|&done| done > 0)
}

impl Paging {
    /// Checks this side of a list, and gives the request that sums it up.
    pub(super) fn summary<B: Buffer>(self, verb: Verb, list: &B, regions: &mut Regions<B>) -> Result<Request, Error> {
        let pages = pages_in(list);
        let length = pages.len().checked_mul(self.page_size).filter(|_| size_of_val(pages) == list.size());
        let length = length.ok_or(Error::Invalid(Mistake::PageList))?;
        let end = |offset: fn(&Page) -> U64| {
            pages.iter().map(|page| offset(page).get().saturating_add(self.page_size as u64)).max().unwrap_or(0)
        };
        regions.bytes(self.local.at(end(|page| page.local)), 0, None).map_err(Error::Denied)?;
        Ok(Request { verb, place: self.remote.at(end(|page| page.remote)), length, part: Part::Summary })
    }

    /// How many requests a list takes.
    pub(super) fn steps(list: &[u8]) -> usize {
        pages_in(list).len() + 2
    }

    /// Where the page that follows request number `step` is read from, in one region or the other.
    pub(super) fn next_source(self, verb: Verb, list: &[u8], step: usize) -> Option<Place> {
        let page = pages_in(list).get(step)?;
        Some(if verb == Verb::Read { self.remote.at(page.remote.get()) } else { self.local.at(page.local.get()) })
    }

    /// Request number `step` of a list, and where on this side its bytes are.
    #[inline]
    pub(super) fn step(self, summary: Request, list: &[u8], step: usize) -> (Request, Option<Place>) {
        match step.checked_sub(1).map(|number| pages_in(list).get(number)) {
            None => (Request { part: Part::Check, ..summary }, None),
            Some(None) => (summary, None),
            Some(Some(Page { local, remote })) => {
                let place = self.remote.at(remote.get());
                (
                    Request { place, length: self.page_size, part: Part::Page, ..summary },
                    Some(self.local.at(local.get())),
                )
            }
        }
    }
}
