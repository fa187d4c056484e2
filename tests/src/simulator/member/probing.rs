//! The ways in which a member takes a message without posting a receive: claiming it, and consuming it.

use super::receiving::Receiving;
use super::{Member, Node};
use crate::simulator::ledger::{Arrival, Ledger};
use flitwire_core::{Body, Claim, Counter, Error};

/// A claim, and its number among the ledger's receives.
pub(super) type Held = (Claim, usize);

impl Member {
    pub fn claim(&mut self, node: &mut Node, ledger: &mut Ledger, from: Option<usize>) {
        let wanted = self.wanted(node, ledger, from);
        let seen = node.peek(wanted.filter()).expect("the source is healthy");
        let claim = node.claim(wanted.filter()).expect("the source is healthy");
        assert_eq!(seen, claim.map(|claim| claim.arrival), "a claim took another message than a peek had shown");
        self.claims.extend(claim.map(|claim| (claim, ledger.post(self.own, wanted))));
    }

    pub fn consume(&mut self, node: &mut Node, ledger: &mut Ledger, from: Option<usize>) {
        let (wanted, mut here) = (self.wanted(node, ledger, from), Vec::new());
        // It polls, and so may find its source lost.
        _ = node.consume(wanted.filter(), |arrival, body| {
            let number = ledger.post(self.own, wanted);
            match body {
                Body::Here(bytes) => here.push((number, arrival, bytes.to_vec())),
                Body::Claimed(claim) => self.claims.push((claim, number)),
            }
        });
        for (number, arrival, bytes) in here {
            assert_eq!(bytes.len(), arrival.length);
            ledger.receives[number].add(0, self.arrival(node, arrival, bytes));
            self.count(Counter::Receive, true);
        }
    }

    fn arrival(&self, node: &Node, arrival: flitwire_core::Arrival, bytes: Vec<u8>) -> Arrival {
        let flitwire_core::Arrival { peer, label, length, data, .. } = arrival;
        let from = self.instance_of(node, peer).expect("a message comes from a peer");
        Arrival { from, peer, label, length, data: Some(data), bytes, placed_at: None }
    }

    /// Receives or discards one of the messages that it has claimed, if there is one and there is room.
    pub fn resolve_claim(&mut self, node: &mut Node, ledger: &mut Ledger) {
        let Some(index) = self.random.choice(0..self.claims.len()) else { return };
        let (claim, number) = self.claims.swap_remove(index);
        let outcome = if self.random.u8(..3) == 0 {
            node.discard(claim).map(|()| ledger.receives[number].add(0, self.arrival(node, claim.arrival, Vec::new())))
        } else {
            let (token, capacity) = (self.next_token(), self.capacity());
            let outcome = node.receive_claimed(claim, self.target(capacity), token).map_err(|refused| refused.error);
            outcome.map(|()| _ = self.receives.insert(token, Receiving::of_claim(number, claim.arrival)))
        };
        match outcome {
            Ok(()) => {
                ledger.receives[number].matchable_at = ledger.now;
                assert!(matches!(node.discard(claim), Err(Error::UnknownClaim | Error::PeerLost(_))));
            }
            Err(Error::PeerLost(_) | Error::UnknownPeer) => {
                let from = self.instance_of(node, claim.arrival.peer);
                assert!(from.is_none_or(|from| ledger.is_disturbed((from, self.own))), "a healthy peer's claim lapsed");
            }
            Err(error) => {
                self.check_refusal(error);
                self.claims.push((claim, number));
            }
        }
    }
}
