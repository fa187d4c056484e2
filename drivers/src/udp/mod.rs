//! Frames as UDP datagrams, over IPv4 or IPv6, with the kernel segmenting and merging whole trains where it can.

mod bounces;
mod route;
mod segmented;
mod sockets;
mod survey;
mod zero_copy;

pub use route::source_for;
pub(crate) use route::{path_to, payload_within};
pub use survey::survey;

use crate::{Driver, Signals};
use bounces::Bounced;
use flitwire_core::link::NAP;
use flitwire_core::network::{Bounce, Capabilities, Delivery, Device, Nanos, ZeroCopy};
use flitwire_hugepages::{Pages, Policy, PrivateRegion, SendableRegion};
use flitwire_pkt::{Locator, frame};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, sockopt};
use sockets::Sockets;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

/// A jumbo Ethernet frame less its IPv4 and UDP headers, in whole cache lines so that any train can be sent without a copy.
const LARGEST_FRAME: usize = (9000 - 28) / 64 * 64;
/// The longest packet that the kernel makes by merging datagrams.
const LARGEST_PACKET: usize = 64 << 10;
/// The most datagrams in one segmented send on the oldest kernels that have it.
const MOST_SEGMENTS: usize = 64;
/// The most packets that one poll takes.
const BURST: usize = 16;

/// Whether the kernel is asked to segment and merge datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offload {
    /// Where it can.
    On,
    /// Never.
    Off,
}

/// One UDP port, which serves every peer.
pub struct Udp {
    sockets: Sockets,
    address: SocketAddr,
    offload: Offload,
    receive_window: usize,
    packet: PrivateRegion,
    pages: Policy,
    has_zero_copy: bool,
    /// What is sent from without a copy.
    trains: Option<SendableRegion>,
    /// The last poll found something, so the next looks for more than one packet.
    is_streaming: bool,
    /// A call has failed, which is how the kernel says that it has queued an error.
    has_errors: bool,
    /// They are handed over once both sockets have been emptied, so that a dead peer's last messages come first.
    bounced: Bounced,
}

impl Udp {
    /// Binds a socket to `address`.
    pub fn bind(address: SocketAddr, offload: Offload, pages: Policy) -> io::Result<Self> {
        let sockets = Sockets::bind(address, offload)?;
        Ok(Self {
            address: sockets.main.socket.local_addr()?,
            offload,
            // The kernel charges a datagram for its whole allocation, which is about twice its payload.
            receive_window: sockopt::socket_recv_buffer_size(&sockets.main.socket)? / 2,
            packet: PrivateRegion::new(LARGEST_PACKET, pages)?,
            pages,
            has_zero_copy: zero_copy::is_supported(),
            trains: None,
            is_streaming: false,
            has_errors: false,
            bounced: Bounced::default(),
            sockets,
        })
    }

    /// Does without a connected socket, so that the first of its signals is the only one.
    pub(crate) fn with_one_socket(mut self) -> Self {
        self.sockets.keep_to_one();
        self.sockets.expect_peer();
        self
    }

    /// Sends up to `MOST_SEGMENTS` frames, and gives how many are gone.
    fn send_train(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        let (socket, to) = self.sockets.for_sending(to);
        if train.len() > stride && self.offload == Offload::On {
            match attempt(&mut self.has_errors, || segmented::send(socket, to.as_ref(), train, stride as u16)) {
                // The route has no checksum offload.
                Err(Errno::IO) => self.offload = Offload::Off,
                // The path's MTU has shrunk. Single datagrams still get through, in fragments.
                Err(Errno::INVAL | Errno::MSGSIZE) => {}
                outcome => return if is_gone(outcome) { train.len().div_ceil(stride) } else { 0 },
            }
        }
        let send = |frame| match &to {
            Some(to) => net::sendto(socket, frame, SendFlags::empty(), to),
            None => net::send(socket, frame, SendFlags::empty()),
        };
        let is_taken = |&frame: &_| {
            let outcome = attempt(&mut self.has_errors, || send(frame).map(drop));
            // With no route, this host says so itself.
            if outcome.is_err_and(|error| bounces::meaning_of(error.raw_os_error()) == Some(Bounce::Unreachable)) {
                self.bounced.add(frame, Bounce::Unreachable);
            }
            is_gone(outcome)
        };
        train.chunks(stride).take_while(is_taken).count()
    }
}

