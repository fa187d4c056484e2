//! Regions that local peers map, and then read, write and update with no help from their owner.
//!
//! Each is a `memfd` of its own that is never used for anything else, so a peer that is late to see it close writes to
//! memory that nobody reads. Its last bytes say how long it is and whether it is open.
#![allow(unsafe_code)]

use super::Shm;
use flitwire_core::link::{Gate, Portion, Slot, Window};
use flitwire_core::{RemoteKey, Rights};
use flitwire_hugepages::SharedRegion;
use flitwire_pkt::record::{Head, Kind};
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[repr(C, align(128))]
struct Trailer {
    gate: Gate,
    length: AtomicU64,
}

/// How many bytes a window needs after its own.
pub const WINDOW_TRAILER: usize = size_of::<Trailer>();

/// The trailer of a mapping, and how many bytes lie before it.
///
/// # Safety
/// The mapping is at `start`, which is page-aligned, and its `len` bytes stay mapped for `'a`.
#[inline(always)]
unsafe fn trailer<'a>(start: NonNull<u8>, len: usize) -> Option<(&'a Trailer, usize)> {
    let room = (len / WINDOW_TRAILER).checked_sub(1)? * WINDOW_TRAILER;
    // SAFETY: the trailer is aligned and in bounds, and any bits are valid for its atomics.
    Some((unsafe { start.add(room).cast().as_ref() }, room))
}

fn own_trailer(region: &SharedRegion) -> &Trailer {
    // SAFETY: the region is mapped for as long as it is borrowed.
    unsafe { trailer(region.as_ptr(), region.len()) }.expect("a region is at least a page").0
}

/// This endpoint's windows.
#[derive(Default)]
pub(super) struct Windows {
    open: BTreeMap<u64, Arc<SharedRegion>>,
    /// The keys of those that some peer has yet to be told to unmap.
    pub closed: Vec<u64>,
}

impl Shm {
    /// Lets peers map the first `length` bytes of `region` once they have used `key`. At least [`WINDOW_TRAILER`] bytes
    /// must follow them, and nothing else may use the region.
    pub fn open_window(&mut self, key: RemoteKey, region: Arc<SharedRegion>, length: usize, rights: Rights) {
        let trailer = own_trailer(&region);
        trailer.length.store(length as u64, Relaxed);
        trailer.gate.open(rights);
        self.windows.open.insert(key.0, region);
    }

    /// Closes a window as [`Gate::close`] does, and gives whether `key` was one.
    pub fn close_window(&mut self, key: RemoteKey) -> bool {
        let Some(region) = self.windows.open.remove(&key.0) else { return false };
        own_trailer(&region).gate.close();
        self.windows.closed.push(key.0);
        true
    }

    /// A peer that cannot be given the descriptor goes on asking, and this is tried again each time.
    pub(super) fn lend_window(&mut self, peer: Slot, RemoteKey(key): RemoteKey) -> Option<()> {
        let channel = self.channels.get_mut(peer.index())?.as_deref_mut()?;
        if channel.is_greeted
            && !channel.peer.windows.has_given(key)
            && let (Some(region), Some(socket)) = (self.windows.open.get(&key), &channel.peer.contact.socket)
        {
            channel.lane.producer.has_room(0).then_some(())?;
            if channel.peer.windows.give(socket, key, region) {
                channel.write(Head::new(Kind::LENT, 0, 0), &[], Portion::Whole)?;
            }
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn find_window(&mut self, peer: Slot, RemoteKey(key): RemoteKey) -> Option<Window<'_>> {
        let mapping = self.channel(peer)?.peer.windows.mapped(key)?;
        // SAFETY: the mapping lasts for as long as `self` is borrowed.
        let (trailer, room) = unsafe { trailer(mapping.as_ptr(), mapping.len()) }?;
        let length = room.min(trailer.length.load(Relaxed) as usize);
        // SAFETY: the bytes are in the mapping, which nothing else in this process uses. Other processes can change
        // only what gets copied out: no length or index is read from them.
        let bytes = unsafe { slice::from_raw_parts_mut(mapping.as_ptr().as_ptr(), length) };
        Some(Window { bytes, gate: &trailer.gate })
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        self.open.values().for_each(|region| own_trailer(region).gate.close());
    }
}
