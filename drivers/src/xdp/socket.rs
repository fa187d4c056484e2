//! An AF_XDP socket: lends out chunks of its memory, and passes them to and from the kernel on four rings.
#![allow(unsafe_code)]

use super::interface::{Hook, Interface};
use super::ring::{Consumer, Producer, Ring};
use super::umem::{ChunkSize, RECEIVE_CHUNKS, TRANSMIT_CHUNKS, Umem};
use super::{patience, requirements};
use crate::unshared::Unshared;
use flitwire_hugepages::{Pages, Policy};
use rustix::io::Errno;
use rustix::net::xdp::{self, SocketAddrXdp, SocketAddrXdpFlags, XdpOptionsFlags};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Chunks go back to the kernel so many at a time. A poll ends there, so that acknowledgements do not wait for a window.
const BURST: u32 = 64;
/// How many packets the kernel copies for one system call, unless it is told otherwise.
const USUAL_COPY_BUDGET: usize = 32;
/// The option that tells it otherwise, since Linux 6.17.
const XDP_MAX_TX_SKB_BUDGET: libc::c_int = 9;
/// Copied packets count against this until the NIC has sent them. The kernel caps it at `net.core.wmem_max`.
const SEND_BUFFER: usize = 4 << 20;
/// How long a close waits for the last packets to leave.
const LINGER: Duration = Duration::from_millis(10);

/// Where a packet is: `xdp_desc`, as two words so that it moves in two accesses.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Descriptor {
    pub offset: u64,
    length_and_options: u64,
}

impl Descriptor {
    #[inline(always)]
    pub const fn new(offset: usize, length: usize) -> Self {
        Self { offset: offset as u64, length_and_options: zerocopy::transmute!([length as u32, 0]) }
    }

    #[inline(always)]
    pub fn length(self) -> usize {
        let [length, _]: [u32; 2] = zerocopy::transmute!(self.length_and_options);
        length as usize
    }
}

pub(super) struct Socket {
    received: Consumer<Descriptor, RECEIVE_CHUNKS>,
    fill: Producer<u64, RECEIVE_CHUNKS>,
    transmit: Producer<Descriptor, TRANSMIT_CHUNKS>,
    /// It serves as the list of free chunks, so only as many are ever used as have been in flight at once.
    completed: Consumer<u64, TRANSMIT_CHUNKS>,
    /// The numbers of the chunks that have never been sent from.
    unused: Range<u32>,
    longest_batch: usize,
    file: Unshared<OwnedFd>,
    umem: Umem,
}

/// A socket with nothing set up, or the reason that this process can have none.
pub(super) fn create() -> io::Result<OwnedFd> {
    net::socket_with(AddressFamily::XDP, SocketType::RAW, SocketFlags::CLOEXEC, None)
        .map_err(requirements::refusal("an AF_XDP socket"))
}

impl Socket {
    pub fn new(chunk_size: ChunkSize, pages: Policy) -> io::Result<Self> {
        let file = Unshared::new(create()?);
        let socket = file.as_fd();
        let umem = Umem::register(socket, chunk_size, pages)?;
        sockopt::set_xdp_rx_ring_size(socket, RECEIVE_CHUNKS)?;
        sockopt::set_xdp_umem_fill_ring_size(socket, RECEIVE_CHUNKS)?;
        sockopt::set_xdp_tx_ring_size(socket, TRANSMIT_CHUNKS)?;
        sockopt::set_xdp_umem_completion_ring_size(socket, TRANSMIT_CHUNKS)?;
        sockopt::set_socket_send_buffer_size(socket, SEND_BUFFER)?;
        let layout = sockopt::xdp_mmap_offsets(socket)?;
        // SAFETY: each ring has the size that was just set, and the entries that `linux/if_xdp.h` gives it.
        let (received, mut fill, transmit, completed) = unsafe {
            (
                Consumer(Ring::map(socket, xdp::XDP_PGOFF_RX_RING, layout.rx)?),
                Producer(Ring::map(socket, xdp::XDP_UMEM_PGOFF_FILL_RING, layout.fr)?),
                Producer(Ring::map(socket, xdp::XDP_PGOFF_TX_RING, layout.tx)?),
                Consumer(Ring::map(socket, xdp::XDP_UMEM_PGOFF_COMPLETION_RING, layout.cr)?),
            )
        };
        (0..RECEIVE_CHUNKS).for_each(|number| fill.push(umem.chunk(number)));
        fill.publish();
        let unused = RECEIVE_CHUNKS..RECEIVE_CHUNKS + TRANSMIT_CHUNKS;
        Ok(Self { received, fill, transmit, completed, unused, longest_batch: USUAL_COPY_BUDGET, file, umem })
    }

