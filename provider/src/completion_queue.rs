//! A completion queue. Completions stay in their engines until they are read, so it cannot overrun.

use crate::context::{Context, Report, Sink, Trouble};
use crate::domain::Domain;
use crate::errno::{AGAIN, Errno, Result, invalid};
use crate::lock::Guarded;
use crate::waiting::{self, WaitObject, Watched};
use flitwire::{Address, Queue};
use flitwire_fabric_sys::*;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

pub struct CompletionQueue {
    pub domain: Arc<Domain>,
    /// How many words of `fi_cq_tagged_entry` its format has.
    pub words: usize,
    contents: Guarded<Contents>,
    wait_object: WaitObject,
    /// A signal ends every wait that is under way, or if there is none the next.
    signals: AtomicU64,
    is_signalled: AtomicBool,
}

#[derive(Default)]
struct Contents {
    sources: Vec<Source>,
    backlog: Backlog,
    /// The `err_data` of the last error, for a program that gave no room for it. It never moves, since the program
    /// may hand it back as the room for the next.
    details: Option<[u8; Address::SIZE]>,
}

/// One half of a context's completions, or with `None` both.
struct Source {
    context: Arc<Context>,
    queue: Option<Queue>,
}

/// Entries that are in no engine: errors, probes, those of closed endpoints, and one that a wait has found.
#[derive(Default)]
struct Backlog(VecDeque<std::result::Result<Report, Trouble>>);

/// Takes entries into a backlog until it holds this many.
struct UpTo<'a>(usize, &'a mut Backlog);

impl Sink for UpTo<'_> {
    fn has_room(&self) -> bool {
        self.1.0.len() < self.0
    }

    fn wants_sources(&self) -> bool {
        true
    }

    fn push(&mut self, report: &Report) {
        self.1.0.push_back(Ok(*report));
    }
}

impl Backlog {
    /// Moves entries to `sink`, up to any error. A call would keep the sink out of registers.
    #[inline(always)]
    fn drain_into(&mut self, sink: &mut impl Sink) {
        while let (true, Some(Ok(report))) = (sink.has_room(), self.0.front()) {
            sink.push(report);
            self.0.pop_front();
        }
    }

    /// Takes from `source`, with no poll, until there are `count` entries here.
    fn fill(&mut self, source: &Source, count: usize) -> Result {
        source.context.enter_quietly(|state| {
            while let Err(trouble) = state.take_reports(source.queue, &mut UpTo(count, self)) {
                self.0.push_back(Err(*trouble));
            }
            Ok(())
        })
    }
}

impl CompletionQueue {
    pub fn open(domain: Arc<Domain>, attributes: &fi_cq_attr) -> Result<Self> {
        let size = match attributes.format {
            FI_CQ_FORMAT_UNSPEC | FI_CQ_FORMAT_CONTEXT => size_of::<usize>(),
            FI_CQ_FORMAT_MSG => std::mem::offset_of!(fi_cq_tagged_entry, buf),
            FI_CQ_FORMAT_DATA => std::mem::offset_of!(fi_cq_tagged_entry, tag),
            FI_CQ_FORMAT_TAGGED => size_of::<fi_cq_tagged_entry>(),
            _ => return Err(invalid("the completion format is unknown")),
        };
        if attributes.flags & !FI_AFFINITY != 0 {
            return Err(invalid("a completion queue takes no flag but FI_AFFINITY"));
        }
        Ok(Self {
            words: size / size_of::<usize>(),
            contents: Guarded::new(Contents::default(), domain.locking),
            wait_object: WaitObject::new(attributes.wait_obj)?,
            signals: AtomicU64::new(0),
            is_signalled: AtomicBool::new(false),
            domain,
        })
    }

    pub fn attach(&self, context: &Arc<Context>, queue: Queue) {
        self.contents.with(|Contents { sources, .. }| {
            match sources.iter_mut().find(|source| Arc::ptr_eq(&source.context, context)) {
                Some(other_half) => other_half.queue = None,
                None => sources.push(Source { context: Arc::clone(context), queue: Some(queue) }),
            }
        });
        self.wait_object.wake();
    }

