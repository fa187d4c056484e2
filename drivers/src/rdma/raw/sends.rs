//! The send slots. Each has a request that is built once, and is not used again until the device has finished with it.
//!
//! Where completions are ordered, only one request in several asks for one, and that frees those before it too.

use super::owned::Plain;
use super::queue_pair::{Idle, QUEUE_KEY};
use super::{AddressHandle, Completion, Pool, QueuePair, Work, pool};
use crate::rdma::place;
use crate::rdma::shape::Shape;
use flitwire_hugepages::Policy;
use flitwire_pkt::Locator;
use flitwire_verbs_sys::*;
use std::cell::{Cell, UnsafeCell};
use std::sync::Arc;
use std::{io, ptr};

/// Ends a list of slots. No slot has this index, so a bounds check finds the end too.
const NONE: usize = usize::MAX;

struct Request {
    send: ibv_send_wr,
    piece: ibv_sge,
    /// Keeps the handle in `send` alive.
    handle: Option<Arc<AddressHandle>>,
    /// Where `send` is addressed to, if there is a handle.
    to: Locator,
}

struct Slot {
    request: UnsafeCell<Request>,
    /// The next free slot; or, while the device has this one, the unsignalled one before it.
    link: Cell<usize>,
}

impl Slot {
    /// # Safety
    /// Nothing else borrows the request. The library reads it only while it is being posted.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the request is in a cell")]
    unsafe fn request(&self) -> &mut Request {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.request.get() }
    }

    /// # Safety
    /// It is the first on the `free` list, has room for the bytes, and has an address handle.
    #[inline(always)]
    unsafe fn fill(&self, free: &mut usize, bytes: &[u8], trailer: &[u8]) -> Frame {
        // SAFETY: the device does not have a free slot, and the rest is the caller's promise.
        unsafe {
            let piece = &mut self.request().piece;
            pool::write(piece.addr, bytes);
            if !trailer.is_empty() {
                pool::write(piece.addr + bytes.len() as u64, trailer);
            }
            piece.length = (bytes.len() + trailer.len()) as u32;
        }
        Frame(std::mem::replace(free, self.link.get()))
    }
}

/// A queue pair somewhere.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub handle: &'a Arc<AddressHandle>,
    pub locator: &'a Locator,
}

impl Destination<'_> {
    #[inline(always)]
    pub(super) fn queue(&self) -> u32 {
        place::split(self.locator).1
    }
}

/// A filled slot that the device does not have.
#[must_use]
pub struct Frame(usize);

/// Frames that go with one doorbell.
#[must_use]
pub struct Train {
    first: *mut ibv_send_wr,
    last: *mut ibv_send_wr,
    pub len: usize,
}

impl Train {
    #[inline(always)]
    pub fn new() -> Self {
        Self { first: ptr::null_mut(), last: ptr::null_mut(), len: 0 }
    }
}

pub struct SendRing {
    /// They point to themselves and to each other, so they never move and are never borrowed uniquely.
    slots: Vec<Slot>,
    free: usize,
    /// The newest of the slots that no signalled one follows.
    unsignalled: usize,
    /// The request that takes this to zero is signalled.
    countdown: usize,
    signal_every: usize,
    inline: usize,
    longest: usize,
    /// How many completions have been asked for, and how many have come.
    asked: u64,
    answered: u64,
    _pool: Pool,
}

// SAFETY: its pointers lead only into what it owns.
unsafe impl Send for SendRing {}

