//! One direction between a client and the thread: a ring of lines, and beside it a ring for what does not fit one.

use super::ring::{Consumer, LINE_ROOM, Producer, ring};

/// What a channel carries. The two kinds keep their order.
pub(super) enum Item<S, L> {
    Short(S),
    Long(L),
}

pub(super) struct Sender<S, L> {
    /// `None` stands for the next of the long ones.
    lines: Producer<Option<S>>,
    long: Producer<L>,
}

pub(super) struct Receiver<S, L> {
    lines: Consumer<Option<S>>,
    long: Consumer<L>,
}

pub(super) fn channel<S, L>(capacity: usize) -> (Sender<S, L>, Receiver<S, L>) {
    const { assert!(size_of::<Option<S>>() <= LINE_ROOM) };
    let (lines, long) = (ring(capacity), ring(capacity));
    (Sender { lines: lines.0, long: long.0 }, Receiver { lines: lines.1, long: long.1 })
}

impl<S, L> Sender<S, L> {
    /// Whether an item of either kind can be pushed.
    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        self.lines.has_room() && self.long.has_room()
    }

    #[inline(always)]
    pub fn push(&mut self, item: Item<S, L>) {
        match item {
            Item::Short(short) => self.lines.push(Some(short)),
            Item::Long(long) => {
                self.long.push(long);
                self.lines.push(None);
            }
        }
    }
}

impl<S, L> Receiver<S, L> {
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Item<S, L>> {
        Some(match self.lines.pop()? {
            Some(short) => Item::Short(short),
            None => Item::Long(self.long.pop().expect("a long item is pushed before its line")),
        })
    }

    #[inline(always)]
    pub fn look_ahead(&self) {
        self.lines.look_ahead();
    }
}
