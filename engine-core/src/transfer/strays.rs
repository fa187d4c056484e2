//! Memory that a device was still copying when its peer went. It is kept until the device has let go.

use super::Transfers;
use crate::link::Link;
use crate::{Buffer, RemoteKey};
use core::mem::ManuallyDrop;

pub(super) enum Stray<B> {
    /// It is leaked if the engine ends first.
    Buffer(ManuallyDrop<B>),
    Region(RemoteKey),
}

/// More than a device has copies under way. Any that did not fit would be kept for good.
pub(super) type Strays<B> = heapless::Vec<Stray<B>, 64>;

impl<B: Buffer> Transfers<'_, B> {
    pub fn release_strays(&mut self, link: &mut impl Link) {
        if self.strays.is_empty() || link.has_stray_copies() {
            return;
        }
        for stray in self.strays.drain(..) {
            match stray {
                Stray::Buffer(buffer) => drop(ManuallyDrop::into_inner(buffer)),
                Stray::Region(key) => self.regions.unpin(key),
            }
        }
    }
}
