//! News of peers that the user has yet to read. It is two flags for each peer, so it cannot overflow.

use super::Transfers;
use crate::link::Slot;
use crate::peers::Status;
use crate::{Buffer, Cause, PeerId};

/// Something that happened to a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerEvent {
    /// A peer that this endpoint had not inserted has called in.
    Joined(PeerId),
    /// The peer closed its endpoint, or removed this one.
    Left(PeerId),
    /// The peer was lost in any other way.
    Failed(PeerId, Cause),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct News {
    has_joined: bool,
    is_lost: bool,
}

impl News {
    pub const JOINED: Self = Self { has_joined: true, is_lost: false };
    pub const LOST: Self = Self { has_joined: false, is_lost: true };

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl<B: Buffer> Transfers<'_, B> {
    pub(super) fn report(&mut self, slot: Slot, more: News) {
        let news = &mut self.peers[slot].state.news;
        if news.is_empty() {
            self.newsworthy.push(&mut self.news_links, slot.0);
        }
        *news = News { has_joined: news.has_joined || more.has_joined, is_lost: news.is_lost || more.is_lost };
    }

    pub(super) fn drop_news(&mut self, slot: Slot) {
        if !core::mem::take(&mut self.peers[slot].state.news).is_empty() {
            self.newsworthy.remove(&mut self.news_links, slot.0);
        }
    }

    pub fn next_event(&mut self) -> Option<PeerEvent> {
        let slot = Slot(self.newsworthy.first()?);
        let (id, peer) = (self.peers.id(slot), &mut self.peers[slot]);
        let event = match (peer.state.news.has_joined, peer.status) {
            (false, Status::Lost(Cause::Left)) => PeerEvent::Left(id),
            (false, Status::Lost(cause)) => PeerEvent::Failed(id, cause),
            _ => PeerEvent::Joined(id),
        };
        if peer.state.news.has_joined && peer.state.news.is_lost {
            peer.state.news = News::LOST;
        } else {
            self.drop_news(slot);
        }
        Some(event)
    }
}
