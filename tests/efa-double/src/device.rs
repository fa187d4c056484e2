//! Finding, opening and describing devices, and their protection domains.

use crate::adapter::adapter;
use crate::objects::{Handle, blank};
use crate::wire::Gid;
use crate::{completion, posting};
use flitwire_verbs_sys::*;
use std::ffi::{c_char, c_int, c_long, c_uint};
use std::mem::offset_of;
use std::ptr;
use zerocopy::transmute;

/// The longest message on either kind of queue pair.
pub const MESSAGE_SIZE: usize = 8928;
/// The most bytes that a send can have inline.
pub const INLINE_SIZE: u32 = 32;
pub(crate) const SEND_PIECES: u32 = 2;
pub(crate) const RECEIVE_PIECES: u32 = 3;
pub(crate) const MOST_COMPLETIONS: c_int = 1 << 20;
pub(crate) const MOST_QUEUE_PAIRS: usize = 256;

pub(crate) struct Context {
    pub gid: Gid,
}

pub(crate) struct Domain {
    pub context: Handle,
    pub gid: Gid,
}

#[repr(C)]
struct Device {
    structure: ibv_device,
    index: u8,
}

/// Lists the devices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device {
    let describe = |index| {
        // SAFETY: It is one of the bindings' structures.
        let mut structure: ibv_device = unsafe { blank() };
        (structure.node_type, structure.transport_type) = (IBV_NODE_UNSPECIFIED, IBV_TRANSPORT_UNSPECIFIED);
        structure.name.iter_mut().zip(format!("efa_{index}").bytes()).for_each(|(to, byte)| *to = byte as c_char);
        Box::into_raw(Box::new(Device { structure, index })).cast()
    };
    let devices = adapter().settings.devices as u8;
    // SAFETY: The caller gives null or a place for the count.
    if let Some(count) = unsafe { count.as_mut() } {
        *count = devices.into();
    }
    (0..devices).map(describe).chain([ptr::null_mut()]).collect::<Vec<_>>().leak().as_mut_ptr()
}

/// Ends the life of a list, and of the devices in it that are not open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_free_device_list(mut list: *mut *mut ibv_device) {
    let adapter = adapter();
    // SAFETY: The list ends with null. Neither it, its devices nor the contexts are ever really freed.
    unsafe {
        while let Some(device) = (*list).as_mut() {
            if !adapter.contexts.living.keys().any(|context| (*context.pointer::<ibv_context>()).device == *list) {
                device.name[0] = 0;
            }
            list = list.add(1);
        }
    }
}

/// A device's name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_device_name(device: *mut ibv_device) -> *const c_char {
    // SAFETY: The caller gives a device from a list.
    let name = unsafe { &(*device).name };
    require!(name[0] != 0, "a device that is not open is gone once its list is freed");
    name.as_ptr()
}

/// Opens a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_open_device(device: *mut ibv_device) -> *mut ibv_context {
    // SAFETY: The caller gives a device from a list, where each begins a `Device`.
    let (index, mut structure) = unsafe {
        ibv_get_device_name(device);
        ((*device.cast::<Device>()).index, ibv_context { device, cmd_fd: -1, async_fd: -1, ..blank() })
    };
    structure.num_comp_vectors = 1;
    structure.ops.poll_cq = Some(completion::poll);
    structure.ops.req_notify_cq = Some(completion::arm);
    structure.ops.post_send = Some(posting::post_send);
    structure.ops.post_recv = Some(posting::post_receive);
    let mut adapter = adapter();
    let gid = Gid::new(adapter.wire.host, index);
    adapter.contexts.add(structure, Context { gid })
}

/// Closes a device. The real library would leak whatever was left in it.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_close_device(context: *mut ibv_context) -> c_int {
    let mut adapter = adapter();
    adapter.contexts.remove(context);
    adapter.domains.require_gone("device context", |domain| domain.context == context.into());
    adapter.completion_queues.require_gone("device context", |queue| queue.context == context.into());
    adapter.channels.require_gone("device context", |channel| channel.context == context.into());
    0
}

/// The limits that any verbs device reports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_device(context: *mut ibv_context, attributes: *mut ibv_device_attr) -> c_int {
    let mut adapter = adapter();
    adapter.contexts.get(context);
    let settings = &adapter.settings;
    let limits = ibv_device_attr {
        max_mr_size: 96 << 30,
        vendor_id: 0x1d0f,
        vendor_part_id: 0xefa1,
        max_qp: MOST_QUEUE_PAIRS as c_int,
        max_qp_wr: settings.send_depth.min(settings.receive_depth) as c_int,
        max_sge: SEND_PIECES as c_int,
        max_sge_rd: 1,
        max_cq: 512,
        max_cqe: MOST_COMPLETIONS,
        max_mr: settings.regions as c_int,
        max_pd: 256,
        max_ah: settings.address_handles as c_int,
        max_pkeys: 1,
        phys_port_cnt: 1,
        // SAFETY: It is one of the bindings' structures.
        ..unsafe { blank() }
    };
    // SAFETY: The caller gives room for it.
    unsafe { attributes.write(limits) };
    0
}

