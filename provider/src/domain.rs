//! A fabric, which is only a name, and a domain: a place, its settings, and what its endpoints share.

use crate::errno::{Result, invalid};
use crate::event_queue::EventQueue;
use crate::lock::Locking;
use crate::offer::{Attributes, Info};
use crate::regions::Regions;
use crate::settings::Settings;
use flitwire_fabric_sys::*;
use std::sync::{Arc, OnceLock};

pub struct Fabric {
    /// The release that the program was written for, which says how long its structs are.
    pub version: u32,
}

pub struct Domain {
    pub fabric: Arc<Fabric>,
    pub name: String,
    pub settings: Settings,
    pub locking: Locking,
    pub has_progress_threads: bool,
    pub regions: Regions,
    /// The queue that hears of each registration, if the program has asked for that.
    pub registrations: OnceLock<Arc<EventQueue>>,
    mr_mode: i32,
}

impl Attributes {
    /// Whether two threads may be in a domain with these at once.
    pub fn needs_locks(&self) -> bool {
        ![FI_THREAD_UNSPEC, FI_THREAD_DOMAIN].contains(&self.domain.threading) || self.has_progress_threads()
    }

    fn has_progress_threads(&self) -> bool {
        self.domain.data_progress == FI_PROGRESS_AUTO
    }
}

impl Domain {
    pub fn open(fabric: Arc<Fabric>, info: &Info, locking: Locking) -> Result<Self> {
        let name = info.domain.clone().ok_or_else(|| invalid("the info names no domain; pass one from fi_getinfo"))?;
        let (mr_mode, settings) = (info.attributes.domain.mr_mode, Settings::read()?);
        Ok(Self {
            fabric,
            name,
            locking,
            has_progress_threads: info.attributes.has_progress_threads(),
            regions: Regions::new(mr_mode, settings.builder.operation_limit()),
            settings,
            registrations: OnceLock::new(),
            mr_mode,
        })
    }

    /// Whether it has the locks and the threads that these attributes promise.
    pub fn keeps_promises_of(&self, attributes: &Attributes) -> bool {
        (self.locking == Locking::ON || !attributes.needs_locks())
            && (self.has_progress_threads || !attributes.has_progress_threads())
    }

    /// An offer's attributes as they would be in this domain, if it can give all that they promise.
    pub fn suit(&self, mut attributes: Attributes) -> std::result::Result<Attributes, &'static str> {
        if !self.keeps_promises_of(&attributes) || self.mr_mode & !attributes.domain.mr_mode != 0 {
            return Err("threading, progress or registration mode, in the open domain,");
        }
        attributes.domain.mr_mode = self.mr_mode;
        Ok(attributes)
    }
}
