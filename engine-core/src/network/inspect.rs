//! What the link knows of each network peer, for a report.

use super::Connections;
use super::connection::Phase;
use crate::inspect::{Fallbacks, LinkFigures};
use crate::link::Slot;

impl Connections<'_> {
    pub(super) fn figures(&self, peer: Slot) -> Option<LinkFigures> {
        let Phase::Open(open) = &self.table.get(peer.index())?.as_ref()?.phase else {
            return Some(LinkFigures { is_opening: true, ..LinkFigures::default() });
        };
        let sender = &open.sender;
        Some(LinkFigures {
            frame_size: Some(sender.outbox.frame_size as u64),
            round_trip_ns: Some(sender.round_trip.smoothed()).filter(|&nanos| nanos > 0),
            resends: Some(sender.resends.into()),
            fallbacks: Fallbacks {
                narrow_path: sender.outbox.frame_size < sender.path.agreed_size,
                ..Fallbacks::default()
            },
            ..LinkFigures::default()
        })
    }
}
