//! Makes each greeting good for one connection, with no memory of each peer that has left.
//!
//! Endpoints fall into a few groups, and each group has the highest attempt of any of its connections that has ended. A
//! greeting has to exceed that. A true caller that does not is told so, and signs a higher one; a replay cannot.

use flitwire_pkt::Address;
use flitwire_pkt::frame::Kind;
use flitwire_pkt::handshake::Introduction;
use zerocopy::FromBytes;

/// Stands for an endpoint in [`Spent`].
#[derive(Clone, Copy, Debug)]
pub struct Group(u8);

impl Group {
    /// Instances are random, so endpoints are spread evenly.
    pub fn of(address: &Address) -> Self {
        Self((address.instance.0 as u8).wrapping_add(address.context as u8))
    }
}

/// The attempts that have been used up.
pub struct Spent([u64; 256]);

impl Default for Spent {
    fn default() -> Self {
        Self([0; 256])
    }
}

impl Spent {
    /// A connection that was opened with this attempt has ended.
    pub fn add(&mut self, Group(group): Group, attempt: u64) {
        let highest = &mut self.0[usize::from(group)];
        *highest = attempt.max(*highest);
    }

    /// The body of the `STALE` with which `own` answers a greeting, if that may be a replay.
    pub fn objection(&self, own: &Address, caller: &Address, attempt: u64) -> Option<Introduction> {
        let highest = self.0[usize::from(Group::of(caller).0)];
        (attempt <= highest).then(|| Introduction::new(Kind::STALE, highest, own, &caller.secret))
    }

    /// Reads a `STALE` that has come to `own`, and gives its sender and the attempt to exceed.
    pub fn read_objection(own: &Address, body: &[u8]) -> Option<(Address, u64)> {
        let objection = Introduction::read_from_bytes(body).ok()?;
        // A count that starts from there must never overflow.
        Some((objection.sender(Kind::STALE, &own.secret)?, objection.nonce.get().min(u64::MAX / 2)))
    }
}
