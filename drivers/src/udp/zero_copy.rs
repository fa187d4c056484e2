//! Trains go from a `memfd` to the connected socket by `sendfile`, which gives the packets its pages and not a copy.

use super::{Offload, Udp, attempt};
use flitwire_core::network::{ZERO_COPY_MEMORY, ZeroCopy};
use flitwire_hugepages::{Pages, Policy, SendableRegion};
use flitwire_pkt::Locator;
use rustix::io::retry_on_intr;
use rustix::net::{self, SendFlags};
use std::ops::Range;
use std::os::fd::AsFd;

/// Before Linux 6.5 a datagram socket took pages one at a time. 6.6 is the first long-term release that does not.
pub(super) fn is_supported() -> bool {
    let name = rustix::system::uname();
    let mut numbers = name.release().to_str().unwrap_or_default().split(|it: char| !it.is_ascii_digit());
    [(); 2].map(|()| numbers.next().and_then(|number| number.parse::<u32>().ok())) >= [Some(6), Some(6)]
}

impl ZeroCopy for Udp {
    fn serves(&self, to: &Locator) -> bool {
        self.offload == Offload::On && self.sockets.is_favourite(to)
    }

    /// Making a huge page takes about as long as 50 trains save.
    fn patience(&self) -> u32 {
        256
    }

    fn memory(&mut self) -> Option<&mut [u8]> {
        if self.trains.is_none() {
            self.trains = SendableRegion::new(ZERO_COPY_MEMORY, self.pages)
                .inspect_err(|error| tracing::debug!(%error, "long messages go by copy"))
                .ok();
            // Trying for a huge page in vain is slow.
            if self.trains.as_ref().is_some_and(|trains| matches!(trains.pages(), Pages::Base(_))) {
                self.pages = Policy::Off;
            }
        }
        Some(self.trains.as_mut()?.bytes())
    }

    fn transmit_from(&mut self, to: &Locator, train: Range<usize>, stride: usize) -> bool {
        let (Some(trains), Some(socket)) = (&self.trains, self.sockets.for_pages(to, stride as u16)) else {
            return false;
        };
        let mut sent = 0;
        let send = || retry_on_intr(|| trains.send(socket.as_fd(), train.clone())).map(|length| sent = length);
        if attempt(&mut self.has_errors, send).is_ok() && sent < train.len() {
            // A user with many pipes has it go in pieces, and a signal can come between them. The kernel would then join the
            // next send to the frame that was cut. This ends that frame, which its peer refuses as too short.
            _ = net::send(socket, &[], SendFlags::empty());
        }
        sent == train.len()
    }

    fn give_up(&mut self) {
        self.trains = None;
    }
}
