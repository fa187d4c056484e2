//! Many pages between two regions, as one operation.
//!
//! The first request moves nothing and only has the target check the end of the last page, so a bad list touches no
//! page. Each page is then a request of its own. The last request sums them up, and carries the completion data.

use super::{Part, Request, Verb};
use crate::regions::Regions;
use crate::{Buffer, Error, Mistake, Place, RemoteKey};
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
