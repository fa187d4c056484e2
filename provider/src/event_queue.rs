//! An event queue. It carries the program's own events, and those of insertions and registrations that asked for one.

use crate::domain::Fabric;
use crate::errno::{AGAIN, Errno, Result, invalid};
use crate::lock::lock;
use crate::waiting::{self, WaitObject, Watched};
use flitwire_fabric_sys::*;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub struct EventQueue {
    pub fabric: Arc<Fabric>,
    is_writable: bool,
    events: Mutex<VecDeque<Event>>,
    wait_object: WaitObject,
}

enum Event {
    Plain { kind: u32, bytes: Vec<u8> },
    Failed(Subject, Errno),
}

/// The fields of `fi_eq_entry`.
#[derive(Clone, Copy)]
pub struct Subject {
    pub object: usize,
    pub context: usize,
    pub data: usize,
}

impl EventQueue {
    pub fn open(fabric: Arc<Fabric>, attributes: &fi_eq_attr) -> Result<Self> {
        if attributes.flags & !(FI_WRITE | FI_AFFINITY) != 0 {
            return Err(invalid("an event queue takes no flags but FI_WRITE and FI_AFFINITY"));
        }
        let wait_object = WaitObject::new(attributes.wait_obj)?;
        Ok(Self { fabric, is_writable: attributes.flags & FI_WRITE != 0, events: Mutex::default(), wait_object })
    }

    pub fn write(&self, kind: u32, bytes: &[u8]) -> Result<usize> {
        if !self.is_writable {
            return Err(invalid("the event queue was opened without FI_WRITE"));
        }
        self.add(Event::Plain { kind, bytes: bytes.into() });
        Ok(bytes.len())
    }

    pub fn announce(&self, kind: u32, Subject { object, context, data }: Subject) {
        self.add(Event::Plain { kind, bytes: [object, context, data].map(usize::to_ne_bytes).concat() });
    }

    pub fn announce_failure(&self, subject: Subject, errno: Errno) {
        self.add(Event::Failed(subject, errno));
    }

    fn add(&self, event: Event) {
        lock(&self.events).push_back(event);
        self.wait_object.wake();
    }

    /// Shows `take` the next event's kind and bytes. If that fails, or with `FI_PEEK`, the event stays.
    pub fn read<T>(&self, flags: u64, take: impl FnOnce(u32, &[u8]) -> Result<T>) -> Result<T> {
        let mut events = lock(&self.events);
        let Event::Plain { kind, bytes } = events.front().ok_or(AGAIN)? else { return Err(Errno(FI_EAVAIL)) };
        let read = take(*kind, bytes)?;
        if flags & FI_PEEK == 0 {
            events.pop_front();
        }
        Ok(read)
    }

    pub fn read_error(&self, flags: u64) -> Result<(Subject, Errno)> {
        let mut events = lock(&self.events);
        let Some(&Event::Failed(subject, errno)) = events.front() else { return Err(AGAIN) };
        if flags & FI_PEEK == 0 {
            events.pop_front();
        }
        Ok((subject, errno))
    }

    /// Gives false at the deadline or a signal.
    pub fn wait(&self, deadline: Option<Instant>) -> Result<bool> {
        waiting::wait(self, deadline, || self.is_ready())
    }

    pub fn try_wait(&self) -> Result {
        waiting::try_wait(self, || self.is_ready())
    }

    fn is_ready(&self) -> bool {
        !lock(&self.events).is_empty()
    }
}

impl Watched for EventQueue {
    fn wait_object(&self) -> &WaitObject {
        &self.wait_object
    }
}
