//! An engine together with the address space that its tables live in.
#![allow(unsafe_code)]

use crate::clock::Monotonic;
use crate::{Buffer, Error};
use flitwire_core::network::{Network, Options};
use flitwire_core::{Arena, Limits};
use flitwire_drivers::shm::Shm;
use flitwire_drivers::udp::Udp;
use flitwire_hugepages::{Reservation, SharedRegion};
use flitwire_pkt::Address;
use std::mem::ManuallyDrop;
use std::sync::Arc;

type Remote = Network<'static, Udp, Monotonic>;
type Engine = flitwire_core::Engine<'static, Shm, Remote, Buffer>;

/// Derefs to the engine. It is private, and nothing here moves the engine out or exchanges it for another.
pub(crate) struct Placed {
    engine: ManuallyDrop<Engine>,
    _tables: Reservation,
    process: u32,
}

impl Placed {
    /// Reserves address space for the limits. Memory is taken only as the tables fill.
    pub fn new(
        limits: &Limits,
        own: &Address,
        shm: Option<Shm>,
        udp: Option<Udp>,
        options: Options,
    ) -> Result<Self, Error> {
        let for_network = udp.as_ref().map_or(Ok(0), |udp| Remote::memory_needed(limits, own, options, udp))?;
        let size = Engine::memory_needed(limits, own)? + for_network;
        let action = format!("reserve {} MiB of address space; lower limits need less", size >> 20);
        let tables = Reservation::new(size).map_err(Error::cannot(action))?;
        // SAFETY: only the engine uses the reservation, and it is dropped first, here or in `drop`.
        let arena = &mut Arena::new(unsafe { std::slice::from_raw_parts_mut(tables.as_ptr().as_ptr().cast(), size) });
        let network = udp.map(|udp| Network::new(arena, limits, own, options, udp, Monotonic)).transpose()?;
        let engine = ManuallyDrop::new(Engine::new(arena, limits, own, shm, network)?);
        Ok(Self { engine, _tables: tables, process: std::process::id() })
    }

    /// Lets local peers map `region`.
    pub fn share(&mut self, region: Arc<SharedRegion>) {
        // SAFETY: this only adds to the link's regions.
        if let Some(shm) = unsafe { self.engine.local_mut() } {
            shm.share(region);
        }
    }

    /// Lets go of the regions that no buffer is left in.
    pub fn free_unused_regions(&mut self) {
        // SAFETY: this only takes from the link's regions those that no operation can be using.
        if let Some(shm) = unsafe { self.engine.local_mut() } {
            shm.free_unused_regions();
        }
    }

    /// Whether this is a copy in a forked child, whose connections are really its parent's.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}

impl std::ops::Deref for Placed {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl std::ops::DerefMut for Placed {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }
}

impl Drop for Placed {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // SAFETY: the engine is not used again.
            unsafe { ManuallyDrop::drop(&mut self.engine) };
        }
    }
}
