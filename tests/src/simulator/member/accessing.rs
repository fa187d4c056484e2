//! A member's regions, and the starting of its reads, writes and atomics on those of its peers.

use super::{Member, Node, assert_is_free};
use crate::simulator::Bytes;
use crate::simulator::ledger::Ledger;
use crate::simulator::parcel::Parcel;
use crate::simulator::plan::{self, Feature, pick};
use crate::simulator::regions::{Action, Notice, Region, Snapshot, UPDATES};
use flitwire_core::{ATOMIC_LIMIT, Denial, Element, Error, INJECT_LIMIT, InjectOptions, Limit, Page, Paging, PeerId};
use flitwire_core::{RemoteKey, Rights, Scope, SendOptions, Token, Update};
use flitwire_pkt::Instance;
use std::ops::Range;

/// No region has it, as long as none draws the same 44 bits.
const BAD_KEY: RemoteKey = RemoteKey(u64::MAX << 20);

/// What is to be asked of a peer.
struct Request {
    peer: PeerId,
    action: Action,
    /// Its number in the model; `None` for a key that names none.
    region: Option<usize>,
    key: RemoteKey,
    /// One, or for a page list any number of the same length.
    extents: Vec<Range<usize>>,
    /// The bytes to write, the operands and comparands, or room for a read.
    arguments: Bytes,
    /// The completion data.
    notice: Option<usize>,
}

/// An access that has been issued.
pub(super) struct Access {
    /// Zero if it was injected.
    pub token: Token,
    pub peer: PeerId,
    pub target: Instance,
    pub action: Action,
    pub region: Option<usize>,
    pub length: usize,
    /// What becomes of it unless its region closes or its peer is lost first.
    pub expected: Result<Vec<Snapshot>, Denial>,
    pub notice: Option<usize>,
    /// The local region has the pages back to front.
    pub paging: Option<Paging>,
    pub is_silent: bool,
    pub may_stall: bool,
}

/// The same pages, back to front.
pub(super) fn reverse_pages(bytes: &[u8], page_size: usize) -> Vec<u8> {
    bytes.rchunks(page_size.max(1)).collect::<Vec<_>>().concat()
}

impl Member {
    /// Opens a region for a peer to use, if there is room.
    pub fn open_region(&mut self, node: &mut Node, ledger: &mut Ledger, user: (Instance, PeerId)) {
        let rights = [Rights::Read, Rights::Write].get(self.random.usize(..10)).copied().unwrap_or(Rights::ReadWrite);
        let length = pick(&mut self.random, &[64, 5000, self.habits.longest]);
        let bytes = Bytes::message(self.random.u64(..), length);
        if let Some(key) = self.register(node, bytes.clone(), rights) {
            ledger.regions.all.push(Region::new(self.own, user, key, rights, bytes));
        }
    }

    fn register(&mut self, node: &mut Node, bytes: Bytes, rights: Rights) -> Option<RemoteKey> {
        let outcome = node.register(Parcel::flat(bytes), rights, self.random.u64(..));
        outcome.inspect_err(|refused| assert_eq!(refused.error, Error::LimitReached(Limit::Regions))).ok()
    }

    /// Closes one of its regions, and gives whether it did.
    pub fn close_region(&mut self, node: &mut Node, ledger: &mut Ledger) -> bool {
        let open: Vec<_> = ledger.regions.all.iter_mut().filter(|it| it.owner == self.own && it.is_open).collect();
        let Some(region) = self.random.choice(open) else { return false };
        let outcome = node.deregister(region.key);
        if matches!(outcome, Err(Error::RegionInUse)) && region.unsettled > 0 && self.setup.hardware.longest_copy > 0 {
            return false;
        }
        let bytes = outcome.expect("the region is open");
        assert_is_free(node, &bytes);
        region.close(&bytes);
        true
    }

    /// Reads with a bad key, unless an access is under way already. Any answer shows that the peer is there.
    pub(super) fn knock(&mut self, node: &mut Node, ledger: &mut Ledger, peer: PeerId) -> bool {
        let (extents, arguments) = (std::iter::once(0..0).collect(), Bytes::default());
        let request =
            Request { peer, action: Action::Read, region: None, key: BAD_KEY, extents, arguments, notice: None };
        self.accesses.iter().all(|access| access.peer != peer || access.token == Token(0))
            && self.start_whole(node, ledger, &request).is_some()
    }

    /// Accesses one of these regions of a peer: once, or now and then enough to fill the window of requests.
    pub fn access_some(&mut self, node: &mut Node, ledger: &mut Ledger, peer: PeerId, regions: &[usize]) {
        let (count, longest) = if self.random.u8(..30) == 0 { (80, 100) } else { (1, self.habits.longest) };
        for _ in 0..count {
            // Mostly the newest, since older ones are often closed.
            let region = match self.random.u8(..20) {
                0 => None,
                1..4 => self.random.choice(regions).copied(),
                _ => regions.last().copied(),
            };
            let has_pages = self.uses(Feature::PageLists);
            let action = if has_pages { pick(&mut self.random, &[Action::Read, Action::Write]) } else { self.action() };
            let (key, size) =
                region.map(|it| &ledger.regions.all[it]).map_or((BAD_KEY, 64), |it| (it.key, it.bytes.len()));
            let pages = if has_pages { pick(&mut self.random, &[0, 1, 2, 5, 20, 100]) } else { 1 };
            let length = self.length(action, size.min(longest / pages.max(1)));
            let extents = (0..pages).map(|_| self.extent(length, size, pages)).collect();
            let arguments = match action {
                Action::Read => Bytes::blank(pages * length),
                Action::Atomic { update, .. } if update.compares() => Bytes::message(self.random.u64(..), 2 * length),
                _ => Bytes::message(self.random.u64(..), pages * length),
            };
            let notice = (action == Action::Write && self.uses(Feature::Data)).then_some(ledger.regions.notices.len());
            let request = Request { peer, action, region, key, extents, arguments, notice };
            if has_pages {
                self.start_pages(node, ledger, &request, length);
            } else if !action.fetches() && request.arguments.len() <= INJECT_LIMIT && self.random.u8(..3) == 0 {
                self.inject_access(node, ledger, &request);
            } else {
                self.start_whole(node, ledger, &request);
            }
        }
    }

