//! A hash table that doubles its buckets as it fills, so that a few entries touch only a few pages.

use super::{Arena, FixedVec, Index, Linked, List, NONE};

/// Two words that are compared for equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub u64, pub u64);

impl Key {
    /// Folds the high half of a product into the low, so that tags which differ only in high bits still spread. Tags that
    /// count up, as most do, get buckets in the same cache lines.
    #[inline]
    fn hash(self) -> usize {
        let (high, low) = (self.0 / NEIGHBOURS, self.0 % NEIGHBOURS);
        // The second word is short, so its factor is never near zero.
        let product = u128::from(high ^ 0xd6e8_feb8_6659_fd93) * u128::from(self.1 ^ 0x9e37_79b9_7f4a_7c15);
        let folded = (product >> 64) as u64 ^ product as u64;
        (folded ^ folded >> 32 ^ low) as usize
    }
}

const NEIGHBOURS: u64 = 64;

struct Entry<V> {
    key: Key,
    bucket: Index,
    /// The next entry in the same bucket, or the next vacant one.
    chain: Index,
    value: V,
}

/// Where an entry is, for as long as it lasts. With this, it is removed without a search.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spot(Index);

pub(crate) struct Table<'m, V> {
    /// Empty, or a power of two long.
    buckets: FixedVec<'m, Index>,
    entries: FixedVec<'m, Entry<V>>,
    /// The entry vacated last, which is the likeliest to be in cache.
    vacant: Index,
}

/// Most lookups are for keys that are absent, and an empty bucket answers those at once.
const BUCKETS_PER_ENTRY: usize = 4;

impl<'m, V: Copy> Table<'m, V> {
    pub fn new(arena: &mut Arena<'m>, capacity: usize) -> Self {
        let buckets = arena.vec(capacity.next_power_of_two() * BUCKETS_PER_ENTRY);
        Self { buckets, entries: arena.vec(capacity), vacant: NONE }
    }

    #[inline]
    fn bucket(&self, key: Key) -> Index {
        (key.hash() & self.buckets.len().wrapping_sub(1)) as Index
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Spot> {
        let mut index = *self.buckets.get(self.bucket(key) as usize)?;
        loop {
            let entry = self.entries.get(index as usize)?;
            if entry.key == key {
                return Some(Spot(index));
            }
            index = entry.chain;
        }
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&V> {
        self.find(key).map(|Spot(index)| &self.entries[index as usize].value)
    }

    /// The value for `key`, which becomes `fresh` if there is none. Panics if that would pass the capacity.
    pub fn entry(&mut self, key: Key, fresh: V) -> &mut V {
        let Spot(index) = self.find(key).unwrap_or_else(|| self.insert(key, fresh));
        &mut self.entries[index as usize].value
    }

    #[inline(always)]
    fn insert(&mut self, key: Key, value: V) -> Spot {
        if self.vacant == NONE {
            self.extend(value);
        }
        let (index, bucket) = (self.vacant, self.bucket(key));
        let chain = core::mem::replace(&mut self.buckets[bucket as usize], index);
        self.vacant = core::mem::replace(&mut self.entries[index as usize], Entry { key, bucket, chain, value }).chain;
        Spot(index)
    }

    /// Adds a vacant entry, where there was none.
    #[cold]
    fn extend(&mut self, value: V) {
        if self.entries.len() * BUCKETS_PER_ENTRY >= self.buckets.len() {
            let count = (self.buckets.len() * 2).max(BUCKETS_PER_ENTRY);
            self.buckets.truncate(0);
            self.buckets.grow_to(count, || NONE);
            for index in 0..self.entries.len() {
                let bucket = self.bucket(self.entries[index].key);
                let chain = core::mem::replace(&mut self.buckets[bucket as usize], index as Index);
                (self.entries[index].bucket, self.entries[index].chain) = (bucket, chain);
            }
        }
        self.vacant = self.entries.len() as Index;
        self.entries.push(Entry { key: Key(0, 0), bucket: NONE, chain: NONE, value });
    }

    pub fn remove(&mut self, key: Key) {
        if let Some(spot) = self.find(key) {
            self.remove_at(spot);
        }
    }

    #[inline(always)]
    fn remove_at(&mut self, Spot(index): Spot) {
        let entry = &mut self.entries[index as usize];
        let (bucket, after) = (entry.bucket, core::mem::replace(&mut entry.chain, self.vacant));
        self.vacant = index;
        let mut link = &mut self.buckets[bucket as usize];
        while *link != index {
            let earlier = *link;
            link = &mut self.entries[earlier as usize].chain;
        }
        *link = after;
    }

    pub fn clear(&mut self) {
        self.buckets.truncate(0);
        self.entries.truncate(0);
        self.vacant = NONE;
    }
}

/// A queue under each key. Only queues that have items take an entry.
impl Table<'_, List> {
    #[inline(always)]
    pub fn enqueue(&mut self, key: Key, links: &mut impl Linked, index: Index) -> Spot {
        let Some(spot) = self.find(key) else {
            let mut queue = List::default();
            queue.push(links, index);
            return self.insert(key, queue);
        };
        self.entries[spot.0 as usize].value.push(links, index);
        spot
    }

    /// Takes out `index`, which is in the queue at `spot`.
    #[inline(always)]
    pub fn dequeue(&mut self, spot: Spot, links: &mut impl Linked, index: Index) {
        let queue = &mut self.entries[spot.0 as usize].value;
        if queue.is_only(index) { self.remove_at(spot) } else { queue.remove(links, index) }
    }
}
