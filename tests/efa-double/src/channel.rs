//! Completion channels: a descriptor that becomes readable when an armed queue gets a completion.

use crate::adapter::adapter;
use crate::objects::Handle;
use flitwire_verbs_sys::*;
use rustix::event::{EventfdFlags, eventfd};
use std::collections::VecDeque;
use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::{AsRawFd, OwnedFd};

pub struct Channel {
    pub context: Handle,
    /// It counts the events.
    descriptor: OwnedFd,
    events: VecDeque<Handle>,
}

impl Channel {
    pub fn signal(&mut self, queue: Handle) {
        self.events.push_back(queue);
        rustix::io::write(&self.descriptor, &1u64.to_ne_bytes()).unwrap();
    }

    pub fn forget(&mut self, queue: Handle) {
        self.events.retain(|&event| event != queue || rustix::io::read(&self.descriptor, &mut [0; 8]).is_err());
    }
}

/// Makes a channel. Its descriptor blocks until the caller changes that.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_create_comp_channel(context: *mut ibv_context) -> *mut ibv_comp_channel {
    let mut adapter = adapter();
    adapter.contexts.get(context);
    let descriptor = match eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE) {
        Ok(descriptor) => descriptor,
        Err(error) => return crate::objects::refuse(error.raw_os_error()),
    };
    let structure = ibv_comp_channel { context, fd: descriptor.as_raw_fd(), refcnt: 0 };
    adapter.channels.add(structure, Channel { context: context.into(), descriptor, events: VecDeque::new() })
}

/// Destroys a channel.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> c_int {
    let mut adapter = adapter();
    adapter.channels.remove(channel);
    adapter.completion_queues.require_gone("completion channel", |queue| queue.channel == Some(channel.into()));
    0
}

/// Takes the next event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_get_cq_event(
    channel: *mut ibv_comp_channel,
    queue: *mut *mut ibv_cq,
    queue_context: *mut *mut c_void,
) -> c_int {
    let descriptor = adapter().channels.get(channel).descriptor.as_raw_fd();
    // SAFETY: There is room for the count. The read may block, so the lock is not held.
    if unsafe { libc::read(descriptor, [0u64].as_mut_ptr().cast(), 8) } < 0 {
        return -1;
    }
    let mut adapter = adapter();
    let signalled = adapter.channels.get(channel).events.pop_front().unwrap();
    adapter.completion_queues.get(signalled).unacknowledged += 1;
    // SAFETY: The caller gives places for both, and the queue exists.
    unsafe {
        queue.write(signalled.pointer());
        queue_context.write((**queue).cq_context);
    }
    0
}

/// Acknowledges events that were taken.
#[unsafe(no_mangle)]
pub extern "C" fn ibv_ack_cq_events(queue: *mut ibv_cq, count: c_uint) {
    let mut adapter = adapter();
    let queue = adapter.completion_queues.get(queue);
    require!(count <= queue.unacknowledged, "only events that were taken are acknowledged");
    queue.unacknowledged -= count;
}
