//! The receiving half of a stream: cuts its bytes into records, and puts long bodies straight where they belong.

use super::socket::{Socket, cause_of};
use flitwire_core::Cause;
use flitwire_core::link::{Handler, Slot};
use flitwire_pkt::record::Head;
use flitwire_pkt::stream::{self, LONGEST_BODY};
use rustix::net::sockopt;

const LONGEST_RECORD: usize = Head::SIZE + LONGEST_BODY;
/// The most that one read takes into the link's own memory.
const GULP: usize = 64 << 10;
/// The same while long bodies are coming, since what it takes of the next one is copied twice. It is still enough for
/// any one record and a few short ones.
const SIP: usize = LONGEST_RECORD + 256;
/// The size of the memory that all streams read into.
pub(super) const SCRATCH: usize = LONGEST_RECORD + GULP;
/// From this length, a span saves more in copying than it costs in system calls if it is read by itself.
const LONG_SPAN: usize = 32 << 10;

/// What one read brought.
#[derive(Clone, Copy)]
pub(super) struct Intake {
    pub bytes: usize,
    /// It filled all the room that it had.
    pub may_have_more: bool,
}

pub(super) struct Inbound {
    /// The start of a record whose end has not come.
    carried: Vec<u8>,
    /// How many bytes of the last span have not come.
    span_left: usize,
    /// Long bodies are coming, as far as can be told from what came last.
    is_sipping: bool,
}

impl Inbound {
    pub fn new() -> Self {
        Self { carried: Vec::with_capacity(LONGEST_RECORD), span_left: 0, is_sipping: false }
    }

    /// Reads once, and hands over what came.
    pub fn read(
        &mut self,
        socket: &Socket,
        scratch: &mut [u8],
        peer: Slot,
        handler: &mut dyn Handler,
    ) -> Result<Intake, Cause> {
        let landing = if self.span_left > 0 { handler.landing(peer).unwrap_or_default() } else { &mut [] };
        let direct = landing.len().min(self.span_left);
        let is_all_direct = direct == self.span_left;
        let staged = if self.is_sipping && is_all_direct { SIP } else { GULP };
        let bytes =
            socket.receive(&mut landing[..direct], &mut scratch[LONGEST_RECORD..][..staged]).map_err(cause_of)?;
        let landed = bytes.min(direct);
        if landed > 0 {
            self.span_left -= landed;
            handler.landed(peer, landed);
        }
        if bytes > landed {
            // Short records have filled the room, unless a span shows otherwise below.
            self.is_sipping &= bytes < staged || direct > 0;
            let start = LONGEST_RECORD - self.carried.len();
            scratch[start..LONGEST_RECORD].copy_from_slice(&self.carried);
            let rest = self.hand_over(socket, &scratch[start..LONGEST_RECORD + bytes - landed], peer, handler)?;
            self.carried.clear();
            self.carried.extend_from_slice(rest);
        }
        Ok(Intake { bytes, may_have_more: bytes == direct + staged })
    }

    /// Gives back the start of a record that is cut short.
    fn hand_over<'a>(
        &mut self,
        socket: &Socket,
        mut bytes: &'a [u8],
        peer: Slot,
        handler: &mut dyn Handler,
    ) -> Result<&'a [u8], Cause> {
        loop {
            let (body, rest) = bytes.split_at(self.span_left.min(bytes.len()));
            if !body.is_empty() {
                self.span_left -= body.len();
                handler.record(peer, Head::MORE, body);
            }
            let (records, rest) = split_records(rest);
            if !records.is_empty() {
                handler.records(peer, records);
            }
            let Some(head) = stream::head_of(rest) else { return Ok(rest) };
            match (head.kind(), head.length()) {
                (kind, ..=LONGEST_BODY) if stream::is_for_engine(kind) => return Ok(rest),
                (stream::SPAN, 0) => {
                    self.span_left = head.argument() as usize;
                    self.is_sipping |= self.span_left >= LONG_SPAN;
                }
                (stream::HURRY, 0) => _ = sockopt::set_tcp_quickack(socket, true),
                (stream::RESET, _) => return Err(stream::reason(head).into()),
                _ => return Err(Cause::Protocol),
            }
            bytes = &rest[Head::SIZE..];
        }
    }
}

/// Splits off as many whole records for the engine as `bytes` starts with.
fn split_records(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut rest = bytes;
    while let Some((head, body, after)) = Head::split(rest)
        && stream::is_for_engine(head.kind())
        && body.len() <= LONGEST_BODY
    {
        rest = after;
    }
    bytes.split_at(bytes.len() - rest.len())
}
