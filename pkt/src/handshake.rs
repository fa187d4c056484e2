//! What two endpoints exchange before any record: proof of the secret, and the terms that each side offers.

use crate::frame::{Callsign, ConnectionId, Kind, Sequence};
use crate::{Address, Secret};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// What one side offers. The layout is the same in every protocol version, so that any two can negotiate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Terms {
    /// The oldest protocol version that it speaks.
    pub oldest_version: U16,
    /// The newest.
    pub newest_version: U16,
    /// The optional features that it has, such as [`Terms::CROSS_MEMORY`].
    pub features: U32,
    /// The longest frame that it can send and receive.
    pub frame_size: U32,
    /// How many bytes of frames may be on their way to it.
    pub window: U32,
}

impl Terms {
    /// The protocol version that this crate describes.
    pub const VERSION: u16 = 1;
    /// The feature of copying to and from a local peer's memory through the kernel.
    pub const CROSS_MEMORY: u32 = 1;

    /// The terms of this version.
    pub fn new(features: u32, frame_size: u32, window: u32) -> Self {
        Self {
            oldest_version: Self::VERSION.into(),
            newest_version: Self::VERSION.into(),
            features: features.into(),
            frame_size: frame_size.into(),
            window: window.into(),
        }
    }

    /// Whether they have [`CROSS_MEMORY`](Self::CROSS_MEMORY).
    pub fn has_cross_memory(&self) -> bool {
        self.features.get() & Self::CROSS_MEMORY != 0
    }

    /// What both sides can do; `None` if they have no version in common.
    pub fn agree(&self, other: &Self) -> Option<Self> {
        let version = self.newest_version.min(other.newest_version);
        (version >= self.oldest_version.max(other.oldest_version)).then(|| Self {
            oldest_version: version,
            newest_version: version,
            features: self.features & other.features,
            frame_size: self.frame_size.min(other.frame_size),
            window: self.window.min(other.window),
        })
    }
}

/// An address that only holders of a secret can read, and that only they can have made.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Sealed {
    masked: [u8; Address::SIZE],
    proof: [u8; 16],
}

impl Sealed {
    /// Seals `address` under `key`. The proof covers `context` too.
    pub fn new(address: &Address, key: &Secret, purpose: &str, context: &[u8]) -> Self {
        let plain = address.to_bytes();
        let proof = Secret(key.sign(purpose, context)).sign(purpose, &plain);
        Self { masked: Self::mask(plain, key, proof), proof }
    }

    /// The address, if it was sealed with the same arguments.
    pub fn open(&self, key: &Secret, purpose: &str, context: &[u8]) -> Option<Address> {
        let plain = Self::mask(self.masked, key, self.proof);
        let is_genuine = Secret(key.sign(purpose, context)).verifies(purpose, &plain, self.proof);
        is_genuine.then(|| Address::from_bytes(plain).ok()).flatten()
    }

    /// An address holds a secret, and a greeting may reach whoever has taken over the port of a peer that left.
    fn mask(mut bytes: [u8; Address::SIZE], key: &Secret, proof: [u8; 16]) -> [u8; Address::SIZE] {
        let mut pad = proof;
        for block in bytes.chunks_exact_mut(pad.len()) {
            pad = key.sign("mask", &pad);
            block.iter_mut().zip(pad).for_each(|(byte, pad)| *byte ^= pad);
        }
        bytes
    }
}

/// The part of a [`Greeting`] that anyone can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Proposal {
    /// What the sender offers.
    pub terms: Terms,
    /// The sender's connection id on a network; its lane in shared memory.
    pub channel: U64,
    /// Grows with each connection that the sender makes, so that a late copy of an old greeting is known as such.
    pub attempt: U64,
    /// The number of the sender's first frame.
    pub first_sequence: U32,
}

impl Proposal {
    /// What the sender is to be called on a network.
    pub fn callsign(&self) -> Callsign {
        Callsign {
            id: ConnectionId::from_bits(self.channel.get()),
            first_sequence: Sequence(self.first_sequence.get()),
        }
    }
}

/// Opens a connection, in either direction, and proves that the sender knows the receiver's address.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Greeting {
    /// Not to be trusted until [`sender`](Self::sender) has given an address.
    pub proposal: Proposal,
    sender: Sealed,
}

impl Greeting {
    /// A greeting from `sender` that only `receiver` will take.
    pub fn new(proposal: Proposal, sender: &Address, receiver: &Address) -> Self {
        Self { proposal, sender: Sealed::new(sender, &Self::key(receiver), "greeting", proposal.as_bytes()) }
    }

    /// Who sent it; `None` if it is forged, damaged or meant for another endpoint than `receiver`.
    pub fn sender(&self, receiver: &Address) -> Option<Address> {
        self.sender.open(&Self::key(receiver), "greeting", self.proposal.as_bytes())
    }

    /// A restarted listener has its predecessor's secret, but not its instance.
    fn key(receiver: &Address) -> Secret {
        let identity: [u8; 16] = transmute!([U64::new(receiver.instance.0), U64::new(receiver.context.into())]);
        Secret(receiver.secret.sign("endpoint", &identity))
    }
}

/// The body of `LOOKUP`, `FOUND` and `STALE`. The first two are the same size, so a listener never answers with more than it got.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Introduction {
    /// Chosen by the asker and repeated by the listener.
    pub nonce: U64,
    sender: Sealed,
}

impl Introduction {
    /// Introduces `sender` to a holder of `secret`, in a frame of this `kind`.
    pub fn new(kind: Kind, nonce: u64, sender: &Address, secret: &Secret) -> Self {
        Self { nonce: nonce.into(), sender: Sealed::new(sender, secret, "introduction", &Self::context(kind, nonce)) }
    }

    /// The body of a `LOOKUP`. The asker's own secret stays out of it: it does not yet know who will read it.
    pub fn question(nonce: u64, asker: &Address, secret: &Secret) -> Self {
        Self::new(Kind::LOOKUP, nonce, &Address { secret: *secret, ..*asker }, secret)
    }

    /// The body of the `FOUND` that answers this question; `None` if that is not from a holder of the secret.
    pub fn answer(&self, listener: &Address) -> Option<Self> {
        self.sender(Kind::LOOKUP, &listener.secret)?;
        Some(Self::new(Kind::FOUND, self.nonce.get(), listener, &listener.secret))
    }

    /// Who sent this answer, if it is to the question with `nonce` and they know `secret`.
    pub fn listener(&self, nonce: u64, secret: &Secret) -> Option<Address> {
        (self.nonce.get() == nonce).then(|| self.sender(Kind::FOUND, secret))?
    }

    /// Who sent it, if they know `secret`.
    pub fn sender(&self, kind: Kind, secret: &Secret) -> Option<Address> {
        self.sender.open(secret, "introduction", &Self::context(kind, self.nonce.get()))
    }

    fn context(kind: Kind, nonce: u64) -> [u8; 16] {
        transmute!([U64::new(kind.0.into()), U64::new(nonce)])
    }
}
