//! Writing a train of a long body, for a device that may be reading its place meanwhile: each header goes in after
//! the bytes that it speaks for.

use super::Nanos;
use super::frame_blocks::BLOCK;
use crate::link::{write_head, write_record};
use crate::memory::lines::{LINE, Line, copy_lines, stream};
use core::sync::atomic::{Ordering::Release, fence};
use flitwire_pkt::frame::{Header, Kind};
use flitwire_pkt::record::{self, Head};

const MOST_FRAMES: usize = 64;
/// One train in this many is written the other way, to time that.
const TRIAL_EVERY: u32 = 64;

/// How a train is cut: into equal frames of whole cache lines.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub stride: usize,
    pub count: usize,
}

impl Shape {
    #[inline]
    pub fn stride_within(frame_size: usize) -> usize {
        frame_size / LINE * LINE
    }

    pub fn length(self) -> usize {
        self.count * self.stride
    }

    /// Where it belongs in its block: at the end, so that no frame is put behind it.
    pub fn start(self) -> usize {
        BLOCK - self.length()
    }
}

pub(super) struct Train<'a> {
    pub shape: Shape,
    /// It has the first frame's number, and says whether the last asks for an acknowledgement.
    pub header: Header,
    /// That of the record which it starts, if it does not carry one on.
    pub head: Option<Head>,
    /// As much as fills its frames.
    body: &'a [u8],
    /// The end of the body, if that has a last frame to itself, which is padded.
    tail: &'a [u8],
}

impl<'a> Train<'a> {
    /// As much as fits a block of a `body`; `None` if it fills no frame, or a block would have too many.
    pub fn new(frame_size: usize, header: Header, head: Head, body: &'a [u8]) -> Option<Self> {
        let (stride, head) =
            (Shape::stride_within(frame_size), Some(head).filter(|head| head.kind() != record::Kind::MORE));
        let (payload, skipped) = (stride - Header::SIZE, head.map_or(0, |_| Head::SIZE));
        let most = Some(BLOCK / stride).filter(|&most| most <= MOST_FRAMES)?;
        let full = Some(most.min((skipped + body.len()) / payload)).filter(|&full| full > 0)?;
        let (body, rest) = body.split_at(full * payload - skipped);
        let tail = if full < most && Head::SIZE + rest.len() <= payload { rest } else { &[] };
        Some(Self { shape: Shape { stride, count: full + usize::from(!tail.is_empty()) }, header, head, body, tail })
    }

    /// How much of the body it holds.
    pub fn taken(&self) -> usize {
        self.body.len() + self.tail.len()
    }

    fn full_frames(&self) -> usize {
        self.shape.count - usize::from(!self.tail.is_empty())
    }

    #[inline(always)]
    pub fn header_of(&self, number: usize) -> Header {
        let has_head = number == 0 && self.head.is_some() || number == self.full_frames();
        Header {
            kind: if has_head { Kind::RECORDS } else { Kind::MORE },
            sequence: self.header.sequence.plus(number as u32),
            wants_ack: self.header.wants_ack && number + 1 == self.shape.count,
            ..self.header
        }
    }

    /// How much of the body comes before a full frame's second line.
    fn before_second_line(&self, number: usize) -> usize {
        number * self.shape.stride + LINE - (number + 1) * Header::SIZE - self.head.map_or(0, |_| Head::SIZE)
    }

    /// Fills what a full frame's header leaves of its first line.
    #[inline(always)]
    fn start_payload(&self, number: usize, place: &mut [u8]) {
        let end = self.before_second_line(number);
        match self.head.filter(|_| number == 0) {
            Some(head) => {
                write_head(place, head, self.shape.stride - Header::SIZE - Head::SIZE);
                place[Head::SIZE..].copy_from_slice(&self.body[..end]);
            }
            None => place.copy_from_slice(&self.body[end - place.len()..end]),
        }
    }

    #[inline(always)]
    fn first_line(&self, number: usize) -> Line {
        let mut line = [0; LINE];
        self.header_of(number).write_for(&mut line, self.shape.stride);
        self.start_payload(number, &mut line[Header::SIZE..]);
        line
    }

