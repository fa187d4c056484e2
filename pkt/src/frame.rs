//! Frames: what a network device carries. Each states its own length, so that a device may hand over several as one.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// The smallest frame size that two endpoints may agree on.
pub const SMALLEST: usize = 512;

/// What a frame is. A peer may send any value, so this is not an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u8);

impl Kind {
    /// Records, in sequence.
    pub const RECORDS: Self = Self(1);
    /// Nothing but the next bytes of the last record, in sequence.
    pub const MORE: Self = Self(2);
    /// An acknowledgement. The body starts with an [`Ack`]. Bit `n` of the rest says that frame `acknowledged + n` is
    /// held.
    pub const ACK: Self = Self(3);
    /// Opens a connection. The body is a greeting.
    pub const HELLO: Self = Self(4);
    /// Answers `HELLO` with a greeting.
    pub const WELCOME: Self = Self(5);
    /// Asks for an `ACK`. The body is a [`Ping`].
    pub const PING: Self = Self(6);
    /// Ends a connection. The body is one [`Reason`] byte.
    pub const RESET: Self = Self(7);
    /// Asks a listener for its address. The body is an introduction.
    pub const LOOKUP: Self = Self(8);
    /// Answers `LOOKUP` with an introduction.
    pub const FOUND: Self = Self(9);
    /// One `DATAGRAM` record, outside the sequence.
    pub const DATAGRAM: Self = Self(10);
    /// Refuses a greeting that may be a replay. The body is an introduction, whose nonce is the attempt to exceed.
    pub const STALE: Self = Self(11);
    /// A part of a `RECORDS` or `MORE` frame that is too long for the path. The body starts with a [`Piece`].
    pub const PIECE: Self = Self(12);

    /// The kind of the frame that starts `bytes`.
    #[inline]
    pub fn of(bytes: &[u8]) -> Option<Self> {
        bytes.first().map(|&first| Self(Control(first.into()).kind()))
    }

    /// Whether it means something only on an open connection, so that nothing depends on where it came from.
    #[inline]
    pub fn is_traffic(self) -> bool {
        matches!(self, Self::RECORDS | Self::MORE | Self::ACK | Self::DATAGRAM | Self::PIECE)
    }

    /// Whether it has a place in the sequence.
    #[inline]
    pub fn is_numbered(self) -> bool {
        matches!(self, Self::RECORDS | Self::MORE | Self::PIECE)
    }
}

/// Why a connection was reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

impl Reason {
    /// The sender closed it.
    pub const CLOSED: Self = Self(1);
    /// The sender knows no such connection, or is not the endpoint that was greeted.
    pub const UNKNOWN: Self = Self(2);
    /// The sender has no room for another peer.
    pub const FULL: Self = Self(3);
    /// The two sides have no protocol version in common.
    pub const VERSION: Self = Self(4);
}

/// Names a connection at one of its ends: a place in that end's peer table, and random bits that must match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConnectionId(u64);

impl ConnectionId {
    /// The most peers that an id can tell apart.
    pub const SLOTS: u32 = 1 << 20;
    /// Stands in frames that belong to no connection.
    pub const NONE: Self = Self(0);
    const BITS: u32 = 45;

    /// The id for `slot`, with as many bits of `random` as fit. It is never [`NONE`](Self::NONE).
    pub fn new(slot: u32, random: u64) -> Self {
        Self(Self::from_bits(random << Self::SLOTS.ilog2()).0.max(Self::SLOTS.into()) | u64::from(slot))
    }

    /// Reads what [`bits`](Self::bits) gave.
    pub fn from_bits(bits: u64) -> Self {
        Self(bits & ((1 << Self::BITS) - 1))
    }

    /// The id as a number.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// The place in the peer table.
    pub fn slot(self) -> u32 {
        self.0 as u32 % Self::SLOTS
    }
}

/// A frame's number. It wraps, so two are compared by their distance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(pub u32);

impl Sequence {
    /// The number `count` frames later.
    #[must_use]
    pub fn plus(self, count: u32) -> Self {
        Self(self.0.wrapping_add(count))
    }

    /// How many frames this is after `earlier`; huge if it is really before.
    pub fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    /// Whether this comes before `other`.
    pub fn is_before(self, other: Self) -> bool {
        (self.since(other) as i32) < 0
    }
}

/// What a frame with no number has to quote to one end of a connection. An id alone has few enough bits to be guessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Callsign {
    /// That end's id.
    pub id: ConnectionId,
    /// The number of its first frame, which is random.
    pub first_sequence: Sequence,
}

