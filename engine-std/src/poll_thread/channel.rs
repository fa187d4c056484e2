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
    pub fn push_short(&mut self, short: S) {
        self.lines.push(Some(short));
    }

    #[inline(always)]
    pub fn push_long(&mut self, long: L) {
        self.long.push(long);
        self.lines.push(None);
    }

    pub fn push(&mut self, item: Item<S, L>) {
        match item {
            Item::Short(short) => self.push_short(short),
            Item::Long(long) => self.push_long(long),
        }
    }
}

impl<S, L> Receiver<S, L> {
    /// The next line. After one that holds `None`, call [`pop_long`](Self::pop_long). This keeps a short item out of
    /// any larger value, so that it goes from its line straight to registers.
    #[inline(always)]
    pub fn pop_line(&mut self) -> Option<Option<S>> {
        self.lines.pop()
    }

    #[inline(always)]
    pub fn pop_long(&mut self) -> L {
        self.long.pop().expect("a long item is pushed before its line")
    }

    pub fn pop(&mut self) -> Option<Item<S, L>> {
        Some(self.pop_line()?.map_or_else(|| Item::Long(self.pop_long()), Item::Short))
    }

    #[inline(always)]
    pub fn look_ahead(&self) {
        self.lines.look_ahead();
    }
}