/// The limits and capabilities that only EFA has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_query_device(context: *mut ibv_context, to: *mut efadv_device_attr, room: u32) -> c_int {
    require!(room as usize >= size_of::<efadv_device_attr>(), "RDMA capabilities need room for all of the attributes");
    let mut adapter = adapter();
    adapter.contexts.get(context);
    let settings = &adapter.settings;
    let capabilities = [
        (settings.read, EFADV_DEVICE_ATTR_CAPS_RDMA_READ),
        (settings.write, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE),
        (settings.rnr_retry, EFADV_DEVICE_ATTR_CAPS_RNR_RETRY),
        (settings.source_gid, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID),
    ];
    let attributes = efadv_device_attr {
        comp_mask: 0,
        max_sq_wr: settings.send_depth as u32,
        max_rq_wr: settings.receive_depth as u32,
        max_sq_sge: SEND_PIECES as u16,
        max_rq_sge: RECEIVE_PIECES as u16,
        inline_buf_size: INLINE_SIZE as u16,
        inline_buf_size_ex: INLINE_SIZE as u16,
        device_caps: capabilities.iter().filter(|(switch, _)| *switch != 0).map(|(_, bit)| bit).sum(),
        // Whatever the bits say, so that it cannot stand in for them.
        max_rdma_size: settings.rdma_size as u32,
    };
    // SAFETY: The caller gives `room` bytes, which is enough.
    unsafe { to.write(attributes) };
    0
}

/// Describes the one port. Its `active_mtu` is less than a message can be, and its link layer has no name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_port(context: *mut ibv_context, port: u8, to: *mut _compat_ibv_port_attr) -> c_int {
    adapter().contexts.get(context);
    if port != 1 {
        return libc::EINVAL;
    }
    let attributes = ibv_port_attr {
        state: IBV_PORT_ACTIVE,
        max_mtu: IBV_MTU_4096,
        active_mtu: IBV_MTU_4096,
        max_msg_sz: MESSAGE_SIZE as u32,
        gid_tbl_len: 1,
        pkey_tbl_len: 1,
        lmc: 1,
        max_vl_num: 1,
        phys_state: 5,
        link_layer: IBV_LINK_LAYER_UNSPECIFIED as u8,
        // SAFETY: It is one of the bindings' structures.
        ..unsafe { blank() }
    };
    // SAFETY: The caller gives room for the old, shorter structure, which is all that the exported function fills.
    unsafe { to.cast::<u8>().copy_from((&raw const attributes).cast(), offset_of!(ibv_port_attr, port_cap_flags2)) };
    0
}

/// The port's one GID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_gid(context: *mut ibv_context, port: u8, index: c_int, to: *mut ibv_gid) -> c_int {
    let gid = adapter().contexts.get(context).gid;
    if (port, index) != (1, 0) {
        return -1;
    }
    // SAFETY: The caller gives room for it.
    unsafe { to.write(ibv_gid { raw: transmute!(gid) }) };
    0
}

/// The table with that GID.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn _ibv_query_gid_table(
    context: *mut ibv_context,
    entries: *mut ibv_gid_entry,
    room: usize,
    flags: c_uint,
    entry_size: usize,
) -> c_long {
    let gid = ibv_gid { raw: transmute!(adapter().contexts.get(context).gid) };
    if room == 0 || flags != 0 || entry_size < size_of::<ibv_gid_entry>() {
        return (-libc::EINVAL).into();
    }
    // SAFETY: The caller gives room for an entry.
    unsafe {
        entries.write(ibv_gid_entry { gid, gid_index: 0, port_num: 1, gid_type: IBV_GID_TYPE_IB, ndev_ifindex: 0 })
    };
    1
}

/// Makes a protection domain.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd {
    let mut adapter = adapter();
    let gid = adapter.contexts.get(context).gid;
    adapter.domains.add(ibv_pd { context, handle: 0 }, Domain { context: context.into(), gid })
}

/// Destroys a protection domain.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_dealloc_pd(domain: *mut ibv_pd) -> c_int {
    let mut adapter = adapter();
    adapter.domains.remove(domain);
    adapter.queue_pairs.require_gone("protection domain", |pair| pair.domain == domain.into());
    adapter.regions.objects.require_gone("protection domain", |region| region.domain == domain.into());
    adapter.addresses.require_gone("protection domain", |address| address.domain == domain.into());
    0
}