    fn later_lines(&self, number: usize) -> &[u8] {
        &self.body[self.before_second_line(number)..][..self.shape.stride - LINE]
    }

    pub fn write(&self, place: &mut [u8], stores: Stores) {
        let stride = self.shape.stride;
        let (full, last) = place.split_at_mut(self.full_frames() * stride);
        if let Some(records) = last.get_mut(Header::SIZE..) {
            let end = write_record(records, Head::MORE, self.tail);
            records[end..].fill(record::Kind::PADDING.0);
        }
        if stores == Stores::Streamed {
            stream(full.chunks_exact_mut(stride).zip(0..).map(|(frame, n)| (&mut frame[LINE..], self.later_lines(n))));
            stream(full.chunks_exact_mut(stride).zip(0..).map(|(frame, n)| (&mut frame[..LINE], self.first_line(n))));
        } else {
            for (frame, number) in full.chunks_exact_mut(stride).zip(0..) {
                self.start_payload(number, &mut frame[Header::SIZE..LINE]);
                copy_lines(&mut frame[LINE..], self.later_lines(number));
            }
            fence(Release);
            full.chunks_exact_mut(stride).zip(0..).for_each(|(frame, number)| self.header_of(number).write(frame));
        }
        if !last.is_empty() {
            self.header_of(self.full_frames()).write(last);
        }
    }
}

/// Whether a train that has been made elsewhere has a shape that can be lent, and is long enough to pay for the copy.
pub(super) fn is_worth_copying(train: &[u8], stride: usize) -> bool {
    let is_even = stride.is_multiple_of(LINE) && train.len().is_multiple_of(stride) && BLOCK / stride <= MOST_FRAMES;
    is_even && train.len() >= BLOCK / 2 && cfg!(target_arch = "x86_64")
}

/// Writes such a train past the caches.
pub(super) fn stream_copy(place: &mut [u8], train: &[u8], stride: usize) {
    for part in [LINE..stride, 0..LINE] {
        let frames = place.chunks_exact_mut(stride).zip(train.chunks_exact(stride));
        stream(frames.map(|(place, frame)| (&mut place[part.clone()], &frame[part.clone()])));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stores {
    Cached,
    /// Past the caches.
    Streamed,
}

/// How long a frame takes to write in each way. Through the caches is best for its reader too, unless each line has to be
/// taken back from a distant core that read it last time. That is three times as slow, and can change at any moment.
#[derive(Default)]
pub(super) struct Timings {
    cached: Option<Nanos>,
    streamed: Option<Nanos>,
    trains: u32,
}

impl Timings {
    pub fn choose(&mut self) -> Stores {
        self.trains = self.trains.wrapping_add(1);
        let is_cached_slow = self.cached > self.streamed.map(|streamed| streamed + streamed / 3);
        let is_trial = self.trains.is_multiple_of(TRIAL_EVERY);
        if is_cached_slow != is_trial && cfg!(target_arch = "x86_64") { Stores::Streamed } else { Stores::Cached }
    }

    /// A long time may be an interruption, so it is believed only by steps.
    pub fn add(&mut self, stores: Stores, time: Nanos) {
        let known = if stores == Stores::Cached { &mut self.cached } else { &mut self.streamed };
        *known = Some(known.map_or(time, |known| known.midpoint(time.min(known + known / 2 + 2))));
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn stores_follow_the_reader_as_it_moves_and_not_an_interruption() {
        let mut timings = Timings::default();
        let mut streamed_of = |trains: u32, cached: Nanos| {
            let is_streamed = |_: &u32| {
                let stores = timings.choose();
                timings.add(stores, if stores == Stores::Cached { cached } else { 4000 });
                stores == Stores::Streamed
            };
            (0..trains).filter(is_streamed).count()
        };
        assert!(streamed_of(640, 3000) <= 11);
        assert_eq!(streamed_of(1, 1_000_000) + streamed_of(10, 3000), 0);
        assert!(streamed_of(640, 12_000) >= 620);
        assert!(streamed_of(640, 3000) <= 4 * 64);
    }
}
