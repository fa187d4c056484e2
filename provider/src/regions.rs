//! A domain's memory regions. Each is open, under the same key, in every engine of the domain that peers may access.

use crate::abi::memory::Exposed;
use crate::context::{Context, Contexts};
use crate::counter::{Counter, Kind};
use crate::errno::{Result, refusal};
use crate::lock::lock;
use flitwire::{Place, RemoteKey, Rights};
use flitwire_fabric_sys::*;
use foldhash::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy)]
pub struct Region {
    pub bytes: Exposed,
    pub rights: Rights,
    pub start: Place,
}

pub struct Regions {
    makes_keys: bool,
    /// Peers name a byte by its virtual address, and not by its offset.
    uses_addresses: bool,
    /// How many an engine has room for.
    most: usize,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    regions: HashMap<RemoteKey, Region>,
    contexts: Contexts,
    /// Those that count a region's writes, in every one of the contexts.
    counters: HashMap<RemoteKey, Vec<Arc<Counter>>>,
}

impl Open {
    fn counters(&self) -> impl Iterator<Item = (&Arc<Counter>, Kind)> {
        self.counters
            .iter()
            .flat_map(|(&key, counters)| counters.iter().map(move |counter| (counter, Kind::WritesTo(key))))
    }
}

/// What peers may do, by the `FI_REMOTE_*` bits of an access or of capabilities.
pub fn rights_in(bits: u64) -> Option<Rights> {
    match (bits & FI_REMOTE_READ != 0, bits & FI_REMOTE_WRITE != 0) {
        (true, true) => Some(Rights::ReadWrite),
        (true, false) => Some(Rights::Read),
        (false, true) => Some(Rights::Write),
        (false, false) => None,
    }
}

impl Regions {
    pub fn new(mode: i32, most: usize) -> Self {
        let (makes_keys, uses_addresses) = (FI_MR_BASIC | FI_MR_PROV_KEY, FI_MR_BASIC | FI_MR_VIRT_ADDR);
        Self {
            makes_keys: mode & makes_keys != 0,
            uses_addresses: mode & uses_addresses != 0,
            most,
            open: Mutex::default(),
        }
    }

    /// Gives the region's key and first offset. Without `rights` it is for local use, which needs nothing.
    pub fn register(&self, bytes: Exposed, rights: Option<Rights>, requested: RemoteKey) -> Result<Place> {
        // MPICH keeps the top bit for itself, and all ones means no key.
        let key = if self.makes_keys { RemoteKey(getrandom::u64().map_err(io::Error::other)? >> 1) } else { requested };
        if key.0 == u64::MAX {
            return Err(refusal(libc::EKEYREJECTED, "a key of all ones is FI_KEY_NOTAVAIL"));
        }
        let start = key.at(if self.uses_addresses { bytes.address() } else { 0 });
        let Some(rights) = rights else { return Ok(start) };
        let Open { regions, contexts, .. } = &mut *lock(&self.open);
        if regions.len() >= self.most {
            return Err(refusal(libc::ENOSPC, "close a region first, or raise FI_FLITWIRE_MAX_OPERATIONS"));
        }
        let Entry::Vacant(place) = regions.entry(key) else {
            return Err(refusal(FI_ENOKEY, format_args!("an open region already has the key {}", key.0)));
        };
        let region = *place.insert(Region { bytes, rights, start });
        contexts.post(|mail| mail.open_region(region));
        Ok(start)
    }

    pub fn close(&self, key: RemoteKey) {
        let open = &mut *lock(&self.open);
        open.regions.remove(&key);
        for counter in open.counters.remove(&key).into_iter().flatten() {
            open.contexts.iter().for_each(|context| counter.detach(&context, Kind::WritesTo(key)));
        }
        open.contexts.post(|mail| mail.close_region(key));
        // The memory is the program's again as soon as this returns.
        open.contexts.catch_up();
    }

    /// Opens every region in `context`, now and from now on.
    pub fn serve_from(&self, context: &Arc<Context>) {
        let open = &mut *lock(&self.open);
        context.post(|mail| open.regions.values().for_each(|&region| mail.open_region(region)));
        open.contexts.add(context);
        open.counters().for_each(|(counter, kind)| counter.attach(context, kind));
    }

    pub fn stop_serving_from(&self, context: &Arc<Context>) {
        let open = &mut *lock(&self.open);
        if open.contexts.remove(context) {
            open.counters().for_each(|(counter, kind)| counter.detach(context, kind));
            // It lingers, and would not hear of a region that closed meanwhile.
            context.post(|mail| open.regions.keys().for_each(|&key| mail.close_region(key)));
        }
    }

    pub fn count_writes(&self, key: RemoteKey, counter: &Arc<Counter>) {
        let Open { contexts, counters, .. } = &mut *lock(&self.open);
        let bound = counters.entry(key).or_default();
        if !bound.iter().any(|other| Arc::ptr_eq(other, counter)) {
            bound.push(Arc::clone(counter));
            contexts.iter().for_each(|context| counter.attach(&context, Kind::WritesTo(key)));
        }
    }
}
