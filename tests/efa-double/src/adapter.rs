//! All that this process's devices know, behind one lock, and the loop that moves it on.

use crate::address::AddressHandle;
use crate::background::Background;
use crate::channel::Channel;
use crate::completion::{CompletionQueue, Entry};
use crate::control::{Counts, Settings};
use crate::device::{Context, Domain};
use crate::memory::Regions;
use crate::objects::Objects;
use crate::queue_pair::QueuePair;
use crate::requester::Work;
use crate::wire::{Host, Wire};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::time::Instant;
use std::{env, mem, ptr};

pub enum Event {
    Transmit(Work),
    Complete(Entry),
}

pub struct Adapter {
    pub settings: Settings,
    pub counts: Counts,
    pub random: fastrand::Rng,
    pub contexts: Objects<Context>,
    pub domains: Objects<Domain>,
    pub regions: Regions,
    pub addresses: Objects<AddressHandle>,
    pub channels: Objects<Channel>,
    pub completion_queues: Objects<CompletionQueue>,
    pub queue_pairs: Objects<QueuePair>,
    pub wire: Wire,
    pub background: Background,
    /// Time passes by one step for each poll, so that the order of events does not depend on the machine's speed.
    pub steps: u64,
    /// By step, and within a step by a random number.
    agenda: BTreeMap<(u64, u64), Event>,
    /// Sends whose receivers were not ready, and when to try again.
    pub resting: Vec<(Instant, Work)>,
    /// Requests that another process has yet to answer, by number.
    pub unanswered: BTreeMap<u64, (Host, Work)>,
    pub stalled: Vec<Entry>,
}

static CURRENT: AtomicPtr<OnceLock<Mutex<Adapter>>> = AtomicPtr::new(ptr::null_mut());

/// The child of a fork has no thread and perhaps a held lock, so it starts anew.
extern "C" fn start_anew() {
    CURRENT.store(Box::into_raw(Box::default()), Ordering::Release);
}

pub fn adapter() -> MutexGuard<'static, Adapter> {
    static FIRST_USE: Once = Once::new();
    FIRST_USE.call_once(|| {
        start_anew();
        // SAFETY: The handler only allocates, which glibc allows there.
        unsafe { libc::pthread_atfork(None, None, Some(start_anew)) };
    });
    // SAFETY: It has been set, and what it points to is never freed.
    let current = unsafe { &*CURRENT.load(Ordering::Acquire) };
    current.get_or_init(|| Mutex::new(Adapter::new())).lock().unwrap()
}

impl Adapter {
    fn new() -> Self {
        let mut settings = Settings::default();
        settings.apply(&env::var("EFA_DOUBLE").unwrap_or_default());
        Self {
            random: fastrand::Rng::with_seed(settings.seed),
            settings,
            counts: Counts::default(),
            contexts: Objects::new("device context"),
            domains: Objects::new("protection domain"),
            regions: Regions::new(),
            addresses: Objects::new("address handle"),
            channels: Objects::new("completion channel"),
            completion_queues: Objects::new("completion queue"),
            queue_pairs: Objects::new("queue pair"),
            wire: Wire::new(),
            background: Background::start(),
            steps: 0,
            agenda: BTreeMap::new(),
            resting: Vec::new(),
            unanswered: BTreeMap::new(),
            stalled: Vec::new(),
        }
    }

    pub fn object_count(&self) -> usize {
        let queues = self.channels.living.len() + self.completion_queues.living.len() + self.queue_pairs.living.len();
        let memory = self.domains.living.len() + self.regions.objects.living.len();
        self.contexts.living.len() + self.addresses.living.len() + memory + queues
    }

    /// Most events come within a few polls, and a few are overtaken by many others.
    pub fn schedule(&mut self, event: Event) {
        let latest = if self.random.u8(..32) == 0 { 24 } else { 3 };
        self.agenda.insert((self.steps + self.random.u64(1..=latest), self.random.u64(..)), event);
        self.background.rouse();
    }

    pub fn step(&mut self) {
        self.steps += 1;
        self.hear_other_hosts();
        if !self.resting.is_empty() {
            let now = Instant::now();
            let rested: Vec<_> = self.resting.extract_if(.., |(until, _)| *until <= now).collect();
            rested.into_iter().for_each(|(_, work)| self.schedule(Event::Transmit(work)));
        }
        if self.settings.stall == 0 {
            mem::take(&mut self.stalled).into_iter().for_each(|entry| self.schedule(Event::Complete(entry)));
        }
        while let Some(due) = self.agenda.first_entry().filter(|first| first.key().0 <= self.steps) {
            match due.remove() {
                Event::Transmit(work) => self.transmit(work),
                Event::Complete(entry) => self.complete(entry),
            }
        }
        self.wire.flush();
    }

    /// Does all that waits for nothing but steps.
    pub fn catch_up(&mut self) {
        self.step();
        while !self.agenda.is_empty() {
            self.step();
        }
    }
}
