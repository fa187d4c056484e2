//! The receives in the table that wait for a match, and the three ways to find one: by a message that it accepts, by
//! the peer that it names, and by its token.

use super::Transfers;
use super::operation::{Operation, Role, Stage};
use crate::matching::{Envelope, Posting};
use crate::memory::{Arena, FixedVec, Index, Key, Links, List, Table};
use crate::{Buffer, Failure, PeerId, Queue, Token};

/// Posted receives by their tokens. It is kept only from the first cancel on, so other programs do not pay for it.
pub(super) struct Tokens<'m> {
    is_kept: bool,
    receives: Table<'m, List>,
    links: FixedVec<'m, Links>,
}

impl<'m> Tokens<'m> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        Self { is_kept: false, receives: Table::new(arena, capacity), links: arena.vec(capacity) }
    }

    #[cold]
    fn add(&mut self, token: Token, index: Index) {
        self.receives.enqueue(Key(token.0, 0), &mut self.links, index);
    }

    #[cold]
    fn remove(&mut self, token: Token, index: Index) {
        let spot = self.receives.find(Key(token.0, 0)).expect("each posted receive is under its token");
        self.receives.dequeue(spot, &mut self.links, index);
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// Posts a receive that is in the table and in no list.
    #[inline]
    pub(super) fn post_in_table(&mut self, index: Index) {
        self.posted.add(&mut self.operations.all, index);
        self.posted_in_table += 1;
        let receive = &self.operations.all[index];
        if let Some(source) = receive.pattern().source() {
            self.peers[source].state.directed.push(&mut self.directed_links, index);
        }
        if self.tokens.is_kept {
            self.tokens.add(receive.token, index);
        }
    }

    /// The same, behind every receive that has been posted.
    pub(super) fn post_last_in_table(&mut self, index: Index) {
        self.empty_express_receives();
        self.post_in_table(index);
    }

    /// Forgets a receive that has just left `posted`.
    #[inline]
    fn unlist(&mut self, index: Index) {
        self.posted_in_table -= 1;
        let receive = &self.operations.all[index];
        if let Some(source) = receive.pattern().source() {
            self.peers[source].state.directed.remove(&mut self.directed_links, index);
        }
        if self.tokens.is_kept {
            self.tokens.remove(receive.token, index);
        }
    }

    /// The index in the table of the earliest receive that accepts `envelope`, wherever that is now. It leaves
    /// `posted` unless `stays` holds for it.
    #[inline(always)]
    fn find_posted(&mut self, envelope: Envelope, mut stays: impl FnMut(&mut Operation<B>) -> bool) -> Option<Index> {
        loop {
            if let Some(index) = self.posted.take(&mut self.operations.all, envelope, &mut stays) {
                return Some(index);
            }
            self.express.has_receive().then(|| self.shift_to_table())?;
        }
    }

    #[inline(always)]
    pub(super) fn has_posted(&mut self, envelope: Envelope) -> bool {
        self.find_posted(envelope, |_| true).is_some()
    }

    /// Takes the receive, or the piece of a multi-receive, for a message of `length` bytes.
    #[inline]
    pub(super) fn take_posted(&mut self, envelope: Envelope, length: usize) -> Option<Index> {
        let mut is_multiple = false;
        let index = self.find_posted(envelope, |receive| {
            is_multiple = receive.role == Role::Whole;
            is_multiple
        })?;
        if is_multiple {
            if let Some(piece) = self.take_piece(index, length) {
                return Some(piece);
            }
            self.posted.remove(&mut self.operations.all, index);
        }
        self.unlist(index);
        Some(index)
    }

    /// Ends a receive that is posted.
    pub(super) fn fail_posted(&mut self, index: Index, failure: Failure) {
        self.posted.remove(&mut self.operations.all, index);
        self.unlist(index);
        self.operations.fail(index, failure);
    }

    /// Ends one unmatched receive that has `token`, and gives whether there was one.
    pub fn cancel(&mut self, token: Token) -> bool {
        if !core::mem::replace(&mut self.tokens.is_kept, true) {
            for index in 0..self.operations.all.extent() {
                if let Some(receive) = self.operations.all.get(index).filter(|receive| receive.stage == Stage::Posted) {
                    self.tokens.add(receive.token, index);
                }
            }
        }
        self.empty_express_receives();
        let found = self.tokens.receives.get(Key(token.0, 0)).and_then(List::first);
        found.inspect(|&index| self.fail_posted(index, Failure::Cancelled)).is_some()
    }

    /// Ends every unmatched receive.
    pub fn cancel_all(&mut self) {
        self.empty_express_receives();
        for index in 0..self.operations.all.extent() {
            if self.operations.all.get(index).is_some_and(|receive| receive.stage == Stage::Posted) {
                self.fail_posted(index, Failure::Cancelled);
            }
        }
    }

    /// The peer of each operation in `queue` that is under way.
    pub fn busy_peers(&self, queue: Queue) -> impl Iterator<Item = PeerId> {
        (0..self.operations.all.extent())
            .filter_map(|index| self.operations.all.get(index))
            .filter(|operation| !matches!(operation.stage, Stage::Posted | Stage::Ended | Stage::Failed))
            .filter(move |operation| operation.direction.queue() == queue)
            .map(|operation| operation.peer)
    }
}
