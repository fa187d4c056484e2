//! Opening and closing the engines of an endpoint, and what they have in common.

use crate::address_vector::AddressVector;
use crate::context::Context;
use crate::domain::Domain;
use crate::errno::{Result, invalid};
use crate::event_queue::EventQueue;
use crate::meeting::socket_of;
use crate::offer::{Attributes, Info};
use crate::{progress_thread, regions};
use flitwire::{Address, Endpoint, Local, Remote, Service};
use flitwire_fabric_sys::*;
use std::sync::{Arc, Mutex, OnceLock};

/// The engines of an endpoint. Transmit context `i` and receive context `i` of a scalable one are the same engine.
pub struct Engines {
    pub domain: Arc<Domain>,
    pub longest_message: usize,
    pub transmit: fi_tx_attr,
    pub receive: fi_rx_attr,
    pub contexts: Vec<(Arc<Context>, Address)>,
    /// For each side, how many contexts there are and whether each is open.
    pub is_open: Mutex<[Vec<bool>; 2]>,
    pub vector: OnceLock<Arc<AddressVector>>,
    pub events: OnceLock<Arc<EventQueue>>,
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
pub fn bind_once<'a, T: 'a>(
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

    pub fn bind_vector(&self, vector: &Arc<AddressVector>) -> Result {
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
