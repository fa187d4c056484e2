//! The peers that need something done, each listed once, so that the idle ones cost nothing.

use super::{Arena, FixedVec};
use crate::link::Slot;

pub(crate) struct WorkList<'m> {
    slots: FixedVec<'m, Slot>,
    is_listed: FixedVec<'m, bool>,
}

impl<'m> WorkList<'m> {
    pub fn new(arena: &mut Arena<'m>, peers: usize) -> Self {
        Self { slots: arena.vec(peers), is_listed: arena.vec(peers) }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.slots.iter().copied()
    }

    #[inline(always)]
    pub fn add(&mut self, slot: Slot) {
        if self.is_listed.get(slot.index()) != Some(&true) {
            self.list(slot);
        }
    }

    #[inline(never)]
    fn list(&mut self, slot: Slot) {
        self.is_listed.grow_to(slot.index() + 1, || false);
        self.is_listed[slot.index()] = true;
        self.slots.push(slot);
    }

    /// Calls `work` on each peer in the list that `list` finds in `owner`, and drops those for which it gives false.
    /// `work` may add peers.
    #[inline]
    pub fn retain<O>(owner: &mut O, list: impl Fn(&mut O) -> &mut Self, mut work: impl FnMut(&mut O, Slot) -> bool) {
        let (mut seen, mut kept) = (0, 0);
        while let Some(&slot) = list(owner).slots.get(seen) {
            let keep = work(owner, slot);
            let this = list(owner);
            this.is_listed[slot.index()] = keep;
            this.slots[kept] = slot;
            kept += usize::from(keep);
            seen += 1;
        }
        list(owner).slots.truncate(kept);
    }
}
