//! A counter: the sum of the engines' counts that are bound to it, and of what the program has added.

use crate::context::{Context, State};
use crate::domain::Domain;
use crate::errno::{Errno, NOT_IMPLEMENTED, Result, invalid};
use crate::lock::Guarded;
use crate::waiting::{self, WaitObject, Watched};
use flitwire::{Count, RemoteKey};
use flitwire_fabric_sys::*;
use std::sync::Arc;
use std::time::Instant;

pub struct Counter {
    pub domain: Arc<Domain>,
    terms: Guarded<Terms>,
    wait_object: WaitObject,
}

#[derive(Default)]
struct Terms {
    sources: Vec<Source>,
    /// What is added to their counts.
    offset: Count,
    /// The value when the program last looked, for `fi_trywait`.
    seen: Count,
    /// The errors that it has been told of, or has set.
    known_errors: u64,
}

/// Which of an engine's counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Operations(flitwire::Counter),
    WritesTo(RemoteKey),
}

impl Kind {
    fn read(self, state: &State) -> Count {
        match self {
            Self::Operations(counter) => state.endpoint.counted(counter),
            Self::WritesTo(key) => Count::successes(state.endpoint.region_writes(key).unwrap_or(0)),
        }
    }
}

struct Source {
    context: Arc<Context>,
    kinds: Vec<Kind>,
}

impl Terms {
    fn value(&self) -> Count {
        self.sources.iter().fold(self.offset, |sum, source| sum + counted(&source.context, &source.kinds))
    }
}

fn counted(context: &Context, kinds: &[Kind]) -> Count {
    let sum =
        context.enter_quietly(|state| Ok(kinds.iter().fold(Count::default(), |sum, &kind| sum + kind.read(state))));
    // Only a panic closes a context that is still bound.
    sum.unwrap_or(Count { successes: 0, errors: 1 })
}

impl Counter {
    pub fn open(domain: Arc<Domain>, attributes: &fi_cntr_attr) -> Result<Self> {
        if attributes.events != FI_CNTR_EVENTS_COMP {
            return Err(NOT_IMPLEMENTED);
        }
        if attributes.flags != 0 {
            return Err(invalid("a counter takes no flags"));
        }
        let wait_object = WaitObject::new(attributes.wait_obj)?;
        Ok(Self { terms: Guarded::new(Terms::default(), domain.locking), wait_object, domain })
    }

    pub fn attach(&self, context: &Arc<Context>, kind: Kind) {
        self.terms.with(|terms| {
            terms.offset = terms.offset - counted(context, &[kind]);
            match terms.sources.iter_mut().find(|source| Arc::ptr_eq(&source.context, context)) {
                Some(source) => source.kinds.push(kind),
                None => terms.sources.push(Source { context: Arc::clone(context), kinds: vec![kind] }),
            }
        });
        self.wait_object.wake();
    }

    /// What has been counted stays.
    pub fn detach(&self, context: &Arc<Context>, kind: Kind) {
        self.terms.with(|terms| {
            terms.offset = terms.offset + counted(context, &[kind]);
            terms.sources.retain_mut(|source| {
                source.kinds.retain(|&other| other != kind || !Arc::ptr_eq(&source.context, context));
                !source.kinds.is_empty()
            });
        });
        self.wait_object.forget(context);
    }

    /// Polls first.
    pub fn read(&self) -> Count {
        self.terms.with(|terms| {
            terms.sources.iter().for_each(|source| _ = source.context.change(State::poll));
            terms.seen = terms.value();
            terms.seen
        })
    }

    pub fn read_errors(&self) -> u64 {
        let errors = self.read().errors;
        self.terms.with(|terms| terms.known_errors = errors);
        errors
    }

    pub fn change(&self, change: impl FnOnce(Count) -> Count) {
        self.terms.with(|terms| {
            let value = terms.value();
            let step = change(value) - value;
            (terms.offset, terms.known_errors) = (terms.offset + step, terms.known_errors.wrapping_add(step.errors));
        });
        self.wait_object.wake();
    }

    /// Ends early at an error that is new to the program, even one from before the call, since the threshold may then never be reached.
    pub fn wait(&self, threshold: u64, deadline: Option<Instant>) -> Result {
        let (mut value, errors) = (Count::default(), self.terms.with(|terms| terms.known_errors));
        let mut has_come = false;
        // Unlike a queue's wait, it has no result that could stand for a signal.
        while !waiting::wait(self, deadline, || {
            value = self.terms.with(|terms| terms.value());
            has_come = value.successes >= threshold || value.errors != errors;
            has_come
        })? && deadline.is_none_or(|deadline| Instant::now() < deadline)
        {}
        // A poll that is not a waiter's hands the engines back to any other waiters.
        self.read();
        match has_come {
            true if value.successes >= threshold => Ok(()),
            true => {
                self.terms.with(|terms| terms.known_errors = value.errors);
                Err(Errno(FI_EAVAIL))
            }
            false => Err(Errno(libc::ETIMEDOUT)),
        }
    }

    pub fn try_wait(&self) -> Result {
        waiting::try_wait(self, || {
            self.terms.with(|terms| {
                let value = terms.value();
                std::mem::replace(&mut terms.seen, value) != value
            })
        })
    }
}

impl Watched for Counter {
    fn wait_object(&self) -> &WaitObject {
        &self.wait_object
    }

    fn each_context(&self, mut visit: impl FnMut(&Context) -> Result) -> Result {
        self.terms.with(|terms| terms.sources.iter().try_for_each(|source| visit(&source.context)))
    }
}
