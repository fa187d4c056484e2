//! What the network layer needs from a device that can copy to and from a peer's memory by itself.
#![allow(unsafe_code)]

use crate::link::{CopyWay, Ending, PullTarget};
use core::ptr::NonNull;
use flitwire_pkt::Locator;
use flitwire_pkt::record::Exposure;

/// Names a copy that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyId(pub u64);

/// Why a copy is not done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyError {
    /// Ask again after a poll.
    NotYet,
    /// It cannot be done, so the bytes have to travel in frames. The device is not touching them.
    Failed,
}

/// Remote reads and writes. They are submitted here, and reaped by [`Device::receive`](super::Device::receive).
pub trait Copier {
    /// The most bytes that one copy in this direction can move; zero if the device cannot do it.
    fn longest(&self, way: CopyWay) -> usize;

    /// Lets a peer copy `bytes` in this direction; `None` if they cannot be registered. The `key` is never zero, and a
    /// place within the bytes is reached by adding to the `address`.
    ///
    /// # Safety
    /// The bytes stay valid until they are [concealed](Self::conceal), and nothing uses those that a peer may write.
    unsafe fn expose(&mut self, bytes: NonNull<[u8]>, way: CopyWay) -> Option<Exposure>;

    /// Ends an exposure. No peer can write through it after this, nor read through one that was abandoned.
    fn conceal(&mut self, exposure: Exposure, ending: Ending);

    /// Starts to copy between all of `local` and what the peer at `to` has exposed.
    ///
    /// # Safety
    /// `local` stays valid, and unused if it is written, until [`finish`](Self::finish) gives anything but `NotYet` or
    /// [`abandon`](Self::abandon) gives [`PullTarget::Free`].
    unsafe fn start(
        &mut self,
        to: &Locator,
        way: CopyWay,
        remote: Exposure,
        local: NonNull<[u8]>,
    ) -> Result<CopyId, CopyError>;

    /// How a copy has ended. Unless that is `NotYet`, the id is forgotten.
    fn finish(&mut self, copy: CopyId) -> Result<(), CopyError>;

    /// Forgets a copy, and gives whether the device may still be touching its local bytes.
    fn abandon(&mut self, copy: CopyId) -> PullTarget;

    /// Whether it may still be touching the bytes of any copy that was abandoned.
    fn has_strays(&self) -> bool {
        true
    }
}