impl SendRing {
    pub fn new(pair: &QueuePair, shape: &Shape, pages: Policy) -> io::Result<Self> {
        let pool = Pool::new(&pair.domain, shape.sends, shape.frame, pages)?;
        let slot = |index| {
            let mut send = ibv_send_wr { wr_id: Work::Send.id(index), num_sge: 1, ..Plain::zeroed() };
            (send.opcode, send.wr.ud.remote_qkey) = (IBV_WR_SEND, QUEUE_KEY);
            let request =
                UnsafeCell::new(Request { send, piece: pool.piece(index, 0), handle: None, to: Locator::default() });
            Slot { request, link: Cell::new(NONE) }
        };
        let mut ring = Self {
            slots: (0..shape.sends).map(slot).collect(),
            free: NONE,
            unsignalled: NONE,
            countdown: shape.signal_every,
            signal_every: shape.signal_every,
            inline: pair.inline,
            longest: shape.frame,
            asked: 0,
            answered: 0,
            _pool: pool,
        };
        for slot in &ring.slots {
            let request = slot.request.get();
            // SAFETY: nothing borrows the request.
            unsafe { (*request).send.sg_list = &raw mut (*request).piece };
        }
        ring.free_all();
        Ok(ring)
    }

    fn free_all(&mut self) {
        (self.free, self.unsignalled, self.asked) = (NONE, NONE, self.answered);
        (0..self.slots.len()).rev().for_each(|index| self.release(Frame(index)));
    }

    /// Frees every slot. Frames that are held elsewhere have to be dropped.
    pub fn reclaim(&mut self, _: &Idle) {
        self.free_all();
    }

    pub fn is_full(&self) -> bool {
        self.free == NONE
    }

    /// How many completions are still to come.
    pub fn awaited(&self) -> u64 {
        self.asked.wrapping_sub(self.answered)
    }

    /// How many completions there have been.
    pub fn answered(&self) -> u64 {
        self.answered
    }

    /// Copies `bytes` and then `trailer` to a free slot, if there is one.
    ///
    /// # Panics
    /// If they are longer than the device's frames.
    #[inline(always)]
    pub fn fill(&mut self, to: Destination, bytes: &[u8], trailer: &[u8]) -> Option<Frame> {
        let slot = self.slots.get(self.free)?;
        assert!(bytes.len() + trailer.len() <= self.longest, "a frame is longer than its device allows");
        // SAFETY: the slot is free and long enough, and is given a handle.
        unsafe {
            let request = slot.request();
            (request.to, request.send.wr.ud.remote_qpn) = (*to.locator, to.queue());
            if !request.handle.as_ref().is_some_and(|handle| Arc::ptr_eq(handle, to.handle)) {
                (request.send.wr.ud.ah, request.handle) = (to.handle.handle.as_ptr(), Some(to.handle.clone()));
            }
            Some(slot.fill(&mut self.free, bytes, trailer))
        }
    }

    /// The same for a short frame, but only if the next free slot is still addressed to `to` from its last use.
    #[inline(always)]
    pub fn refill(&mut self, to: &Locator, bytes: &[u8]) -> Option<Frame> {
        let slot = self.slots.get(self.free).filter(|_| pool::SHORT.contains(&bytes.len()))?;
        // SAFETY: the slot is free and has a handle, and none is too small for a short frame.
        unsafe {
            let request = slot.request();
            (request.to == *to && request.handle.is_some()).then(|| slot.fill(&mut self.free, bytes, &[]))
        }
    }

    pub fn bytes<'a>(&'a self, frame: &'a Frame) -> &'a [u8] {
        // SAFETY: the slot cannot be filled or posted while the ring is borrowed.
        unsafe {
            let piece = self.slots[frame.0].request().piece;
            pool::read(piece.addr, piece.length as usize)
        }
    }

    pub fn addressee(&self, frame: &Frame) -> Locator {
        // SAFETY: nothing else borrows the request.
        unsafe { self.slots[frame.0].request() }.to
    }

    #[inline(always)]
    pub fn release(&mut self, frame: Frame) {
        self.slots[frame.0].link.set(std::mem::replace(&mut self.free, frame.0));
    }

    /// Has the next frame ask for a completion.
    pub fn signal_next(&mut self) {
        self.countdown = 1;
    }

