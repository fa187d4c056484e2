//! Sending: straight to the link when it has room, else through the peer's queue.

use super::credit::Amount;
use super::gather::write_prefix;
use super::operation::{Operation, Stage};
use super::receipt::head_at;
use super::{SHORT, Session, Transfers};
use crate::link::{Link, Portion, Slot, UNCUT};
use crate::{Buffer, Direction, Error, Label, Level, Mistake, PeerId, Refused, SendOptions, Service, Tag, Token};
use flitwire_pkt::record::{Head, Kind};

/// No link would rather offer a message this short.
const ALWAYS_EAGER: usize = 512;

/// Whether a message of `length` bytes should wait for its receive. `bytes` is empty if it has a layout.
#[inline(always)]
pub(super) fn is_better_offered(link: &impl Link, bytes: &[u8], length: usize) -> bool {
    length > ALWAYS_EAGER && (length > link.eager_limit() || link.prefers_offer(bytes))
}

/// Whether a grant of credit may be waiting unread. If so, a message that lacks credit waits one poll rather than
/// being offered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Credit {
    Fresh,
    Stale,
}

/// The head of a `MESSAGE` or an `OFFER`.
#[inline(always)]
pub(super) fn labelled(kind: Kind, argument: u32, label: Label) -> Head {
    match label {
        Label::Tagged(Tag(tag)) => Head::new(kind, argument, tag).tagged(),
        Label::Untagged => Head::new(kind, argument, 0),
    }
}

/// The head of a message that is sent at once.
#[inline(always)]
pub(super) fn message_head(label: Label, message: &[u8], data: Option<u64>) -> Head {
    labelled(Kind::MESSAGE, message.len() as u32, label).with_data_if(data.is_some())
}

impl Session {
    /// Tells the peer the next record's completion data, if it has any; `None` if the link has no room. A peer
    /// remembers the last value, so a sender that always gives the same one, as MPI does its rank, pays for it once.
    #[inline(always)]
    pub(super) fn note(&mut self, link: &mut impl Link, peer: Slot, data: Option<u64>) -> Option<()> {
        if let Some(data) = data.filter(|&data| data != self.note_sent) {
            link.write(peer, Head::new(Kind::NOTE, 0, data), &[], Portion::Deferred)?;
            self.note_sent = data;
        }
        Some(())
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// Has `write` write a whole message, if nothing is queued ahead of it, there is credit, and the peer has its data.
    #[inline(always)]
    pub fn write_now(
        &mut self,
        peer: Slot,
        message: &[u8],
        data: Option<u64>,
        write: impl FnOnce() -> Option<usize>,
    ) -> Option<()> {
        let session = &mut self.peers[peer].state;
        let is_ready = session.sends.is_empty() && data.is_none_or(|data| data == session.note_sent);
        let left = session.credit.checked_sub(Amount::for_message(message.len())).filter(|_| is_ready)?;
        write()?;
        session.credit = left;
        session.tally.sent.add_message_bytes(message.len());
        Some(())
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        link: &mut impl Link,
        peer: PeerId,
        label: Label,
        mut buffer: B,
        token: Token,
        options: SendOptions,
    ) -> Result<(), Refused<B>> {
        let is_reliable = self.service == Service::Reliable;
        if !is_reliable && options.level != Level::Reusable {
            return Err(Refused { error: Error::Invalid(Mistake::DatagramLevel), buffer });
        }
        if let Err(error) = self.connect(link, peer.slot).and(self.check_room()) {
            return Err(Refused { error, buffer });
        }
        let is_plain = is_reliable && options.level == Level::Reusable && buffer.layout().is_none();
        let is_written = is_plain && self.write_express(link, peer.slot, label, &buffer, options.data).is_some();
        if is_written && options.is_express() && self.can_complete_express() {
            self.complete_send(peer, label, buffer, token, options.data);
            return Ok(());
        }
        self.operations.room -= 1;
        let (level, report) = (options.level, options.report());
        let send = || Operation { level, report, ..Operation::new(Direction::Send, peer, label, buffer, token) };
        let index = self.operations.all.insert_with(send);
        self.operations.set_data(index, options.data);
        if is_written {
            self.operations.end(index);
            return Ok(());
        }
        let sends = &mut self.peers[peer.slot].state.sends;
        let is_first = sends.is_empty();
        sends.push(&mut self.operations.all, index);
        if !is_first || self.write_sends(link, peer.slot, Credit::Stale).is_none() {
            self.needy.add(peer.slot);
        }
        Ok(())
    }

    /// Starts queued sends in order; `None` if one is left.
    pub(super) fn write_sends(&mut self, link: &mut impl Link, peer: Slot, mut credit: Credit) -> Option<()> {
        if self.service == Service::Datagrams {
            return self.write_datagrams(link, peer);
        }
        while let Some(index) = self.peers[peer].state.sends.first() {
            let data = self.operations.data(index);
            let (session, send) = (&mut self.peers[peer].state, &mut self.operations.all[index]);
            let prefers_offer =
                send.level.awaits_match() || send.is_exposed || is_better_offered(link, &send.buffer, send.length);
            match session.credit.checked_sub(Amount::for_message(send.length)) {
                Some(left) if !prefers_offer => {
                    session.note(link, peer, data)?;
                    let head = labelled(Kind::MESSAGE, send.length as u32, send.envelope.label());
                    let head = head_at(send.level, head.with_data_if(send.has_data));
                    let length = send.length;
                    // A message that costs no byte credit has to be one record.
                    let moved = if send.buffer.layout().is_some() && length <= SHORT {
                        link.write(peer, head, &self.operations.pack_short(index)?[..length], Portion::Whole)?
                    } else if send.buffer.layout().is_none() && length <= UNCUT {
                        link.write(peer, head, &send.buffer, Portion::Deferred)?
                    } else {
                        write_prefix(link, peer, head, &mut send.buffer, 0..length)?
                    };
                    let send = &mut self.operations.all[index];
                    (send.stage, send.moved, session.credit, credit) = (Stage::Writing, moved, left, Credit::Stale);
                    session.tally.sent.add_message_bytes(length);
                    self.finish_message(link, peer)?;
                }
                None if !prefers_offer => {
                    session.tally.stall();
                    (credit == Credit::Fresh).then(|| self.write_offer(link, peer, index))??;
                }
                _ => self.write_offer(link, peer, index)?,
            }
        }
        Some(())
    }

    /// Writes the rest of a message that was cut; `None` if some is left, and no other record may go yet.
    #[inline(always)]
    pub(super) fn finish_message(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        if self.peers[peer].state.sends.is_empty() { Some(()) } else { self.finish_first(link, peer) }
    }

    fn finish_first(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let sends = &mut self.peers[peer].state.sends;
        let index = sends.first()?;
        let send = &mut self.operations.all[index];
        if send.stage == Stage::Writing {
            while send.moved < send.length {
                send.moved += write_prefix(link, peer, Head::MORE, &mut send.buffer, send.moved..send.length)?;
            }
            sends.pop(&mut self.operations.all);
            self.end_written(peer, index);
        }
        Some(())
    }
}
