//! The engine's completions as libfabric's entries.

use super::{Staged, State};
use crate::abi::log;
use crate::errno::number_of;
use flitwire::{Address, Arrival, Buffer, Completion, Direction, Failure, Label, Loan, PeerId, Queue, Tag, Token};
use flitwire_fabric_sys::*;
use std::ffi::c_int;

/// What an entry needs and the engine does not keep. It rides in the buffer, so there is no table of operations here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Plain,
    /// A receive whose success is not wanted.
    Quiet,
    Many,
    /// A multi-receive of which only the last completion is wanted.
    QuietMany,
    /// An atomic that fetches.
    Fetch,
}

impl Mark {
    const ALL: [Self; 5] = [Self::Plain, Self::Quiet, Self::Many, Self::QuietMany, Self::Fetch];

    pub(super) fn of_receive(flags: u64) -> Self {
        match (flags & FI_MULTI_RECV != 0, flags & FI_COMPLETION != 0) {
            (false, true) => Self::Plain,
            (false, false) => Self::Quiet,
            (true, true) => Self::Many,
            (true, false) => Self::QuietMany,
        }
    }
}

/// The fields of `fi_cq_tagged_entry`, and the sender.
#[derive(Clone, Copy, Default)]
pub struct Report {
    pub token: Token,
    pub flags: u64,
    pub length: usize,
    pub start: usize,
    pub data: u64,
    pub tag: u64,
    pub source: fi_addr_t,
}

/// An entry for `fi_cq_readerr`.
pub struct Trouble {
    pub report: Report,
    pub fault: Fault,
}

pub enum Fault {
    Failed(Failure),
    /// The same, and the peer may still write to the buffer.
    StillWriting,
    /// A peek found nothing.
    NoMessage,
    /// With `FI_SOURCE_ERR`: the message has been received, from a sender that is not in the address vector.
    Stranger(Box<Address>),
}

impl Fault {
    /// The reason in words, of which there are few enough to keep each for good.
    pub fn reason(&self) -> String {
        match self {
            Self::Failed(Failure::Truncated { .. }) => "the message did not fit the receive's buffer".into(),
            Self::Failed(failure) => failure.to_string(),
            Self::StillWriting => "the peer was lost in mid-copy, and may still write to the buffer".into(),
            Self::NoMessage => "no message matched the peek".into(),
            Self::Stranger(_) => "the sender is not in the address vector".into(),
        }
    }

    pub fn number(&self) -> c_int {
        match self {
            Self::Failed(failure) => number_of(&(*failure).into()),
            Self::StillWriting => libc::EBUSY,
            Self::NoMessage => libc::ENOMSG,
            Self::Stranger(_) => libc::EADDRNOTAVAIL,
        }
    }
}

impl Trouble {
    pub(super) fn no_message(token: Token) -> Self {
        let report = Report { token, flags: FI_RECV | FI_TAGGED, source: FI_ADDR_NOTAVAIL, ..Report::default() };
        Self { report, fault: Fault::NoMessage }
    }

    /// How many bytes of the message were lost.
    pub fn overflow(&self) -> usize {
        if let Fault::Failed(Failure::Truncated { sent }) = self.fault { sent - self.report.length } else { 0 }
    }
}

/// Where entries go.
pub trait Sink {
    fn has_room(&self) -> bool;

    fn wants_sources(&self) -> bool;

    fn push(&mut self, report: &Report);
}

const DIRECTIONS: [(Direction, u64); 6] = [
    (Direction::Send, FI_SEND),
    (Direction::Receive, FI_RECV),
    (Direction::Read, FI_RMA | FI_READ),
    (Direction::Write, FI_RMA | FI_WRITE),
    (Direction::Atomic, FI_ATOMIC | FI_WRITE),
    (Direction::RemoteWrite, FI_RMA | FI_REMOTE_WRITE),
];

/// An entry's flags, by whether it has data, its direction, and whether it has a tag.
const FLAGS: [[[u64; 2]; 8]; 2] = {
    let (mut table, mut index) = ([[[0; 2]; 8]; 2], 0);
    while index < DIRECTIONS.len() {
        let (direction, flags) = DIRECTIONS[index];
        let (untagged, tagged) =
            if flags & (FI_SEND | FI_RECV) == 0 { (flags, flags) } else { (flags | FI_MSG, flags | FI_TAGGED) };
        let data = if flags & (FI_RECV | FI_REMOTE_WRITE) == 0 { 0 } else { FI_REMOTE_CQ_DATA };
        table[0][direction as usize] = [untagged, tagged];
        table[1][direction as usize] = [untagged | data, tagged | data];
        index += 1;
    }
    table
};

