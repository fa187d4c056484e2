//! Finding a listener's address from its place on the network and the secret.

use super::control::Control;
use super::{Connections, Device, Nanos, more_patient};
use flitwire_pkt::frame::{ConnectionId, Header, Kind};
use flitwire_pkt::handshake::Introduction;
use flitwire_pkt::{Address, Locator, Secret};
use zerocopy::{FromBytes, IntoBytes};

/// A question to a listener that is waiting for its answer.
pub(super) struct Lookup {
    locator: Locator,
    secret: Secret,
    nonce: u64,
    repeat_at: Nanos,
    patience: Nanos,
    found: Option<Address>,
}

impl Connections<'_> {
    /// The listener's address if it has answered. Otherwise asks, if it is time to.
    pub(super) fn look_up(
        &mut self,
        device: &mut impl Device,
        locator: &Locator,
        secret: &Secret,
        now: Nanos,
    ) -> Option<Address> {
        let known = self.lookup.take().filter(|lookup| lookup.locator == *locator && lookup.secret == *secret);
        let mut lookup = known.unwrap_or_else(|| Lookup {
            locator: *locator,
            secret: *secret,
            nonce: self.random(),
            repeat_at: 0,
            patience: 0,
            found: None,
        });
        if let Some(address) = lookup.found {
            // A listener on every interface cannot know by which of them it was reached.
            return Some(Address { locator: Some(*locator), ..address });
        }
        if lookup.repeat_at <= now {
            lookup.patience = more_patient(lookup.patience);
            lookup.repeat_at = now + lookup.patience;
            carrying(Kind::LOOKUP, locator, Introduction::question(lookup.nonce, &self.own, secret)).send(device);
        }
        self.lookup = Some(lookup);
        None
    }

    /// A `LOOKUP` or `FOUND` frame; `None` if it is not from a holder of the secret, or answers no question.
    #[cold]
    pub(super) fn on_introduction(&mut self, kind: Kind, from: &Locator, body: &[u8]) -> Option<()> {
        let introduction = Introduction::read_from_bytes(body).ok()?;
        if kind == Kind::LOOKUP {
            self.answer(carrying(Kind::FOUND, from, introduction.answer(&self.own)?));
        } else {
            let lookup = self.lookup.as_mut()?;
            lookup.found = Some(introduction.listener(lookup.nonce, &lookup.secret)?);
        }
        Some(())
    }
}

fn carrying(kind: Kind, to: &Locator, introduction: Introduction) -> Control {
    Control::new(to, Header::new(kind, ConnectionId::NONE), introduction.as_bytes())
}
