//! The address handles: one for each port that is sent to, however many endpoints are there, and no more than the
//! device has.

use super::place::{self, PORT_BYTES, Place};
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

type Key = [u8; PORT_BYTES];
type Recent = (Key, Arc<AddressHandle>);

/// Why there is no way to a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoute {
    /// Every handle is in use by a request.
    Busy,
    Unreachable,
}

struct Route {
    /// Or when to try again.
    handle: Result<Arc<AddressHandle>, Instant>,
    /// Set when it is not found among the recent, so this is only roughly its last use.
    used_at: u64,
}

pub struct Routes {
    /// A cheap hash that may collide, in front of a strong one.
    recent: Box<[Option<Recent>; RECENT]>,
    all: HashMap<Key, Route>,
    clock: u64,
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
        Self { recent, all: HashMap::new(), clock: 0, domain: domain.clone(), port: port.clone() }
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

    #[inline(never)]
    fn recall(&mut self, to: &Locator, drop_idle: impl FnOnce()) -> Result<(), NoRoute> {
        let (key, _) = place::split(to);
        if self.all.get(key).is_none_or(|route| route.handle.as_ref().is_err_and(|&at| at <= Instant::now())) {
            self.add(&self.reachable(to).map_err(|_| NoRoute::Unreachable)?, key, drop_idle)?;
        }
        let route = self.all.get_mut(key).ok_or(NoRoute::Unreachable)?;
        self.clock += 1;
        route.used_at = self.clock;
        self.recent[hash(key)] = Some((*key, route.handle.clone().map_err(|_| NoRoute::Unreachable)?));
        Ok(())
    }

    #[cold]
    fn add(&mut self, to: &Place, key: &Key, drop_idle: impl FnOnce()) -> Result<(), NoRoute> {
        self.all.remove(key);
        let start = Instant::now();
        // Other programs take handles from the same device, so it may run out before this table is full.
        let handle = match (self.all.len() < self.port.shape.handles).then(|| self.domain.address(&self.port, to)) {
            Some(handle) if !handle.as_ref().is_err_and(is_shortage) => handle,
            _ => {
                drop_idle();
                self.evict().ok_or(NoRoute::Busy)?;
                self.domain.address(&self.port, to)
            }
        };
        let handle = match handle {
            Ok(handle) => Ok(Arc::new(handle)),
            Err(error) if is_shortage(&error) => return Err(NoRoute::Busy),
            Err(_) => Err(Instant::now() + (start.elapsed() * REST_FACTOR).max(LEAST_REST)),
        };
        self.all.insert(*key, Route { handle, used_at: self.clock });
        Ok(())
    }

    /// Destroys the handle that was used longest ago, of those that no request holds.
    fn evict(&mut self) -> Option<()> {
        for (key, _) in self.recent.iter_mut().filter_map(Option::take) {
            self.all.entry(key).and_modify(|route| route.used_at = self.clock);
        }
        let is_idle = |route: &Route| route.handle.as_ref().ok().is_none_or(|handle| Arc::strong_count(handle) == 1);
        let (&key, _) = self.all.iter().filter(|(_, route)| is_idle(route)).min_by_key(|(_, route)| route.used_at)?;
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

    /// Says why `to` cannot be reached. It keeps the handle that it makes to find out, and so tries only if there is room.
    pub fn check(&mut self, to: &Locator) -> io::Result<()> {
        let (place, (key, _)) = (self.reachable(to)?, place::split(to));
        if self.all.len() >= self.port.shape.handles || self.all.get(key).is_some_and(|route| route.handle.is_ok()) {
            return Ok(());
        }
        match self.domain.address(&self.port, &place) {
            Ok(handle) => _ = self.all.insert(*key, Route { handle: Ok(Arc::new(handle)), used_at: self.clock }),
            Err(error) if is_shortage(&error) => {}
            Err(error) => return Err(super::advice::during(format_args!("{} to {place}", self.port.name))(error)),
        }
        Ok(())
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENOSPC | libc::EAGAIN))
}
