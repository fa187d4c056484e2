//! What an endpoint needs of a network device beyond moving frames, and the box that lets it choose one at run time.

use flitwire_core::network::{Bounce, Capabilities, Copier, Device, Nanos, ZeroCopy};
use flitwire_hugepages::Pages;
use flitwire_pkt::{Locator, Medium};
use std::io;
use std::ops::{Deref, DerefMut, Range};
use std::os::fd::BorrowedFd;
use std::sync::Weak;
use std::time::Duration;

/// The descriptors of which one becomes readable when an [armed](Device::arm) device has work. Once there, each stays
/// the same for the life of the device.
pub type Signals<'a> = [Option<BorrowedFd<'a>>; 2];

/// Shows whether some memory is still what it was.
pub type Lease = Weak<dyn Send + Sync>;

/// A network device that an endpoint can run on.
pub trait Driver: Device + Send + 'static {
    /// Where it is.
    fn locator(&self) -> Locator;

    /// The network that it is on.
    fn medium(&self) -> Medium {
        Medium::Udp
    }

    /// What peers are told of where it is.
    fn advertised(&self) -> Locator {
        self.locator()
    }

    /// Says that the `bytes` stay mapped, on the same pages, for as long as the `lease` has a strong count. A device may
    /// keep them registered for that long, and no other memory beyond one transfer.
    fn keep(&mut self, _bytes: Range<usize>, _lease: Lease) {}

    /// Fails, with the reason, if frames could never get to `to`.
    fn check_route(&self, _to: &Locator) -> io::Result<()> {
        Ok(())
    }

    /// Fails, with the reason, while the device is not working.
    fn status(&self) -> io::Result<()> {
        Ok(())
    }

    /// The pages that packets arrive in, for a report.
    fn packet_pages(&self) -> Option<Pages> {
        None
    }

    /// Whether the kernel has refused an offload that was asked for.
    fn lacks_offload(&self) -> bool {
        false
    }

    /// What a sleeping endpoint waits on.
    fn signals(&self) -> Signals<'_> {
        [None; 2]
    }
}

/// Any driver, at the cost of an indirect call for each burst and each packet.
pub struct AnyDriver(Box<dyn Driver>);

impl AnyDriver {
    /// Boxes `driver`.
    pub fn new(driver: impl Driver) -> Self {
        Self(Box::new(driver))
    }
}

impl Deref for AnyDriver {
    type Target = dyn Driver;

    fn deref(&self) -> &dyn Driver {
        &*self.0
    }
}

impl DerefMut for AnyDriver {
    fn deref_mut(&mut self) -> &mut dyn Driver {
        &mut *self.0
    }
}

impl Device for AnyDriver {
    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn frame_limit(&mut self, to: &Locator) -> usize {
        self.0.frame_limit(to)
    }

    #[inline]
    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        self.0.transmit(to, train, stride)
    }

    #[inline]
    fn receive(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        self.0.receive(now, take);
    }

    fn bounces(&mut self, take: &mut dyn FnMut(&[u8], Bounce)) {
        self.0.bounces(take);
    }

    fn is_working(&self) -> bool {
        self.0.status().is_ok()
    }

    fn copier(&mut self) -> Option<&mut dyn Copier> {
        self.0.copier()
    }

    fn zero_copy(&mut self) -> Option<&mut dyn ZeroCopy> {
        self.0.zero_copy()
    }

    fn arm(&mut self) -> Duration {
        self.0.arm()
    }
}
