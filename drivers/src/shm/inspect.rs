//! What the link knows of each local peer. Nothing is recorded for it: a ring still holds its latest records.

use super::Shm;
use flitwire_core::inspect::{Fallbacks, LinkFigures, Packet, Way};
use flitwire_core::link::Slot;
use flitwire_hugepages::Pages;

impl Shm {
    pub(super) fn figures_of(&self, peer: Slot) -> Option<LinkFigures> {
        let channel = self.channels.get(peer.index())?.as_ref()?;
        let (pages, is_open) = (channel.lane.pages(), channel.inbound.is_some());
        let wants_cross_memory = self.terms.has_cross_memory();
        let has_cross_memory = channel.peer.allows_cross_memory && channel.peer.contact.pid().is_some();
        let pid = channel.peer.contact.inbound().and_then(|socket| socket.pid.try_into().ok());
        Some(LinkFigures {
            is_opening: !is_open,
            pid: pid.filter(|&pid| pid > 0),
            page_size: Some(pages.size() as u64),
            fallbacks: Fallbacks {
                base_pages: self.segments.wants_huge_pages() && matches!(pages, Pages::Base(_)),
                no_cross_memory: is_open && wants_cross_memory && !has_cross_memory,
                ..Fallbacks::default()
            },
            ..LinkFigures::default()
        })
    }

    pub(super) fn latest_records(&self, take: &mut dyn FnMut(Packet)) {
        for (slot, channel) in (0..).map(Slot).zip(&self.channels) {
            let Some(channel) = channel else { continue };
            channel.lane.producer.latest().for_each(|head| take(Packet::new(slot, Way::Sent, head)));
            let received = channel.inbound.iter().flat_map(|inbound| inbound.consumer.latest());
            received.for_each(|head| take(Packet::new(slot, Way::Received, head)));
        }
    }
}