impl Callsign {
    /// The start of a [`Ping`].
    pub fn to_bytes(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&self.id.0.to_le_bytes());
        bytes[8..].copy_from_slice(&self.first_sequence.0.to_le_bytes());
        bytes
    }

    /// Reads one from the start of `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (id, rest) = bytes.split_first_chunk()?;
        let first_sequence = Sequence(u32::from_le_bytes(*rest.first_chunk()?));
        Some(Self { id: ConnectionId::from_bits(u64::from_le_bytes(*id)), first_sequence })
    }
}

/// The body of a `PING`.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ping {
    /// The sender's [`Callsign`], to which a `RESET` can go.
    pub callsign: [u8; 12],
    /// Counts a connection's pings from 1, and wraps.
    pub number: U32,
}

/// The start of an `ACK`'s body.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ack {
    /// How many heavy senders its sender has, in the low 7 bits. The top bit says that its receiver is ahead of the others.
    pub senders: u8,
    /// The number of the latest [`Ping`] that its sender has read, or zero.
    pub echo: U32,
    /// The longest recent gap between its sender's polls, in microseconds.
    pub lateness: U32,
}

/// Says which part of a frame's body follows it in a `PIECE`.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Piece {
    /// The kind of the whole frame.
    pub kind: u8,
    /// Where the part starts, in [units](Self::UNIT).
    pub start: u8,
    /// The length of the whole body.
    pub total: U16,
}

impl Piece {
    /// Each part but the last is a multiple of this many bytes.
    pub const UNIT: usize = 256;
}

bitfield::bitfield! {
    struct Control(u64);
    u8, kind, set_kind: 3, 0;
    wants_ack, set_wants_ack: 4;
    u16, length, set_length: 18, 5;
    u64, connection, set_connection: 63, 19;
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Wire {
    control: U64,
    sequence: U32,
    acknowledged: U32,
}

/// The start of every frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What the frame is.
    pub kind: Kind,
    /// The sender is waiting for an acknowledgement, so it should not be delayed.
    pub wants_ack: bool,
    /// The connection, as the receiver names it.
    pub connection: ConnectionId,
    /// This frame's number if it [has one](Kind::is_numbered), and else the rest of the receiver's [`Callsign`].
    pub sequence: Sequence,
    /// The sender has every frame before this one.
    pub acknowledged: Sequence,
}

impl Header {
    /// The length of a header in bytes.
    pub const SIZE: usize = size_of::<Wire>();
    /// The longest frame whose length a header can state.
    pub const LONGEST_FRAME: usize = (1 << 14) - 1;

    /// A header that is outside the sequence and acknowledges nothing.
    pub fn new(kind: Kind, connection: ConnectionId) -> Self {
        Self { kind, wants_ack: false, connection, sequence: Sequence(0), acknowledged: Sequence(0) }
    }

    /// The same, for one end of a connection.
    #[inline]
    pub fn to(kind: Kind, receiver: Callsign) -> Self {
        Self { sequence: receiver.first_sequence, ..Self::new(kind, receiver.id) }
    }

    /// Writes the header at the start of `frame`, which is the whole frame.
    ///
    /// # Panics
    /// If `frame` is shorter than a header or longer than [`LONGEST_FRAME`](Self::LONGEST_FRAME).
    #[inline]
    pub fn write(&self, frame: &mut [u8]) {
        self.write_for(frame, frame.len());
    }

    /// The same, at the `start` of a frame of this `length`.
    #[inline]
    pub fn write_for(&self, start: &mut [u8], length: usize) {
        assert!(length <= Self::LONGEST_FRAME);
        let mut control = Control(0);
        control.set_kind(self.kind.0);
        control.set_wants_ack(self.wants_ack);
        control.set_length(length as u16);
        control.set_connection(self.connection.0);
        let (sequence, acknowledged) = (self.sequence.0.into(), self.acknowledged.0.into());
        start[..Self::SIZE].copy_from_slice(Wire { control: control.0.into(), sequence, acknowledged }.as_bytes());
    }

    /// Splits the first frame off `bytes`, giving its header, its body and the rest; `None` if it is cut short.
    #[inline]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (wire, rest) = bytes.split_first_chunk::<{ Self::SIZE }>()?;
        let wire: Wire = transmute!(*wire);
        let control = Control(wire.control.get());
        let (body, rest) = rest.split_at_checked(usize::from(control.length()).checked_sub(Self::SIZE)?)?;
        let header = Self {
            kind: Kind(control.kind()),
            wants_ack: control.wants_ack(),
            connection: ConnectionId(control.connection()),
            sequence: Sequence(wire.sequence.get()),
            acknowledged: Sequence(wire.acknowledged.get()),
        };
        Some((header, body, rest))
    }
}
