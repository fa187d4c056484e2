//! The model of remote memory. Each region has one user, so the order in which that issues its accesses decides what
//! each must find and leave.

use super::Bytes;
use flitwire_core::{Atomic, Count, Counter, Denial, Element, PeerId, RemoteKey, Rights, Update, Verb};
use flitwire_pkt::Instance;
use std::collections::HashMap;
use std::ops::Range;

/// A longer read takes its bytes as they are sent back, so it may show later writes.
const EXACT_READ: usize = 40;

/// The updates that the model knows. No two commute, so one that is repeated or out of order shows.
pub(super) const UPDATES: [Update; 6] =
    [Update::Sum, Update::Product, Update::Write, Update::Read, Update::SwapIfLess, Update::MaskedSwap];

/// A verb, in parts that the model can read. An atomic's elements are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Read,
    Write,
    Atomic { update: Update, element: Element, fetches: bool },
}

impl Action {
    pub fn verb(self) -> Verb {
        match self {
            Self::Read => Verb::Read,
            Self::Write => Verb::Write,
            Self::Atomic { update, element, fetches: false } => Verb::Atomic(Atomic::new(update, element)),
            Self::Atomic { update, element, fetches: true } => Verb::Atomic(Atomic::new(update, element).fetching()),
        }
    }

    pub fn fetches(self) -> bool {
        matches!(self, Self::Read | Self::Atomic { fetches: true, .. })
    }

    /// What it counts as at its initiator, and at its target.
    pub fn counters(self) -> (Counter, Counter) {
        if self.fetches() { (Counter::Read, Counter::RemoteRead) } else { (Counter::Write, Counter::RemoteWrite) }
    }

    fn is_allowed_by(self, rights: Rights) -> bool {
        match rights {
            Rights::Read => matches!(self, Self::Read | Self::Atomic { update: Update::Read, .. }),
            Rights::Write => !self.fetches(),
            Rights::ReadWrite => true,
        }
    }
}

fn apply(update: Update, size: usize, targets: &mut [u8], arguments: &[u8]) {
    let load = |bytes: &[u8]| bytes[..size].iter().rfold(0, |number, &byte| number << 8 | u128::from(byte));
    let (operands, comparands) = arguments.split_at(targets.len());
    for at in (0..targets.len()).step_by(size) {
        let (target, operand, comparand) = (load(&targets[at..]), load(&operands[at..]), || load(&comparands[at..]));
        let result = match update {
            Update::Sum => target.wrapping_add(operand),
            Update::Product => target.wrapping_mul(operand),
            Update::Write => operand,
            Update::Read => target,
            Update::SwapIfLess => [target, operand][usize::from(comparand() < target)],
            Update::MaskedSwap => target ^ (target ^ operand) & comparand(),
            _ => unreachable!("it is not among the updates"),
        };
        targets[at..][..size].copy_from_slice(&result.to_le_bytes()[..size]);
    }
}

pub(super) struct Region {
    pub owner: Instance,
    /// The user, and its id for the owner. After that is lost, nobody knows which accesses were carried out.
    pub user: (Instance, PeerId),
    pub key: RemoteKey,
    pub rights: Rights,
    /// What it holds once every access that was issued has been carried out.
    pub bytes: Vec<u8>,
    pub is_open: bool,
    /// How many accesses are not known to have been carried out or refused.
    pub unsettled: usize,
    /// Each change, as its offset and its result.
    changes: Vec<(usize, Vec<u8>)>,
}

/// What one extent of a region held at some moment.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub offset: usize,
    pub bytes: Vec<u8>,
    changes_before: usize,
}

impl Region {
    pub fn new(owner: Instance, user: (Instance, PeerId), key: RemoteKey, rights: Rights, Bytes(bytes): Bytes) -> Self {
        Self { owner, user, key, rights, bytes, is_open: true, unsettled: 0, changes: Vec::new() }
    }

