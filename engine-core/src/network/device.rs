//! What the network layer needs from a device, and from a clock.

use super::{Copier, ZeroCopy};
use core::time::Duration;
use flitwire_pkt::Locator;

/// Nanoseconds since some fixed moment.
pub type Nanos = u64;

/// A source of time that never goes back.
pub trait Clock {
    /// The time now.
    fn now(&self) -> Nanos;
}

/// What a device promises about the frames that it accepts. None has to keep them in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It may drop or duplicate them.
    Lossy,
    /// It delivers them, and controls congestion itself.
    Reliable,
}

/// Why a frame has come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bounce {
    /// No endpoint is at its address.
    Nobody,
    /// Its host cannot be reached, which may pass.
    Unreachable,
}

/// The fixed facts about a device.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// What it promises.
    pub delivery: Delivery,
    /// The longest frame that it can receive.
    pub largest_frame: usize,
    /// How many bytes of frames it can hold until the next [`Device::receive`].
    pub receive_window: usize,
    /// Whether [`Device::bounces`] can be relied on to show that an endpoint has gone. If not, silence has to.
    pub bounces: bool,
}

/// Something that moves frames between [`Locator`]s, and holds no protocol.
pub trait Device {
    /// The fixed facts about it.
    fn capabilities(&self) -> Capabilities;

    /// The longest frame that can go to `to`.
    fn frame_limit(&mut self, to: &Locator) -> usize;

    /// Submits a train of frames, each `stride` bytes long but the last, and gives how many it took. The rest are
    /// offered again later. A device that sends after this returns copies them to memory of its own.
    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize;

    /// Hands over what has arrived, without waiting, and reaps finished transmits. One packet may hold several frames
    /// from the same sender, end to end. The locator need not be right for
    /// [traffic](flitwire_pkt::frame::Kind::is_traffic).
    fn receive(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8]));

    /// Hands over frames that it sent and that came back. It holds each back until all that arrived before it has been
    /// received.
    fn bounces(&mut self, _take: &mut dyn FnMut(&[u8], Bounce)) {}

    /// False while it is known to send nothing.
    fn is_working(&self) -> bool {
        true
    }

    /// Its way of copying to and from a peer's memory, if it has one.
    fn copier(&mut self) -> Option<&mut dyn Copier> {
        None
    }

    /// Its way of sending long trains without a copy, if it has one.
    fn zero_copy(&mut self) -> Option<&mut dyn ZeroCopy> {
        None
    }

    /// Has the device signal the next arrival. Gives how long it can be left alone if there is no signal: zero if it
    /// has work now.
    fn arm(&mut self) -> Duration {
        crate::link::NAP
    }
}
