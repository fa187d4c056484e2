//! The operations that futures stand for, from their start until the future has taken their last outcome or gone.

use super::kept::{Kept, Message};
use crate::sharing::{Routes, Subject};
use crate::{Buffer, Completion, Endpoint, Error, Filter, Outcome, ReceiveOptions, Request, Token};
use flitwire_core::layout;
use std::collections::VecDeque;
use std::task::{Poll, Waker};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Receive(Filter),
    MultiReceive(Filter),
    Other,
}

impl Kind {
    fn of(request: Request) -> Self {
        match request {
            Request::Receive { filter, options } if options.aloud() == ReceiveOptions::default() => {
                Self::Receive(filter)
            }
            Request::Receive { filter, .. } => Self::MultiReceive(filter),
            _ => Self::Other,
        }
    }

    fn filter(self) -> Option<Filter> {
        if let Self::Receive(filter) | Self::MultiReceive(filter) = self { Some(filter) } else { None }
    }
}

/// What stands in for a part of an operation's completion.
enum Substitute {
    /// The receive was cancelled to make way for this message.
    Message(Message),
    /// The receive was dropped while its message was arriving, and taken over by one with this buffer.
    Buffer(Buffer),
}

/// Oldest first. Only a multi-receive has more than one, so nothing else allocates.
#[derive(Default)]
struct Outcomes {
    earlier: VecDeque<Outcome>,
    latest: Option<Outcome>,
}

impl Outcomes {
    fn push(&mut self, outcome: Outcome) {
        if let Some(earlier) = self.latest.replace(outcome) {
            self.earlier.push_back(earlier);
        }
    }
}

impl Iterator for Outcomes {
    type Item = Outcome;

    fn next(&mut self) -> Option<Outcome> {
        self.earlier.pop_front().or_else(|| self.latest.take())
    }
}

struct Entry {
    kind: Kind,
    subject: Subject,
    /// Its place in the order of starting.
    number: u64,
    is_in_flight: bool,
    has_future: bool,
    substitute: Option<Substitute>,
    outcomes: Outcomes,
    waker: Option<Waker>,
}

impl Entry {
    fn add(&mut self, outcome: Outcome, due: &mut Vec<Waker>) {
        self.is_in_flight = outcome.has_more;
        self.outcomes.push(outcome);
        due.extend(self.waker.take());
    }
}

pub(super) struct Table {
    entries: Routes<Entry>,
    started: u64,
    pub kept: Kept,
    /// Dropped receives whose messages are still arriving, oldest first.
    orphans: Vec<(Token, Filter)>,
    /// The tasks to wake once the lock is released.
    pub due: Vec<Waker>,
}

impl Table {
    pub fn new() -> Self {
        Self { entries: Routes::new(), started: 0, kept: Kept::default(), orphans: Vec::new(), due: Vec::new() }
    }

    /// An operation that is refused, or has no endpoint, gets its outcome at once.
    pub fn start(&mut self, endpoint: Option<&mut Endpoint>, request: Request, mut buffer: Buffer) -> Token {
        let (kind, subject) = (Kind::of(request), Subject::of(&request));
        if let Kind::Receive(filter) = kind
            && layout::can_unpack(&mut buffer)
        {
            if let Some(message) = self.kept.take(filter) {
                return self.enter(kind, subject, Some(message.into_buffer(buffer)));
            }
            // Otherwise a later, shorter message could overtake the one that is arriving.
            if let Some(place) = self.orphans.iter().position(|orphan| orphan.1 == filter) {
                let (token, _) = self.orphans.remove(place);
                let entry = self.entries.get(token).expect("an orphan is in flight");
                (entry.has_future, entry.substitute) = (true, Some(Substitute::Buffer(buffer)));
                return token;
            }
        }
        let refusal = match endpoint {
            Some(endpoint) => {
                let started =
                    endpoint.submit(request.reported(endpoint.settings.defaults), buffer, self.entries.next_token());
                started.err().map(|refused| subject.failed(Token(0), refused.buffer, refused.error))
            }
            None => Some(subject.failed(Token(0), buffer, Error::Stopped)),
        };
        self.enter(kind, subject, refusal)
    }

    fn enter(&mut self, kind: Kind, subject: Subject, ended: Option<Outcome>) -> Token {
        let mut outcomes = Outcomes::default();
        if let Kind::MultiReceive(filter) = kind {
            std::iter::from_fn(|| self.kept.take(filter)).for_each(|message| outcomes.push(message.into_piece()));
        }
        let (number, is_in_flight) = (self.started, ended.is_none());
        ended.into_iter().for_each(|outcome| outcomes.push(outcome));
        self.started += 1;
        let (has_future, substitute, waker) = (true, None, None);
        self.entries.insert(Entry { kind, subject, number, is_in_flight, has_future, substitute, outcomes, waker })
    }

