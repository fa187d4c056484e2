//! Records: what one engine says to another, the same on every device. A record is a [`Head`] and a body.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// What a record is. A peer may send any value, so this is not an enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Kind(pub u8);

impl Kind {
    /// Fills a frame to its full size; nothing after it is read.
    pub const PADDING: Self = Self(0);
    /// A message and its first bytes. `argument` is its whole length and `word` its tag.
    pub const MESSAGE: Self = Self(1);
    /// The next bytes of the last `MESSAGE` or `DATA`.
    pub const MORE: Self = Self(2);
    /// A message that waits at its sender. `argument` is the sender's ticket, `word` the tag, the body an [`Offer`].
    pub const OFFER: Self = Self(3);
    /// Asks for an offer's bytes. `argument` is the sender's ticket, `word` how many, the body the receiver's ticket.
    pub const ACCEPT: Self = Self(4);
    /// Bytes of an accepted offer. `argument` is the receiver's ticket and `word` their offset.
    pub const DATA: Self = Self(5);
    /// The receiver needs no more of an offer. `argument` is the sender's ticket.
    pub const DONE: Self = Self(6);
    /// Allows `argument` more messages and `word` more units of bytes.
    pub const CREDIT: Self = Self(7);
    /// Shared memory only: asks the sender to copy part of an offer. As `DATA`, but the body is an [`Assist`].
    pub const ASSIST: Self = Self(8);
    /// Shared memory only: the body is other records, end to end.
    pub const BATCH: Self = Self(9);
}

/// The fixed part of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    /// What the record is.
    pub kind: Kind,
    /// [`Head::TAGGED`] or zero.
    pub flags: u8,
    /// The length of the body. Whoever frames the record sets it.
    pub length: U16,
    /// See [`Kind`].
    pub argument: U32,
    /// See [`Kind`].
    pub word: U64,
}

impl Head {
    /// The length of a head in bytes.
    pub const SIZE: usize = size_of::<Self>();
    /// The flag of a message or offer that has a tag.
    pub const TAGGED: u8 = 1;
    /// The head of a continuation.
    pub const MORE: Self = Self::new(Kind::MORE, 0, 0);

    /// A head with no flags.
    #[inline]
    pub const fn new(kind: Kind, argument: u32, word: u64) -> Self {
        Self { kind, flags: 0, length: U16::ZERO, argument: U32::new(argument), word: U64::new(word) }
    }

    /// The head of a record with `length` bytes of body, as two words that are built in registers.
    #[inline(always)]
    pub fn to_words(self, length: u16) -> [u64; 2] {
        let (kind, flags, argument) = (u64::from(self.kind.0), u64::from(self.flags), u64::from(self.argument.get()));
        [kind | flags << 8 | u64::from(length) << 16 | argument << 32, self.word.get()]
    }

    /// Reads what [`to_words`](Self::to_words) gave.
    #[inline(always)]
    pub fn from_words([fields, word]: [u64; 2]) -> Self {
        let (kind, flags, length) = (Kind(fields as u8), (fields >> 8) as u8, U16::new((fields >> 16) as u16));
        Self { kind, flags, length, argument: U32::new((fields >> 32) as u32), word: U64::new(word) }
    }

    /// Splits the first record off `bytes`, giving its head, its body and the rest; `None` if it is cut short.
    #[inline(always)]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (head, rest) = bytes.split_first_chunk::<{ Self::SIZE }>()?;
        let words: [U64; 2] = transmute!(*head);
        let head = Self::from_words([words[0].get(), words[1].get()]);
        let (body, rest) = rest.split_at_checked(head.length.get().into())?;
        Some((head, body, rest))
    }
}

/// How a device can reach bytes in another process. All zero means that it cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Exposure {
    /// Where the bytes start: an offset in the region that `key` names, or with no key a virtual address.
    pub address: U64,
    /// The region that holds them, or zero.
    pub key: U64,
}

/// The body of an `OFFER`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Offer {
    /// The length of the message.
    pub length: U64,
    /// Where the receiver may read it.
    pub source: Exposure,
}

/// The body of an `ASSIST`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Assist {
    /// Where the sender should write.
    pub target: Exposure,
    /// How many bytes.
    pub length: U64,
    /// Which request this is, for the claim that the sender must win first.
    pub turn: U64,
}
