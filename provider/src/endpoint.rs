//! An endpoint, a scalable one and its contexts: opening the engines, and what is bound to them.

use crate::address_vector::AddressVector;
use crate::completion_queue::CompletionQueue;
use crate::context::{Context, Probe};
use crate::counter::{Counter, Kind};
use crate::domain::Domain;
use crate::errno::{Result, invalid, refusal};
use crate::event_queue::EventQueue;
use crate::lock::lock;
use crate::meeting::socket_of;
use crate::offer::{Attributes, Info};
use crate::{progress_thread, regions};
use flitwire::{Address, Counter as Counted, Endpoint, Local, Queue, Remote, Service};
use flitwire_fabric_sys::*;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

const COUNTED: [(u64, Counted, Queue); 6] = [
    (FI_SEND, Counted::Send, Queue::Send),
    (FI_READ, Counted::Read, Queue::Send),
    (FI_WRITE, Counted::Write, Queue::Send),
    (FI_RECV, Counted::Receive, Queue::Receive),
    (FI_REMOTE_READ, Counted::RemoteRead, Queue::Receive),
    (FI_REMOTE_WRITE, Counted::RemoteWrite, Queue::Receive),
];
const SIDES: [(u64, Queue); 2] = [(FI_SEND, Queue::Send), (FI_RECV, Queue::Receive)];

/// The engines of an endpoint. Transmit context `i` and receive context `i` of a scalable one are the same engine.
pub struct Engines {
    pub domain: Arc<Domain>,
    pub longest_message: usize,
    pub transmit: fi_tx_attr,
    pub receive: fi_rx_attr,
    contexts: Vec<(Arc<Context>, Address)>,
    /// For each side, how many contexts there are and whether each is open.
    is_open: Mutex<[Vec<bool>; 2]>,
    vector: OnceLock<Arc<AddressVector>>,
    events: OnceLock<Arc<EventQueue>>,
}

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

fn open_engines(domain: &Domain, info: &Info, granted: &Attributes, count: usize) -> Result<Vec<Endpoint>> {
    let (settings, socket) = (&domain.settings, info.source.as_ref().and_then(socket_of));
    let service = if granted.endpoint.type_ == FI_EP_DGRAM { Service::Datagrams } else { Service::Reliable };
    let builder = settings.builder.clone().service(service);
    // Only one at a port of the program's choice can be looked for.
    let secret = settings.secret.as_ref().filter(|_| socket.is_some_and(|socket| socket.port() != 0));
    let is_local = granted.caps & FI_REMOTE_COMM == 0 && settings.local == Local::Shm && secret.is_none();
    let builder = match (settings.remote, socket.map(|socket| socket.to_string())) {
        _ if is_local => builder.remote(Remote::Off),
        (Remote::Verbs | Remote::Efa, Some(socket)) => builder.rdma_device(&domain.name).bind(&socket),
        (Remote::Verbs | Remote::Efa, None) => builder.rdma_device(&domain.name),
        (_, socket) => builder.bind(socket.as_ref().unwrap_or(&domain.name)),
    };
    Ok(match secret {
        Some(secret) => builder.listen_with_contexts(count, secret)?,
        None => builder.open_contexts(count)?,
    })
}

/// Fills all of the places, or none.
fn bind_once<'a, T: 'a>(
    places: impl IntoIterator<Item = &'a OnceLock<Arc<T>>> + Clone,
    resource: &Arc<T>,
    what: &str,
) -> Result {
    let are_free = places.clone().into_iter().all(|place| place.get().is_none());
    let are_filled = are_free && places.into_iter().all(|place| place.set(Arc::clone(resource)).is_ok());
    if are_filled { Ok(()) } else { Err(invalid(format_args!("{what} is bound already"))) }
}

impl Engines {
    /// `class` says whether it is scalable.
    pub fn open(domain: Arc<Domain>, info: &Info, class: usize) -> Result<Arc<Self>> {
        let kind = if info.attributes.endpoint.type_ == FI_EP_DGRAM { FI_EP_DGRAM } else { FI_EP_RDM };
        let granted = info.attributes.granted(kind, &domain.settings, domain.fabric.version);
        let granted = granted.map_err(|lack| invalid(format_args!("no endpoint has the {lack} in that info")))?;
        if !domain.keeps_promises_of(&granted) {
            return Err(invalid("the info asks for more threading or progress than its domain was opened with"));
        }
        let counts =
            if class == FI_CLASS_SEP { [granted.endpoint.tx_ctx_cnt, granted.endpoint.rx_ctx_cnt] } else { [1; 2] };
        let endpoints = open_engines(&domain, info, &granted, counts[0].max(counts[1]))?;
        let place = |endpoint: Endpoint| {
            let address = endpoint.address();
            (Context::new(endpoint, granted.caps, kind, domain.locking), address)
        };
        let engines = Arc::new(Self {
            longest_message: granted.endpoint.max_msg_size,
            transmit: granted.transmit,
            receive: granted.receive,
            contexts: endpoints.into_iter().map(place).collect(),
            is_open: Mutex::new(counts.map(|count| vec![false; count])),
            vector: OnceLock::new(),
            events: OnceLock::new(),
            domain,
        });
        for (context, _) in &engines.contexts {
            if regions::rights_in(granted.caps).is_some() {
                engines.domain.regions.serve_from(context);
            }
            if engines.domain.has_progress_threads {
                progress_thread::start(context)?;
            }
        }
        Ok(engines)
    }

    fn bind_vector(&self, vector: &Arc<AddressVector>) -> Result {
        // A context may be given the vector that its scalable endpoint has.
        if self.vector.get().is_some_and(|bound| Arc::ptr_eq(bound, vector)) {
            return Ok(());
        }
        bind_once([&self.vector], vector, "an address vector")?;
        self.contexts.iter().try_for_each(|(context, _)| {
            vector.serve(context);
            context.change(|state| state.peers.vector = Some(Arc::clone(vector)))
        })
    }
}

impl Drop for Engines {
    fn drop(&mut self) {
        for (context, _) in &self.contexts {
            self.domain.regions.stop_serving_from(context);
            context.close();
        }
    }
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
