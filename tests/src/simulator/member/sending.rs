//! A member's sends and injects.

use super::{Member, Node};
use crate::simulator::Bytes;
use crate::simulator::ledger::{Ledger, Message};
use crate::simulator::parcel::{Contents, Parcel};
use crate::simulator::plan::{self, Feature, pick};
use flitwire_core::network::Nanos;
use flitwire_core::{Completion, Counter, Error, Failure, INJECT_LIMIT, InjectOptions, Label, Level, Limit, PeerId};
use flitwire_core::{SendOptions, Token};

/// A message this short is never offered, so nothing can overtake it.
const SHORT: usize = 32;

pub(super) struct Sending {
    number: usize,
    to: usize,
    peer: PeerId,
    started_at: Nanos,
    is_silent: bool,
    pub may_stall: bool,
}

/// Whether a message is too long for a datagram; `None` if its peer is lost.
fn is_too_long(node: &mut Node, peer: PeerId, length: usize, data: Option<u64>) -> Option<bool> {
    node.datagram_limit(peer).ok().map(|limit| length + data.map_or(0, |data| size_of_val(&data)) > limit)
}

impl Member {
    /// Sends a message, or now and then enough to use up a peer's credit.
    pub fn send_some(&mut self, node: &mut Node, ledger: &mut Ledger, to: usize) {
        let (prefers_inject, longest) = (self.random.u8(..3) == 0, self.habits.longest);
        let (count, longest) = if self.random.u8(..30) == 0 { (100, longest.min(700)) } else { (1, longest) };
        for _ in 0..count {
            let (label, length) = (plan::label(&mut self.random), plan::length(&mut self.random, longest));
            let mut message = self.message(to, label, length);
            // Few values, since a link skips one that it has just sent.
            message.data = self.uses(Feature::Data).then(|| pick(&mut self.random, &[0, 1, 1, u64::MAX]));
            if prefers_inject && length <= INJECT_LIMIT {
                self.inject(node, ledger, to, message);
                continue;
            }
            if self.uses(Feature::Levels) && !self.habits.sends_datagrams() {
                message.level = pick(&mut self.random, &[Level::Received, Level::Matched, Level::Placed]);
            }
            self.send(node, ledger, to, message);
        }
    }

    /// Sends an empty message, and gives whether it was taken.
    pub(super) fn send_nothing(&mut self, node: &mut Node, ledger: &mut Ledger, to: usize) -> bool {
        self.send(node, ledger, to, self.message(to, Label::Untagged, 0)).is_some()
    }

    fn message(&self, to: usize, label: Label, length: usize) -> Message {
        let (channel, service) = ((self.own, self.contacts[to].address.instance), self.habits.service);
        let level = Level::Reusable;
        Message { channel, label, length, data: None, level, service, completed_at: None, is_owed: false }
    }

    fn inject(&mut self, node: &mut Node, ledger: &mut Ledger, to: usize, message: Message) {
        let Some(peer) = self.id(node, ledger, to) else { return };
        let (number, Message { label, length, data, .. }) = (ledger.messages.len(), &message);
        let (bytes, plain) = (Bytes::message(number as u64, *length), InjectOptions::default());
        let options = data.map_or(plain, |data| plain.data(data));
        let options = if self.uses(Feature::InPlace) { options.more() } else { options };
        let mut room = bytes.len();
        let outcome = if self.uses(Feature::InPlace) {
            room = INJECT_LIMIT.min(room + pick(&mut self.random, &[0, 1, 40, 2000]));
            node.inject_in_place(peer, *label, room, options, |place| {
                assert_eq!(place.len(), room);
                place[..bytes.len()].copy_from_slice(&bytes);
                bytes.len()
            })
        } else if options == plain {
            node.inject(peer, *label, &bytes)
        } else {
            node.inject_with(peer, *label, &bytes, options)
        };
        if self.habits.sends_datagrams() && is_too_long(node, peer, room, *data) == Some(true) {
            assert_eq!(outcome, Err(Error::LimitReached(Limit::DatagramSize)));
        } else if let Err(error) = outcome {
            assert_eq!(error, Error::WouldBlock);
        } else {
            self.contacts[to].handed_over.push(number);
            self.count(Counter::Send, true);
            ledger.messages.push(message);
        }
    }

