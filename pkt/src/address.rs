//! An endpoint's address, as a value, as 64 bytes and as text.

use crate::{Locator, Medium, Secret};
use core::fmt;
use core::net::SocketAddr;
use core::str::FromStr;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

const FORMAT: u8 = 1;
const PREFIX: &str = "flitwire:";
const NO_DEVICE: u8 = 0;

/// Equal for endpoints that can share memory with each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostId(pub core::num::NonZeroU64);

/// A random number made when an endpoint opens, which tells it from its predecessors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance(pub u64);

/// All that is needed to reach an endpoint. It holds the endpoint's secret, so give it only to peers.
///
/// `Display` and `FromStr` give its text form, such as `flitwire:0101…@127.0.0.1:7000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Which endpoint this is.
    pub instance: Instance,
    /// Which of the endpoint's contexts this is.
    pub context: u16,
    /// What a peer must prove that it knows.
    pub secret: Secret,
    /// Its host, if it takes peers over shared memory.
    pub host: Option<HostId>,
    /// Its place on the network, if it has one.
    pub locator: Option<Locator>,
    /// Which network that is. With no locator it is the default.
    pub medium: Medium,
}

/// Why bytes or text are not an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum AddressError {
    #[error("an address starts with `{PREFIX}`; to meet at a host:port, use `listen` and `connect`")]
    Prefix,
    #[error("an address has 80 hexadecimal digits after `{PREFIX}`; this one is cut short or has other characters")]
    Digits,
    #[error(
        "the part of an address after `@` must be an IP address and a port, or for an RDMA device 48 hexadecimal digits"
    )]
    Socket,
    #[error("the address was damaged: its checksum is wrong")]
    Checksum,
    #[error("the address is in a format or names a device that this version of Flitwire does not know")]
    Unknown,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Wire {
    format: u8,
    device: u8,
    context: U16,
    checksum: U32,
    host: U64,
    instance: U64,
    secret: [u8; 16],
    locator: [u8; 24],
}

impl Wire {
    /// A mistyped address would otherwise show only as a peer that never answers.
    fn take_checksum(&mut self) -> (u32, u32) {
        let stated = core::mem::take(&mut self.checksum).get();
        (stated, Secret([0; 16]).derive("address", self.as_bytes()) as u32)
    }
}

impl Address {
    /// The length of every address in bytes.
    pub const SIZE: usize = size_of::<Wire>();
    /// The bytes before the locator, which the text form gives in hexadecimal.
    const IDENTITY: usize = core::mem::offset_of!(Wire, locator);

    /// The address of another context of the same scalable endpoint.
    #[must_use]
    pub fn of_context(&self, context: u16) -> Self {
        let steps = i32::from(context) - i32::from(self.context);
        Self { context, locator: self.locator.map(|locator| locator.plus(steps)), ..*self }
    }

    /// The address as bytes, the same on every machine.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut wire = Wire {
            format: FORMAT,
            device: self.locator.map_or(NO_DEVICE, |_| self.medium as u8),
            context: self.context.into(),
            checksum: U32::ZERO,
            host: self.host.map_or(0, |host| host.0.get()).into(),
            instance: self.instance.0.into(),
            secret: self.secret.0,
            locator: self.locator.unwrap_or_default().0,
        };
        wire.checksum = wire.take_checksum().1.into();
        transmute!(wire)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: [u8; Self::SIZE]) -> Result<Self, AddressError> {
        let mut wire: Wire = transmute!(bytes);
        let medium = Medium::ALL.into_iter().find(|&medium| medium as u8 == wire.device);
        if wire.format != FORMAT || medium.is_none() && wire.device != NO_DEVICE {
            return Err(AddressError::Unknown);
        }
        let (stated, computed) = wire.take_checksum();
        if stated != computed {
            return Err(AddressError::Checksum);
        }
        Ok(Self {
            instance: Instance(wire.instance.get()),
            context: wire.context.get(),
            secret: Secret(wire.secret),
            host: wire.host.get().try_into().ok().map(HostId),
            locator: medium.map(|_| Locator(wire.locator)),
            medium: medium.unwrap_or_default(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        let digits = |f: &mut fmt::Formatter, bytes: &[u8]| bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"));
        digits(f, &self.to_bytes()[..Self::IDENTITY])?;
        match self.locator {
            Some(locator) if self.medium.is_ip() => write!(f, "@{}", SocketAddr::from(locator)),
            Some(locator) => f.write_str("@").and_then(|()| digits(f, &locator.0)),
            None => Ok(()),
        }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let (prefix, rest) = text.trim().split_at_checked(PREFIX.len()).ok_or(AddressError::Prefix)?;
        if !prefix.eq_ignore_ascii_case(PREFIX) {
            return Err(AddressError::Prefix);
        }
        let mut parts = rest.splitn(2, '@').map(str::trim);
        let mut bytes = [0; Self::SIZE];
        let (identity, locator) = bytes.split_at_mut(Self::IDENTITY);
        hex::decode_to_slice(parts.next().unwrap_or_default(), identity).map_err(|_| AddressError::Digits)?;
        if let Some(socket) = parts.next().filter(|place| hex::decode_to_slice(place, locator).is_err()) {
            let socket: SocketAddr = socket.parse().map_err(|_| AddressError::Socket)?;
            locator.copy_from_slice(&Locator::from(socket).0);
        }
        Self::from_bytes(bytes)
    }
}
