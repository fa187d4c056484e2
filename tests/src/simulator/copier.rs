//! Remote reads and writes by the simulated devices. They go on while their nodes are not polled, and may fail halfway.
#![allow(unsafe_code)]

use super::Port;
use fastrand::Rng;
use flitwire_core::link::{CopyWay, Ending, PullTarget};
use flitwire_core::network::{Copier, CopyError, CopyId, Nanos};
use flitwire_pkt::Locator;
use flitwire_pkt::record::Exposure;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ptr::NonNull;

/// A device asks for any more to be started later.
const MOST_AT_ONCE: usize = 2;

/// Bytes that an engine has lent to the device at its place.
struct Loan {
    place: usize,
    bytes: NonNull<[u8]>,
    way: CopyWay,
}

struct Transfer {
    local: Loan,
    to: usize,
    remote: Exposure,
    due_at: Nanos,
    is_doomed: bool,
    outcome: Option<Result<(), CopyError>>,
}

/// Every device's exposures by their keys, and its copies by their ids.
pub(super) struct Copies {
    exposures: BTreeMap<u64, Loan>,
    transfers: BTreeMap<u64, Transfer>,
    last_number: u64,
    random: Rng,
}

impl Copies {
    pub fn new(random: Rng) -> Self {
        Self { exposures: BTreeMap::new(), transfers: BTreeMap::new(), last_number: 0, random }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// The bytes that the device at `place` may touch.
    pub fn lent_by(&self, place: usize) -> impl Iterator<Item = NonNull<[u8]>> {
        let loans = self.exposures.values().chain(self.transfers.values().map(|transfer| &transfer.local));
        loans.filter(move |loan| loan.place == place).map(|loan| loan.bytes)
    }

    /// When each copy that is under way ends, and the place that started it.
    pub fn ends(&self) -> impl Iterator<Item = (Nanos, usize)> {
        self.transfers.values().filter(|it| it.outcome.is_none()).map(|it| (it.due_at, it.local.place))
    }

    /// Carries out the copies that are due, and gives whether there were any.
    pub fn advance_to(&mut self, now: Nanos) -> bool {
        let due = self.transfers.values_mut().filter(|it| it.outcome.is_none() && it.due_at <= now);
        due.map(|transfer| transfer.outcome = Some(transfer.carry_out(&self.exposures))).count() > 0
    }
}

impl Transfer {
    fn carry_out(&self, exposures: &BTreeMap<u64, Loan>) -> Result<(), CopyError> {
        let remote = exposures.get(&self.remote.key.get()).ok_or(CopyError::Failed)?;
        let (offset, length) = (self.remote.address.get() as usize, self.local.bytes.len());
        let is_allowed = (remote.place, remote.way) == (self.to, self.local.way);
        assert!(is_allowed && offset + length <= remote.bytes.len(), "a copy reaches for more than was exposed");
        let count = if self.is_doomed { length / 2 } else { length };
        // SAFETY: both engines keep these bytes valid for as long as the loans last, and the range was just checked.
        unsafe {
            let (local, remote) = (self.local.bytes.cast::<u8>(), remote.bytes.cast::<u8>().add(offset));
            match self.local.way {
                CopyWay::Read => local.copy_from(remote, count),
                CopyWay::Write => remote.copy_from(local, count),
            }
        }
        if self.is_doomed { Err(CopyError::Failed) } else { Ok(()) }
    }
}

impl Port {
    /// Whether the device may still touch any of these bytes.
    pub(super) fn is_using(&self, bytes: &[u8]) -> bool {
        let range = bytes.as_ptr_range();
        self.copies.borrow().lent_by(self.place).any(|lent| range.contains(&lent.as_ptr().cast_const().cast()))
    }
}

impl Copier for Port {
    fn longest(&self, _: CopyWay) -> usize {
        self.hardware.longest_copy
    }

    unsafe fn expose(&mut self, bytes: NonNull<[u8]>, way: CopyWay) -> Option<Exposure> {
        let mut copies = self.copies.borrow_mut();
        (copies.random.f64() >= self.fabric.borrow().faults.failed_copies).then_some(())?;
        let key = copies.next_number();
        copies.exposures.insert(key, Loan { place: self.place, bytes, way });
        Some(Exposure { address: 0.into(), key: key.into() })
    }

    fn conceal(&mut self, exposure: Exposure, _: Ending) {
        let loan = self.copies.borrow_mut().exposures.remove(&exposure.key.get());
        assert_eq!(loan.map(|loan| loan.place), Some(self.place), "what was concealed was not exposed");
    }

    unsafe fn start(
        &mut self,
        to: &Locator,
        way: CopyWay,
        remote: Exposure,
        local: NonNull<[u8]>,
    ) -> Result<CopyId, CopyError> {
        assert!(local.len() <= self.hardware.longest_copy, "a copy is longer than the device can do");
        let (mut copies, fabric, place) = (self.copies.borrow_mut(), self.fabric.borrow(), self.place);
        if copies.transfers.values().filter(|it| it.local.place == place).count() == MOST_AT_ONCE {
            return Err(CopyError::NotYet);
        }
        let transfer = Transfer {
            local: Loan { place, bytes: local, way },
            to: SocketAddr::from(*to).port().into(),
            remote,
            due_at: fabric.now + 2 * fabric.faults.transit(&mut copies.random),
            is_doomed: copies.random.f64() < fabric.faults.failed_copies,
            outcome: None,
        };
        let id = copies.next_number();
        copies.transfers.insert(id, transfer);
        Ok(CopyId(id))
    }

    fn finish(&mut self, CopyId(id): CopyId) -> Result<(), CopyError> {
        let transfers = &mut self.copies.borrow_mut().transfers;
        let outcome = transfers.get(&id).expect("the copy is under way").outcome.ok_or(CopyError::NotYet)?;
        transfers.remove(&id);
        outcome
    }

    fn abandon(&mut self, CopyId(id): CopyId) -> PullTarget {
        self.copies.borrow_mut().transfers.remove(&id).expect("the copy is under way");
        PullTarget::Free
    }
}
