//! A side's buffers, and the numbers that show that a message came whole and in its turn.

use crate::cell::Cell;
use flitwire::Buffer;

pub const HEADER: usize = 16;
pub const PAGE: usize = 4096;

/// A window of buffers to send from, one to receive into, and one for signals.
pub struct Slots {
    pub bodies: Vec<Buffer>,
    /// The first parts of vectors.
    pub headers: Vec<Buffer>,
    window: usize,
}

impl Slots {
    pub fn new(cell: Cell) -> Self {
        let window = cell.window();
        // Not zeros, so that their pages are there before the timing.
        let filled = |length| Buffer::from(vec![1; length]);
        let bodies = (0..2 * window).map(|_| filled(cell.span())).chain([filled(8), filled(8)]).collect();
        Self { bodies, headers: (0..2 * window.min(64)).map(|_| filled(HEADER)).collect(), window }
    }

    pub fn window(&self) -> usize {
        self.window
    }

    pub fn outgoing(&self, index: usize) -> usize {
        index
    }

    pub fn incoming(&self, index: usize) -> usize {
        self.window + index
    }

    /// The slots that a signal goes from and comes to.
    pub fn signals(&self) -> (usize, usize) {
        (2 * self.window, 2 * self.window + 1)
    }

    /// The bytes that hold a slot's message, but for any header.
    #[inline(always)]
    pub fn bytes(&mut self, slot: usize) -> &mut [u8] {
        let body = &mut self.bodies[slot];
        if body.len() == body.size() { body } else { body.parts_mut().next_back().unwrap() }
    }

    /// For a receive that leaves its message somewhere else.
    pub fn copy_ends(&mut self, slot: usize, message: &[u8]) {
        if let Some(number) = stamp_of(message) {
            stamp(&mut self.bodies[slot], number);
        }
    }
}

/// Writes the number at both ends. Fewer than 16 bytes have room for it once, and fewer than 8 not at all.
#[inline(always)]
pub fn stamp(message: &mut [u8], number: u64) {
    if let Some(last) = message.last_chunk_mut() {
        *last = number.to_le_bytes();
    }
    if let Some(first) = message.first_chunk_mut() {
        *first = number.to_le_bytes();
    }
}

#[inline(always)]
fn stamp_of(message: &[u8]) -> Option<u64> {
    let (first, last) = (message.first_chunk()?, message.last_chunk::<8>()?);
    assert!(first == last || message.len() < 16, "a message is torn");
    Some(u64::from_le_bytes(*first))
}

#[inline(always)]
pub fn check(message: &[u8], number: u64) {
    assert_eq!(stamp_of(message).unwrap_or(number), number, "a message is not the one that was due");
}

/// Where each page of a list comes from and goes to. The first and the last keep their places, for their stamps.
pub fn page_offsets(size: usize) -> Vec<(usize, usize)> {
    let from: Vec<_> = (0..size).step_by(PAGE).collect();
    let mut to = from.clone();
    if let [_, inner @ .., _] = &mut to[..] {
        fastrand::Rng::with_seed(1).shuffle(inner);
    }
    from.into_iter().zip(to).collect()
}
