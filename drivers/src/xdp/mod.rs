//! Frames as UDP datagrams, through AF_XDP.
//!
//! An ordinary socket stays bound to the same port. It keeps other programs off the port, and carries whatever cannot
//! bypass the kernel: packets that arrive on another queue, errors, and frames whose next hop is not known yet.

mod bpf;
mod checksum;
mod framing;
mod interface;
mod neighbours;
mod netlink;
mod paths;
mod patience;
mod program;
mod redirect;
mod requirements;
mod ring;
mod route;
mod socket;
mod survey;
mod umem;

pub use survey::survey;

use crate::stall::StallWatch;
use crate::udp::Udp;
use crate::{Driver, Signals};
use flitwire_core::link::NAP;
use flitwire_core::network::{Bounce, Capabilities, Delivery, Device, Nanos};
use flitwire_hugepages::{Pages, Policy};
use flitwire_pkt::Locator;
use framing::Parser;
use interface::Interface;
use paths::Paths;
use program::Pattern;
use redirect::Redirect;
use socket::Socket;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use umem::{ChunkSize, RECEIVE_CHUNKS};

/// The kernel's socket is read in every poll for this long after a datagram, and from then on at this interval.
const LIVELY_FOR: Nanos = 1_000_000;
const QUIET_INTERVAL: Nanos = 100_000;

/// One UDP port on one queue of an Ethernet interface.
pub struct Xdp {
    socket: Socket,
    parser: Parser,
    paths: Paths,
    kernel: Udp,
    largest_frame: usize,
    receive_window: usize,
    /// When next to do what takes a system call even if there is nothing to do.
    chores_at: Nanos,
    kernel_is_lively_until: Nanos,
    /// How many packets had arrived when the kernel's errors were last read.
    arrivals_before_errors: u32,
    stall: StallWatch,
    _redirect: Arc<Redirect>,
}

impl Xdp {
    /// Takes the traffic of `port` past the kernel, on this `queue` of the interface that has its address.
    ///
    /// # Errors
    /// Each names what is missing or in the way, and the cure.
    pub fn open(port: Udp, queue: u32, pages: Policy) -> io::Result<Self> {
        let address = SocketAddr::from(port.locator());
        let interface = Interface::with_address(address)?;
        interface.check_usable()?;
        interface.check_queue(queue)?;
        requirements::check_privileges()?;
        let chunk_size = ChunkSize::for_mtu(interface.mtu);
        let largest_frame = chunk_size.largest_frame();
        // Attaching resets some NICs, so all that can fail without it comes first.
        let paths = Paths::new(address, interface.index, largest_frame)?;
        let mut socket = Socket::new(chunk_size, pages)?;
        let redirect = Redirect::on(&interface)?;
        socket.bind(&interface, queue, redirect.hook)?;
        redirect.claim(queue, &Pattern::new(address, largest_frame), socket.as_fd())?;
        // A NIC keeps some of the chunks in its own ring, and acknowledgements take a whole one each.
        let mut receive_window = RECEIVE_CHUNKS as usize / 2 * largest_frame;
        if interface.queues() > 1 {
            // Unless the port is steered, most peers land on other queues, and so in the kernel's socket.
            receive_window = receive_window.min(port.capabilities().receive_window);
        }
        Ok(Self {
            socket,
            parser: Parser::new(address, interface.index),
            paths,
            kernel: port.with_one_socket(),
            largest_frame,
            receive_window,
            chores_at: 0,
            kernel_is_lively_until: 0,
            arrivals_before_errors: 0,
            stall: StallWatch::default(),
            _redirect: redirect,
        })
    }

    /// Handles every train; [`Device::transmit`] has a shorter way with the commonest.
    #[inline(never)]
    fn transmit_any(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        let Some(header) = self.paths.header_for(to).filter(|header| header.admits(stride.min(train.len()))) else {
            return self.kernel.transmit(to, train, stride);
        };
        let frames = train.chunks(stride).take(self.socket.longest_batch());
        let count = frames
            .take_while(|frame| {
                header.resize(frame.len());
                self.socket.enqueue(|chunk| header.write(chunk, frame))
            })
            .count();
        self.socket.submit();
        count
    }

    #[inline(never)]
    fn take_arrivals(&mut self, take: &mut dyn FnMut(&Locator, &[u8])) {
        self.socket.receive(|packet| self.parser.parse(packet, &mut *take));
    }

    #[cold]
    fn receive_with_chores(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        self.kernel.receive(now, &mut |from, packet| {
            self.kernel_is_lively_until = now + LIVELY_FOR;
            take(from, packet);
        });
        self.chores_at = if now < self.kernel_is_lively_until { now } else { now + QUIET_INTERVAL };
        self.paths.follow_changes(now);
        self.socket.revive();
        let (finished, held_up) = self.socket.progress();
        self.stall.watch(finished.into(), held_up.into(), now);
        if self.socket.has_arrivals() {
            self.take_arrivals(take);
        }
    }
}

impl Device for Xdp {
    fn capabilities(&self) -> Capabilities {
        let Self { largest_frame, receive_window, .. } = *self;
        Capabilities { delivery: Delivery::Lossy, largest_frame, receive_window, bounces: true }
    }

    fn frame_limit(&mut self, to: &Locator) -> usize {
        self.paths.frame_limit(to).unwrap_or_else(|| self.kernel.frame_limit(to).min(self.largest_frame))
    }

    #[inline]
    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        if let Some(header) = self.paths.latest_header(to)
            && header.is_sized_for(train.len())
            && train.len() <= stride
            && self.socket.enqueue(|chunk| header.write(chunk, train))
        {
            self.socket.submit();
            return 1;
        }
        self.transmit_any(to, train, stride)
    }

    #[inline]
    fn receive(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        if now >= self.chores_at {
            self.receive_with_chores(now, take);
        } else if self.socket.has_arrivals() {
            self.take_arrivals(take);
        }
    }

    /// The kernel's device hands over in one call what it read in the one before, so the ring is waited for in between.
    fn bounces(&mut self, take: &mut dyn FnMut(&[u8], Bounce)) {
        if self.socket.has_received(self.arrivals_before_errors) {
            self.kernel.bounces(take);
            self.arrivals_before_errors = self.socket.arrivals();
        }
    }

    fn arm(&mut self) -> Duration {
        // It may be the kernel's socket that ends the sleep.
        self.chores_at = 0;
        match (self.socket.has_arrivals(), self.socket.has_unsent()) {
            (true, _) => Duration::ZERO,
            (false, true) => NAP,
            (false, false) => self.kernel.arm(),
        }
    }
}

impl Driver for Xdp {
    fn locator(&self) -> Locator {
        self.kernel.locator()
    }

    fn packet_pages(&self) -> Option<Pages> {
        Some(self.socket.pages())
    }

    fn check_route(&self, to: &Locator) -> io::Result<()> {
        self.paths.route(to).map(drop)
    }

    fn status(&self) -> io::Result<()> {
        if !self.paths.is_link_up() {
            return Err(io::Error::new(io::ErrorKind::NetworkDown, "its interface is down or gone; see `ip link`"));
        }
        self.stall.status()
    }

    fn signals(&self) -> Signals<'_> {
        [Some(self.socket.as_fd()), self.kernel.signals()[0]]
    }
}
