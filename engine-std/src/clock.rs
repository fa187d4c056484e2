//! The two clocks that an endpoint reads. Neither takes a system call.

use flitwire_core::network::{Clock, Nanos};
use rustix::time::{ClockId, Timespec, clock_gettime};

/// The precise clock, for round trips on the network.
pub(crate) struct Monotonic;

impl Clock for Monotonic {
    #[inline]
    fn now(&self) -> Nanos {
        nanos(clock_gettime(ClockId::Monotonic))
    }
}

#[inline]
fn nanos(Timespec { tv_sec, tv_nsec }: Timespec) -> Nanos {
    tv_sec as Nanos * 1_000_000_000 + tv_nsec as Nanos
}

/// Paces an endpoint's upkeep by the kernel's tick, every 1 to 10 ms. Counting polls would not do: a program may poll
/// a hundred million times a second, or once.
#[derive(Default)]
pub(crate) struct Ticker {
    last: Timespec,
}

impl Ticker {
    /// When the last tick was.
    pub fn time(&self) -> Nanos {
        nanos(self.last)
    }

    /// Makes the next look find a tick.
    pub fn force(&mut self) {
        self.last = Timespec::default();
    }

    #[inline(always)]
    pub fn has_ticked(&mut self) -> bool {
        let now = clock_gettime(ClockId::MonotonicCoarse);
        std::mem::replace(&mut self.last, now) != now
    }
}
