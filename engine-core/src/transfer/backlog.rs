//! Writes what is waiting for a peer, and shares the link among the kinds of traffic that could each fill it.

use super::credit::Amount;
use super::send::Credit;
use super::{Session, Transfers};
use crate::link::{Link, Portion, Slot};
use crate::memory::Index;
use crate::peers::Status;
use crate::{Buffer, Service};
use flitwire_pkt::record::{Head, Kind};

/// Long transfers give way to injects at most this many times in a row, or a steady flow of those would stop them.
const MOST_YIELDS: u8 = 3;

#[derive(Clone, Copy)]
enum Queue {
    Answers,
    Requests,
    Streams,
    Sends,
}

const QUEUES: [Queue; 4] = [Queue::Answers, Queue::Requests, Queue::Streams, Queue::Sends];

#[derive(Default)]
pub(super) struct Turns {
    /// The queue that goes first. One that has filled the link goes to the back.
    first: usize,
    /// An inject found the link full, so long transfers leave it the next room there is.
    pub is_inject_waiting: bool,
    /// How many times in a row they have done so.
    yields: u8,
}

impl Turns {
    /// Whether long transfers sit this poll out.
    fn yield_to_inject(&mut self) -> bool {
        let gives_way = core::mem::take(&mut self.is_inject_waiting) && self.yields < MOST_YIELDS;
        self.yields = if gives_way { self.yields + 1 } else { 0 };
        gives_way
    }
}

impl Session {
    pub(super) fn has_backlog(&self) -> bool {
        let lists = [self.sends, self.streams, self.pulls, self.replies, self.asking.queued];
        lists.iter().any(|list| !list.is_empty())
            || self.answering.is_owed()
            || self.account.unannounced != Amount::default()
            || self.receipts_owed > 0
    }

    /// Whether an operation is waiting to hear from the peer.
    pub(super) fn is_waiting(&self) -> bool {
        !(self.waiting.is_empty() && self.unconfirmed.is_empty() && self.asking.in_flight == 0)
    }
}

impl<B: Buffer> Transfers<'_, B> {
    /// Does what can be done for `peer` now, and gives whether more remains.
    #[inline(always)]
    pub fn serve(&mut self, link: &mut impl Link, peer: Slot) -> bool {
        if self.peers[peer].status != Status::Connected {
            return self.serve_departed(link, peer);
        }
        // A short answer is all that most polls of a region's owner have to write, and its peer is waiting for it.
        if self.has_one_short_answer(peer) && self.peers[peer].state.sends.is_empty() {
            self.write_answers(link, peer);
        }
        self.serve_queues(link, peer)
    }

    #[inline(never)]
    fn serve_queues(&mut self, link: &mut impl Link, peer: Slot) -> bool {
        if !self.peers[peer].state.pulls.is_empty() {
            self.pull(link, peer);
        }
        self.peers[peer].state.account.top_up(&mut self.pools);
        self.write_backlog(link, peer);
        link.flush(peer);
        // A peer that the pools cannot top up stays listed, so that it gets what other peers give back.
        let session = &self.peers[peer].state;
        session.has_backlog() || session.account.is_low()
    }

    /// A number that changes whenever [`serve`](Self::serve) ends an operation, or moves some bytes and leaves more.
    pub fn pulse(&self) -> u64 {
        let ended = self.operations.counts.total();
        [ended.successes, ended.errors, self.strides, self.statistics.direct_bytes]
            .into_iter()
            .fold(0, u64::wrapping_add)
    }

    /// Whether an operation may be waiting for something that gives no signal: a peer that is copying its part of a
    /// pull, a layout that had nothing to pack, or a device that had no room for a datagram.
    pub fn needs_watching(&mut self) -> bool {
        self.needy.iter().any(|peer| {
            let session = &self.peers[peer].state;
            let mut firsts =
                [session.sends, session.streams, session.asking.queued].into_iter().filter_map(|list| list.first());
            !session.pulls.is_empty()
                || self.service == Service::Datagrams && !session.sends.is_empty()
                || firsts.any(|index| self.operations.all[index].buffer.layout().is_some())
        })
    }

    /// Short records go first. A queue that cannot go on, as for want of credit, holds up no other.
    fn write_backlog(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        self.finish_message(link, peer)?;
        self.announce_credit(link, peer)?;
        self.write_receipts(link, peer)?;
        self.answer_landed(link, peer)?;
        self.write_replies(link, peer)?;
        let Session { turns, answering, asking, streams, sends, .. } = &mut self.peers[peer].state;
        let (first, gives_way) = (turns.first, turns.yield_to_inject());
        if [&answering.ready, &asking.queued, streams, sends].iter().all(|queue| queue.is_empty()) {
            return Some(());
        }
        for turn in first..first + QUEUES.len() {
            let queue = QUEUES[turn % QUEUES.len()];
            let Some(before) = self.position(peer, queue) else { continue };
            let outcome = match queue {
                Queue::Sends => self.write_sends(link, peer, Credit::Fresh),
                _ if gives_way => Some(()),
                Queue::Answers => self.write_answers(link, peer),
                Queue::Requests => self.write_requests(link, peer),
                Queue::Streams => self.write_streams(link, peer),
            };
            if outcome.is_none() {
                if self.position(peer, queue) != Some(before) {
                    self.peers[peer].state.turns.first = (turn + 1) % QUEUES.len();
                    self.strides += 1;
                }
                self.finish_message(link, peer)?;
            }
        }
        Some(())
    }

    /// The first item in a queue and how much of it has gone, which changes whenever the queue writes.
    #[inline(always)]
    fn position(&self, peer: Slot, queue: Queue) -> Option<(Index, usize)> {
        let session = &self.peers[peer].state;
        let operations = match queue {
            Queue::Answers => return session.answering.ready.first().map(|index| (index, self.answers.moved(index))),
            Queue::Requests => {
                let index = session.asking.queued.first()?;
                return Some((index, self.operations.all[index].moved.wrapping_add(session.asking.written)));
            }
            Queue::Streams => session.streams,
            Queue::Sends => session.sends,
        };
        operations.first().map(|index| (index, self.operations.all[index].moved))
    }

    fn announce_credit(&mut self, link: &mut impl Link, peer: Slot) -> Option<()> {
        let grant = &mut self.peers[peer].state.account.unannounced;
        if *grant != Amount::default() {
            link.write(peer, Head::new(Kind::CREDIT, grant.messages, grant.units.into()), &[], Portion::Whole)?;
            *grant = Amount::default();
        }
        Some(())
    }

    /// Whether nothing that the user has sent to `peer` still depends on this side.
    pub fn settle(&mut self, link: &mut impl Link, peer: Slot) -> bool {
        let session = &self.peers[peer].state;
        match self.peers[peer].status {
            Status::Connected => link.settle(peer) && !session.has_backlog() && !session.is_waiting(),
            status => status != Status::Leaving,
        }
    }
}
