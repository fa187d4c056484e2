//! What the network layer needs from a device that can send trains from where they lie.

use core::ops::Range;
use flitwire_pkt::Locator;

/// How much [memory](ZeroCopy::memory) a device has for that.
pub const ZERO_COPY_MEMORY: usize = 2 << 20;

/// Sending without a copy. The device may go on reading a train for any length of time, and does not say when it has
/// finished: it is for the network layer to make that harmless.
pub trait ZeroCopy {
    /// Whether it can send to `to` in this way now.
    fn serves(&self, to: &Locator) -> bool;

    /// How many of a peer's trains should go by copy before new memory is made for them, so that little is lost if that
    /// is soon given up.
    fn patience(&self) -> u32;

    /// The [`ZERO_COPY_MEMORY`] bytes that it sends from, at a multiple of 64. They are the same ones until they are
    /// [given up](Self::give_up). `None` if they cannot be had.
    fn memory(&mut self) -> Option<&mut [u8]>;

    /// Submits all of a train of at most 64 frames, each `stride` bytes long, or else gives false.
    fn transmit_from(&mut self, to: &Locator, train: Range<usize>, stride: usize) -> bool;

    /// Lets go of the memory, which then stays as it is for whatever is still reading it.
    fn give_up(&mut self);
}
