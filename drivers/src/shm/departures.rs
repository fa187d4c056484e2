//! Connections that this side has left, and that the peer has yet to let go of.

use super::contact::Contact;
use super::segments::Lane;
use super::socket::Read;
use flitwire_pkt::Address;

struct Departure {
    contact: Contact,
    /// The peer may still be reading it.
    lane: Lane,
    /// Who was dialled, if no greeting had come from them by the time that this side left.
    unanswered: Option<Address>,
    has_ended: bool,
}

#[derive(Default)]
pub(super) struct Departures(Vec<Departure>);

impl Departures {
    pub fn add(&mut self, contact: Contact, lane: Lane, unanswered: Option<Address>) {
        self.0.push(Departure { contact, lane, unanswered, has_ended: false });
    }

    /// Whether a call from `caller` is the other half of a connection that this side has left.
    ///
    /// A peer answers a call on its socket unless it has dialled too, and then takes the two calls for one
    /// connection. The ring that such a call names holds replies to the old connection, or is another peer's by now.
    pub fn claim_call(&mut self, caller: &Address) -> bool {
        self.0.iter_mut().any(|Departure { contact, unanswered, .. }| {
            let is_same =
                |dialled: &mut Address| (dialled.instance, dialled.context) == (caller.instance, caller.context);
            unanswered.take_if(is_same).is_some()
                && contact.sockets().all(|socket| matches!(socket.peek(&mut [0; 256]), Read::Nothing | Read::Closed))
        })
    }

    /// Notes which peers have let go, and gives whether any has. Their calls were made by then, and have to be
    /// accepted before [`take_ended`](Self::take_ended) forgets what they belong to.
    pub fn note_ends(&mut self) -> bool {
        self.0.iter_mut().for_each(|departure| departure.has_ended = departure.contact.has_ended());
        self.0.iter().any(|departure| departure.has_ended)
    }

    /// The lanes that no peer will touch again.
    pub fn take_ended(&mut self) -> impl Iterator<Item = Lane> {
        self.0.extract_if(.., |departure| departure.has_ended).map(|departure| departure.lane)
    }
}
