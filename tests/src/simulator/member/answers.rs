//! What a member makes of the ends of its accesses, and of the news of its peers' writes.

use super::accessing::{Access, reverse_pages};
use super::{Member, Node};
use crate::simulator::Bytes;
use crate::simulator::ledger::Ledger;
use crate::simulator::parcel::{Contents, Parcel};
use crate::simulator::regions::Action;
use flitwire_core::{Completion, Count, Denial, Failure, Token};

/// Injected accesses. Their failures do not say which they are, so only the number of those is checked.
#[derive(Debug, Default)]
pub(super) struct Injected {
    ended: u64,
    must_fail: u64,
    may_fail: u64,
    failed: u64,
}

impl Injected {
    /// What they add to their counter, once all have ended.
    pub fn count(&self) -> Count {
        assert!((self.must_fail..=self.must_fail + self.may_fail).contains(&self.failed), "{self:?}");
        Count { successes: self.ended - self.failed, errors: self.failed }
    }
}

impl Access {
    fn has_lost_its_region(&self, ledger: &Ledger) -> bool {
        self.region.is_some_and(|region| !ledger.regions.all[region].is_open)
    }

    /// Notes an outcome that the target has given.
    fn settle(&self, ledger: &mut Ledger, is_success: bool) {
        let regions = &mut ledger.regions;
        self.region.inspect(|&region| regions.all[region].unsettled -= 1);
        self.notice.inspect(|&notice| regions.notices[notice].is_due = Some(is_success));
        let tally = regions.tally(self.target, self.action.counters().1);
        tally.unknown -= 1;
        tally.known = tally.known + Count { successes: is_success.into(), errors: (!is_success).into() };
    }
}

impl Member {
    pub(super) fn accessed(&mut self, node: &mut Node, ledger: &mut Ledger, completion: Completion<Parcel>) {
        let Completion { token, peer, length, result, .. } = completion;
        if token == Token(0) {
            assert!(result.is_err(), "an injected access reported its success");
            self.injected.failed += 1;
            return;
        }
        let access = loop {
            let oldest = self.accesses.iter().position(|access| access.peer == peer);
            let oldest = self.accesses.remove(oldest.expect("an access completes once"));
            if oldest.token == token {
                break oldest;
            }
            self.end_injected(ledger, &oldest, result.err().filter(|it| matches!(it, Failure::PeerLost(_))));
        };
        assert!(result.is_err() || length == access.length && !access.is_silent);
        self.end_access(node, ledger, &access, &completion.buffer.open(), result);
    }

    pub(super) fn accessed_silently(
        &mut self,
        node: &mut Node,
        ledger: &mut Ledger,
        token: Token,
        contents: &Contents,
    ) {
        let index = self.accesses.iter().position(|access| access.token == token && access.is_silent);
        let access = self.accesses.remove(index.expect("only a silent operation is dropped, and only once"));
        self.end_access(node, ledger, &access, contents, Ok(()));
    }

    /// Ends the accesses that are left when the node has settled and has no completions.
    pub fn end_all_injected(&mut self, node: &Node, ledger: &mut Ledger) {
        for access in std::mem::take(&mut self.accesses) {
            self.end_injected(ledger, &access, node.peer_status(access.peer).err());
        }
    }

    /// Ends an access that has been followed by an answer, or else by the `loss` of its peer.
    fn end_injected<E>(&mut self, ledger: &mut Ledger, access: &Access, loss: Option<E>) {
        assert_eq!(access.token, Token(0), "an access was overtaken, or never ended");
        self.injected.ended += 1;
        if access.expected.is_err() {
            self.injected.must_fail += 1;
        } else if loss.is_some() || access.has_lost_its_region(ledger) {
            self.injected.may_fail += 1;
            return;
        }
        if loss.is_none() {
            access.settle(ledger, access.expected.is_ok());
        }
    }

    fn end_access(
        &mut self,
        node: &mut Node,
        ledger: &mut Ledger,
        access: &Access,
        contents: &Contents,
        result: Result<(), Failure>,
    ) {
        self.count(access.action.counters().0, result.is_ok());
        let pages = access.paging.map(|paging| {
            reverse_pages(&node.deregister(paging.local).expect("its page list has ended"), paging.page_size)
        });
        let fetched = pages.as_ref().unwrap_or(&contents.bytes);
        match (result, &access.expected, access.region) {
            (Err(Failure::PeerLost(_)), ..) => return,
            (Err(Failure::Denied(Denial::Key)), ..) if access.has_lost_its_region(ledger) => {}
            (Err(Failure::Denied(denial)), Err(expected), _) if denial == *expected => {
                let is_untouched = access.action != Action::Read || *fetched == *Bytes::blank(access.length);
                assert!(is_untouched, "a read that was refused changed its buffer");
            }
            (Ok(()), Ok(snapshots), Some(region)) if access.action.fetches() => {
                ledger.regions.all[region].check_fetched(access.action, fetched, snapshots);
            }
            (Ok(()), Ok(_), _) => {}
            (result, expected, _) => {
                panic!("{:?} gave {result:?}, not {:?}", access.action, expected.as_ref().map(drop))
            }
        }
        access.settle(ledger, result.is_ok());
    }

    pub(super) fn noticed(&self, node: &mut Node, ledger: &mut Ledger, completion: &Completion<Parcel>) {
        let notice = &mut ledger.regions.notices[completion.data.expect("only a write with data is told") as usize];
        assert_eq!((notice.to, notice.length, notice.has_come), (self.own, completion.length, false));
        notice.has_come = true;
        let (region, snapshots) = notice.landing.as_ref().expect("a write that is refused is not told");
        let region = &ledger.regions.all[*region];
        assert!(self.instance_of(node, completion.peer).is_none_or(|from| from == region.user.0));
        for snapshot in snapshots.iter().filter(|_| region.is_open) {
            let found = node.region(region.key.at(snapshot.offset as u64), snapshot.bytes.len());
            assert!(region.is_no_older(found.expect("it is open"), snapshot), "a write was told before it had landed");
        }
    }
}
