//! Short messages that go now or not at all, and have no completion.

use super::credit::Amount;
use super::send::labelled;
use super::{Transfers, datagram};
use crate::link::{Link, Portion, Slot};
use crate::memory::copy;
use crate::{Buffer, Counter, Error, INJECT_LIMIT, InjectOptions, Label, Limit, Service};
use flitwire_pkt::record::{Head, Kind};

/// What an inject sends.
pub(crate) trait Injected {
    /// The most bytes that it may come to.
    fn room(&self) -> usize;

    /// Puts it at the start of `room`, and gives its length.
    fn fill(self, room: &mut [u8]) -> usize;

    /// Writes it as one record under the head for its length, and gives that length.
    fn write(self, link: &mut impl Link, peer: Slot, head: impl Fn(usize) -> Head, portion: Portion) -> Option<usize>;
}

impl Injected for &[u8] {
    fn room(&self) -> usize {
        self.len()
    }

    fn fill(self, room: &mut [u8]) -> usize {
        copy(room, self);
        self.len()
    }

    #[inline(always)]
    fn write(self, link: &mut impl Link, peer: Slot, head: impl Fn(usize) -> Head, portion: Portion) -> Option<usize> {
        link.write(peer, head(self.len()), self, portion)
    }
}

/// A message that the user writes in the link's own memory.
pub(crate) struct InPlace<F> {
    pub room: usize,
    pub fill: F,
}

impl<F: FnOnce(&mut [u8]) -> usize> Injected for InPlace<F> {
    fn room(&self) -> usize {
        self.room
    }

    fn fill(self, room: &mut [u8]) -> usize {
        let length = (self.fill)(room);
        assert!(length <= self.room, "a message of {length} bytes was committed in room for {}", self.room);
        length
    }

    fn write(self, link: &mut impl Link, peer: Slot, head: impl Fn(usize) -> Head, _: Portion) -> Option<usize> {
        link.write_in_place(peer, self.room..=self.room, |room| {
            let length = self.fill(room);
            Some((head(length), length))
        })
    }
}

impl<B: Buffer> Transfers<'_, B> {
    pub fn inject(
        &mut self,
        link: &mut impl Link,
        peer: Slot,
        label: Label,
        message: impl Injected,
        options: InjectOptions,
    ) -> Result<(), Error> {
        let room = message.room();
        if room > INJECT_LIMIT {
            return Err(Error::LimitReached(Limit::InjectSize));
        }
        self.connect(link, peer)?;
        let is_datagram = self.service == Service::Datagrams;
        if is_datagram && room > datagram::limit(link, peer, options.data) {
            return Err(Error::LimitReached(Limit::DatagramSize));
        }
        let session = &mut self.peers[peer].state;
        let has_credit = is_datagram || session.credit.checked_sub(Amount::for_message(room)).is_some();
        // A queued send comes first. It may be half written, too, and not even a note can go in the middle of it.
        let written = if !has_credit {
            session.tally.stall();
            None
        } else if !session.sends.is_empty() {
            None
        } else if is_datagram {
            session.write_datagram(link, peer, label, options.data, room, |room| Some(message.fill(room)))
        } else {
            session.note(link, peer, options.data).and_then(|()| {
                let head = |length| labelled(Kind::MESSAGE, length as u32, label).with_data_if(options.data.is_some());
                let length = message.write(link, peer, head, options.portion())?;
                session.credit = session.credit.checked_sub(Amount::for_message(length))?;
                session.tally.sent.add_message_bytes(length);
                Some(())
            })
        };
        if !options.has_more {
            link.flush(peer);
        }
        // Room is no use to an inject that lacks credit, which may come only once the streams have ended.
        session.turns.is_inject_waiting = written.is_none() && has_credit;
        written.map(|()| self.count_success(Counter::Send)).ok_or_else(|| self.would_block(peer))
    }

    /// The longest datagram that can go to `peer` with no completion data.
    pub fn datagram_limit(&mut self, link: &mut impl Link, peer: Slot) -> Result<usize, Error> {
        self.connect(link, peer).map(|()| datagram::limit(link, peer, None))
    }
}
