//! The sending half of a stream. Short records gather in an outbox, and long bodies go from where they are.
//!
//! The kernel may take only a part of what it is given, and the engine may write something else next. So a long body
//! goes in spans, and the rest of the one span that was cut is kept in the outbox.

use super::socket::Socket;
use flitwire_core::link::{LIKELY_COLD, copy, warm, write_record};
use flitwire_pkt::record::{Head, Kind};
use flitwire_pkt::stream::{self, LONGEST_BODY};
use rustix::io::Result;
use rustix::net::sockopt;
use std::io::IoSlice;
use std::iter::{once, repeat};

/// An outbox is sent as soon as it holds this much.
const BATCH: usize = 64 << 10;
/// From this length, a body is worth a system call of its own.
const LEAST_DIRECT: usize = 32 << 10;
/// Each span takes the receiver a system call. It has to fit the cache, and is copied if it fills the socket.
const SPAN: usize = 256 << 10;
/// How many spans go in one call, before the poll goes on to other work.
const MOST_SPANS: usize = 16;
/// A span with its heads, and a `RESET`. Only the pages that are used take memory.
const CAPACITY: usize = SPAN + 3 * Head::SIZE;
const _: () = assert!(BATCH + LEAST_DIRECT <= SPAN);

/// Outboxes that are empty. A stream has one only while it has something to send, so an idle peer takes no memory.
#[derive(Default)]
pub(super) struct Spares(Vec<Box<[u8]>>);

/// How far the stream is in a run of writes that no flush has ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Run {
    #[default]
    None,
    /// One lot has been sent. It went whole, since it may be the only one.
    Begun,
    /// The kernel holds back each lot's last, partial packet for the next lot to fill.
    Corked,
}

#[derive(Default)]
pub(super) struct Outbound {
    /// Empty, or of [`CAPACITY`].
    outbox: Box<[u8]>,
    /// The part of it that the kernel has yet to take.
    start: usize,
    end: usize,
    run: Run,
    /// The kernel has refused some bytes, and has not said since that it has room.
    pub is_blocked: bool,
}

impl Outbound {
    /// Whether the kernel has been given all that was written.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// The free part of the outbox.
    fn room(&mut self, spares: &mut Spares) -> &mut [u8] {
        if self.outbox.is_empty() {
            self.outbox = spares.0.pop().unwrap_or_else(|| vec![0; CAPACITY].into());
        }
        &mut self.outbox[self.end..]
    }

    fn keep(&mut self, spares: &mut Spares, bytes: &[u8]) {
        copy(self.room(spares), bytes);
        self.end += bytes.len();
    }

    /// Adds a record that has no body. There is room for one even when the stream is blocked.
    pub fn add_head(&mut self, spares: &mut Spares, head: Head) {
        self.end += write_record(self.room(spares), head, &[]);
    }

    /// Room for a record with a body of `length`, which is at most [`LONGEST_BODY`].
    pub fn reserve(&mut self, spares: &mut Spares, length: usize) -> &mut [u8] {
        &mut self.room(spares)[..Head::SIZE + length]
    }

    /// Adds the `length` bytes that have been put in the free part.
    pub fn commit(&mut self, socket: &Socket, length: usize) -> Result<()> {
        self.end += length;
        if self.end < BATCH {
            return Ok(());
        }
        self.continue_run(socket)?;
        self.send_outbox(socket)
    }

    /// Gives how much of `body` has gone or been kept; `None` if not even the head has.
    pub fn write(&mut self, socket: &Socket, spares: &mut Spares, head: Head, body: &[u8]) -> Result<Option<usize>> {
        let length = match body.len() {
            ..=LONGEST_BODY => write_record(self.room(spares), head, body),
            LEAST_DIRECT.. => return self.send_spans(socket, spares, head, body),
            _ => {
                self.keep(spares, Heads::new(head, body).bytes());
                self.keep(spares, body);
                0
            }
        };
        self.commit(socket, length).map(|()| Some(body.len()))
    }

    /// Sends the outbox and the first spans of `body` in one call, or as many as the socket has room for.
    fn send_spans(&mut self, socket: &Socket, spares: &mut Spares, head: Head, body: &[u8]) -> Result<Option<usize>> {
        if self.is_blocked {
            return Ok(None);
        }
        let heads = once(head).chain(repeat(Head::MORE));
        let spans = heads.zip(body.chunks(SPAN)).map(|(head, span)| (Heads::new(head, span), span));
        let spans: heapless::Vec<_, MOST_SPANS> = spans.take(MOST_SPANS).collect();
        if body.len() >= LIKELY_COLD || self.run != Run::None {
            warm(spans[0].1);
        }
        self.continue_run(socket)?;
        let parts = once(&self.outbox[self.start..self.end]);
        let parts = parts.chain(spans.iter().flat_map(|(heads, span)| [heads.bytes(), span])).map(IoSlice::new);
        let sent = socket.send(&parts.collect::<heapless::Vec<_, { 1 + 2 * MOST_SPANS }>>())?;
        Ok(Some(self.account_for(spares, &spans, sent)).filter(|&taken| taken > 0))
    }

