//! The sizes and abilities of a queue pair. All the differences between the transports are worked out here.

use super::Transport;
use super::raw::Pool;
use flitwire_core::link::CopyWay;
use flitwire_core::network::{Capabilities, Delivery};
use flitwire_pkt::frame::Header;
use flitwire_verbs_sys::*;

/// The room that a UD receive gives to the global routing header, whether the packet had one or not.
const ROUTING_HEADER: usize = 40;
/// With an MTU of 4,096 they just fit in two huge pages.
const RECEIVES: usize = 1000;
/// A UD send is over as soon as it has left.
const UD_SENDS: usize = 256;
/// An SRD send takes its slot until the peer's device has answered.
const SRD_SENDS: usize = 1024;
const SIGNAL_EVERY: usize = 16;
const COPIES: usize = 32;
/// Bounds the memory that one copy pins, and the time that it takes.
const LONGEST_COPY: usize = 64 << 20;
const MOST_HANDLES: usize = 4096;
/// The first two fill a Mellanox request of 256 and of 128 bytes.
const INLINE_SIZES: [u32; 3] = [188, 60, 0];

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub transport: Transport,
    /// The longest frame.
    pub frame: usize,
    /// The bytes before it in a receive.
    pub prefix: usize,
    pub receives: usize,
    pub sends: usize,
    /// Entries of the send queue that are kept for RDMA.
    pub copies: usize,
    pub signal_every: usize,
    /// The limits to ask for, in turn.
    pub inline_sizes: [u32; 3],
    pub handles: usize,
    /// The device can be told to give up on a peer that has no receive posted.
    pub limits_retries: bool,
    longest_read: usize,
    longest_write: usize,
}

impl Shape {
    pub fn verbs(device: &ibv_device_attr, port: &ibv_port_attr) -> Self {
        let depth = device.max_qp_wr.min(device.max_cqe / 2) as usize;
        let sends = UD_SENDS.min(depth);
        Self {
            transport: Transport::Verbs,
            frame: 128 << port.active_mtu.min(IBV_MTU_4096),
            prefix: ROUTING_HEADER,
            receives: RECEIVES.min(depth),
            sends,
            copies: 0,
            signal_every: SIGNAL_EVERY.min(sends.div_ceil(4)),
            inline_sizes: INLINE_SIZES,
            handles: if device.max_ah > 0 { MOST_HANDLES.min(device.max_ah as usize) } else { MOST_HANDLES },
            limits_retries: false,
            longest_read: 0,
            longest_write: 0,
        }
    }

    pub fn efa(transport: Transport, device: &ibv_device_attr, port: &ibv_port_attr, efa: &efadv_device_attr) -> Self {
        let is_reliable = transport == Transport::Efa;
        let can = |capability| is_reliable && efa.device_caps & capability != 0;
        let longest = |capability| if can(capability) { LONGEST_COPY.min(efa.max_rdma_size as usize) } else { 0 };
        let (longest_read, longest_write) =
            (longest(EFADV_DEVICE_ATTR_CAPS_RDMA_READ), longest(EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE));
        let depth = |most: usize, limit: u32| most.min(limit as usize).min(device.max_cqe as usize / 2);
        let send_queue = depth(if is_reliable { SRD_SENDS } else { UD_SENDS }, efa.max_sq_wr);
        let copies = if longest_read + longest_write > 0 { COPIES.min(send_queue.div_ceil(8)) } else { 0 };
        let datagrams = Self::verbs(device, port);
        Self {
            transport,
            // `active_mtu` can say no more than 4,096, and an SRD packet holds more.
            frame: if is_reliable { Header::LONGEST_FRAME.min(port.max_msg_sz as usize) } else { datagrams.frame },
            prefix: if is_reliable { 0 } else { ROUTING_HEADER },
            receives: depth(RECEIVES, efa.max_rq_wr),
            sends: send_queue - copies,
            copies,
            signal_every: 1,
            inline_sizes: [efa.inline_buf_size_ex.max(efa.inline_buf_size).into(), efa.inline_buf_size.into(), 0],
            limits_retries: can(EFADV_DEVICE_ATTR_CAPS_RNR_RETRY),
            longest_read,
            longest_write,
            ..datagrams
        }
    }

    pub fn longest_copy(&self, way: CopyWay) -> usize {
        match way {
            CopyWay::Read => self.longest_read,
            CopyWay::Write => self.longest_write,
        }
    }

    /// The bytes of locked memory that its packets take.
    pub fn pinned(&self) -> usize {
        Pool::size(self.receives, self.prefix + self.frame) + Pool::size(self.sends, self.frame)
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities {
            delivery: if self.transport == Transport::Efa { Delivery::Reliable } else { Delivery::Lossy },
            largest_frame: self.frame,
            // Each peer is promised this much, so a few of them can send at full speed with none turned away.
            receive_window: self.receives / 4 * self.frame,
            // Only SRD hears what became of a packet.
            bounces: self.transport == Transport::Efa,
        }
    }
}
