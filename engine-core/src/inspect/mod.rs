//! What an engine can tell of itself. None of these types has room for a payload, completion data, a key or a secret.

mod peers;
mod queues;

pub use peers::{Effort, Fallbacks, Flow, LinkFigures, PeerFigures, PeerState};
pub use queues::{Entry, Need, Packet, PacketKind, PostedReceive, Totals, Transfer, Unmatched, Way};

use crate::{Cause, Route};
use core::fmt;
use flitwire_pkt::Address;

/// The most entries of one list that an engine gives.
pub const MOST_ENTRIES: usize = 1000;

/// Tells endpoints apart in reports and logs. It is the same at both ends of a connection, and reaches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(u32);

impl Name {
    /// The name of the endpoint at `address`.
    pub fn of(address: &Address) -> Self {
        Self(((address.instance.0 >> 32) as u32).wrapping_add(address.context.into()))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Name {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u32::deserialize(deserializer).map(Self);
        }
        let text = heapless::String::<8>::deserialize(deserializer)?;
        u32::from_str_radix(&text, 16).map(Self).map_err(serde::de::Error::custom)
    }
}

/// Something rare that has just happened between an engine and a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incident {
    /// The engine.
    pub endpoint: Name,
    /// The peer's [number](crate::PeerId::number).
    pub peer: u32,
    /// The peer's own name.
    pub name: Name,
    /// How it is reached.
    pub route: Route,
    /// What happened.
    pub change: Change,
}

/// What an [`Incident`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// This side has begun to connect.
    Called,
    /// The peer has called in.
    Joined,
    /// The connection is over.
    Lost(Cause),
    /// The path drops long frames, so they are now at most this long.
    Narrowed(usize),
}
