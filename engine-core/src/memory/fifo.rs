//! A short queue held in place. Its 8-bit positions wrap by themselves and cannot be out of bounds.

pub(crate) struct Fifo<T> {
    items: [Option<T>; 256],
    first: u8,
    end: u8,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { items: [const { None }; 256], first: 0, end: 0 }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.end.wrapping_add(1) == self.first
    }

    /// The queue must not be full.
    #[inline(always)]
    pub fn push(&mut self, item: T) {
        debug_assert!(!self.is_full());
        let end = self.end;
        // The place holds nothing to drop; saying so keeps the check off the fast path.
        core::mem::forget(self.items[usize::from(end)].replace(item));
        self.end = end.wrapping_add(1);
    }

    #[inline(always)]
    pub fn first(&mut self) -> Option<&mut T> {
        self.items[usize::from(self.first)].as_mut()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        let first = self.first;
        self.first()?;
        self.first = first.wrapping_add(1);
        self.items[usize::from(first)].take()
    }
}
