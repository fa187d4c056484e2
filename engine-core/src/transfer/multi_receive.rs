//! One posted buffer that takes many messages.
//!
//! Each message but the last gets a piece cut from the buffer's front, and is then a receive like any other. The last
//! gets what is left, and its completion waits for those of the pieces.

use super::Transfers;
use crate::matching::Posting;
use crate::memory::Index;
use crate::{Buffer, Error, Failure, Filter};

/// Pieces start at multiples of this from the start of the buffer.
const ALIGNMENT: usize = 8;

impl<B: Buffer> Transfers<'_, B> {
    /// Puts a piece of the multi-receive `whole` in the table, for a message of `length` bytes; `None` if that is to be
    /// its last. So it is when the table has no room for another completion.
    #[inline(never)]
    pub(super) fn take_piece(&mut self, whole: Index, length: usize) -> Option<Index> {
        let receive = &mut self.operations.all[whole];
        let size = length.checked_next_multiple_of(ALIGNMENT).filter(|_| self.operations.room > 0)?;
        receive.buffer.len().checked_sub(size).filter(|&left| left >= receive.length)?;
        let (pattern, token, report) = (receive.pattern(), receive.token, receive.report);
        let buffer = receive.buffer.split_front(size)?;
        let piece = self.admit_receive(pattern, buffer, token);
        self.operations.all[piece].report = report;
        self.operations.adopt(whole, piece);
        Some(piece)
    }

    /// Gives a multi-receive that is in no list the messages that are waiting for it, and posts it if it has room left.
    pub(super) fn start_multi_receive(&mut self, whole: Index, filter: Filter, longest: usize) {
        self.operations.make_whole(whole, longest);
        loop {
            let message = match self.find_stored(filter) {
                Ok(Some(message)) => message,
                Err(Error::PeerLost(cause)) => return self.operations.fail(whole, Failure::PeerLost(cause)),
                _ => return self.post_last_in_table(whole),
            };
            let length = self.store.messages.content(message).content.length();
            let Some(piece) = self.take_piece(whole, length) else { return self.take_stored(whole, message) };
            self.take_stored(piece, message);
        }
    }
}