    /// The kernel has `sent` this much of the outbox and the spans. Keeps the rest of a span that it has cut, and gives
    /// the length of those that it has begun.
    fn account_for(&mut self, spares: &mut Spares, spans: &[(Heads, &[u8])], sent: usize) -> usize {
        let (mut sent, mut taken) = (self.deduct(sent), 0);
        for (heads, span) in spans.iter().map(|(heads, span)| (heads.bytes(), span)) {
            self.is_blocked = sent < heads.len() + span.len();
            if sent == 0 {
                break;
            }
            if self.is_blocked {
                self.keep(spares, &heads[sent.min(heads.len())..]);
                self.keep(spares, &span[sent.saturating_sub(heads.len())..]);
            }
            (sent, taken) = (sent.saturating_sub(heads.len() + span.len()), taken + span.len());
        }
        taken
    }

    /// Takes the bytes that have been sent out of the outbox, and gives how many came from elsewhere.
    fn deduct(&mut self, sent: usize) -> usize {
        let own = sent.min(self.end - self.start);
        self.start += own;
        if self.is_empty() {
            (self.start, self.end) = (0, 0);
        }
        sent - own
    }

    fn send_outbox(&mut self, socket: &Socket) -> Result<()> {
        if !self.is_empty() {
            self.deduct(socket.send(&[IoSlice::new(&self.outbox[self.start..self.end])])?);
        }
        self.is_blocked = !self.is_empty();
        Ok(())
    }

    fn continue_run(&mut self, socket: &Socket) -> Result<()> {
        match std::mem::replace(&mut self.run, Run::Corked) {
            Run::None => self.run = Run::Begun,
            Run::Begun => sockopt::set_tcp_cork(socket, true)?,
            Run::Corked => {}
        }
        Ok(())
    }

    /// Has the kernel send all that it has been given, and gives it what it can take of the rest.
    pub fn flush(&mut self, socket: &Socket, spares: &mut Spares) -> Result<()> {
        if !self.is_blocked {
            self.send_outbox(socket)?;
        }
        if self.is_empty() {
            self.clear(spares);
        }
        match std::mem::take(&mut self.run) {
            Run::Corked => sockopt::set_tcp_cork(socket, false),
            _ => Ok(()),
        }
    }

    /// Gives the outbox back, with whatever it holds.
    pub fn clear(&mut self, spares: &mut Spares) {
        (self.start, self.end) = (0, 0);
        if !self.outbox.is_empty() {
            spares.0.push(std::mem::take(&mut self.outbox));
        }
    }
}

/// What goes ahead of a span: the head of its record with no body, unless that is a `MORE`, and a `SPAN`.
struct Heads {
    bytes: [u8; 2 * Head::SIZE],
    start: usize,
}

impl Heads {
    fn new(head: Head, span: &[u8]) -> Self {
        let mut bytes = [0; 2 * Head::SIZE];
        write_record(&mut bytes, head, &[]);
        write_record(&mut bytes[Head::SIZE..], Head::new(stream::SPAN, span.len() as u32, 0), &[]);
        Self { bytes, start: if head.kind() == Kind::MORE { Head::SIZE } else { 0 } }
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wherever_the_kernel_cuts_a_call_the_stream_goes_on_to_the_end_of_a_span() {
        let body: Vec<u8> = (0..=250).collect();
        let head_for = |number| if number == 0 { Head::new(Kind::DATA, 1, 2) } else { Head::MORE };
        let spans: Vec<_> = body.chunks(100).zip(0..).map(|(span, n)| (Heads::new(head_for(n), span), span)).collect();
        // The bytes of the call, and each place in them at which a span ends, with the body's length up to there.
        let (mut call, mut ends) = (b"waiting".to_vec(), vec![(7, 0)]);
        for (heads, span) in &spans {
            call.extend(heads.bytes().iter().chain(*span));
            ends.push((call.len(), ends[ends.len() - 1].1 + span.len()));
        }
        for sent in 0..=call.len() {
            let (mut outbound, mut spares) = (Outbound::default(), Spares::default());
            outbound.keep(&mut spares, b"waiting");
            let &(end, taken) = ends.iter().find(|&&(end, _)| end >= sent).unwrap();
            assert_eq!(outbound.account_for(&mut spares, &spans, sent), taken, "cut at {sent}");
            assert_eq!(outbound.outbox[outbound.start..outbound.end], call[sent..end], "cut at {sent}");
            assert_eq!(outbound.is_blocked, sent < call.len(), "cut at {sent}");
        }
    }
}
