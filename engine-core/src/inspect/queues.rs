//! What an engine is holding, and what it has lately sent and received.

use crate::Direction;
use flitwire_pkt::record::{Head, Kind};

/// The whole length of each of an engine's lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Totals {
    /// Sends, accesses and matched receives that have not ended.
    pub transfers: u64,
    /// Receives that wait for a message.
    pub posted: u64,
    /// Messages that wait for a receive, or have been claimed.
    pub unmatched: u64,
    /// Completions that the program has not taken.
    pub completions: u64,
}

/// An item of one of those lists, or of the latest packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs, reason = "their types say it")]
pub enum Entry {
    Transfer(Transfer),
    Posted(PostedReceive),
    Unmatched(Unmatched),
    Packet(Packet),
}

/// A send, an access or a matched receive that has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Transfer {
    /// The peer's [number](crate::PeerId::number).
    pub peer: u32,
    /// What it is.
    pub operation: Direction,
    /// The message's tag, if it has one.
    pub tag: Option<u64>,
    /// Its whole length.
    pub length: u64,
    /// The token that it was given.
    pub token: u64,
    /// What it is waiting for.
    pub waits_for: Need,
}

/// What a [`Transfer`] needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Need {
    /// The peer has to receive some of what it has been sent.
    Credit,
    /// The link has no room or no connection, or earlier transfers come first.
    Link,
    /// The peer has to post a receive that matches.
    Match,
    /// The peer has to say that it has arrived, or been carried out.
    Answer,
    /// The rest of the message has to come.
    Bytes,
}

/// A receive that no message has matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct PostedReceive {
    /// The number of the peer that it names, if any.
    pub peer: Option<u32>,
    /// The tag that it wants; `None` if it is for untagged messages.
    pub tag: Option<u64>,
    /// The bits of a tag that need not match.
    pub ignored: u64,
    /// The room in its buffer.
    pub length: u64,
    /// The token that it was given.
    pub token: u64,
}

/// A message that no receive has matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Unmatched {
    /// Its sender's number.
    pub peer: u32,
    /// Its tag, if it has one.
    pub tag: Option<u64>,
    /// Its whole length.
    pub length: u64,
    /// Its bytes wait at its sender, and so does the send.
    pub at_sender: bool,
}

/// Which way a [`Packet`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
#[allow(missing_docs, reason = "the names say it")]
pub enum Way {
    Sent,
    Received,
}

/// Something that a link carried, as its first record describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Packet {
    /// The peer's number.
    pub peer: u32,
    /// Whether it went or came.
    pub way: Way,
    /// What its first record is.
    pub kind: PacketKind,
    /// That record's tag, if it is a message that has one.
    pub tag: Option<u64>,
    /// The whole length of a `Message`, or of a `Batch`.
    pub length: Option<u64>,
}

/// The [kinds](Kind) of record, by what they are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum PacketKind {
    /// A message that is sent at once.
    Message,
    /// One that may be lost.
    Datagram,
    /// One that waits at its sender.
    Offer,
    /// Asks for the bytes of an offer, or for help in copying them.
    Accept,
    /// More bytes of a message or an access.
    Bytes,
    /// Says that an offer or a message has arrived.
    Receipt,
    /// Allows more messages.
    Credit,
    /// A run of short messages in a ring.
    Batch,
    /// A read, a write or an atomic.
    Access,
    /// The end of one.
    Answer,
    /// Anything else.
    Control,
}

impl Packet {
    /// Describes a record by its head. The rest of that is left out, as it may be a region's key
    /// or completion data.
    pub fn new(peer: crate::link::Slot, way: Way, head: Head) -> Self {
        let kind = match head.kind() {
            Kind::MESSAGE => PacketKind::Message,
            Kind::DATAGRAM => PacketKind::Datagram,
            Kind::OFFER => PacketKind::Offer,
            Kind::ACCEPT | Kind::ASSIST => PacketKind::Accept,
            Kind::MORE | Kind::DATA | Kind::PUT | Kind::FETCHED => PacketKind::Bytes,
            Kind::DONE | Kind::RECEIPT => PacketKind::Receipt,
            Kind::CREDIT => PacketKind::Credit,
            Kind::BATCH => PacketKind::Batch,
            Kind::ACCESS => PacketKind::Access,
            Kind::ANSWER => PacketKind::Answer,
            _ => PacketKind::Control,
        };
        let has_tag =
            matches!(kind, PacketKind::Message | PacketKind::Datagram | PacketKind::Offer) && head.is_tagged();
        let length = match kind {
            PacketKind::Message => Some(head.argument().into()),
            PacketKind::Batch => Some(head.length() as u64),
            _ => None,
        };
        Self { peer: peer.0, way, kind, tag: has_tag.then_some(head.word()), length }
    }
}
