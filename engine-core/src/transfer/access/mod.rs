//! Reads, writes and atomics on a peer's regions.
//!
//! The [`initiator`] writes a request and any bytes that go with it. The [`target`] carries requests out in the order
//! they arrive and answers in that order, so neither needs a ticket. A region that the initiator has mapped needs no
//! target ([`direct`]).

mod direct;
mod exposed;
mod initiator;
mod pages;
mod start;
mod target;

pub(super) use initiator::{Access, Asking};
pub use pages::{Page, Paging};
pub use start::Scope;
pub(super) use target::{Answering, Answers};

use crate::inspect::Flow;
use crate::link::UNCUT;
use crate::{Atomic, Counter, Denial, Direction, Element, Error, Mistake, Place, Rights, Update};
use flitwire_pkt::record::{Exposure, Extent};

/// How many requests may be unanswered. The target has room for this many answers to each peer.
const WINDOW: u32 = 64;
/// Up to this many bytes travel in the request itself.
const INLINE: usize = UNCUT - size_of::<Extent>();

/// What is asked of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Fill the buffer from it.
    Read,
    /// Copy the buffer to it.
    Write,
    /// Update it from the buffer's operands, which any comparands follow. What is fetched replaces the operands.
    Atomic(Atomic),
}

impl Verb {
    /// Whether bytes come back.
    #[inline(always)]
    pub fn fetches(self) -> bool {
        matches!(self, Self::Read | Self::Atomic(Atomic { fetches: true, .. }))
    }

    #[inline(always)]
    fn check(self, data: Option<u64>) -> Result<(), Error> {
        if self != Self::Write && data.is_some() { Err(Error::Invalid(Mistake::Data)) } else { Ok(()) }
    }

    #[inline(always)]
    fn counter(self) -> Counter {
        if self.fetches() { Counter::Read } else { Counter::Write }
    }

    /// What its completion says that it was.
    #[inline(always)]
    pub fn direction(self) -> Direction {
        match self {
            Self::Read => Direction::Read,
            Self::Write => Direction::Write,
            Self::Atomic(_) => Direction::Atomic,
        }
    }
}

/// A request's place in its operation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    /// It is all of it.
    Only,
    /// The first of a page list, which moves nothing.
    Check,
    /// One of the list's pages. It is refused if the request before it was.
    Page,
    /// The last, likewise refused, which moves nothing. Its length is that of the whole operation.
    Summary,
    /// It is all of it, and gives an exposure in place of any bytes.
    Exposed,
}

impl Part {
    const ALL: [Self; 5] = [Self::Only, Self::Check, Self::Page, Self::Summary, Self::Exposed];

    fn has_sequel(self) -> bool {
        matches!(self, Self::Check | Self::Page)
    }
}

/// A verb, and the bytes of a region that it is for.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    verb: Verb,
    part: Part,
    place: Place,
    length: usize,
}

impl Request {
    /// The request for a buffer of `size` bytes.
    #[inline(always)]
    fn new(verb: Verb, place: Place, size: usize) -> Result<Self, Error> {
        let length = match verb {
            Verb::Atomic(atomic) => atomic.length_for(size).ok_or(Error::Invalid(Mistake::Atomic))?,
            _ => size,
        };
        Ok(Self { verb, part: Part::Only, place, length })
    }

    /// Counts it in the flow from its initiator, and the bytes of a read in the flow back.
    #[inline(always)]
    fn count(&self, from_initiator: &mut Flow, back: &mut Flow) {
        if !self.part.has_sequel() {
            from_initiator.accesses = from_initiator.accesses.wrapping_add(1);
            if self.verb == Verb::Read { back } else { from_initiator }.add_bytes(self.length);
        }
    }

    /// The `argument` of its `ACCESS`.
    #[inline(always)]
    fn argument(&self) -> u32 {
        u32::from_le_bytes(match self.verb {
            Verb::Read => [1, self.part as u8, 0, 0],
            Verb::Write => [2, self.part as u8, 0, 0],
            Verb::Atomic(Atomic { update, element, fetches }) => [3, update as u8, element as u8, fetches.into()],
        })
    }

    /// Reads what [`argument`](Self::argument) gave; `None` if the request makes no sense.
    #[inline(always)]
    fn parse(argument: u32, place: Place, length: usize) -> Option<Self> {
        let (verb, part) = match argument.to_le_bytes() {
            [1, part, 0, 0] => (Verb::Read, part),
            [2, part, 0, 0] => (Verb::Write, part),
            [3, update, element, fetches @ 0..=1] => {
                let (update, element) =
                    (Update::ALL.get(usize::from(update))?, Element::ALL.get(usize::from(element))?);
                let atomic = Some(Atomic::new(*update, *element)).filter(|atomic| atomic.fits(length))?;
                (Verb::Atomic(if fetches == 1 { atomic.fetching() } else { atomic }), Part::Only as u8)
            }
            _ => return None,
        };
        Some(Self { verb, part: *Part::ALL.get(usize::from(part))?, place, length })
    }

    /// How many bytes of the region pass through records.
    #[inline(always)]
    fn span(&self) -> usize {
        if matches!(self.part, Part::Only | Part::Page) { self.length } else { 0 }
    }

    /// How many bytes go to the target with it.
    #[inline(always)]
    fn given(&self) -> usize {
        match self.verb {
            _ if self.part == Part::Exposed => size_of::<Exposure>(),
            Verb::Read => 0,
            Verb::Write => self.span(),
            Verb::Atomic(atomic) => self.length * atomic.arrays(),
        }
    }

    /// How many come back.
    #[inline(always)]
    fn fetched(&self) -> usize {
        if self.verb.fetches() { self.span() } else { 0 }
    }

    #[inline(always)]
    fn rights(&self) -> Rights {
        match self.verb {
            Verb::Read | Verb::Atomic(Atomic { update: Update::Read, .. }) => Rights::Read,
            Verb::Write | Verb::Atomic(Atomic { fetches: false, .. }) => Rights::Write,
            Verb::Atomic(_) => Rights::ReadWrite,
        }
    }

    /// Whether the target has to gather its arguments first. It has room for one such request from each peer.
    #[inline(always)]
    fn is_staged(&self) -> bool {
        matches!(self.verb, Verb::Atomic(_)) && self.given() > INLINE
    }
}

/// The `argument` of an `ANSWER` is the place of its outcome here.
const OUTCOMES: [Result<(), Denial>; 4] = [Ok(()), Err(Denial::Key), Err(Denial::Range), Err(Denial::Rights)];
/// Or it is this, if the bytes of an exposed request could not be copied.
const UNDONE: u32 = OUTCOMES.len() as u32;
