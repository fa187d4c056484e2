//! A member's receives, and the cancelling of them.

use super::{Member, Node};
use crate::simulator::Bytes;
use crate::simulator::ledger::{Arrival, Ledger, Wanted};
use crate::simulator::parcel::{Contents, Parcel};
use crate::simulator::plan::{self, Feature, Reading, pick};
use flitwire_core::{Completion, Counter, Failure, Label, ReceiveOptions, Tag, Token};

/// A multi-receive's pieces are multiples of this.
const ALIGNMENT: usize = 8;
/// A sweeper truncates longer messages, which saves time.
const MOST_SWEPT: usize = 8000;

#[derive(Default)]
pub(super) struct Receiving {
    pub number: usize,
    /// For a multi-receive, the room that each message is sure of.
    longest: Option<usize>,
    is_silent: bool,
    is_cancelled: bool,
    /// How many of its pieces have ended, and how many there are once the last has. Only a silent one can learn that
    /// early, from a dropped buffer that has overtaken a completion.
    ended: u32,
    pieces: Option<u32>,
    /// What a claim has said of its message.
    claimed: Option<flitwire_core::Arrival>,
}

impl Receiving {
    pub fn of_claim(number: usize, arrival: flitwire_core::Arrival) -> Self {
        Self { number, claimed: Some(arrival), ..Self::default() }
    }
}

impl Member {
    /// A random filter, with no source if the id for `from` has to wait.
    pub(super) fn wanted(&mut self, node: &mut Node, ledger: &Ledger, from: Option<usize>) -> Wanted {
        let source = from.and_then(|from| Some((self.contacts[from].address.instance, self.id(node, ledger, from)?)));
        Wanted { label: plan::label(&mut self.random), ignored: plan::ignored_bits(&mut self.random), source }
    }

    pub(super) fn capacity(&mut self) -> usize {
        let longest = self.habits.longest;
        if self.random.u8(..4) == 0 { plan::length(&mut self.random, longest) } else { longest }
    }

    /// Posts a receive if there is room.
    pub fn receive(&mut self, node: &mut Node, ledger: &mut Ledger, from: Option<usize>) {
        let (mut wanted, capacity) = (self.wanted(node, ledger, from), self.capacity());
        if self.receives.len() - self.sweepers.iter().flatten().count() >= self.quota() {
            return;
        }
        let mut receive = Receiving::default();
        // With no completion, only its filter says whose message it took and with what label.
        if wanted.source.is_some() && self.uses(Feature::Silent) {
            (receive.is_silent, wanted.ignored) = (true, 0);
        }
        let buffer = if self.uses(Feature::MultiReceive) {
            let longest = capacity.clamp(1, MOST_SWEPT);
            receive.longest = Some(longest);
            Parcel::flat(Bytes::blank(longest + pick(&mut self.random, &[0, 8, 100, 20_000])))
        } else {
            self.target(capacity)
        };
        self.post(node, ledger, wanted, buffer, receive);
    }

    fn post(
        &mut self,
        node: &mut Node,
        ledger: &mut Ledger,
        wanted: Wanted,
        buffer: Parcel,
        receive: Receiving,
    ) -> Option<Token> {
        let (token, plain) = (self.next_token(), ReceiveOptions::default());
        let (buffer, options) =
            (buffer.witnessed(token, &self.dropped), receive.longest.map_or(plain, |longest| plain.many(longest)));
        let outcome = match if receive.is_silent { options.silent() } else { options } {
            options if options == plain => node.receive(wanted.filter(), buffer, token),
            options => node.receive_with(wanted.filter(), buffer, token, options),
        };
        if let Err(refused) = outcome {
            refused.buffer.open();
            self.check_refusal(refused.error);
            return None;
        }
        let number = ledger.post(self.own, wanted);
        ledger.receives[number].is_pending = true;
        self.receives.insert(token, Receiving { number, ..receive });
        Some(token)
    }

    /// Keeps receives posted that take whatever is left, and gives whether one was missing.
    pub(super) fn sweep(&mut self, node: &mut Node, ledger: &mut Ledger) -> bool {
        let was_posted = self.sweepers.iter().all(Option::is_some);
        for (index, label) in [Label::Untagged, Tag(0).into()].into_iter().enumerate() {
            if self.sweepers[index].is_none() {
                let wanted = Wanted { label, ignored: u64::MAX, source: None };
                let buffer = self.target(self.habits.longest.min(MOST_SWEPT));
                self.sweepers[index] = self.post(node, ledger, wanted, buffer, Receiving::default());
            }
        }
        !was_posted
    }

