//! How a sender labels a message, and how a receiver says which messages it wants.

use crate::PeerId;
use crate::matching::{Envelope, Pattern};

/// A number that the sender gives a message and that receives are matched against. All 64 bits are the user's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tag(pub u64);

/// A message's tag, or that it has none. Tagged and untagged messages never match each other's receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    /// Matches [`Filter::untagged`].
    Untagged,
    /// Matches [`Filter::tag`].
    Tagged(Tag),
}

impl From<Tag> for Label {
    #[inline]
    fn from(tag: Tag) -> Self {
        Self::Tagged(tag)
    }
}

/// Which messages a receive will take: from any peer, unless [`from`](Self::from) names one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    pub(crate) label: Label,
    pub(crate) ignored: u64,
    pub(crate) source: Option<PeerId>,
}

impl Filter {
    /// Messages with this tag.
    #[inline]
    pub fn tag(tag: Tag) -> Self {
        Self { label: tag.into(), ignored: 0, source: None }
    }

    /// Messages with any tag.
    #[inline]
    pub fn any_tag() -> Self {
        Self::tag(Tag(0)).ignoring(u64::MAX)
    }

    /// Messages with no tag.
    #[inline]
    pub fn untagged() -> Self {
        Self { label: Label::Untagged, ignored: 0, source: None }
    }

    /// Leaves these bits out when tags are compared.
    #[inline]
    #[must_use]
    pub fn ignoring(self, bits: u64) -> Self {
        Self { ignored: self.ignored | bits, ..self }
    }

    /// Takes messages only from `peer`.
    #[inline]
    #[must_use]
    pub fn from(self, peer: PeerId) -> Self {
        Self { source: Some(peer), ..self }
    }

    /// Whether it would take a message with this label from `peer`.
    pub fn accepts(self, peer: PeerId, label: Label) -> bool {
        self.source.is_none_or(|source| source == peer) && self.pattern().accepts(Envelope::new(peer.slot, label))
    }

    #[inline(always)]
    pub(crate) fn pattern(self) -> Pattern {
        Pattern::new(self.label, self.ignored, self.source.map(|peer| peer.slot))
    }
}
