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
            self.introduction(Kind::LOOKUP, locator, lookup.nonce, secret).send(device);
        }
        self.lookup = Some(lookup);
        None
    }

    /// An asker's own secret stays out of its question: it does not yet know who will read it.
    fn introduction(&self, kind: Kind, to: &Locator, nonce: u64, secret: &Secret) -> Control {
        let introduction = Introduction::new(kind, nonce, &Address { secret: *secret, ..self.own }, secret);
        Control::new(to, Header::new(kind, ConnectionId::NONE), introduction.as_bytes())
    }

    /// A `LOOKUP` or `FOUND` frame; `None` if it is not from a holder of the secret, or answers no question.
    #[cold]
    pub(super) fn on_introduction(&mut self, kind: Kind, from: &Locator, body: &[u8]) -> Option<()> {
        let introduction = Introduction::read_from_bytes(body).ok()?;
        let nonce = introduction.nonce.get();
        if kind == Kind::LOOKUP {
            introduction.sender(kind, &self.own.secret)?;
            self.answer(self.introduction(Kind::FOUND, from, nonce, &self.own.secret));
        } else {
            let lookup = self.lookup.as_mut().filter(|lookup| lookup.nonce == nonce)?;
            lookup.found = Some(introduction.sender(kind, &lookup.secret)?);
        }
        Some(())
    }
}