    /// Cancels one of its receives, or tries to with a token that names none.
    pub fn cancel_any(&mut self, node: &mut Node) {
        let any = Token(self.random.u64(..=self.tokens));
        let next = self.receives.range(any..).next().map(|(&token, _)| token).filter(|_| self.random.u8(..4) > 0);
        self.cancel(node, next.unwrap_or(any));
    }

    pub(super) fn cancel(&mut self, node: &mut Node, token: Token) -> bool {
        let is_cancelled = node.cancel(token);
        if is_cancelled {
            let receive = self.receives.get_mut(&token).filter(|it| !it.is_cancelled && it.claimed.is_none());
            receive.expect("only a receive that is posted can be cancelled").is_cancelled = true;
        }
        is_cancelled
    }

    pub(super) fn received(&mut self, node: &Node, ledger: &mut Ledger, completion: Completion<Parcel>) {
        let Completion { token, peer, label, data, length, has_more, result, .. } = completion;
        let Contents { mut bytes, cuts, .. } = completion.buffer.open();
        let from = self.instance_of(node, peer);
        let receive = self.receives.get_mut(&token).expect("a receive completes once");
        assert!(result.is_err() || !receive.is_silent, "a silent receive reported its success");
        assert_eq!(result == Err(Failure::Cancelled), receive.is_cancelled && !has_more, "{result:?}");
        if has_more {
            assert!(result.is_err() || bytes.len() == length.next_multiple_of(ALIGNMENT), "a piece is the wrong size");
        } else {
            assert_eq!(receive.ended, cuts, "a multi-receive ended before its pieces");
            assert!(Some(bytes.len()) >= receive.longest, "a multi-receive left too little for its last message");
            receive.pieces = Some(cuts + 1);
        }
        let sent = match result {
            Ok(()) => Some(length),
            Err(Failure::Truncated { sent }) => {
                assert!(sent > length && length == bytes.len() && !has_more, "a message that fitted was truncated");
                Some(sent)
            }
            Err(Failure::PeerLost(_) | Failure::Cancelled) => None,
            Err(failure) => panic!("a receive failed: {failure}"),
        };
        if let Some(sent) = sent {
            assert!(bytes[length..] == *Bytes::blank(bytes.len() - length), "bytes past the message were written");
            let is_as_claimed =
                |it: flitwire_core::Arrival| (it.peer, it.label, it.length, it.data) == (peer, label, sent, data);
            assert!(receive.claimed.is_none_or(is_as_claimed), "a claim gave another message than it described");
            bytes.truncate(length);
            let is_prompt = self.habits.reading == Reading::Shared && (has_more || receive.longest.is_none());
            let (from, placed_at) = (from.expect("a message comes from a peer"), is_prompt.then_some(ledger.now));
            let arrival = Arrival { from, peer, label, length: sent, data: Some(data), bytes, placed_at };
            ledger.receives[receive.number].add(cuts, arrival);
        }
        self.end_piece(ledger, token, result);
    }

    pub(super) fn received_silently(&mut self, ledger: &mut Ledger, token: Token, contents: Contents) {
        let receive =
            self.receives.get_mut(&token).filter(|it| it.is_silent).expect("only a silent receive is dropped");
        let (Contents { mut bytes, cuts, is_piece }, entry) = (contents, &mut ledger.receives[receive.number]);
        let ((from, peer), label) = (entry.wanted.source.expect("it names its source"), entry.wanted.label);
        let length = bytes.iter().position(|&byte| byte == Bytes::BLANK).unwrap_or(bytes.len());
        bytes.truncate(length);
        entry.add(cuts, Arrival { from, peer, label, length, data: None, bytes, placed_at: None });
        if !is_piece {
            assert!(!receive.is_cancelled, "a receive that was cancelled took a message");
            receive.pieces = Some(cuts + 1);
        }
        self.end_piece(ledger, token, Ok(()));
    }

    fn end_piece(&mut self, ledger: &mut Ledger, token: Token, result: Result<(), Failure>) {
        self.count(Counter::Receive, result.is_ok());
        let receive = self.receives.get_mut(&token).expect("it is pending");
        receive.ended += 1;
        if receive.pieces == Some(receive.ended) {
            ledger.receives[receive.number].is_pending = false;
            self.receives.remove(&token);
            self.sweepers = self.sweepers.map(|sweeper| sweeper.filter(|&sweeper| sweeper != token));
        }
    }
}
