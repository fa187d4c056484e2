//! The descriptors that an endpoint sleeps on. Those of its own are made when they are first needed, and only a
//! program that asks for the one descriptor has its sockets in an epoll set, which slows each arrival.

use crate::placed::Placed;
use crate::remote_link::RemoteLink;
use crate::sync::atomic::AtomicU8;
use flitwire_drivers::shm::Shm;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd, poll};
use rustix::io::Errno;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::time::Duration;

const WOKEN: u8 = 1;
const ASLEEP: u8 = 2;
/// The local link's, the network device's two, and the waker's.
const SOURCES: usize = 4;

#[derive(Debug)]
struct Bell {
    state: AtomicU8,
    event: OwnedFd,
}

/// Ends an endpoint's wait from any thread.
#[derive(Clone, Debug)]
pub struct Waker(Arc<Bell>);

impl Waker {
    /// Makes the wait that is under way, or else the next one, give [`Error::Woken`](crate::Error::Woken). All that
    /// this thread did before is seen after that. It takes a system call only if the endpoint is asleep.
    pub fn wake(&self) {
        if self.0.state.fetch_or(WOKEN, AcqRel) == ASLEEP {
            // It fails only if the count is full, and then the descriptor is readable.
            _ = rustix::io::write(&self.0.event, &1_u64.to_ne_bytes());
        }
    }
}

/// The descriptors of an engine's links, each always in the same place.
pub(crate) struct Sources<'a>([Option<BorrowedFd<'a>>; SOURCES]);

impl<'a> Sources<'a> {
    pub fn of(engine: &'a Placed) -> Self {
        let [first, second] = engine.remote().map_or([None; 2], RemoteLink::signals);
        Self([engine.local().map(Shm::signal), first, second, None])
    }

    fn with(mut self, waker: Option<&'a Waker>) -> [Option<BorrowedFd<'a>>; SOURCES] {
        self.0[SOURCES - 1] = waker.map(|waker| waker.0.event.as_fd());
        self.0
    }
}

/// The one descriptor.
struct Bundle {
    epoll: OwnedFd,
    timer: OwnedFd,
    is_added: [bool; SOURCES],
}

impl Bundle {
    fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        let bundle = Self { epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?, timer, is_added: [false; SOURCES] };
        bundle.add(bundle.timer.as_fd())?;
        Ok(bundle)
    }

    fn add(&self, file: BorrowedFd) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, file, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?)
    }
}

#[derive(Default)]
pub(crate) struct Sleeper {
    waker: Option<Waker>,
    bundle: Option<Bundle>,
}

impl Sleeper {
    pub fn waker(&mut self) -> io::Result<Waker> {
        let waker = match &mut self.waker {
            Some(waker) => waker,
            none => {
                let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
                none.insert(Waker(Arc::new(Bell { state: AtomicU8::new(0), event })))
            }
        };
        Ok(waker.clone())
    }

    #[inline(always)]
    pub fn take_wake(&self) -> bool {
        let take = |state: &AtomicU8| state.load(Relaxed) & WOKEN != 0 && state.fetch_and(!WOKEN, AcqRel) & WOKEN != 0;
        self.waker.as_ref().is_some_and(|waker| take(&waker.0.state))
    }

    /// Has the next wake-up signal, and gives false if one is waiting already.
    pub fn fall_asleep(&self) -> bool {
        self.waker.as_ref().is_none_or(|waker| waker.0.state.fetch_or(ASLEEP, AcqRel) & WOKEN == 0)
    }

    /// Undoes that. A signal that comes too late for this ends the next sleep early, and is cleared after it.
    pub fn rise(&self) {
        if let Some(Waker(bell)) = &self.waker
            && bell.state.fetch_and(!ASLEEP, AcqRel) & ASLEEP != 0
        {
            _ = rustix::io::read(&bell.event, &mut [0; 8]);
        }
    }

    #[cfg(all(test, loom))]
    pub fn is_signalled(&self) -> bool {
        let event = self.waker.as_ref().map(|waker| PollFd::new(&waker.0.event, PollFlags::IN));
        is_any_ready(event.into_iter().collect::<Vec<_>>().as_mut_slice(), Duration::ZERO).expect("it can be polled")
    }

    pub fn sleep(&self, sources: Sources, longest: Duration) -> io::Result<()> {
        let sources = sources.with(self.waker.as_ref()).into_iter().flatten();
        let mut files: heapless::Vec<_, SOURCES> =
            sources.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
        is_any_ready(&mut files, longest).map(drop)
    }

    pub fn descriptor(&mut self) -> io::Result<BorrowedFd<'_>> {
        Ok(Self::bundle(&mut self.bundle)?.epoll.as_fd())
    }

    fn bundle(bundle: &mut Option<Bundle>) -> io::Result<&mut Bundle> {
        match bundle {
            Some(bundle) => Ok(bundle),
            none => Ok(none.insert(Bundle::new()?)),
        }
    }

    /// Has the descriptor become readable within `longest`, and gives whether it is not so already. An edge-triggered
    /// caller would hear nothing of what is there now.
    pub fn arm(&mut self, sources: Sources, longest: Duration) -> io::Result<bool> {
        if longest.is_zero() {
            return Ok(false);
        }
        let bundle = Self::bundle(&mut self.bundle)?;
        for (place, file) in sources.with(self.waker.as_ref()).into_iter().enumerate() {
            if let Some(file) = file.filter(|_| !bundle.is_added[place]) {
                bundle.add(file)?;
                bundle.is_added[place] = true;
            }
        }
        let once = Itimerspec { it_interval: Timespec::default(), it_value: timespec(longest)? };
        timerfd_settime(&bundle.timer, TimerfdTimerFlags::empty(), &once)?;
        Ok(!is_any_ready(&mut [PollFd::new(&bundle.epoll, PollFlags::IN)], Duration::ZERO)?)
    }
}

/// A signal counts as ready, since the caller then only looks again.
fn is_any_ready(files: &mut [PollFd], timeout: Duration) -> io::Result<bool> {
    match poll(files, Some(&timespec(timeout)?)) {
        Err(Errno::INTR) => Ok(true),
        outcome => Ok(outcome? > 0),
    }
}

fn timespec(duration: Duration) -> io::Result<Timespec> {
    duration.try_into().map_err(io::Error::other)
}
