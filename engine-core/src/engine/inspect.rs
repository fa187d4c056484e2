//! An engine's account of itself. None of it changes anything or allocates.

use super::Engine;
use crate::inspect::{Effort, Entry, Incident, LinkFigures, MOST_ENTRIES, PeerFigures, Totals};
use crate::link::Link;
use crate::{Buffer, Route};

/// How far into the table the least effort looks. Peers that have left may have made it long and nearly empty.
const SLOTS_AT_A_GLANCE: usize = 256;

impl<L: Link, R: Link, B: Buffer> Engine<'_, L, R, B> {
    /// Has `witness` called at each incident, in the middle of whichever call brings it about.
    pub fn set_witness(&mut self, witness: fn(Incident)) {
        self.transfers.witness = witness;
    }

    /// How many peers are in the table.
    pub fn peer_count(&self) -> usize {
        self.transfers.peers.count()
    }

    /// The figures for each of them, in the order of their numbers. The least effort stops at number 255.
    pub fn peer_figures(&self, effort: Effort) -> impl Iterator<Item = PeerFigures> {
        let most = if effort == Effort::Least { SLOTS_AT_A_GLANCE } else { usize::MAX };
        self.transfers.peers.slots().take(most).filter_map(move |slot| {
            self.transfers.figures(slot, |route| match (route, &self.links.local, &self.links.remote) {
                (Route::Local, Some(local), _) => local.figures(slot, effort),
                (Route::Remote, _, Some(remote)) => remote.figures(slot, effort),
                _ => LinkFigures::default(),
            })
        })
    }

    /// How long each list is. It takes constant time.
    pub fn totals(&self) -> Totals {
        self.transfers.totals()
    }

    /// Hands over the first `most` entries of each list, up to [`MOST_ENTRIES`], and then the links' latest packets.
    pub fn entries(&self, most: usize, take: &mut dyn FnMut(Entry)) {
        self.transfers.entries(most.min(MOST_ENTRIES), take);
        let take = &mut |packet| take(Entry::Packet(packet));
        self.links.local.iter().for_each(|local| local.latest_packets(take));
        self.links.remote.iter().for_each(|remote| remote.latest_packets(take));
    }
}