    /// Takes the queue: with no copies if the driver can, which the kernel tries first.
    pub fn bind(&mut self, interface: &Interface, queue: u32, hook: Hook) -> io::Result<()> {
        let mut flags = SocketAddrXdpFlags::XDP_USE_NEED_WAKEUP;
        flags.set(SocketAddrXdpFlags::XDP_COPY, hook == Hook::Generic);
        let (address, name) = (SocketAddrXdp::new(flags, interface.index, queue), &interface.name);
        patience::retry(|| net::bind(&self.file, &address), |&error| error == Errno::BUSY).map_err(|error| {
            let cure = "give each endpoint a queue of its own with `xdp_queue` or FLITWIRE_XDP_QUEUE";
            let text = match error {
                Errno::BUSY => format!("another AF_XDP socket has queue {queue} of {name}; {cure}"),
                _ => format!("the kernel refused queue {queue} of {name}: {error}"),
            };
            io::Error::new(error.kind(), text)
        })?;
        let is_zero_copy = sockopt::xdp_options(&self.file)?.contains(XdpOptionsFlags::XDP_OPTIONS_ZEROCOPY);
        if is_zero_copy || self.raise_copy_budget() {
            self.longest_batch = TRANSMIT_CHUNKS as usize;
        }
        Ok(())
    }

    fn raise_copy_budget(&self) -> bool {
        let (socket, budget) = (self.file.as_raw_fd(), TRANSMIT_CHUNKS);
        let (value, length) = ((&raw const budget).cast(), size_of_val(&budget) as libc::socklen_t);
        // SAFETY: the call only reads the value, whose length it is given.
        unsafe { libc::setsockopt(socket, libc::SOL_XDP, XDP_MAX_TX_SKB_BUDGET, value, length) == 0 }
    }

    /// The most packets that one [`submit`](Self::submit) sends.
    pub fn longest_batch(&self) -> usize {
        self.longest_batch
    }

    /// Queues the packet that `write` makes in a chunk, and places from its start. Gives false if the kernel has them all.
    #[inline(always)]
    pub fn enqueue(&mut self, write: impl FnOnce(&mut [u64]) -> Descriptor) -> bool {
        let completed = self.completed.pop().map(Umem::chunk_around);
        let Some(chunk) = completed.or_else(|| Some(self.umem.chunk(self.unused.next()?))) else { return false };
        // SAFETY: the kernel has given this chunk back, or has never had it.
        let place = write(unsafe { self.umem.words(chunk) });
        self.transmit.push(Descriptor { offset: chunk + place.offset, ..place });
        true
    }

    /// Sends what has been queued, with a system call only if the kernel asks for one.
    #[inline(always)]
    pub fn submit(&mut self) {
        self.transmit.publish();
        if self.transmit.may_miss_entries() {
            // After any error the packets are either lost or still in the ring, where `revive` finds them.
            _ = net::send(&self.file, &[], SendFlags::DONTWAIT);
        }
    }

    pub fn has_unsent(&self) -> bool {
        self.transmit.has_unread()
    }

    /// How many sends the kernel has ever finished, and how many it is holding up. A driver may be slow to report the
    /// last few that it has sent, so those count only when no chunk is left.
    pub fn progress(&self) -> (u32, u32) {
        let finished = self.completed.produced();
        let in_flight = self.transmit.pushed().wrapping_sub(finished);
        (finished, if self.has_unsent() || in_flight == TRANSMIT_CHUNKS { in_flight } else { 0 })
    }

    /// Restarts a direction that has stopped: for a busy NIC, a link that was down, or want of chunks.
    pub fn revive(&mut self) {
        if self.has_unsent() {
            self.submit();
        }
        self.refill();
    }

    /// Gives the kernel the chunks that have been read.
    #[inline(never)]
    fn refill(&mut self) {
        self.fill.publish();
        if self.fill.is_asleep() {
            _ = net::recv(&self.file, &mut [0_u8; 0], RecvFlags::DONTWAIT);
        }
    }

    #[inline(always)]
    pub fn has_arrivals(&self) -> bool {
        !self.received.is_empty()
    }

    /// How many packets have ever arrived.
    pub fn arrivals(&self) -> u32 {
        self.received.produced()
    }

    /// Whether all of so many [`arrivals`](Self::arrivals) have been received.
    pub fn has_received(&self, arrivals: u32) -> bool {
        !(1..=RECEIVE_CHUNKS).contains(&arrivals.wrapping_sub(self.received.popped()))
    }

    /// Lends `take` each packet where it lies.
    #[inline(always)]
    pub fn receive(&mut self, mut take: impl FnMut(&[u8])) {
        while let Some(packet) = self.received.pop() {
            // The kernel rounds the offset down to its chunk.
            self.fill.push(packet.offset);
            // SAFETY: the kernel has put a packet there, and has the chunk again only after a `refill`.
            take(unsafe { self.umem.bytes(packet.offset, packet.length()) });
            if self.received.popped().is_multiple_of(BURST) {
                return self.refill();
            }
        }
    }

    pub fn pages(&self) -> Pages {
        self.umem.pages()
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Socket {
    /// Closing discards what the NIC has yet to send, and an endpoint's last packets are its farewells.
    fn drop(&mut self) {
        let start = Instant::now();
        while self.completed.produced() != self.transmit.pushed() && start.elapsed() < LINGER {
            self.submit();
            thread::yield_now();
        }
    }
}