    /// What has ended already can still be read.
    pub fn detach(&self, context: &Arc<Context>, queue: Queue) {
        self.contents.with(|Contents { sources, backlog, .. }| {
            _ = backlog.fill(&Source { context: Arc::clone(context), queue: Some(queue) }, usize::MAX);
            let other = if queue == Queue::Send { Queue::Receive } else { Queue::Send };
            sources
                .retain_mut(|source| !Arc::ptr_eq(&source.context, context) || source.queue.replace(other).is_none());
        });
        self.wait_object.forget(context);
    }

    pub fn add(&self, entry: std::result::Result<Report, Trouble>) {
        self.contents.with(|contents| contents.backlog.0.push_back(entry));
        self.wait_object.wake();
    }

    /// Polls, and moves entries to `sink`. The error is for a read that has got none.
    #[inline(always)]
    pub fn read(&self, sink: &mut impl Sink) -> Errno {
        self.contents.with(
            #[inline(always)]
            |Contents { sources, backlog, .. }| {
                if !backlog.0.is_empty() {
                    backlog.drain_into(sink);
                }
                let mut errno = AGAIN;
                for source in &*sources {
                    let outcome = source.context.enter(
                        #[inline(always)]
                        |state| {
                            state.poll_inline();
                            if backlog.0.is_empty()
                                && let Err(trouble) = state.take_reports(source.queue, sink)
                            {
                                backlog.0.push_back(Err(*trouble));
                            }
                            Ok(())
                        },
                    );
                    errno = outcome.err().unwrap_or(errno);
                }
                if sources.len() > 1 {
                    // Each goes first in turn, or a busy one would starve the rest.
                    sources.rotate_left(1);
                }
                if matches!(backlog.0.front(), Some(Err(_))) { Errno(FI_EAVAIL) } else { errno }
            },
        )
    }

    /// How a read would end, with no poll.
    pub fn peek(&self) -> Result {
        self.contents.with(|Contents { sources, backlog, .. }| {
            sources.iter().try_for_each(|source| backlog.fill(source, 1))?;
            backlog.0.front().ok_or(AGAIN)?.as_ref().map(drop).map_err(|_| Errno(FI_EAVAIL))
        })
    }

    fn is_ready(&self) -> bool {
        self.peek() != Err(AGAIN)
    }

    /// Shows `take` the error that is next to be read, and a place that keeps its details until the one after.
    pub fn read_error(&self, take: impl FnOnce(&Trouble, &mut [u8; Address::SIZE])) -> Result {
        _ = self.peek();
        self.contents.with(|Contents { backlog, details, .. }| {
            let Some(Err(trouble)) = backlog.0.front() else { return Err(AGAIN) };
            take(trouble, details.get_or_insert([0; _]));
            backlog.0.pop_front();
            Ok(())
        })
    }

    /// Gives true if there is something to read, and false at the deadline or a signal. A read has to follow.
    pub fn wait(&self, deadline: Option<Instant>) -> Result<bool> {
        let (signals, mut is_ready) = (self.signals.load(Acquire), false);
        waiting::wait(self, deadline, || {
            is_ready = self.is_ready();
            is_ready || self.take_signal() || self.signals.load(Acquire) != signals
        })?;
        Ok(is_ready)
    }

    pub fn try_wait(&self) -> Result {
        waiting::try_wait(self, || self.take_signal() || self.is_ready())
    }

    fn take_signal(&self) -> bool {
        self.is_signalled.load(Acquire) && self.is_signalled.swap(false, AcqRel)
    }

    pub fn signal(&self) {
        self.is_signalled.swap(true, AcqRel);
        self.signals.fetch_add(1, AcqRel);
        self.wait_object.wake();
    }
}

impl Watched for CompletionQueue {
    fn wait_object(&self) -> &WaitObject {
        &self.wait_object
    }

    fn each_context(&self, mut visit: impl FnMut(&Context) -> Result) -> Result {
        self.contents.with(|contents| contents.sources.iter().try_for_each(|source| visit(&source.context)))
    }
}
