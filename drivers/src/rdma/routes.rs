//! The address handles: one for each port that is sent to, however many endpoints are there, and no more than the
//! device has.

use super::place::{self, Link, PORT_BYTES, Place};
use super::raw::{AddressHandle, Destination, Domain};
use super::search::Port;
use flitwire_pkt::Locator;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

const RECENT: usize = 256;
/// The kernel can take a second to find that a host does not answer. It is not asked again for this many times as long.
const REST_FACTOR: u32 = 10;
const LEAST_REST: Duration = Duration::from_millis(10);
/// So strangers get at most a hundredth of the time.
const STRANGER_REST_FACTOR: u32 = 100;
/// How many routes there may be that only resets have used.
const MOST_STRANGERS: usize = 16;
/// The `used_at` of those, so that they are the first to be evicted.
const STRANGER: u64 = 0;

type Key = [u8; PORT_BYTES];
type Recent = (Key, Arc<AddressHandle>);

/// Why there is no way to a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoute {
    /// Every handle is in use by a request.
    Busy,
    Unreachable,
}

/// Why a handle could not be made, and when to try again.
#[derive(Clone, Copy)]
struct Rest {
    code: i32,
    until: Instant,
}

struct Route {
    handle: Result<Arc<AddressHandle>, Rest>,
    /// Set when it is not found among the recent, so this is only roughly its last use.
    used_at: u64,
}

impl Route {
    fn is_due_again(&self) -> bool {
        self.handle.as_ref().is_err_and(|rest| rest.until <= Instant::now())
    }

    fn is_idle(&self) -> bool {
        self.handle.as_ref().ok().is_none_or(|handle| Arc::strong_count(handle) == 1)
    }
}

pub struct Routes {
    /// A cheap hash that may collide, in front of a strong one.
    recent: Box<[Option<Recent>; RECENT]>,
    /// By [`Place::handle_key`].
    all: HashMap<Key, Route>,
    clock: u64,
    /// No handle is made for a reset before this.
    next_stranger: Instant,
    domain: Arc<Domain>,
    port: Arc<Port>,
}

#[inline(always)]
fn hash(key: &Key) -> usize {
    // The end of the GID differs between hosts on every kind of network.
    let [.., a, b, c, d, _, _, _, _] = *key;
    (u32::from_ne_bytes([a, b, c, d]).wrapping_mul(0x9e37_79b1) >> (u32::BITS - RECENT.ilog2())) as usize
}

impl Routes {
    pub fn new(domain: &Arc<Domain>, port: &Arc<Port>) -> Self {
        let recent = Box::new([const { None }; RECENT]);
        Self {
            recent,
            all: HashMap::new(),
            clock: STRANGER + 1,
            next_stranger: Instant::now(),
            domain: domain.clone(),
            port: port.clone(),
        }
    }

    /// Makes a handle if there is none. `drop_idle` lets go of those that finished requests still hold.
    #[inline(always)]
    pub fn find<'a>(&'a mut self, to: &'a Locator, drop_idle: impl FnOnce()) -> Result<Destination<'a>, NoRoute> {
        let (key, _) = place::split(to);
        if self.recent[hash(key)].as_ref().is_none_or(|(known, _)| known != key) {
            self.recall(to, drop_idle)?;
        }
        let (_, handle) = self.recent[hash(key)].as_ref().ok_or(NoRoute::Unreachable)?;
        Ok(Destination { handle, locator: to })
    }

