//! The first words on a connection: one record from the side that dialled, and one in answer.

use super::listener::Listener;
use super::socket::Socket;
use super::watcher::Watcher;
use flitwire_core::link::write_record;
use flitwire_core::network::{Nanos, more_patient};
use flitwire_pkt::Locator;
use flitwire_pkt::record::Head;
use flitwire_pkt::stream::{self, LONGEST_OPENING};
use rustix::io::{Errno, Result};
use std::io::IoSlice;

/// One such record, or as much of it as has come.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    bytes: [u8; Head::SIZE + LONGEST_OPENING],
    length: usize,
}

impl Opening {
    pub const EMPTY: Self = Self { bytes: [0; Head::SIZE + LONGEST_OPENING], length: 0 };

    pub fn new(head: Head, body: &[u8]) -> Self {
        let mut opening = Self::EMPTY;
        opening.length = write_record(&mut opening.bytes, head, body);
        opening
    }

    /// Its head and body, once it is whole.
    pub fn record(&self) -> Option<(Head, &[u8])> {
        Head::split(&self.bytes[..self.length]).map(|(head, body, _)| (head, body))
    }

    /// Gives false if the connection has yet to be made. A new one has room for the whole record.
    pub fn say(&self, socket: &Socket) -> Result<bool> {
        match socket.send(&[IoSlice::new(&self.bytes[..self.length])])? {
            0 => Ok(false),
            sent => (sent == self.length).then_some(true).ok_or(Errno::NOBUFS),
        }
    }

    /// Reads up to its end and no further, and gives whether it is whole. One that is too long is [`Errno::PROTO`].
    pub fn hear(&mut self, socket: &Socket) -> Result<bool> {
        while self.record().is_none() {
            let end = Head::SIZE + stream::head_of(&self.bytes[..self.length]).map_or(0, Head::length);
            match socket.receive(&mut [], self.bytes.get_mut(self.length..end).ok_or(Errno::PROTO)?)? {
                0 => return Ok(false),
                count => self.length += count,
            }
        }
        Ok(true)
    }
}

/// One try at getting an answer.
struct Line {
    socket: Socket,
    has_asked: bool,
    answer: Opening,
}

/// A question for whoever listens at a place. After an error it is asked again, on a new connection.
pub(super) struct Inquiry {
    pub to: Locator,
    pub question: Opening,
    line: Option<Line>,
    redial_at: Nanos,
    patience: Nanos,
}

impl Inquiry {
    pub fn new(to: Locator, question: Opening) -> Self {
        Self { to, question, line: None, redial_at: 0, patience: 0 }
    }

    /// The connection on which the question has been put, if there is one.
    pub fn asked_on(&self) -> Option<&Socket> {
        self.line.as_ref().filter(|line| line.has_asked).map(|line| &line.socket)
    }

    /// When it is to dial, if it has no connection.
    pub fn redial_at(&self) -> Option<Nanos> {
        self.line.is_none().then_some(self.redial_at)
    }

    /// Dials if it is time to, and gives the new socket.
    pub fn dial(&mut self, from: &Listener, watcher: &Watcher, now: Nanos) -> Result<Option<&mut Socket>> {
        if self.redial_at().is_none_or(|at| now < at) {
            return Ok(None);
        }
        let line = Line { socket: from.dial(self.to, watcher)?, has_asked: false, answer: Opening::EMPTY };
        Ok(Some(&mut self.line.insert(line).socket))
    }

    /// Asks, if it can and has not yet.
    pub fn ask(&mut self) -> Result<()> {
        if let Some(line) = self.line.as_mut().filter(|line| !line.has_asked) {
            line.has_asked = self.question.say(&line.socket)?;
        }
        Ok(())
    }

    /// The answer and its connection, once it has all come.
    pub fn answer(&mut self) -> Result<Option<(Opening, Socket)>> {
        let Some(line) = self.line.as_mut().filter(|line| line.has_asked) else { return Ok(None) };
        let is_whole = line.answer.hear(&line.socket)?;
        Ok(self.line.take_if(|_| is_whole).map(|line| (line.answer, line.socket)))
    }

    /// Hangs up, and waits longer than last time before it dials.
    pub fn back_off(&mut self, now: Nanos) {
        self.patience = more_patient(self.patience);
        (self.line, self.redial_at) = (None, now + self.patience);
    }
}
