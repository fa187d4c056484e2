//! The figures for one peer.

use super::Name;
use crate::{Cause, Route};
use core::net::SocketAddr;

/// How much may be spent on a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// Nobody has asked, so one that takes a system call or a long search is left out.
    Least,
    /// Whatever it takes.
    Full,
}

/// One peer, and all that has passed between it and the endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct PeerFigures {
    /// Its [number](crate::PeerId::number).
    pub peer: u32,
    /// What its own reports call it.
    pub name: Name,
    /// How it is reached.
    pub route: Route,
    /// Where it is, if it is reached by IP.
    pub socket: Option<SocketAddr>,
    /// Whether it is connected.
    pub state: PeerState,
    /// What has gone to it.
    pub sent: Flow,
    /// What has come from it, matched or not.
    pub received: Flow,
    /// How often this side has run out of its credit.
    pub credit_stalls: u64,
    /// Its messages that no receive has taken.
    pub unexpected_messages: u64,
    /// The bytes that are stored for those. One that waits at its sender has none.
    pub unexpected_bytes: u64,
    /// What its link knows.
    pub link: LinkFigures,
}

/// How far a connection has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum PeerState {
    /// It was inserted, and neither side has used the other.
    Unused,
    /// The other side has yet to answer.
    Connecting,
    /// Both sides have greeted.
    Connected,
    /// It was removed, and is still being sent what it was promised.
    Leaving,
    /// It can no longer be reached.
    Lost(Cause),
}

/// Traffic in one direction. The counts wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Flow {
    /// Messages of every kind.
    pub messages: u64,
    /// Reads, writes and atomics, but for those on a mapped region.
    pub accesses: u64,
    /// The bytes of those accesses, and of messages longer than 32 bytes. A message that waits at its sender counts
    /// once it is matched.
    pub bytes: u64,
}

/// What a link knows of one connection. Each has only some of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LinkFigures {
    /// The peer has yet to answer, which a report gives as its [state](PeerState::Connecting).
    #[cfg_attr(feature = "serde", serde(skip))]
    pub is_opening: bool,
    /// A local peer's process, as the endpoint's PID namespace names it.
    pub pid: Option<u32>,
    /// The size of the pages under the ring to the peer, or under the device's packets.
    pub page_size: Option<u64>,
    /// The longest frame that is sent to it now.
    pub frame_size: Option<u64>,
    /// The smoothed round trip, in nanoseconds.
    pub round_trip_ns: Option<u64>,
    /// Frames, or on `tcp` segments, that went to it again.
    pub resends: Option<u64>,
    /// What it has to do without.
    pub fallbacks: Fallbacks,
}

/// What the settings asked for, and a connection has to do without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Fallbacks {
    /// There were no huge pages to be had.
    pub base_pages: bool,
    /// The kernel or the peer refuses cross-memory attach, so long messages go through the ring.
    pub no_cross_memory: bool,
    /// The kernel refuses to segment or merge datagrams.
    pub no_offload: bool,
    /// The path drops frames of the size that both ends allow.
    pub narrow_path: bool,
}