    fn action(&mut self) -> Action {
        let update = pick(&mut self.random, &UPDATES);
        let element = pick(&mut self.random, &[Element::U8, Element::U32, Element::U64, Element::U128]);
        let fetches = update.compares() || update == Update::Read || self.random.bool();
        pick(&mut self.random, &[Action::Read, Action::Write, Action::Atomic { update, element, fetches }])
    }

    fn length(&mut self, action: Action, longest: usize) -> usize {
        let length = plan::length(&mut self.random, longest);
        match action {
            Action::Atomic { element, .. } => length.clamp(1, ATOMIC_LIMIT).next_multiple_of(element.size()),
            _ => length,
        }
    }

    /// One of `count` extents in a region of this `size`, which now and then reaches just past it.
    fn extent(&mut self, length: usize, size: usize, count: usize) -> Range<usize> {
        let last = size.saturating_sub(length);
        let start = match self.random.usize(..20 * count) {
            0 => last + 1,
            1 => last,
            _ => self.random.usize(..=last),
        };
        start..start + length
    }

    fn inject_access(&mut self, node: &mut Node, ledger: &mut Ledger, request: &Request) {
        let (place, options) = (request.key.at(request.extents[0].start as u64), InjectOptions::default());
        let options = request.notice.map_or(options, |notice| options.data(notice as u64));
        let options = if self.random.bool() { options.more() } else { options };
        match node.inject_access(request.peer, request.action.verb(), place, &request.arguments, options) {
            Ok(()) => _ = self.enter(ledger, request, Token(0)),
            Err(Error::WouldBlock) => {}
            Err(error) => self.check_refusal(error),
        }
    }

    fn start_whole(&mut self, node: &mut Node, ledger: &mut Ledger, request: &Request) -> Option<()> {
        let (buffer, may_stall) = match request.action {
            Action::Read => (self.target(request.arguments.len()), false),
            Action::Write => self.source(request.arguments.clone()),
            Action::Atomic { .. } => (Parcel::flat(request.arguments.clone()), false),
        };
        let place = request.key.at(request.extents[0].start as u64);
        self.start(node, ledger, request, place.into(), buffer).map(|access| access.may_stall = may_stall)
    }

    fn start_pages(&mut self, node: &mut Node, ledger: &mut Ledger, request: &Request, page_size: usize) {
        let bytes = Bytes(reverse_pages(&request.arguments, page_size));
        let Some(local) = self.register(node, bytes, Rights::Read) else { return };
        let locals = (0..request.extents.len()).rev().map(|number| (number * page_size) as u64);
        let list = locals.zip(&request.extents).flat_map(|(local, to)| Page::new(local, to.start as u64).to_bytes());
        let paging = Paging { local, remote: request.key, page_size };
        let access = self.start(node, ledger, request, paging.into(), Parcel::flat(Bytes(list.collect())));
        let in_use = access.map(|access| access.paging = Some(paging)).map(|()| Error::RegionInUse);
        assert_eq!(node.deregister(local).err(), in_use);
    }

    fn start(
        &mut self,
        node: &mut Node,
        ledger: &mut Ledger,
        request: &Request,
        scope: Scope,
        buffer: Parcel,
    ) -> Option<&mut Access> {
        let (token, is_silent, options) = (self.next_token(), self.uses(Feature::Silent), SendOptions::default());
        let options = request.notice.map_or(options, |notice| options.data(notice as u64));
        let options = if is_silent { options.silent() } else { options };
        let buffer = buffer.witnessed(token, &self.dropped);
        if let Err(refused) = node.access_with(request.peer, request.action.verb(), scope, buffer, token, options) {
            refused.buffer.open();
            assert_eq!(refused.error, Error::LimitReached(Limit::Operations));
            return None;
        }
        let access = self.enter(ledger, request, token);
        access.is_silent = is_silent;
        Some(access)
    }

    /// Has the model carry out a request that the engine has accepted.
    fn enter(&mut self, ledger: &mut Ledger, request: &Request, token: Token) -> &mut Access {
        let (&Request { peer, action, region, notice, .. }, regions) = (request, &mut ledger.regions);
        let (target, length) = (self.known[&peer], request.extents.iter().map(Range::len).sum());
        let expected = region.ok_or(Denial::Key).and_then(|region| {
            regions.all[region].unsettled += 1;
            regions.all[region].access(action, &request.extents, &request.arguments)
        });
        regions.tally(target, action.counters().1).unknown += 1;
        if notice.is_some() {
            let landing = region.zip(expected.clone().ok());
            regions.notices.push(Notice { to: target, length, landing, is_due: None, has_come: false });
        }
        let (paging, is_silent, may_stall) = (None, false, false);
        let access =
            Access { token, peer, target, action, region, length, expected, notice, paging, is_silent, may_stall };
        self.accesses.push(access);
        self.accesses.last_mut().expect("it has just been added")
    }
}
