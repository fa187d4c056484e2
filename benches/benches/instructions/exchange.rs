//! Two sides that take turns to send. They share a thread, so each poll finds the same work in every run.

use crate::counted::{self, OPERATIONS};
use flitwire::{Buffer, Completion, Filter, PeerId, Tag};

pub const TAG: Tag = Tag(7);
pub const BATCH: usize = 64;

/// An endpoint or an engine. Each call has to be accepted.
pub trait Party {
    fn inject(&mut self, peer: PeerId, message: &[u8]);
    fn send(&mut self, peer: PeerId, buffer: Buffer);
    fn receive(&mut self, filter: Filter, buffer: Buffer);
    fn poll(&mut self, take: impl FnMut(Completion));
    /// Lets what was sent arrive, so that no poll is counted which finds nothing.
    fn let_arrive(&self) {}
}

pub struct Side<P> {
    pub party: P,
    pub peer: PeerId,
    pub filter: Filter,
    /// A batch of them, less those that are lent.
    pub buffers: Vec<Buffer>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Inject,
    /// The sender's count includes the poll that takes the completions.
    Send,
    /// Injected, and stored by a poll before the receive is posted.
    Unexpected,
}

impl<P: Party> Side<P> {
    #[inline(always)]
    pub fn poll(&mut self) {
        self.party.poll(|completion| {
            assert!(completion.result.is_ok() && completion.length == completion.buffer.len());
            self.buffers.push(completion.buffer);
        });
    }

    #[inline(always)]
    fn inject(&mut self, count: usize) {
        for _ in 0..count {
            self.party.inject(self.peer, &self.buffers[0]);
        }
    }

    #[inline(always)]
    pub fn send(&mut self, count: usize) {
        for _ in 0..count {
            self.party.send(self.peer, self.buffers.pop().expect("there are enough"));
        }
        self.poll();
    }

    #[inline(always)]
    pub fn receive(&mut self, count: usize) {
        for _ in 0..count {
            self.party.receive(self.filter, self.buffers.pop().expect("there are enough"));
        }
        self.poll();
    }

    fn is_busy(&self) -> bool {
        self.buffers.len() < BATCH
    }
}

fn sender_first<P>([first, second]: &mut [Side<P>; 2], round: usize) -> (&mut Side<P>, &mut Side<P>) {
    if round.is_multiple_of(2) { (first, second) } else { (second, first) }
}

/// Makes the connection, and lets the credit grow.
pub fn warm_up<P: Party>(sides: &mut [Side<P>; 2], tend: impl Fn(&mut P)) {
    for round in 0..16 {
        let (sender, receiver) = sender_first(sides, round);
        sender.send(BATCH);
        receiver.receive(BATCH);
        while sides.iter().any(Side::is_busy) {
            sides[0].party.let_arrive();
            for side in &mut *sides {
                tend(&mut side.party);
                side.poll();
            }
        }
    }
}

/// Counts messages that go `COUNT` at a time.
pub fn exchange<const COUNT: usize>(mut sides: [Side<impl Party>; 2], way: Way) {
    for round in 0..OPERATIONS / COUNT {
        let (sender, receiver) = sender_first(&mut sides, round);
        match way {
            Way::Send => counted::send(|| sender.send(COUNT)),
            Way::Inject | Way::Unexpected => counted::send(|| sender.inject(COUNT)),
        }
        sender.party.let_arrive();
        if way == Way::Unexpected {
            counted::receive(|| receiver.poll());
        }
        counted::receive(|| receiver.receive(COUNT));
        while sender.is_busy() || receiver.is_busy() {
            counted::send(|| sender.poll());
            sender.party.let_arrive();
            if receiver.is_busy() {
                counted::receive(|| receiver.poll());
            }
        }
    }
}
