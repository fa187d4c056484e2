//! Another process's side of a [board](super::format): asking, waiting for a while, and trusting nothing that it reads.

use super::finding::{link_to, open_boards};
use super::format::{self, ANSWER, Area, Decoded, SUMMARY, Word};
use super::{MOST_ENTRIES, Report};
use crate::Error;
use crate::clock::Monotonic;
use flitwire_core::network::Clock;
use rustix::fs::{FallocateFlags, fallocate};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{Ordering::Acquire, fence};
use std::time::{Duration, Instant};
use std::{io, thread};

/// How often a reader looks for its answers.
const PACE: Duration = Duration::from_millis(2);
/// An area that is being written is tried this often. A writer that is stopped never finishes.
const ATTEMPTS: usize = 5;

/// One endpoint, as another process sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sighting {
    /// If the endpoint did not answer, this is from about when it last polled. It then has no lists, and may have only
    /// the first 32 peers.
    pub report: Report,
    /// Whether it did answer, which it does only as it polls or waits.
    pub has_answered: bool,
    /// How old the report is.
    pub age: Duration,
}

/// Asks each endpoint of a process for a report with up to `depth` entries of each list, and waits at most `patience`
/// for them all. One that polls answers within 10 ms, and one that sleeps in a wait within 250 ms.
///
/// # Errors
/// If there is no such process, it is another user's, or it runs another release.
pub fn look(pid: u32, depth: usize, patience: Duration) -> Result<Vec<Sighting>, Error> {
    let (start, depth) = (Instant::now(), depth.min(MOST_ENTRIES));
    let failed = |error| Error::cannot(format_args!("ask process {pid} for its figures"))(error);
    let mut inquiries: Vec<_> = open_boards(pid)?.into_iter().map(Inquiry::new).collect();
    loop {
        inquiries.iter_mut().try_for_each(|inquiry| inquiry.pursue(depth)).map_err(failed)?;
        if inquiries.iter().all(|inquiry| inquiry.answer.is_some()) || start.elapsed() >= patience {
            return Ok(conclude(inquiries));
        }
        thread::sleep(PACE);
    }
}

/// What each endpoint of a process has last said of itself. This asks nothing and does not wait.
///
/// # Errors
/// As for [`look`].
pub fn last_known(pid: u32) -> Result<Vec<Sighting>, Error> {
    Ok(conclude(open_boards(pid)?.into_iter().map(Inquiry::new).collect()))
}

fn conclude(inquiries: Vec<Inquiry>) -> Vec<Sighting> {
    let sighting = |Inquiry { board, answer, .. }| {
        let (has_answered, report) = (answer.is_some(), answer.or_else(|| board.latest())?);
        let age = Duration::from_nanos(Monotonic.now().saturating_sub(report.endpoint.taken_at_ns));
        Some(Sighting { report, has_answered, age })
    };
    inquiries.into_iter().filter_map(sighting).collect()
}

struct Inquiry {
    board: BoardFile,
    /// The answer's serial number when the question was put.
    asked_at: Option<u64>,
    answer: Option<Report>,
}

impl Inquiry {
    fn new(file: File) -> Self {
        Self { board: BoardFile(file), asked_at: None, answer: None }
    }

    /// Asks again after an answer that will not do: one to another reader, or for more peers than there was room for.
    fn pursue(&mut self, depth: usize) -> io::Result<()> {
        let serial = self.board.word(ANSWER.serial)?;
        if self.answer.is_some() || self.asked_at.is_some_and(|asked_at| serial == asked_at || serial % 2 == 1) {
            return Ok(());
        }
        match self.asked_at.replace(serial).and_then(|_| self.board.read(&ANSWER)) {
            Some(Decoded { report, depth: given, is_whole: true }) if given >= depth => {
                self.answer = Some(cut_to(depth, report));
                Ok(())
            }
            _ => self.board.ask(depth),
        }
    }
}

fn cut_to(depth: usize, mut report: Report) -> Report {
    report.transfers.truncate(depth);
    report.posted.truncate(depth);
    report.unmatched.truncate(depth);
    report.packets.retain(|_| depth > 0);
    report
}

struct BoardFile(File);

impl BoardFile {
    fn word(&self, word: Word) -> io::Result<u64> {
        let mut bytes = [0; size_of::<u64>()];
        self.0.read_exact_at(&mut bytes, word.offset() as u64).map(|()| u64::from_ne_bytes(bytes))
    }

    fn ask(&self, depth: usize) -> io::Result<()> {
        let peers = self.latest().map_or(0, |report| report.endpoint.peer_count as usize);
        let most = self.0.metadata()?.len().saturating_sub(ANSWER.start as u64);
        // Some more may have come by the time that it answers.
        let room = most.min(format::room_for(peers.saturating_add(16), depth) as u64);
        let file = File::options().write(true).open(link_to(&self.0))?;
        rustix::io::retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), ANSWER.start as u64, room))?;
        let question = self.word(Word::Question)?.wrapping_add(1);
        [(Word::Depth, depth as u64), (Word::Room, room), (Word::Question, question)]
            .into_iter()
            .try_for_each(|(word, value)| file.write_all_at(&value.to_ne_bytes(), word.offset() as u64))
    }

    /// The newer of the summary and the last answer, with no lists, since old ones would mislead.
    fn latest(&self) -> Option<Report> {
        let reports = [&SUMMARY, &ANSWER].into_iter().filter_map(|area| self.read(area)).map(|decoded| decoded.report);
        reports.max_by_key(|report| report.endpoint.taken_at_ns).map(|report| cut_to(0, report))
    }

    fn read(&self, area: &Area) -> Option<Decoded> {
        let attempt = |_| self.copy(area).ok().flatten().or_else(|| (thread::sleep(PACE), None).1);
        format::decode(&(0..ATTEMPTS).find_map(attempt)?)
    }

    /// `None` if the area was being written.
    fn copy(&self, area: &Area) -> io::Result<Option<Vec<u8>>> {
        let serial = self.word(area.serial)?;
        // This and the next pair with the stores around the endpoint's write.
        fence(Acquire);
        let most = self.0.metadata()?.len().min(format::room_for(usize::MAX, MOST_ENTRIES) as u64);
        let mut bytes = vec![0; self.word(area.length)?.min(most) as usize];
        self.0.read_exact_at(&mut bytes, area.start as u64)?;
        fence(Acquire);
        Ok((serial % 2 == 0 && self.word(area.serial)? == serial).then_some(bytes))
    }
}
