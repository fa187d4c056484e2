//! Keeps the buffers between operations: each is lent to the engine under its slot's number as the token, and its
//! completion puts it back. Everything here is inlined into the timed loops, and every error is built out of line.

use std::{array, mem};

use anyhow::{Result, anyhow};
use flitwire::{Buffer, Completion, Endpoint, Error, Filter, Refused, Tag, Token};

use super::link::{Link, Wait};
use super::plan::WINDOW;

/// The first of a window of slots for receiving.
pub const INCOMING: usize = 0;
/// The first of a window of slots for sending.
pub const OUTGOING: usize = WINDOW;
/// For receives that must never complete: it names no slot, so a completion with it is a fault.
pub const NO_SLOT: Token = Token(u64::MAX);

pub struct Slots {
    buffers: [Buffer; 2 * WINDOW],
    lent: usize,
    fault: Option<anyhow::Error>,
}

impl Slots {
    pub fn new(incoming: Vec<Buffer>, outgoing: Vec<Buffer>) -> Self {
        let (mut incoming, mut outgoing) = (incoming.into_iter(), outgoing.into_iter());
        let buffers =
            array::from_fn(|slot| if slot < OUTGOING { incoming.next() } else { outgoing.next() }.unwrap_or_default());
        Self { buffers, lent: 0, fault: None }
    }

    #[inline(always)]
    pub fn bytes(&mut self, slot: usize) -> &mut [u8] {
        &mut self.buffers[slot]
    }

    #[inline(always)]
    pub fn receive(&mut self, link: &mut Link, filter: Filter, slot: usize) -> Result<()> {
        let buffer = self.lend(slot);
        link.endpoint.receive(filter, buffer, Token(slot as u64)).map_err(cannot_receive)
    }

    #[inline(always)]
    pub fn send(&mut self, link: &mut Link, tag: Tag, slot: usize) -> Result<()> {
        let buffer = self.lend(slot);
        link.endpoint.send(link.peer, tag, buffer, Token(slot as u64)).map_err(cannot_send)
    }

    /// Lends a slot's buffer to the read, write or atomic that `start` posts.
    #[inline(always)]
    pub fn access(&mut self, slot: usize, start: impl FnOnce(Buffer, Token) -> Result<(), Refused>) -> Result<()> {
        start(self.lend(slot), Token(slot as u64)).map_err(cannot_send)
    }

    #[inline(always)]
    pub fn inject(&mut self, link: &mut Link, tag: Tag, slot: usize) -> Result<()> {
        let mut wait = Wait::default();
        loop {
            match link.endpoint.inject(link.peer, tag, &self.buffers[slot]) {
                Ok(()) => return Ok(()),
                Err(error) => self.make_room(link, error)?,
            }
            link.keep_waiting(&mut wait)?;
        }
    }

    /// Polls until every buffer is back.
    #[inline(always)]
    pub fn collect(&mut self, link: &mut Link) -> Result<()> {
        let mut wait = Wait::default();
        loop {
            self.poll(&mut link.endpoint)?;
            if self.lent == 0 {
                return Ok(());
            }
            link.keep_waiting(&mut wait)?;
        }
    }

    #[inline(always)]
    fn lend(&mut self, slot: usize) -> Buffer {
        self.lent += 1;
        mem::take(&mut self.buffers[slot])
    }

    #[inline(always)]
    fn poll(&mut self, endpoint: &mut Endpoint) -> Result<()> {
        endpoint.poll(|completion| self.put_back(completion));
        if self.fault.is_some() { self.take_fault() } else { Ok(()) }
    }

    #[inline(always)]
    fn put_back(&mut self, completion: Completion) {
        // Taken apart so that a completion can stay in registers: the cold paths get only the fields that they print.
        let Completion { token, buffer, length, result, .. } = completion;
        if let Err(failure) = result {
            return self.fail(failure.into());
        }
        let slot = token.0 as usize;
        if slot >= self.buffers.len() || (slot < OUTGOING && length != buffer.len()) {
            return self.reject(slot, length, buffer.len());
        }
        // Lending left an empty buffer here, and dropping that would cost a branch for nothing.
        mem::forget(mem::replace(&mut self.buffers[slot], buffer));
        self.lent -= 1;
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, link: &mut Link, error: Error) -> Result<()> {
        match error {
            Error::WouldBlock => self.poll(&mut link.endpoint),
            error => Err(anyhow!(error).context("cannot send to the other side")),
        }
    }

    #[cold]
    #[inline(never)]
    fn fail(&mut self, error: Error) {
        self.fault.get_or_insert_with(|| anyhow!(error).context("a transfer with the other side failed"));
    }

    #[cold]
    #[inline(never)]
    fn reject(&mut self, slot: usize, length: usize, expected: usize) {
        self.fault.get_or_insert_with(|| match slot {
            ..OUTGOING => anyhow!("a message arrived with {length} bytes instead of {expected}"),
            _ => anyhow!("a receive completed that no message should match"),
        });
    }

    #[cold]
    #[inline(never)]
    fn take_fault(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }
}

#[cold]
#[inline(never)]
fn cannot_receive(refused: Refused) -> anyhow::Error {
    anyhow!(refused.error).context("cannot post a receive")
}

#[cold]
#[inline(never)]
fn cannot_send(refused: Refused) -> anyhow::Error {
    anyhow!(refused.error).context("cannot send to the other side")
}