    /// Carries out an access with these `arguments`. Gives what each extent held before it if it fetches, else after.
    pub fn access(
        &mut self,
        action: Action,
        extents: &[Range<usize>],
        arguments: &[u8],
    ) -> Result<Vec<Snapshot>, Denial> {
        self.is_open.then_some(()).ok_or(Denial::Key)?;
        action.is_allowed_by(self.rights).then_some(()).ok_or(Denial::Rights)?;
        extents.iter().all(|extent| extent.end <= self.bytes.len()).then_some(()).ok_or(Denial::Range)?;
        let each = extents.iter().enumerate().map(|(number, extent)| {
            let before = action.fetches().then(|| self.snapshot(extent));
            let target = &mut self.bytes[extent.clone()];
            match action {
                Action::Read => {}
                Action::Write => target.copy_from_slice(&arguments[number * extent.len()..][..extent.len()]),
                Action::Atomic { update, element, .. } => apply(update, element.size(), target, arguments),
            }
            self.changes.extend((action != Action::Read).then(|| (extent.start, target.to_vec())));
            before.unwrap_or_else(|| self.snapshot(extent))
        });
        Ok(each.collect())
    }

    fn snapshot(&self, extent: &Range<usize>) -> Snapshot {
        Snapshot { offset: extent.start, bytes: self.bytes[extent.clone()].into(), changes_before: self.changes.len() }
    }

    /// Whether each byte that was `found` is that of the snapshot, or of a later change.
    pub fn is_no_older(&self, found: &[u8], snapshot: &Snapshot) -> bool {
        if found == snapshot.bytes {
            return true;
        }
        let mut wrong: Vec<_> = found.iter().zip(&snapshot.bytes).map(|(found, due)| found != due).collect();
        for (offset, bytes) in &self.changes[snapshot.changes_before..] {
            for at in snapshot.offset.max(*offset)..(snapshot.offset + found.len()).min(offset + bytes.len()) {
                wrong[at - snapshot.offset] &= found[at - snapshot.offset] != bytes[at - offset];
            }
        }
        !wrong.contains(&true)
    }

    /// Checks what an access has fetched from these extents.
    pub fn check_fetched(&self, action: Action, mut fetched: &[u8], snapshots: &[Snapshot]) {
        for snapshot in snapshots {
            let found = fetched.split_off(..snapshot.bytes.len()).expect("the buffer holds every extent");
            let may_be_later = action == Action::Read && found.len() > EXACT_READ;
            let is_right = if may_be_later { self.is_no_older(found, snapshot) } else { found == snapshot.bytes };
            assert!(is_right, "{action:?} fetched the wrong {} bytes from {}", found.len(), snapshot.offset);
        }
    }

    /// Checks the buffer that closing it gave.
    pub fn close(&mut self, bytes: &[u8]) {
        assert!(self.unsettled > 0 || bytes == self.bytes, "a region does not hold what its accesses left");
        self.is_open = false;
    }
}

/// What a write with completion data is to tell its target. The data is its index.
pub(super) struct Notice {
    pub to: Instance,
    pub length: usize,
    /// The region, and what the write leaves there; `None` if it has to be refused.
    pub landing: Option<(usize, Vec<Snapshot>)>,
    /// Whether it has to come, once its initiator knows.
    pub is_due: Option<bool>,
    pub has_come: bool,
}

/// What a counter of remote accesses must have reached, and how many more it may have counted.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub known: Count,
    pub unknown: u64,
}

#[derive(Default)]
pub(super) struct Regions {
    pub all: Vec<Region>,
    pub notices: Vec<Notice>,
    tallies: HashMap<(Instance, usize), Tally>,
}

impl Regions {
    pub fn tally(&mut self, target: Instance, counter: Counter) -> &mut Tally {
        self.tallies.entry((target, counter as usize)).or_default()
    }

    /// Checks a target that has taken all its completions, and whose initiators have too.
    pub fn check_target(&mut self, target: Instance, count: impl Fn(Counter) -> Count) {
        for (number, notice) in self.notices.iter().enumerate().filter(|(_, notice)| notice.to == target) {
            assert!(
                notice.is_due.is_none_or(|is_due| is_due == notice.has_come),
                "the two ends differ on write {number}"
            );
        }
        for counter in [Counter::RemoteRead, Counter::RemoteWrite] {
            let (tally, count) = (*self.tally(target, counter), count(counter));
            let extra = count - tally.known;
            let is_right = extra.successes.saturating_add(extra.errors) <= tally.unknown;
            assert!(is_right, "{counter:?} is {count:?}, and should be {tally:?}");
        }
    }
}
