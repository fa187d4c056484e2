//! What the kernel knows of each connection, for a report.
#![allow(unsafe_code)]

use super::Tcp;
use flitwire_core::inspect::{Effort, LinkFigures};
use flitwire_core::link::Slot;
use std::os::fd::{AsRawFd, BorrowedFd};

impl Tcp {
    pub(super) fn figures_of(&self, peer: Slot, effort: Effort) -> LinkFigures {
        let known = self.streams.socket(peer).filter(|_| effort == Effort::Full).and_then(ask_kernel);
        LinkFigures {
            is_opening: self.calls.contains_key(&peer),
            round_trip_ns: known.map(|known| u64::from(known.tcpi_rtt) * 1000),
            resends: known.map(|known| known.tcpi_total_retrans.into()),
            ..LinkFigures::default()
        }
    }
}

fn ask_kernel(socket: BorrowedFd) -> Option<libc::tcp_info> {
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: it is made of integers, so any bytes are valid, and the kernel writes at most `length` of them.
    unsafe {
        let mut known: libc::tcp_info = std::mem::zeroed();
        let place = (&raw mut known).cast();
        (libc::getsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut length) == 0)
            .then_some(known)
    }
}
