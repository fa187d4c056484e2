//! Reads, writes and atomics on a peer's regions.
//!
//! The [`initiator`] writes a request and any bytes that go with it. The [`target`] carries requests out in the order
//! they arrive and answers in that order, so neither needs a ticket. Only the target's own engine touches a region,
//! which is what makes atomics atomic with each other, whichever peer or link they come from.

mod initiator;
mod target;

pub(super) use initiator::Asking;
pub(super) use target::{Answering, Answers};

use crate::link::UNCUT;
use crate::{Atomic, Denial, Direction, Element, Place, Rights, Update};
use flitwire_pkt::record::Extent;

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
    fn to_bits(self) -> u32 {
        u32::from_le_bytes(match self {
            Self::Read => [1, 0, 0, 0],
            Self::Write => [2, 0, 0, 0],
            Self::Atomic(Atomic { update, element, fetches }) => [3, update as u8, element as u8, fetches.into()],
        })
    }

    fn from_bits(bits: u32) -> Option<Self> {
        match bits.to_le_bytes() {
            [1, 0, 0, 0] => Some(Self::Read),
            [2, 0, 0, 0] => Some(Self::Write),
            [3, update, element, fetches @ 0..=1] => {
                let atomic =
                    Atomic::new(*Update::ALL.get(usize::from(update))?, *Element::ALL.get(usize::from(element))?);
                Some(Self::Atomic(if fetches == 1 { atomic.fetching() } else { atomic }))
            }
            _ => None,
        }
    }

    fn direction(self) -> Direction {
        match self {
            Self::Read => Direction::Read,
            Self::Write => Direction::Write,
            Self::Atomic(_) => Direction::Atomic,
        }
    }
}

/// A verb, and the bytes of a region that it is for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    verb: Verb,
    place: Place,
    length: usize,
}

impl Request {
    /// How many bytes go to the target with it.
    fn given(&self) -> usize {
        match self.verb {
            Verb::Read => 0,
            Verb::Write => self.length,
            Verb::Atomic(atomic) => self.length * atomic.arrays(),
        }
    }

    /// How many come back.
    fn fetched(&self) -> usize {
        if matches!(self.verb, Verb::Read | Verb::Atomic(Atomic { fetches: true, .. })) { self.length } else { 0 }
    }

    fn rights(&self) -> Rights {
        match self.verb {
            Verb::Read | Verb::Atomic(Atomic { update: Update::Read, .. }) => Rights::Read,
            Verb::Write | Verb::Atomic(Atomic { fetches: false, .. }) => Rights::Write,
            Verb::Atomic(_) => Rights::ReadWrite,
        }
    }

    /// Whether the target has to gather its arguments first. It has room for one such request from each peer.
    fn is_staged(&self) -> bool {
        matches!(self.verb, Verb::Atomic(_)) && self.given() > INLINE
    }
}

/// The `argument` of an `ANSWER` is the place of its outcome here.
const OUTCOMES: [Result<(), Denial>; 4] = [Ok(()), Err(Denial::Key), Err(Denial::Range), Err(Denial::Rights)];
