//! An endpoint, a scalable one and its contexts: what each has opened of the engines, and bound to them.

use crate::address_vector::AddressVector;
use crate::completion_queue::CompletionQueue;
use crate::context::{Context, Probe};
use crate::counter::{Counter, Kind};
use crate::domain::Domain;
use crate::engines::{Engines, bind_once};
use crate::errno::{Result, invalid, refusal};
use crate::event_queue::EventQueue;
use crate::lock::lock;
use flitwire::{Address, Counter as Counted, Queue};
use flitwire_fabric_sys::*;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

const COUNTED: [(u64, Counted, Queue); 6] = [
    (FI_SEND, Counted::Send, Queue::Send),
    (FI_READ, Counted::Read, Queue::Send),
    (FI_WRITE, Counted::Write, Queue::Send),
    (FI_RECV, Counted::Receive, Queue::Receive),
    (FI_REMOTE_READ, Counted::RemoteRead, Queue::Receive),
    (FI_REMOTE_WRITE, Counted::RemoteWrite, Queue::Receive),
];
const SIDES: [(u64, Queue); 2] = [(FI_SEND, Queue::Send), (FI_RECV, Queue::Receive)];

/// The sides of an engine that one endpoint or context has opened, and what it has bound to them.
pub struct Bindings {
    pub engines: Arc<Engines>,
    index: usize,
    sides: Vec<Queue>,
    queues: [OnceLock<Arc<CompletionQueue>>; 2],
    counters: [OnceLock<Arc<Counter>>; COUNTED.len()],
}

/// What is behind an `fid_ep`. An alias is another with the same bindings.
pub struct Port {
    pub context: Arc<Context>,
    flags: [AtomicU64; 2],
    pub bindings: Arc<Bindings>,
}

/// Anything that can be bound to an endpoint.
pub enum Resource {
    Vector(Arc<AddressVector>),
    Queue(Arc<CompletionQueue>),
    Counter(Arc<Counter>),
    Events(Arc<EventQueue>),
}

impl Port {
    /// Opens some `sides` of one engine: both for an endpoint, one for a context, none for a scalable endpoint itself.
    pub fn open(engines: Arc<Engines>, index: usize, sides: &[Queue], flags: Option<u64>) -> Result<Self> {
        for &side in sides {
            match lock(&engines.is_open)[side as usize].get_mut(index) {
                Some(is_open @ false) => *is_open = true,
                Some(true) => return Err(refusal(libc::EADDRINUSE, format_args!("context {index} is open already"))),
                None => return Err(invalid(format_args!("the endpoint has no context {index}"))),
            }
        }
        let context = Arc::clone(&engines.contexts[index].0);
        let flags = flags.map_or([engines.transmit.op_flags, engines.receive.op_flags], |own| [own; 2]);
        let bindings =
            Bindings { engines, index, sides: sides.into(), queues: Default::default(), counters: Default::default() };
        Ok(Self { context, flags: flags.map(AtomicU64::new), bindings: Arc::new(bindings) })
    }

    pub fn alias(&self, flags: u64) -> Result<Self> {
        let own = SIDES.map(|(_, side)| AtomicU64::new(self.flags(side)));
        let alias = Self { context: Arc::clone(&self.context), flags: own, bindings: Arc::clone(&self.bindings) };
        alias.set_flags(flags).map(|()| alias)
    }

    pub fn address(&self) -> Address {
        self.bindings.engines.contexts[self.bindings.index].1
    }

    /// Those of the calls that take none.
    #[inline(always)]
    pub fn flags(&self, side: Queue) -> u64 {
        self.flags[side as usize].load(Relaxed)
    }

    /// The side that `FI_TRANSMIT` or `FI_RECV` names among `flags`.
    pub fn side_in(flags: u64) -> Result<Queue> {
        let found = SIDES.into_iter().find(|&(bit, _)| flags & (FI_SEND | FI_RECV) == bit);
        found.map(|(_, side)| side).ok_or_else(|| invalid("the flags need just one of FI_TRANSMIT and FI_RECV"))
    }

    pub fn set_flags(&self, flags: u64) -> Result {
        self.flags[Self::side_in(flags)? as usize].store(flags & !(FI_SEND | FI_RECV), Relaxed);
        Ok(())
    }

