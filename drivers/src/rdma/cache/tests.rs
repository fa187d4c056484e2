//! The cache over a device that has a memlock limit, and that gives out the lowest free key.

use super::*;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

const MEMLOCK: usize = 1000;

#[derive(Default)]
struct Device {
    live: BTreeMap<u32, (Range<usize>, Access)>,
    registrations: usize,
}

struct Key(u32, Rc<RefCell<Device>>);

impl Registered for Key {
    fn remote_key(&self) -> u32 {
        self.0
    }

    fn end(self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        self.1.borrow_mut().live.remove(&self.0);
    }
}

struct Rig {
    cache: Cache<Key>,
    device: Rc<RefCell<Device>>,
}

impl Rig {
    fn new(entries: usize, cached_bytes: usize) -> Self {
        Self { cache: Cache::new(Bounds { entries, cached_bytes }), device: Rc::default() }
    }

    fn keep(&mut self, bytes: Range<usize>) -> Arc<()> {
        let owner = Arc::new(());
        self.cache.keep(bytes, Arc::downgrade(&owner) as Lease);
        owner
    }

    fn acquire(&mut self, bytes: Range<usize>, access: Access) -> Option<(Ticket, u32)> {
        let register = |bytes: Range<usize>, access| {
            let mut device = self.device.borrow_mut();
            if device.live.values().map(|(bytes, _)| bytes.len()).sum::<usize>() + bytes.len() > MEMLOCK {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            let key = (1..).find(|key| !device.live.contains_key(key)).unwrap();
            device.live.insert(key, (bytes, access));
            device.registrations += 1;
            Ok(Key(key, self.device.clone()))
        };
        self.cache.acquire(bytes, access, register).map(|(ticket, key)| (ticket, key.0))
    }

    /// Gives what was registered for it.
    fn transfer(&mut self, bytes: Range<usize>, access: Access) -> (Range<usize>, Access) {
        let (ticket, key) = self.acquire(bytes, access).unwrap();
        let registered = self.device.borrow().live[&key].clone();
        self.cache.release(ticket).unwrap();
        registered
    }

    /// Where the live registrations start.
    fn live(&self) -> Vec<usize> {
        let mut starts: Vec<_> = self.device.borrow().live.values().map(|(bytes, _)| bytes.start).collect();
        starts.sort_unstable();
        starts
    }

    fn registrations(&self) -> usize {
        self.device.borrow().registrations
    }
}

#[test]
fn kept_memory_is_registered_once_and_whole() {
    let mut rig = Rig::new(8, 500);
    let _owner = rig.keep(100..200);
    assert_eq!(rig.registrations(), 0);
    for (bytes, access) in [(100..110, Access::Source), (150..200, Access::Target), (100..200, Access::Source)] {
        assert_eq!(rig.transfer(bytes, access), (100..200, Access::Target));
    }
    assert_eq!(rig.registrations(), 1);
    // Peers can read only what has been offered to one.
    assert_eq!(rig.transfer(120..130, Access::PeerReads), (100..200, Access::PeerReads));
}

#[test]
fn other_memory_and_writes_by_peers_get_one_transfer() {
    let mut rig = Rig::new(8, 500);
    let _owners = [rig.keep(100..200), rig.keep(1000..1501)];
    let cases = [
        (0..50, Access::Source),
        (99..110, Access::Target),
        (190..201, Access::PeerReads),
        (120..130, Access::PeerWrites),
        (1000..1010, Access::Target),
    ];
    for (bytes, access) in cases {
        assert_eq!(rig.transfer(bytes.clone(), access), (bytes, access));
        assert_eq!(rig.live(), []);
    }
}

#[test]
fn an_address_that_is_mapped_again_is_registered_again() {
    let mut rig = Rig::new(8, 500);
    let first = rig.keep(100..200);
    rig.transfer(100..200, Access::Target);
    drop(first);
    // No sweep has run, and the old registration still has the old pages.
    assert_eq!(rig.transfer(110..120, Access::Target), (110..120, Access::Target));
    let _second = rig.keep(50..150);
    assert_eq!(rig.transfer(110..120, Access::Target), (50..150, Access::Target));
    rig.cache.sweep();
    assert_eq!((rig.live(), rig.registrations()), (vec![50], 3));
}

#[test]
fn a_sweep_waits_for_the_last_user() {
    let mut rig = Rig::new(8, 500);
    let owner = rig.keep(100..200);
    let tickets = [100..110, 110..120].map(|bytes| rig.acquire(bytes, Access::Target).unwrap().0);
    drop(owner);
    for ticket in tickets {
        rig.cache.sweep();
        assert_eq!(rig.live(), [100]);
        rig.cache.release(ticket).unwrap();
    }
    rig.cache.sweep();
    assert_eq!(rig.live(), []);
}

#[test]
fn a_flush_spares_only_the_transfers_under_way() {
    let mut rig = Rig::new(8, 500);
    let _owners = [rig.keep(0..100), rig.keep(100..200)];
    rig.transfer(0..10, Access::Target);
    let tickets = [100..110, 110..120].map(|bytes| rig.acquire(bytes, Access::Target).unwrap().0);
    rig.cache.flush();
    for ticket in tickets {
        assert_eq!(rig.live(), [100]);
        rig.cache.release(ticket).unwrap();
    }
    assert_eq!(rig.live(), []);
}

#[test]
fn a_revoked_key_does_not_come_back() {
    let mut rig = Rig::new(8, 500);
    let _owner = rig.keep(100..200);
    let [(abandoned, old_key), (other, _)] = [(); 2].map(|()| rig.acquire(100..110, Access::PeerReads).unwrap());
    rig.cache.revoke(abandoned).unwrap();
    assert_eq!(rig.live(), []);
    let (_, new_key) = rig.acquire(100..110, Access::PeerReads).unwrap();
    rig.cache.revoke(other).unwrap();
    assert_ne!(new_key, old_key);
    assert_eq!(rig.live(), [100]);
}

#[test]
fn each_bound_evicts_what_was_used_longest_ago() {
    for (mut rig, length) in [(Rig::new(2, 500), 100), (Rig::new(8, 250), 100), (Rig::new(8, 5000), MEMLOCK / 2)] {
        let _owners = [0, 1000, 2000].map(|start| rig.keep(start..start + length));
        for start in [0, 1000, 0, 2000] {
            rig.transfer(start..start + 1, Access::Target);
        }
        assert_eq!(rig.live(), [0, 2000]);
    }
}

#[test]
fn what_is_in_use_is_never_evicted() {
    let mut rig = Rig::new(2, 100);
    let _owners = [rig.keep(0..100), rig.keep(100..200)];
    rig.acquire(0..10, Access::Target).unwrap();
    assert_eq!(rig.transfer(150..160, Access::Target), (150..160, Access::Target));
    assert_eq!(rig.acquire(300..300 + MEMLOCK, Access::Target), None);
    rig.acquire(300..310, Access::Target).unwrap();
    assert_eq!(rig.acquire(400..410, Access::Target), None);
    assert_eq!(rig.live(), [0, 300]);
}

#[test]
fn a_range_within_another_adds_nothing_and_dead_ones_go() {
    let mut rig = Rig::new(8, 500);
    let _pool = rig.keep(0..100);
    drop(rig.keep(0..10));
    (1..1000).for_each(|index| drop(rig.keep(index * 100..index * 100 + 50)));
    assert!(rig.cache.kept.len() < 5);
    assert_eq!(rig.transfer(0..10, Access::Target), (0..100, Access::Target));
}

#[test]
fn tickets_wrap_past_zero_and_those_in_use() {
    let mut rig = Rig::new(8, 500);
    rig.acquire(0..10, Access::Source).unwrap();
    rig.cache.last_ticket = Ticket(u32::MAX);
    assert_eq!(rig.acquire(0..10, Access::Source).unwrap().0, Ticket(2));
}
