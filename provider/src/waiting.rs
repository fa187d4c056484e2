//! Blocking until a queue or a counter has something: in a call of ours, or on a descriptor in the program's `poll`.

use crate::context::Context;
use crate::errno::{AGAIN, NOT_IMPLEMENTED, Result, invalid};
use crate::lock::lock;
use flitwire_fabric_sys::*;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};
use rustix::io::Errno;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How long a wait polls, with nothing moving, before it sleeps.
const SPIN: Duration = Duration::from_micros(100);

/// One sleeper's descriptor. It is readable once it has been rung, or an engine that it listens to needs a poll.
pub struct Bell {
    epoll: OwnedFd,
    event: OwnedFd,
}

impl Bell {
    pub fn new() -> Result<Arc<Self>> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let bell = Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, event };
        bell.listen_to(bell.event.as_fd())?;
        Ok(Arc::new(bell))
    }

    pub fn listen_to(&self, file: BorrowedFd) -> Result {
        match epoll::add(&self.epoll, file, epoll::EventData::new_u64(0), epoll::EventFlags::IN) {
            Err(Errno::EXIST) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    pub fn ring(&self) {
        // It fails only if the count is full, and then the descriptor is readable.
        _ = rustix::io::write(&self.event, &1_u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        _ = rustix::io::read(&self.event, &mut [0; 8]);
    }

    /// It may end early, and gives whether that was for a signal's handler.
    pub fn sleep(&self, longest: Option<Duration>) -> bool {
        let longest = longest.and_then(|longest| Timespec::try_from(longest).ok());
        poll(&mut [PollFd::new(&self.epoll, PollFlags::IN)], longest.as_ref()) == Err(Errno::INTR)
    }
}

/// Those who are asleep on something. Each is rung once, and then has to ask again.
#[derive(Default)]
pub struct Sleepers(Vec<Arc<Bell>>);

impl Sleepers {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, bell: &Arc<Bell>) {
        self.remove(bell);
        self.0.push(Arc::clone(bell));
    }

    fn remove(&mut self, bell: &Arc<Bell>) {
        self.0.retain(|other| !Arc::ptr_eq(other, bell));
    }

    pub fn wake(&mut self) {
        self.0.drain(..).for_each(|bell| bell.ring());
    }
}

/// What a queue or a counter keeps for those who wait on it.
pub struct WaitObject {
    pub kind: fi_wait_obj,
    /// For `FI_GETWAIT` and `fi_trywait`.
    bell: Mutex<Option<Arc<Bell>>>,
    sleepers: Mutex<Sleepers>,
}

/// Something that can be waited on.
pub trait Watched {
    fn wait_object(&self) -> &WaitObject;

    /// Visits those whose engines feed it.
    fn each_context(&self, _visit: impl FnMut(&Context) -> Result) -> Result {
        Ok(())
    }
}

/// Polls, and gives a number that changes whenever that moves anything.
fn poll_engines(watched: &impl Watched) -> Result<u64> {
    let mut sum = 0_u64;
    watched.each_context(|context| context.poll_quietly().map(|pulse| sum = sum.wrapping_add(pulse)))?;
    Ok(sum)
}

impl WaitObject {
    pub fn new(kind: fi_wait_obj) -> Result<Self> {
        match kind {
            FI_WAIT_NONE | FI_WAIT_YIELD => Ok(kind),
            FI_WAIT_UNSPEC | FI_WAIT_FD => Ok(FI_WAIT_FD),
            _ => Err(NOT_IMPLEMENTED),
        }
        .map(|kind| Self { kind, bell: Mutex::default(), sleepers: Mutex::default() })
    }

    /// For a change that no engine has made.
    pub fn wake(&self) {
        lock(&self.sleepers).wake();
    }

    /// Stops listening to an engine that it may never poll again, which would then keep its descriptor readable.
    pub fn forget(&self, context: &Context) {
        let bell = lock(&self.bell).clone();
        if let Some(bell) = bell {
            _ = context.enter_quietly(|state| Ok(epoll::delete(&bell.epoll, state.endpoint.descriptor()?).ok()));
            // If it still needs that engine, the next `fi_trywait` listens again.
            self.wake();
        }
    }

    pub fn descriptor(&self) -> Result<RawFd> {
        self.bell().map(|bell| bell.epoll.as_raw_fd())
    }

    fn bell(&self) -> Result<Arc<Bell>> {
        if self.kind != FI_WAIT_FD {
            return Err(invalid("it was opened with no wait object that has a descriptor"));
        }
        match &mut *lock(&self.bell) {
            Some(bell) => Ok(Arc::clone(bell)),
            none => Ok(Arc::clone(none.insert(Bell::new()?))),
        }
    }
}

/// Gives whether it is safe to sleep on `bell`. `is_ready` does not poll, since a poll undoes the arming.
fn prepare(watched: &impl Watched, bell: &Arc<Bell>, is_ready: impl FnOnce() -> bool) -> Result<bool> {
    bell.clear();
    lock(&watched.wait_object().sleepers).add(bell);
    let mut is_idle = true;
    watched.each_context(|context| context.arm(bell).map(|is_armed| is_idle &= is_armed))?;
    Ok(is_idle && !is_ready())
}

/// `fi_trywait`, for one object.
pub fn try_wait(watched: &impl Watched, is_ready: impl FnOnce() -> bool) -> Result {
    let bell = watched.wait_object().bell()?;
    poll_engines(watched)?;
    if prepare(watched, &bell, is_ready)? { Ok(()) } else { Err(AGAIN) }
}

/// Polls and sleeps until `is_ready`, and gives false if the `deadline` comes first, or a signal for the thread.
pub fn wait(watched: &impl Watched, deadline: Option<Instant>, mut is_ready: impl FnMut() -> bool) -> Result<bool> {
    let object = watched.wait_object();
    if object.kind == FI_WAIT_NONE {
        return Err(invalid("it was opened with FI_WAIT_NONE, so it cannot be waited on"));
    }
    let (mut bell, mut idle) = (None, None);
    let has_come = loop {
        let pulse = poll_engines(watched)?;
        if is_ready() {
            break true;
        }
        let now = Instant::now();
        let left = deadline.map(|deadline| deadline.saturating_duration_since(now));
        if left == Some(Duration::ZERO) {
            break false;
        }
        let (_, since) = *idle.insert(idle.filter(|&(last, _)| last == pulse).unwrap_or((pulse, now)));
        if object.kind == FI_WAIT_YIELD {
            std::thread::yield_now();
        } else if now - since >= SPIN {
            // A bell of its own, so that no other waiter can clear a ring that was meant for this one.
            let bell = match &mut bell {
                Some(bell) => bell,
                none => none.insert(Bell::new()?),
            };
            if prepare(watched, bell, &mut is_ready)? && bell.sleep(left) {
                break false;
            }
        }
    };
    bell.inspect(|bell| lock(&object.sleepers).remove(bell));
    Ok(has_come)
}