    /// `None` if there was no room.
    fn send(&mut self, node: &mut Node, ledger: &mut Ledger, to: usize, message: Message) -> Option<()> {
        let peer = self.id(node, ledger, to).filter(|_| self.sends.len() < self.quota())?;
        let (number, token, is_silent) = (ledger.messages.len(), self.next_token(), self.uses(Feature::Silent));
        let (buffer, may_stall) = self.source(Bytes::message(number as u64, message.length));
        let buffer = buffer.witnessed(token, &self.dropped);
        let options = SendOptions::default().level(message.level);
        let options = message.data.map_or(options, |data| options.data(data));
        let outcome = match if is_silent { options.silent() } else { options } {
            options if options == SendOptions::default() => node.send(peer, message.label, buffer, token),
            options => node.send_with(peer, message.label, buffer, token, options),
        };
        if let Err(refused) = outcome {
            refused.buffer.open();
            self.check_refusal(refused.error);
            return None;
        }
        self.sends.insert(token, Sending { number, to, peer, started_at: ledger.now, is_silent, may_stall });
        ledger.messages.push(message);
        Some(())
    }

    pub(super) fn sent(&mut self, node: &mut Node, ledger: &mut Ledger, completion: Completion<Parcel>) {
        let Completion { token, peer, result, .. } = completion;
        let send = self.sends.remove(&token).expect("a send completes once");
        let Message { label, length, data, level, .. } = ledger.messages[send.number];
        assert_eq!((peer, completion.label), (send.peer, label));
        let is_too_long =
            if self.habits.sends_datagrams() { is_too_long(node, peer, length, data) } else { Some(false) };
        match result {
            Ok(()) => assert!(completion.length == length && !send.is_silent && is_too_long != Some(true)),
            Err(Failure::DatagramSize) => assert_ne!(is_too_long, Some(false), "a datagram that fitted was not sent"),
            Err(failure) => assert!(matches!(failure, Failure::PeerLost(_)), "a send failed: {failure}"),
        }
        if result.is_ok() && length <= SHORT && level == Level::Reusable && self.contacts[send.to].id == Some(peer) {
            let before = self.contacts[send.to].last_short.replace(send.number);
            assert!(before < Some(send.number), "message {} completed after {before:?}", send.number);
        }
        self.end_send(ledger, &send, &completion.buffer.open(), result);
    }

    pub(super) fn sent_silently(&mut self, ledger: &mut Ledger, token: Token, contents: &Contents) {
        let send = self.sends.remove(&token).filter(|send| send.is_silent).expect("only a silent send is dropped");
        self.end_send(ledger, &send, contents, Ok(()));
    }

    fn end_send(&mut self, ledger: &mut Ledger, send: &Sending, contents: &Contents, result: Result<(), Failure>) {
        let (message, contact) = (&mut ledger.messages[send.number], &mut self.contacts[send.to]);
        assert!(contents.bytes == Bytes::message(send.number as u64, message.length).0, "a send changed its buffer");
        let needs_answer = result.is_ok() && message.level != Level::Reusable && message.channel.1 != self.own;
        let is_too_soon = needs_answer && ledger.now < send.started_at + ledger.round_trip;
        assert!(!is_too_soon, "message {} completed before its peer could have answered", send.number);
        message.completed_at = result.is_ok().then_some(ledger.now);
        contact.handed_over.extend((result.is_ok() && contact.id == Some(send.peer)).then_some(send.number));
        self.count(Counter::Send, result.is_ok());
    }
}
