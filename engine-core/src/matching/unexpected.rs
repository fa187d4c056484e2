//! Messages that wait for a receive.

use super::{Envelope, Pattern};
use crate::memory::{Arena, FixedVec, Index, Links, List, Slab, Spot, Table};

/// How many different masks are hashed at once. Another takes the place of the one used longest ago.
const VIEWS: usize = 4;

struct Arrival<T> {
    envelope: Envelope,
    /// Bit `n` says that view `n` has hashed it.
    views: u8,
    /// It is in no list, so that nothing matches it.
    is_withdrawn: bool,
    content: T,
}

/// The oldest messages, hashed under one mask. It extends only as far as receives with that mask have had to look.
struct View<'m> {
    mask: Option<Envelope>,
    queues: Table<'m, List>,
    links: FixedVec<'m, Links>,
    /// Where each one's queue is.
    spots: FixedVec<'m, Spot>,
    /// The oldest message that it has not hashed.
    frontier: Option<Index>,
    last_used: u64,
}

pub(crate) struct Unexpected<'m, T> {
    arrivals: Slab<'m, Arrival<T>>,
    oldest_first: List,
    views: [View<'m>; VIEWS],
    searches: u64,
    /// How many messages there are, the withdrawn ones too.
    pub count: usize,
}

impl<'m, T> Unexpected<'m, T> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        let views = core::array::from_fn(|_| View {
            mask: None,
            queues: Table::new(arena, capacity),
            links: arena.vec(capacity),
            spots: arena.vec(capacity),
            frontier: None,
            last_used: 0,
        });
        Self { arrivals: Slab::new(arena, capacity), oldest_first: List::default(), views, searches: 0, count: 0 }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.oldest_first.is_empty()
    }

    /// Panics past the capacity, which credits rule out.
    #[inline(always)]
    pub fn add(&mut self, envelope: Envelope, content: T) -> Index {
        self.count += 1;
        let index = self.arrivals.insert_with(|| Arrival { envelope, views: 0, is_withdrawn: false, content });
        self.oldest_first.push(&mut self.arrivals, index);
        for view in &mut self.views {
            view.frontier.get_or_insert(index);
        }
        index
    }

    pub fn content(&mut self, index: Index) -> &mut T {
        &mut self.arrivals[index].content
    }

    pub fn get(&self, index: Index) -> Option<&T> {
        self.arrivals.get(index).map(|arrival| &arrival.content)
    }

    pub fn envelope(&self, index: Index) -> Envelope {
        self.arrivals[index].envelope
    }

    /// Those that can be matched, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Envelope, &T)> {
        self.arrivals.iter(&self.oldest_first).map(|index| (self.envelope(index), &self.arrivals[index].content))
    }

    /// The earliest message that `pattern` accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: &Pattern) -> Option<Index> {
        let oldest = self.oldest_first.first()?;
        if pattern.accepts(self.arrivals[oldest].envelope) { Some(oldest) } else { self.search(pattern) }
    }

    #[inline(never)]
    fn search(&mut self, pattern: &Pattern) -> Option<Index> {
        let number = self.view_for(pattern.mask);
        let view = &mut self.views[number];
        if let Some(queue) = view.queues.get(pattern.wanted.key(pattern.mask, 0)) {
            return queue.first();
        }
        while let Some(index) = view.frontier {
            let arrival = &mut self.arrivals[index];
            if pattern.accepts(arrival.envelope) {
                return Some(index);
            }
            arrival.views |= 1 << number;
            view.spots.grow_to(index as usize + 1, Spot::default);
            view.spots[index as usize] =
                view.queues.enqueue(arrival.envelope.key(pattern.mask, 0), &mut view.links, index);
            view.frontier = self.arrivals.next(index);
        }
        None
    }

    fn view_for(&mut self, mask: Envelope) -> usize {
        let number = self.views.iter().position(|view| view.mask == Some(mask)).unwrap_or_else(|| self.recycle(mask));
        self.searches += 1;
        self.views[number].last_used = self.searches;
        number
    }

    #[cold]
    fn recycle(&mut self, mask: Envelope) -> usize {
        let number = (0..VIEWS).min_by_key(|&number| self.views[number].last_used).unwrap_or_default();
        let view = &mut self.views[number];
        let mut hashed = self.oldest_first.first();
        while let Some(index) = hashed.filter(|_| hashed != view.frontier) {
            self.arrivals[index].views &= !(1 << number);
            hashed = self.arrivals.next(index);
        }
        view.queues.clear();
        view.mask = Some(mask);
        view.frontier = self.oldest_first.first();
        number
    }

    #[inline(always)]
    pub fn remove(&mut self, index: Index) -> (Envelope, T) {
        self.withdraw(index);
        self.count -= 1;
        let Arrival { envelope, content, .. } = self.arrivals.remove(index);
        (envelope, content)
    }

    /// Keeps a message, but not for matching.
    #[inline(always)]
    pub fn withdraw(&mut self, index: Index) {
        if core::mem::replace(&mut self.arrivals[index].is_withdrawn, true) {
            return;
        }
        let next = self.arrivals.next(index);
        self.oldest_first.remove(&mut self.arrivals, index);
        let views = self.arrivals[index].views;
        for view in &mut self.views {
            view.frontier = if view.frontier == Some(index) { next } else { view.frontier };
        }
        if views != 0 {
            self.unhash(index, views);
        }
    }

    #[inline(never)]
    fn unhash(&mut self, index: Index, mut views: u8) {
        while let Some(View { queues, links, spots, .. }) = self.views.get_mut(views.trailing_zeros() as usize) {
            queues.dequeue(spots[index as usize], links, index);
            views &= views - 1;
        }
    }
}