    pub fn bind(&self, resource: Resource, flags: u64) -> Result {
        let Bindings { engines, sides, queues, counters, .. } = &*self.bindings;
        let check = |domain: &Arc<Domain>, known: u64| match (Arc::ptr_eq(domain, &engines.domain), flags & !known) {
            (false, _) => Err(refusal(FI_EDOMAIN, "it belongs to another domain")),
            (_, 1..) => Err(refusal(FI_EBADFLAGS, "a flag means nothing for that binding")),
            _ => Ok(()),
        };
        match resource {
            Resource::Events(events) => bind_once([&engines.events], &events, "an event queue"),
            Resource::Vector(vector) => check(&vector.domain, u64::MAX).and_then(|()| engines.bind_vector(&vector)),
            Resource::Queue(queue) => {
                check(&queue.domain, FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION)?;
                let chosen = SIDES.into_iter().filter(|(bit, side)| flags & bit != 0 && sides.contains(side));
                bind_once(chosen.clone().map(|(_, side)| &queues[side as usize]), &queue, "a completion queue")?;
                for (_, side) in chosen {
                    self.context.change(|state| state.side(side).bind_queue(flags & FI_SELECTIVE_COMPLETION != 0))?;
                    queue.attach(&self.context, side);
                }
                Ok(())
            }
            Resource::Counter(counter) => {
                check(&counter.domain, COUNTED.iter().map(|(bit, ..)| bit).sum())?;
                let chosen =
                    COUNTED.iter().zip(counters).filter(|((bit, _, side), _)| flags & bit != 0 && sides.contains(side));
                bind_once(chosen.clone().map(|(_, place)| place), &counter, "a counter")?;
                chosen.for_each(|(&(_, kind, _), _)| counter.attach(&self.context, Kind::Operations(kind)));
                Ok(())
            }
        }
    }

    pub fn enable(&self) -> Result {
        let Bindings { engines, sides, queues, counters, .. } = &*self.bindings;
        // A context may get its vector later, and be polled by way of its other half.
        let is_whole = sides.len() == SIDES.len();
        if is_whole && engines.vector.get().is_none() {
            return Err(refusal(FI_ENOAV, "no address vector is bound"));
        }
        let is_heard =
            queues.iter().any(|queue| queue.get().is_some()) || counters.iter().any(|counter| counter.get().is_some());
        if is_whole && !(is_heard || engines.domain.has_progress_threads) {
            return Err(refusal(FI_ENOCQ, "no completion queue or counter is bound, so nothing could poll it"));
        }
        self.context.change(|state| sides.iter().for_each(|&side| state.side(side).is_enabled = true))
    }

    /// On a scalable endpoint it is for every context.
    pub fn set_least_multi_receive_room(&self, room: usize) -> Result {
        let Bindings { engines, index, sides, .. } = &*self.bindings;
        let contexts = if sides.is_empty() { &engines.contexts[..] } else { &engines.contexts[*index..=*index] };
        contexts.iter().try_for_each(|(context, _)| context.change(|state| state.least_multi_receive_room = room))
    }

    pub fn has_open_contexts(&self) -> bool {
        self.bindings.sides.is_empty() && Arc::strong_count(&self.bindings.engines) > 1
    }

    pub fn report(&self, probe: Probe) {
        if let (Some(entry), Some(queue)) = (probe, self.bindings.queues[Queue::Receive as usize].get()) {
            queue.add(entry);
        }
    }
}

impl Drop for Bindings {
    fn drop(&mut self) {
        let (context, _) = &self.engines.contexts[self.index];
        for (&(_, kind, _), counter) in COUNTED.iter().zip(&self.counters) {
            counter.get().inspect(|counter| counter.detach(context, Kind::Operations(kind)));
        }
        for &side in &self.sides {
            self.queues[side as usize].get().inspect(|queue| queue.detach(context, side));
            _ = context.change(|state| state.side(side).unbind());
            // An endpoint's engine closes with it, but a context's goes on.
            if self.sides.len() == 1 {
                _ = context.enter(|state| state.abandon_side(side));
            }
            lock(&self.engines.is_open)[side as usize][self.index] = false;
        }
    }
}
