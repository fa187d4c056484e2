//! Cutting the buffer of a multi-receive into pieces, and making it whole again.

use super::Buffer;
use super::owner::{Owner, Pool};
use std::mem;
use std::sync::Arc;

/// The pieces of a multi-receive.
impl Buffer {
    /// Makes its first `length` bytes a buffer of their own.
    pub(super) fn cut_piece(&mut self, length: usize) -> Option<Self> {
        let rest = self.len.checked_sub(length)?;
        let owner = match Owner::unpack(self.owner) {
            caller @ Owner::Caller(_) => caller,
            _ => Owner::Pool(Arc::into_raw(self.share_whole())),
        };
        let start = self.start;
        // SAFETY: `length` is within the bytes, and from here on each buffer has its own part of them.
        (self.start, self.len) = (unsafe { start.add(length) }, rest);
        Some(Self { start, len: length, owner: owner.pack() })
    }

    /// Makes it a piece of a whole, if it is not one yet, and gives a new count of that.
    fn share_whole(&mut self) -> Arc<Pool> {
        if let Some(pool) = self.pool().filter(|pool| matches!(***pool, Pool::Whole(_))) {
            return Arc::clone(&pool);
        }
        let (start, len) = (self.start, self.len);
        let pool = Arc::new(Pool::Whole(mem::take(self)));
        *self = Self { start, len, owner: Owner::Pool(Arc::into_raw(Arc::clone(&pool))).pack() };
        pool
    }

    /// Gives back the whole buffer of a multi-receive, if this is the only piece of it that has not been dropped; or
    /// else this piece. Any other buffer is whole already.
    pub fn rejoin(mut self) -> Result<Self, Self> {
        let Some(mut pool) = self.pool().filter(|pool| matches!(***pool, Pool::Whole(_))) else { return Ok(self) };
        let Some(Pool::Whole(whole)) = Arc::get_mut(&mut pool) else { return Err(self) };
        // It keeps the pool, so that cutting it up again allocates nothing.
        (self.start, self.len) = (whole.start, whole.len);
        Ok(self)
    }

    /// Makes a buffer that has been rejoined what it was before it was first cut.
    pub(super) fn leave_pool(&mut self) {
        if let Some(Pool::Whole(whole)) = self.pool().as_deref_mut().and_then(Arc::get_mut)
            && whole.len == self.len
        {
            *self = mem::take(whole);
        }
    }
}
