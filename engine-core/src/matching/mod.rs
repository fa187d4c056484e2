//! Pairs messages with receives in constant time at any depth: the earliest receive that fits gets a message, and
//! the earliest message that fits goes to a receive.
//!
//! Most traffic matches the oldest entry on the other side, which costs one comparison. Only entries that get passed
//! over are hashed, under the mask of the receives that passed over them.

mod posted;
#[cfg(test)]
mod tests;
mod unexpected;

pub(crate) use posted::{Posted, Posting};
pub(crate) use unexpected::Unexpected;

use crate::link::Slot;
use crate::memory::Key;
use crate::{Label, Tag};

const TAGGED: u32 = 1 << 31;

/// What a message is matched by. The same shape serves as a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub tag: u64,
    /// The peer's slot, with [`TAGGED`] for a message that has a tag.
    origin: u32,
}

impl Envelope {
    #[inline(always)]
    pub fn new(peer: Slot, label: Label) -> Self {
        match label {
            Label::Tagged(Tag(tag)) => Self { tag, origin: peer.0 | TAGGED },
            Label::Untagged => Self { tag: 0, origin: peer.0 },
        }
    }

    #[inline(always)]
    pub fn peer(self) -> Slot {
        Slot(self.origin & !TAGGED)
    }

    #[inline(always)]
    pub fn label(self) -> Label {
        if self.origin & TAGGED == 0 { Label::Untagged } else { Label::Tagged(Tag(self.tag)) }
    }

    /// The hash key of the bits that `mask` keeps, in the class of receives numbered `class`.
    #[inline]
    fn key(self, mask: Self, class: usize) -> Key {
        Key(self.tag & mask.tag, u64::from(self.origin & mask.origin) | (class as u64) << 32)
    }
}

/// The envelopes that a receive accepts: those equal to `wanted` in the bits of `mask`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pattern {
    pub wanted: Envelope,
    pub mask: Envelope,
}

impl Pattern {
    #[inline(always)]
    pub fn new(label: Label, ignored: u64, source: Option<Slot>) -> Self {
        let mask = Envelope { tag: !ignored, origin: if source.is_some() { u32::MAX } else { TAGGED } };
        Self { wanted: Envelope::new(source.unwrap_or(Slot(0)), label), mask }
    }

    #[inline(always)]
    pub fn accepts(&self, envelope: Envelope) -> bool {
        (envelope.tag ^ self.wanted.tag) & self.mask.tag == 0
            && (envelope.origin ^ self.wanted.origin) & self.mask.origin == 0
    }

    /// The one peer that it accepts messages from, if there is only one.
    pub fn source(&self) -> Option<Slot> {
        (self.mask.origin == u32::MAX).then(|| self.wanted.peer())
    }
}
