//! Receives that wait for a message.

use super::{Envelope, Pattern};
use crate::inspect::MOST_ENTRIES;
use crate::memory::{Arena, FixedVec, Index, List, Slab, Spot, Table};
use heapless::binary_heap::{BinaryHeap, Max};

/// How many different masks are hashed at once. Receives with yet another are searched one by one.
const CLASSES: usize = 8;

/// A receive, as matching sees it.
pub(crate) trait Posting {
    fn pattern(&self) -> Pattern;
}

/// The passed-over receives that share a mask.
struct Class {
    mask: Envelope,
    count: usize,
    /// The bits that all their tags have had in common, which rule out most other messages with no lookup.
    common_bits: u64,
    first_tag: u64,
}

impl Class {
    fn new(Pattern { wanted, mask }: Pattern) -> Self {
        Self { mask, count: 0, common_bits: mask.tag, first_tag: wanted.tag }
    }

    #[inline(always)]
    fn may_accept(&self, envelope: Envelope) -> bool {
        (envelope.tag ^ self.first_tag) & self.common_bits == 0
    }
}

/// Where a passed-over receive is kept, and how early it was posted.
#[derive(Clone, Copy, Default)]
struct Filing {
    order: u64,
    class: Option<u8>,
    spot: Spot,
}

pub(crate) struct Posted<'m> {
    /// Receives that no message has passed over. All are later than those below.
    recent: List,
    classes: heapless::Vec<Class, CLASSES>,
    queues: Table<'m, List>,
    unclassed: List,
    /// By the receive's index; zero `order` for one that is not filed.
    filings: FixedVec<'m, Filing>,
    filed: usize,
    last_order: u64,
}

impl<'m> Posted<'m> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        Self {
            recent: List::default(),
            classes: heapless::Vec::new(),
            queues: Table::new(arena, capacity),
            unclassed: List::default(),
            filings: arena.vec(capacity),
            filed: 0,
            last_order: 0,
        }
    }

    #[inline(always)]
    pub fn add<T>(&mut self, receives: &mut Slab<T>, index: Index) {
        self.recent.push(receives, index);
    }

    /// Whether there is a receive that no message has passed over.
    #[inline(always)]
    pub fn has_unfiled(&self) -> bool {
        !self.recent.is_empty()
    }

    /// False only if none of the other receives accepts `envelope`.
    #[inline(always)]
    pub fn has_filed_for(&self, envelope: Envelope) -> bool {
        let has_queue = |(number, class): (usize, &Class)| self.queues.get(envelope.key(class.mask, number)).is_some();
        self.filed > 0 && (self.classes.iter().enumerate().any(has_queue) || !self.unclassed.is_empty())
    }

    /// The earliest receive that accepts `envelope`. It is taken out, unless `stays` holds for it.
    #[inline(always)]
    pub fn take<T: Posting>(
        &mut self,
        receives: &mut Slab<T>,
        envelope: Envelope,
        stays: impl FnOnce(&mut T) -> bool,
    ) -> Option<Index> {
        if self.filed > 0
            && let Some(index) = self.find_filed(receives, envelope)
        {
            if !stays(&mut receives[index]) {
                self.remove(receives, index);
            }
            return Some(index);
        }
        loop {
            let index = self.recent.first()?;
            if receives[index].pattern().accepts(envelope) {
                if !stays(&mut receives[index]) {
                    self.recent.pop(receives);
                }
                return Some(index);
            }
            self.recent.pop(receives);
            self.file(receives, index);
        }
    }

    #[inline]
    fn find_filed<T: Posting>(&self, receives: &Slab<T>, envelope: Envelope) -> Option<Index> {
        let mut earliest = receives.iter(&self.unclassed).find(|&index| receives[index].pattern().accepts(envelope));
        for (number, class) in self.classes.iter().enumerate() {
            if class.may_accept(envelope)
                && let Some(index) = self.queues.get(envelope.key(class.mask, number)).and_then(List::first)
                && earliest.is_none_or(|other| self.filings[index as usize].order < self.filings[other as usize].order)
            {
                earliest = Some(index);
            }
        }
        earliest
    }

    #[inline(never)]
    fn file<T: Posting>(&mut self, receives: &mut Slab<T>, index: Index) {
        let pattern @ Pattern { wanted, mask } = receives[index].pattern();
        let (class, mut spot) = (self.class_for(pattern), Spot::default());
        match class {
            Some(number) => {
                let class = &mut self.classes[number];
                class.count += 1;
                class.common_bits &= !(wanted.tag ^ class.first_tag);
                spot = self.queues.enqueue(wanted.key(mask, number), receives, index);
            }
            None => self.unclassed.push(receives, index),
        }
        self.filed += 1;
        self.last_order += 1;
        self.filings.grow_to(index as usize + 1, Filing::default);
        self.filings[index as usize] = Filing { order: self.last_order, class: class.map(|class| class as u8), spot };
    }

    #[inline]
    fn class_for(&mut self, pattern: Pattern) -> Option<usize> {
        if let Some(known) = self.classes.iter().position(|class| class.mask == pattern.mask && class.count > 0) {
            return Some(known);
        }
        if let Some(emptied) = self.classes.iter().position(|class| class.count == 0) {
            self.classes[emptied] = Class::new(pattern);
            return Some(emptied);
        }
        self.classes.push(Class::new(pattern)).ok().map(|()| self.classes.len() - 1)
    }

    /// The receives in the order posted. It is right for the first `most`, up to [`MOST_ENTRIES`].
    pub fn earliest<T>(&self, receives: &Slab<T>, most: usize) -> impl Iterator<Item = Index> {
        // Those that were passed over are in no one list, so this keeps the earliest that it has come across.
        let mut kept = BinaryHeap::<(u64, Index), Max, { MOST_ENTRIES + 1 }>::new();
        let filed = (0..).zip(self.filings.iter()).filter(|(_, filing)| filing.order != 0).take(self.filed);
        for (index, filing) in filed {
            if kept.len() < most || kept.peek().is_some_and(|&(latest, _)| filing.order < latest) {
                _ = kept.push((filing.order, index));
            }
            if kept.len() > most {
                kept.pop();
            }
        }
        let mut kept = kept.into_vec();
        kept.sort_unstable();
        kept.into_iter().map(|(_, index)| index).chain(receives.iter(&self.recent))
    }

    /// Takes out a receive that is posted.
    #[inline]
    pub fn remove<T>(&mut self, receives: &mut Slab<T>, index: Index) {
        let filing = self.filings.get_mut(index as usize).map(core::mem::take).unwrap_or_default();
        if filing.order == 0 {
            return self.recent.remove(receives, index);
        }
        self.filed -= 1;
        let Some(class) = filing.class.map(usize::from) else { return self.unclassed.remove(receives, index) };
        self.queues.dequeue(filing.spot, receives, index);
        self.classes[class].count -= 1;
        while self.classes.last().is_some_and(|class| class.count == 0) {
            self.classes.pop();
        }
    }
}
