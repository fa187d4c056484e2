//! A doubly linked list whose items are indices into some table.

pub(crate) type Index = u32;

/// The index of no item.
pub(crate) const NONE: Index = Index::MAX;

/// An item's neighbours.
#[derive(Clone, Copy)]
pub(crate) struct Links {
    pub previous: Index,
    pub next: Index,
}

impl Links {
    pub const UNLINKED: Self = Self { previous: NONE, next: NONE };
}

/// A table that has room for each item's [`Links`].
pub(crate) trait Linked {
    fn links(&mut self, index: Index) -> &mut Links;
}

/// Links that stand beside a table, for items that are in a second list. They grow to cover each index that is used.
impl Linked for super::FixedVec<'_, Links> {
    #[inline]
    fn links(&mut self, index: Index) -> &mut Links {
        self.grow_to(index as usize + 1, || Links::UNLINKED);
        &mut self[index as usize]
    }
}

impl super::FixedVec<'_, Links> {
    /// The item after `index` in its list.
    pub fn next(&self, index: Index) -> Option<Index> {
        Some(self[index as usize].next).filter(|&next| next != NONE)
    }
}

/// The ends of a list. The first item's `previous` is not kept up, which saves `pop` a store to another item.
#[derive(Clone, Copy)]
pub(crate) struct List {
    first: Index,
    last: Index,
}

impl Default for List {
    fn default() -> Self {
        Self { first: NONE, last: NONE }
    }
}

impl List {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first == NONE
    }

    #[inline]
    pub fn first(&self) -> Option<Index> {
        (!self.is_empty()).then_some(self.first)
    }

    #[inline]
    pub fn last(&self) -> Option<Index> {
        (!self.is_empty()).then_some(self.last)
    }

    /// Whether `index`, which is in the list, is alone there.
    #[inline]
    pub fn is_only(&self, index: Index) -> bool {
        self.first == index && self.last == index
    }

    #[inline(always)]
    pub fn push(&mut self, table: &mut impl Linked, index: Index) {
        *table.links(index) = Links { previous: self.last, next: NONE };
        if self.is_empty() {
            self.first = index;
        } else {
            table.links(self.last).next = index;
        }
        self.last = index;
    }

    #[inline(always)]
    pub fn pop(&mut self, table: &mut impl Linked) -> Option<Index> {
        let index = self.first()?;
        self.first = table.links(index).next;
        Some(index)
    }

    /// Puts `index` ahead of `later`, which is in the list.
    pub fn insert_before(&mut self, table: &mut impl Linked, later: Index, index: Index) {
        let previous = core::mem::replace(&mut table.links(later).previous, index);
        *table.links(index) = Links { previous, next: later };
        if self.first == later {
            self.first = index;
        } else {
            table.links(previous).next = index;
        }
    }

    /// Takes out `index`, which is in the list.
    #[inline]
    pub fn remove(&mut self, table: &mut impl Linked, index: Index) {
        let Links { previous, next } = *table.links(index);
        if self.first == index {
            self.first = next;
            return;
        }
        table.links(previous).next = next;
        if next == NONE {
            self.last = previous;
        } else {
            table.links(next).previous = previous;
        }
    }
}