    /// Only one train may be in the making at a time.
    #[inline(always)]
    pub fn append(&mut self, train: &mut Train, frame: Frame) {
        let slot = &self.slots[frame.0];
        slot.link.set(std::mem::replace(&mut self.unsignalled, frame.0));
        self.countdown -= 1;
        // SAFETY: nothing else borrows the request, or the train's last one.
        unsafe {
            let request = slot.request();
            let mut flags = if request.piece.length as usize <= self.inline { IBV_SEND_INLINE } else { 0 };
            if self.countdown == 0 {
                (self.countdown, self.unsignalled) = (self.signal_every, NONE);
                self.asked += 1;
                flags |= IBV_SEND_SIGNALED;
            }
            (request.send.send_flags, request.send.next) = (flags, ptr::null_mut());
            let send = &raw mut (*slot.request.get()).send;
            *if train.len == 0 { &mut train.first } else { &mut (*train.last).next } = send;
            (train.last, train.len) = (send, train.len + 1);
        }
    }

    /// Gives how many frames the device took, as an error if that is not all. It frees the others.
    #[inline(always)]
    pub fn post(&mut self, pair: &QueuePair, train: Train) -> Result<usize, usize> {
        let mut refused = ptr::null_mut();
        // SAFETY: the requests and their handles are valid, and their slots are not written before their completions.
        if train.len == 0 || unsafe { (pair.post_send)(pair.pair.as_ptr(), train.first, &mut refused) } == 0 {
            return Ok(train.len);
        }
        // SAFETY: the library has named a request of the train, or none.
        Err(train.len - unsafe { self.take_back(refused) })
    }

    /// Undoes `append` for the end of a train, and gives its length.
    ///
    /// # Safety
    /// `send` is null, or a request of this ring's latest train. The device has taken none from there on.
    #[cold]
    unsafe fn take_back(&mut self, mut send: *const ibv_send_wr) -> usize {
        let mut count = 0;
        // SAFETY: the caller gives a chain of this ring's requests.
        while let Some(&ibv_send_wr { wr_id, next, send_flags, .. }) = unsafe { send.as_ref() } {
            let index = wr_id as u32 as usize;
            if count == 0 {
                (self.unsignalled, self.countdown) = (self.slots[index].link.get(), 1);
            }
            self.asked -= u64::from(send_flags & IBV_SEND_SIGNALED != 0);
            self.release(Frame(index));
            (send, count) = (next, count + 1);
        }
        count
    }

    /// Frees a slot that the device has finished with, and the unsignalled ones before it.
    #[inline(always)]
    fn free_from(&mut self, mut index: usize) {
        self.answered += 1;
        while let Some(slot) = self.slots.get(index) {
            index = slot.link.replace(std::mem::replace(&mut self.free, index));
        }
    }

    /// Frees the slots of a request that has succeeded, and of those before it.
    #[inline(always)]
    pub fn finish(&mut self, completion: Completion) {
        debug_assert!(completion.is_done());
        self.free_from(completion.index());
    }

    /// Frees only those before it, whatever its outcome, and gives its own. An unsignalled request has a completion
    /// only if it fails, and then its slot waits for a later one as usual.
    pub fn take(&mut self, completion: Completion) -> Option<Frame> {
        let slot = self.slots.get(completion.index())?;
        // SAFETY: nothing else borrows the request.
        if unsafe { slot.request() }.send.send_flags & IBV_SEND_SIGNALED == 0 {
            return None;
        }
        self.free_from(slot.link.get());
        Some(Frame(completion.index()))
    }

    /// Lets go of the address handles that free slots were last used with.
    pub fn drop_idle_handles(&mut self) {
        let mut index = self.free;
        while let Some(slot) = self.slots.get(index) {
            // SAFETY: nothing else borrows the request, and `fill` gives it a handle before it is posted again.
            unsafe { slot.request() }.handle = None;
            index = slot.link.get();
        }
    }
}
