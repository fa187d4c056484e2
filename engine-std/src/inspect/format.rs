//! What an endpoint and its readers agree on: the board, a file in memory that the endpoint maps and they open through
//! `/proc`.
//!
//! It holds a question, and two areas with a report in each. The endpoint writes the summary of its own accord, and the
//! answer when the question has changed. It never waits for a reader, which instead checks that an area's serial number
//! was even, and the same, before and after reading it.

use super::MOST_ENTRIES;
use super::report::{EndpointFigures, Extent, Item, Report, Subject};
use flitwire_core::ring::LATEST;

/// The start of the file's name. The rest is the release, since a report's encoding is that of its types.
pub(super) const NAME_STEM: &str = "inspect-flitwire-";
pub(super) const NAME: &str = concat!("inspect-flitwire-", env!("CARGO_PKG_VERSION"));

/// The 64-bit words that the file starts with.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// A reader changes it to ask, after it has written the next two.
    Question,
    /// How many entries of each list it wants.
    Depth,
    /// How much of the answer's area it has filled with memory. So an endpoint that nobody looks at pays for none.
    Room,
    SummarySerial,
    SummaryLength,
    AnswerSerial,
    AnswerLength,
}

impl Word {
    pub fn offset(self) -> usize {
        self as usize * size_of::<u64>()
    }
}

pub(super) struct Area {
    /// Odd while the area is being written.
    pub serial: Word,
    pub length: Word,
    pub start: usize,
}

pub(super) const SUMMARY: Area = Area { serial: Word::SummarySerial, length: Word::SummaryLength, start: 64 };
pub(super) const ANSWER: Area = Area { serial: Word::AnswerSerial, length: Word::AnswerLength, start: 8 << 10 };
pub(super) const SUMMARY_ROOM: usize = ANSWER.start - SUMMARY.start;

/// No item of each kind is longer. The first also covers the network's latest packets.
const ENDPOINT_ROOM: usize = 4 << 10;
const PEER_ROOM: usize = 224;
const ENTRY_ROOM: usize = 56;
const PACKET_ROOM: usize = 32;

/// Enough for a report on this many peers, with this many entries of each list.
pub(super) fn room_for(peers: usize, depth: usize) -> usize {
    let packets = if depth == 0 { 0 } else { 2 * LATEST };
    let peers = peers.min(flitwire_pkt::frame::ConnectionId::SLOTS as usize);
    ENDPOINT_ROOM + peers * (PEER_ROOM + packets * PACKET_ROOM) + 3 * depth.min(MOST_ENTRIES) * ENTRY_ROOM
}

/// Writes as much of a report as fits `room`, and gives its length. Only one that is whole ends in `None`.
pub(super) fn encode(subject: Subject, figures: &EndpointFigures, extent: Extent, room: &mut [u8]) -> usize {
    let Ok(mut length) = postcard::to_slice(&(figures, extent.depth), room).map(|bytes| bytes.len()) else { return 0 };
    let mut is_cut = false;
    let mut append = |item: Option<Item>| match postcard::to_slice(&item, &mut room[length..]) {
        Ok(bytes) if !is_cut => length += bytes.len(),
        _ => is_cut = true,
    };
    subject.items(extent, &mut |item| append(Some(item)));
    append(None);
    length
}

pub(super) struct Decoded {
    pub report: Report,
    pub depth: usize,
    pub is_whole: bool,
}

/// `None` if the bytes do not even start as a report does.
pub(super) fn decode(bytes: &[u8]) -> Option<Decoded> {
    let ((figures, depth), mut rest) = postcard::take_from_bytes(bytes).ok()?;
    let mut report = Report::new(figures);
    loop {
        match postcard::take_from_bytes(rest) {
            Ok((Some(item), after)) => (_, rest) = (report.add(item), after),
            end => return Some(Decoded { report, depth, is_whole: end.is_ok() }),
        }
    }
}