    /// The same for a reset that any stranger can draw. So it makes a handle only now and then, never in the place of a
    /// peer's, and never on RoCE, where that waits for the stranger's host to answer.
    #[cold]
    pub fn find_for_reset<'a>(
        &'a mut self,
        to: &'a Locator,
        drop_idle: impl FnOnce(),
    ) -> Result<Destination<'a>, NoRoute> {
        let place = self.reachable(to).map_err(|_| NoRoute::Unreachable)?;
        let (key, start) = (place.handle_key(self.port.link), Instant::now());
        let may_block = matches!(self.port.link, Link::RoceV1 | Link::RoceV2);
        if !may_block && self.lacks(&key) && self.next_stranger <= start {
            self.all.remove(&key);
            let has_room =
                |routes: &Self| routes.all.values().filter(|route| route.used_at == STRANGER).count() < MOST_STRANGERS;
            if !has_room(self) {
                drop_idle();
                self.all.retain(|_, route| route.used_at != STRANGER || !route.is_idle());
            }
            if has_room(self) {
                _ = self.add_if_room(&place, STRANGER);
            }
            self.next_stranger = rest_from(start, STRANGER_REST_FACTOR);
        }
        let handle = self.all.get(&key).and_then(|route| route.handle.as_ref().ok()).ok_or(NoRoute::Unreachable)?;
        Ok(Destination { handle, locator: to })
    }

    #[inline(never)]
    fn recall(&mut self, to: &Locator, drop_idle: impl FnOnce()) -> Result<(), NoRoute> {
        let place = self.reachable(to).map_err(|_| NoRoute::Unreachable)?;
        let key = place.handle_key(self.port.link);
        self.clock += 1;
        if self.lacks(&key) && self.add_if_room(&place, self.clock).is_err() {
            drop_idle();
            self.evict().ok_or(NoRoute::Busy)?;
            self.add_if_room(&place, self.clock)?;
        }
        let route = self.all.get_mut(&key).ok_or(NoRoute::Unreachable)?;
        route.used_at = self.clock;
        let (port, _) = place::split(to);
        self.recent[hash(port)] = Some((*port, route.handle.clone().map_err(|_| NoRoute::Unreachable)?));
        Ok(())
    }

    /// Whether there is no handle, and no reason to wait before making one.
    fn lacks(&self, key: &Key) -> bool {
        self.all.get(key).is_none_or(Route::is_due_again)
    }

    /// Records a handle, or the failure to make one.
    #[cold]
    fn add_if_room(&mut self, to: &Place, used_at: u64) -> Result<(), NoRoute> {
        let (key, start) = (to.handle_key(self.port.link), Instant::now());
        self.all.remove(&key);
        if self.all.len() >= self.port.shape.handles {
            return Err(NoRoute::Busy);
        }
        let handle = match self.domain.address(&self.port, to) {
            Ok(handle) => Ok(Arc::new(handle)),
            // Other programs take handles from the same device, so it may run out before this table is full.
            Err(error) if is_shortage(&error) => return Err(NoRoute::Busy),
            Err(error) => {
                Err(Rest { code: error.raw_os_error().unwrap_or(libc::EIO), until: rest_from(start, REST_FACTOR) })
            }
        };
        self.all.insert(key, Route { handle, used_at });
        Ok(())
    }

    /// Destroys the handle that was used longest ago, of those that no request holds.
    fn evict(&mut self) -> Option<()> {
        for (port, _) in self.recent.iter_mut().filter_map(Option::take) {
            let mut locator = Locator::default();
            locator.0[..PORT_BYTES].copy_from_slice(&port);
            if let Some(route) =
                Place::of(&locator).and_then(|place| self.all.get_mut(&place.handle_key(self.port.link)))
            {
                route.used_at = self.clock;
            }
        }
        let (&key, _) = self.all.iter().filter(|(_, route)| route.is_idle()).min_by_key(|(_, route)| route.used_at)?;
        self.all.remove(&key).map(drop)
    }

    fn reachable(&self, to: &Locator) -> io::Result<Place> {
        let unreachable = |reason: String| io::Error::new(io::ErrorKind::NetworkUnreachable, reason);
        let to = Place::of(to).ok_or_else(|| unreachable("its address names no RDMA port".into()))?;
        let (here, there) = (self.port.place(0).network(), to.network());
        if here != there {
            let cure = "choose another port or address with `rdma_device` or `bind`";
            return Err(unreachable(format!("{} is on {here}, and the peer on {there}; {cure}", self.port.name)));
        }
        Ok(to)
    }

    /// Says why `to` cannot be reached. It keeps the handle that it makes to find out, so it needs room for one.
    pub fn check(&mut self, to: &Locator) -> io::Result<()> {
        let place = self.reachable(to)?;
        let key = place.handle_key(self.port.link);
        if self.lacks(&key) {
            _ = self.add_if_room(&place, self.clock);
        }
        let Some(Route { handle: Err(rest), .. }) = self.all.get(&key) else { return Ok(()) };
        Err(super::advice::during(format_args!("{} to {place}", self.port.name))(io::Error::from_raw_os_error(
            rest.code,
        )))
    }
}

/// When to ask the kernel again, after an attempt that began at `start`.
fn rest_from(start: Instant, factor: u32) -> Instant {
    Instant::now() + (start.elapsed() * factor).max(LEAST_REST)
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENOSPC | libc::EAGAIN))
}
