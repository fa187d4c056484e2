//! Finds a listener's address from its host, its port and the secret, on a connection that carries nothing else.

use super::Tcp;
use super::opening::{Inquiry, Opening};
use super::socket;
use flitwire_core::network::Nanos;
use flitwire_pkt::handshake::Introduction;
use flitwire_pkt::record::Head;
use flitwire_pkt::{Address, Locator, Secret, stream};
use rustix::io::{Errno, Result};
use zerocopy::{FromBytes, IntoBytes};

/// A lookup that has not been asked after for this long has been given up.
const ABANDONED_AFTER: Nanos = 1_000_000_000;

pub(super) struct Lookup {
    inquiry: Inquiry,
    secret: Secret,
    nonce: u64,
    wanted_at: Nanos,
}

impl Tcp {
    /// Asks the endpoint at `locator` for its address, and gives it once that endpoint has shown that it knows
    /// `secret` too. Call it between polls until it does; it repeats the question at its own pace.
    pub fn look_up(&mut self, locator: &Locator, secret: &Secret) -> Option<Address> {
        let now = self.stopwatch.advance();
        let known = self.lookup.take().filter(|lookup| lookup.inquiry.to == *locator && lookup.secret == *secret);
        let mut lookup = known.unwrap_or_else(|| self.start_lookup(locator, secret));
        match self.pursue_lookup(&mut lookup, now) {
            // A listener on every interface cannot know by which of them it was reached.
            Ok(Some(address)) => return Some(Address { locator: Some(*locator), ..address }),
            Ok(None) => {}
            // It dials again when it is next asked after.
            Err(error) if socket::is_want_of_descriptors(error) && self.drop_unproved_caller().is_some() => {}
            Err(_) => lookup.inquiry.back_off(now),
        }
        self.lookup = Some(Lookup { wanted_at: now, ..lookup });
        None
    }

    fn start_lookup(&mut self, locator: &Locator, secret: &Secret) -> Lookup {
        let serial = self.next_serial();
        let nonce = self.entropy.derive("nonce", &serial.to_le_bytes());
        let asker = Introduction::question(nonce, &self.own, secret);
        let question = Opening::new(Head::new(stream::LOOKUP, 0, 0), asker.as_bytes());
        Lookup { inquiry: Inquiry::new(*locator, question), secret: *secret, nonce, wanted_at: 0 }
    }

    fn pursue_lookup(&self, lookup: &mut Lookup, now: Nanos) -> Result<Option<Address>> {
        lookup.inquiry.dial(&self.listener, &self.watcher, now)?;
        lookup.inquiry.ask()?;
        let Some((answer, _)) = lookup.inquiry.answer()? else { return Ok(None) };
        let found = answer
            .record()
            .filter(|(head, _)| head.kind() == stream::FOUND)
            .and_then(|(_, body)| Introduction::read_from_bytes(body).ok()?.listener(lookup.nonce, &lookup.secret));
        found.map(Some).ok_or(Errno::PROTO)
    }

    /// The answer to the body of a `LOOKUP`; `None` if that is not from a holder of the secret.
    pub(super) fn introduce(&self, body: &[u8]) -> Option<Opening> {
        let own = Introduction::read_from_bytes(body).ok()?.answer(&self.own)?;
        Some(Opening::new(Head::new(stream::FOUND, 0, 0), own.as_bytes()))
    }

    pub(super) fn drop_abandoned_lookup(&mut self, now: Nanos) {
        self.lookup.take_if(|lookup| now > lookup.wanted_at + ABANDONED_AFTER);
    }
}
