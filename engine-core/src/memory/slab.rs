//! A table of values that keep their index until they are removed, each of which can be in one [`List`].

use super::{Arena, FixedVec, Index, Linked, Links, List, NONE};

struct Entry<T> {
    /// A vacant entry's `next` is the next vacant one.
    links: Links,
    value: Option<T>,
}

pub(crate) struct Slab<'m, T> {
    entries: FixedVec<'m, Entry<T>>,
    /// The entry vacated last, which is the likeliest to be in cache.
    vacant: Index,
}

impl<'m, T> Slab<'m, T> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        Self { entries: arena.vec(capacity.min(NONE as usize)), vacant: NONE }
    }

    pub fn is_full(&self) -> bool {
        self.vacant == NONE && self.entries.len() == self.entries.capacity()
    }

    /// One past the highest index that has been in use.
    pub fn extent(&self) -> Index {
        self.entries.len() as Index
    }

    /// Panics if the slab is full.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Index {
        self.insert_with(|| value)
    }

    /// Makes the value only once nothing can panic, so that it goes straight to its entry and not by the stack.
    #[inline(always)]
    pub fn insert_with(&mut self, value: impl FnOnce() -> T) -> Index {
        if self.vacant == NONE {
            self.extend();
        }
        let index = self.vacant;
        let entry = &mut self.entries[index as usize];
        self.vacant = entry.links.next;
        // A vacant entry holds nothing to drop; saying so keeps the check off the fast path.
        core::mem::forget(entry.value.replace(value()));
        index
    }

    #[cold]
    fn extend(&mut self) {
        self.vacant = self.extent();
        self.entries.push(Entry { links: Links::UNLINKED, value: None });
    }

    /// Takes out a value that is in no list.
    #[inline(always)]
    pub fn remove(&mut self, index: Index) -> T {
        let entry = &mut self.entries[index as usize];
        entry.links.next = self.vacant;
        self.vacant = index;
        entry.value.take().expect("the entry is occupied")
    }

    #[inline(always)]
    pub fn get(&self, index: Index) -> Option<&T> {
        self.entries.get(index as usize)?.value.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: Index) -> Option<&mut T> {
        self.entries.get_mut(index as usize)?.value.as_mut()
    }

    /// The item after `index` in its list.
    #[inline]
    pub fn next(&self, index: Index) -> Option<Index> {
        Some(self.entries[index as usize].links.next).filter(|&next| next != NONE)
    }

    pub fn iter(&self, list: &List) -> impl Iterator<Item = Index> {
        core::iter::successors(list.first(), |&index| self.next(index))
    }
}

impl<T> Linked for Slab<'_, T> {
    #[inline(always)]
    fn links(&mut self, index: Index) -> &mut Links {
        &mut self.entries[index as usize].links
    }
}

impl<T> core::ops::Index<Index> for Slab<'_, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: Index) -> &T {
        self.get(index).expect("the entry is occupied")
    }
}

impl<T> core::ops::IndexMut<Index> for Slab<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, index: Index) -> &mut T {
        self.get_mut(index).expect("the entry is occupied")
    }
}