#[inline(always)]
fn report(token: Token, direction: Direction, label: Label, data: Option<u64>, length: usize) -> Report {
    let tag = if let Label::Tagged(Tag(tag)) = label { Some(tag) } else { None };
    let flags = FLAGS[usize::from(data.is_some())][direction as usize][usize::from(tag.is_some())];
    Report { token, flags, length, start: 0, data: data.unwrap_or(0), tag: tag.unwrap_or(0), source: FI_ADDR_NOTAVAIL }
}

/// A completion whose entry needs more than the engine has said.
struct Unusual {
    report: Report,
    buffer: Buffer,
    peer: PeerId,
    has_more: bool,
    result: Result<(), Failure>,
}

/// The first part of a vector has its mark. Any other buffer is a copy, or is empty.
fn first_loan(buffer: Buffer) -> Result<Loan, Buffer> {
    let parts = buffer.into_layout().map_or_else(Buffer::into_parts, |staged: Staged| staged.results.into_parts());
    parts.into_iter().next().unwrap_or_default().into_loan()
}

impl State {
    /// Moves completions to `sink` until it is full, or one has failed. It does not poll.
    #[inline(always)]
    pub fn take_reports(&mut self, queue: Option<Queue>, sink: &mut impl Sink) -> Result<(), Box<Trouble>> {
        let needs_sources = self.caps & if sink.wants_sources() { FI_SOURCE } else { FI_SOURCE_ERR } != 0;
        while sink.has_room() {
            let mut unusual = None;
            self.endpoint.take_completions_while(
                queue,
                #[inline(always)]
                |Completion { token, buffer, direction, peer, label, data, length, has_more, result, .. }| {
                    let report = report(token, direction, label, data, length);
                    if !(buffer.is_borrowed_with(Mark::Plain as u8) && result.is_ok()) || needs_sources {
                        unusual = Some(Unusual { report, buffer, peer, has_more, result });
                        return false;
                    }
                    sink.push(&Report { start: buffer.as_ptr().addr(), ..report });
                    // There is nothing to free.
                    std::mem::forget(buffer);
                    sink.has_room()
                },
            );
            let Some(unusual) = unusual else { break };
            if let Some(report) = self.amend(unusual)? {
                sink.push(&report);
            }
        }
        Ok(())
    }

    /// `None` if it is not wanted.
    #[inline(never)]
    fn amend(&mut self, unusual: Unusual) -> Result<Option<Report>, Box<Trouble>> {
        let Unusual { mut report, buffer, peer, has_more, result } = unusual;
        let loan = buffer.into_loan().or_else(first_loan).ok();
        let mark = loan.map_or(Mark::Plain, |loan| Mark::ALL[usize::from(loan.mark)]);
        report.start = loan.map_or(0, |loan| loan.bytes.addr().get());
        match mark {
            Mark::Fetch => report.flags = FI_ATOMIC | FI_READ,
            Mark::Many | Mark::QuietMany if !has_more => report.flags |= FI_MULTI_RECV,
            Mark::Quiet | Mark::QuietMany if result.is_ok() => return Ok(None),
            _ => {}
        }
        let is_incoming = report.flags & (FI_RECV | FI_REMOTE_WRITE) != 0;
        if result.is_err() || is_incoming && self.caps & FI_SOURCE != 0 {
            report.source = self.peers.name(&self.endpoint, peer).unwrap_or(FI_ADDR_NOTAVAIL);
        }
        if let Err(failure @ Failure::PeerLost(_)) = result {
            // Before release 1.20 an entry has no field that names the peer.
            log::warn(format_args!("an operation with peer {} failed: {failure}", report.source as i64));
        }
        let fault = match result {
            Err(Failure::PeerLost(_)) if loan.is_none() && report.flags & (FI_RECV | FI_READ) != 0 => {
                Fault::StillWriting
            }
            Err(failure) => Fault::Failed(failure),
            Ok(()) if is_incoming && report.source == FI_ADDR_NOTAVAIL && self.caps & FI_SOURCE_ERR != 0 => {
                let Ok(address) = self.endpoint.peer_address(peer) else { return Ok(Some(report)) };
                Fault::Stranger(Box::new(address))
            }
            Ok(()) => return Ok(Some(report)),
        };
        Err(Box::new(Trouble { report, fault }))
    }

    pub(super) fn report_arrival(
        &mut self,
        Arrival { peer, label, length, data, .. }: Arrival,
        token: Token,
    ) -> Report {
        let source = (self.caps & FI_SOURCE != 0).then(|| self.peers.name(&self.endpoint, peer)).flatten();
        Report { source: source.unwrap_or(FI_ADDR_NOTAVAIL), ..report(token, Direction::Receive, label, data, length) }
    }
}