/// A send may fail with the late news about an earlier one, to any peer, so a failed one is tried once more.
#[inline]
fn attempt(has_errors: &mut bool, mut send: impl FnMut() -> Result<(), Errno>) -> Result<(), Errno> {
    send().or_else(|error| {
        if error == Errno::AGAIN {
            return Err(error);
        }
        *has_errors = true;
        send()
    })
}

/// A frame that the kernel refuses for any reason but a full queue is as good as lost, and is repaired like one.
fn is_gone(outcome: Result<(), Errno>) -> bool {
    outcome != Err(Errno::AGAIN)
}

impl Device for Udp {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            delivery: Delivery::Lossy,
            largest_frame: LARGEST_FRAME,
            receive_window: self.receive_window,
            bounces: true,
        }
    }

    fn frame_limit(&mut self, to: &Locator) -> usize {
        self.sockets.expect_peer();
        path_to(self.address, (*to).into()).unwrap_or(frame::SMALLEST)
    }

    #[inline]
    fn transmit(&mut self, to: &Locator, train: &[u8], stride: usize) -> usize {
        self.send_train(to, &train[..train.len().min(MOST_SEGMENTS * stride)], stride)
    }

    #[inline]
    fn receive(&mut self, now: Nanos, take: &mut dyn FnMut(&Locator, &[u8])) {
        // A lone message is handed over without waiting for the system call that would find the socket empty.
        let most = if std::mem::take(&mut self.is_streaming) { BURST } else { 1 };
        for socket in self.sockets.for_reading(now) {
            socket.read_at = now;
            for _ in 0..most {
                let (length, from) = match net::recvfrom(&socket.socket, &mut *self.packet, RecvFlags::empty()) {
                    Ok((length, _, from)) => (length, from),
                    Err(Errno::AGAIN) => {
                        socket.is_emptied = true;
                        break;
                    }
                    Err(_) => {
                        self.has_errors = true;
                        continue;
                    }
                };
                (self.is_streaming, socket.heard_at) = (true, now);
                if let Some(Ok(from)) = from.map(SocketAddr::try_from) {
                    take(&from.into(), &self.packet[..length]);
                }
            }
        }
    }

    fn bounces(&mut self, take: &mut dyn FnMut(&[u8], Bounce)) {
        if self.sockets.all().all(|socket| socket.is_emptied) {
            self.bounced.hand_over(take);
        }
        if self.bounced.is_empty() && std::mem::take(&mut self.has_errors) {
            for socket in self.sockets.all() {
                bounces::drain(&socket.socket, &mut self.packet, |frame, why| self.bounced.add(frame, why));
                socket.is_emptied = false;
            }
        }
    }

    fn zero_copy(&mut self) -> Option<&mut dyn ZeroCopy> {
        self.has_zero_copy.then_some(self)
    }

    fn arm(&mut self) -> Duration {
        if self.bounced.is_empty() && !self.has_errors { Duration::MAX } else { NAP }
    }
}

impl Driver for Udp {
    fn locator(&self) -> Locator {
        self.address.into()
    }

    fn advertised(&self) -> Locator {
        crate::interfaces::to_advertise(self.locator())
    }

    fn packet_pages(&self) -> Option<Pages> {
        Some(self.packet.pages())
    }

    fn lacks_offload(&self) -> bool {
        self.offload != self.sockets.offload
    }

    fn check_route(&self, to: &Locator) -> io::Result<()> {
        path_to(self.address, (*to).into()).map(drop)
    }

    fn signals(&self) -> Signals<'_> {
        self.sockets.descriptors()
    }
}
