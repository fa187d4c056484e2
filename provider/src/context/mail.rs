//! Changes to regions and addresses, which wait for a context's next use.
//!
//! A program may register memory or remove an address in any thread, even where it has promised to make its other
//! calls one at a time. So those calls leave the engines alone, unless they have locks.

use super::{Context, State};
use crate::abi::log;
use crate::lock::{Locking, lock};
use crate::regions::{Region, rights_in};
use flitwire::{Error, RemoteKey, Rights};
use foldhash::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

#[derive(Default)]
pub struct Mail {
    /// These come first, since a key can be used again.
    closed: Vec<RemoteKey>,
    opened: HashMap<RemoteKey, Region>,
    /// Indices in the address vector.
    forgotten: HashSet<usize>,
}

impl Mail {
    pub fn open_region(&mut self, region: Region) {
        self.opened.insert(region.start.key, region);
    }

    pub fn close_region(&mut self, key: RemoteKey) {
        if self.opened.remove(&key).is_none() {
            self.closed.push(key);
        }
    }

    pub fn forget_peer(&mut self, index: usize) {
        self.forgotten.insert(index);
    }
}

pub(super) struct Mailbox {
    /// It changes only while `mail` is locked.
    has_mail: AtomicBool,
    mail: Mutex<Mail>,
    locking: Locking,
}

impl Mailbox {
    pub fn new(locking: Locking) -> Self {
        Self { has_mail: AtomicBool::new(false), mail: Mutex::default(), locking }
    }

    #[inline(always)]
    pub fn deliver(&self, state: &mut State) {
        if self.has_mail.load(Relaxed) {
            self.deliver_all(state);
        }
    }

    #[cold]
    fn deliver_all(&self, state: &mut State) {
        let Mail { closed, opened, forgotten } = &mut *lock(&self.mail);
        // A region that a device is still copying stays, and any new one with its key waits behind it.
        closed.retain(|&key| matches!(state.endpoint.deregister(key), Err(Error::RegionInUse)));
        opened.extract_if(|key, _| !closed.contains(key)).for_each(|(_, region)| state.open_region(region));
        forgotten.drain().for_each(|index| state.peers.forget(&mut state.endpoint, index));
        self.has_mail.store(!closed.is_empty(), Relaxed);
    }
}

impl State {
    fn open_region(&mut self, region: Region) {
        let rights = match (region.rights, rights_in(self.caps)) {
            (rights, Some(Rights::ReadWrite)) | (Rights::ReadWrite, Some(rights)) => rights,
            (rights, Some(allowed)) if rights == allowed => rights,
            _ => return,
        };
        if let Err(refused) = self.endpoint.register_at(region.bytes, rights, region.start) {
            log::warn(format_args!("peers cannot use the region with the key {}: {refused}", region.start.key.0));
        }
    }
}

impl Context {
    pub fn post(&self, write: impl FnOnce(&mut Mail)) {
        let mut mail = lock(&self.mailbox.mail);
        write(&mut mail);
        self.mailbox.has_mail.store(true, Relaxed);
    }

    /// Delivers its mail now if another thread may be in the middle of a poll, and so waits for that poll to end.
    fn catch_up(&self) {
        if self.mailbox.locking == Locking::ON {
            _ = self.enter_quietly(|_| Ok(()));
        }
    }
}

/// The contexts that get some kind of mail, for as long as they last.
#[derive(Default)]
pub struct Contexts(Vec<Weak<Context>>);

impl Contexts {
    pub fn add(&mut self, context: &Arc<Context>) {
        self.0.retain(|context| context.strong_count() > 0);
        self.0.push(Arc::downgrade(context));
    }

    /// Gives whether it was there.
    pub fn remove(&mut self, context: &Arc<Context>) -> bool {
        self.0.extract_if(.., |other| other.as_ptr() == Arc::as_ptr(context)).count() > 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Arc<Context>> {
        self.0.iter().filter_map(Weak::upgrade)
    }

    pub fn post(&self, write: impl Fn(&mut Mail)) {
        self.iter().for_each(|context| context.post(&write));
    }

    pub fn catch_up(&self) {
        self.iter().for_each(|context| context.catch_up());
    }
}