    /// Gives a completion to its future, or back if it is no operation's of this table.
    pub fn deliver(&mut self, endpoint: &mut Endpoint, completion: Completion) -> Option<Completion> {
        let token = completion.token;
        let Some(entry) = self.entries.get(token).filter(|entry| entry.is_in_flight) else { return Some(completion) };
        let outcome = Outcome { token: Token(0), ..completion.into() };
        let outcome = match entry.substitute.take() {
            None => outcome,
            Some(Substitute::Message(message)) => message.into_buffer(outcome.buffer),
            Some(Substitute::Buffer(buffer)) => Message::moved(outcome, buffer),
        };
        if entry.has_future {
            entry.add(outcome, &mut self.due);
            return None;
        }
        if !outcome.has_more {
            self.entries.remove(token);
            self.orphans.retain(|orphan| orphan.0 != token);
        }
        self.pass_on(Some(endpoint), Message::of(outcome)?);
        None
    }

    pub fn has_outcome(&mut self, token: Token) -> bool {
        self.entries.get(token).is_some_and(|entry| entry.outcomes.latest.is_some())
    }

    /// The next outcome. The entry goes with the last.
    pub fn poll(&mut self, token: Token, waker: &Waker) -> Poll<Outcome> {
        let entry = self.entries.get(token).expect("a future has its entry");
        let Some(outcome) = entry.outcomes.next() else {
            entry.waker.get_or_insert_with(|| waker.clone()).clone_from(waker);
            return Poll::Pending;
        };
        if !outcome.has_more {
            self.entries.remove(token);
        }
        Poll::Ready(outcome)
    }

    /// The future has been dropped.
    pub fn abandon(&mut self, mut endpoint: Option<&mut Endpoint>, token: Token) {
        let entry = self.entries.get(token).expect("a future has its entry");
        let (kind, outcomes) = (entry.kind, std::mem::take(&mut entry.outcomes));
        (entry.has_future, entry.waker, entry.substitute) = (false, None, None);
        if !entry.is_in_flight {
            self.entries.remove(token);
        } else if let Some(filter) = kind.filter() {
            let is_cancelled = endpoint.as_mut().is_some_and(|endpoint| endpoint.cancel(token));
            if !is_cancelled && kind == Kind::Receive(filter) {
                self.orphans.push((token, filter));
                self.orphans.sort_by_key(|orphan| self.entries.get(orphan.0).map(|entry| entry.number));
            }
        }
        for message in outcomes.filter_map(Message::of) {
            self.pass_on(endpoint.as_deref_mut(), message);
        }
    }

    /// Gives a message to the earliest receive that is waiting for one like it, or else keeps it.
    #[cold]
    fn pass_on(&mut self, endpoint: Option<&mut Endpoint>, message: Message) {
        let Some(endpoint) = endpoint else { return self.kept.push(message) };
        let is_waiting = |entry: &Entry| entry.has_future && entry.is_in_flight && entry.substitute.is_none();
        let wants =
            |entry: &Entry| is_waiting(entry) && entry.kind.filter().is_some_and(|filter| message.suits(filter));
        let mut takers: Vec<_> = self.entries.iter().filter(|(_, entry)| wants(entry)).collect();
        takers.sort_by_key(|(_, entry)| entry.number);
        for (token, entry) in takers {
            if let Kind::MultiReceive(_) = entry.kind {
                return entry.add(message.into_piece(), &mut self.due);
            }
            // Its completion brings its buffer back before the lock is released.
            if endpoint.cancel(token) {
                return entry.substitute = Some(Substitute::Message(message));
            }
        }
        self.kept.push(message);
    }

    pub fn cancel_all(&mut self, endpoint: &mut Endpoint) {
        self.entries.iter().for_each(|(token, _)| _ = endpoint.cancel(token));
    }

    /// Ends all that is in flight, once the endpoint has gone.
    pub fn stop(&mut self) {
        self.orphans.clear();
        for (_, entry) in self.entries.iter().filter(|(_, entry)| entry.is_in_flight) {
            let buffer =
                if let Some(Substitute::Buffer(buffer)) = entry.substitute.take() { Some(buffer) } else { None };
            entry.add(entry.subject.failed(Token(0), buffer.unwrap_or_default(), Error::Stopped), &mut self.due);
        }
    }
}
