//! An endpoint's regions, and its reads, writes and atomics on those of its peers.

use crate::error::refused;
use crate::{Atomic, Buffer, Endpoint, Error, PeerId, Place, Refused, RemoteKey, Rights, Token};
use flitwire_core::Verb;

/// Remote memory. The region's owner has to poll for its peers' operations to be carried out.
impl Endpoint {
    /// Makes `buffer` a region, which any peer that is told the key can use with these `rights`.
    pub fn register(&mut self, buffer: impl Into<Buffer>, rights: Rights) -> Result<RemoteKey, Refused> {
        match crate::builder::random() {
            Ok(random) => self.engine.register(buffer.into(), rights, random.derive("key", &[])).map_err(refused),
            Err(error) => Err(Refused { error, buffer: buffer.into() }),
        }
    }

    /// Closes a region and gives its buffer back. No peer's operation touches it after this, even one under way.
    pub fn deregister(&mut self, key: RemoteKey) -> Result<Buffer, Error> {
        Ok(self.engine.deregister(key)?)
    }

    /// Fills `bytes` from one of this endpoint's own regions.
    pub fn copy_from_region(&mut self, place: Place, bytes: &mut [u8]) -> Result<(), Error> {
        bytes.copy_from_slice(self.engine.region(place, bytes.len())?);
        Ok(())
    }

    /// Copies `bytes` to one of this endpoint's own regions, whatever its rights.
    pub fn copy_to_region(&mut self, place: Place, bytes: &[u8]) -> Result<(), Error> {
        self.engine.region(place, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    /// Fills `buffer` from a peer's region.
    pub fn read(&mut self, peer: PeerId, place: Place, buffer: impl Into<Buffer>, token: Token) -> Result<(), Refused> {
        self.engine.access(peer, Verb::Read, place, buffer.into(), token).map_err(refused)
    }

    /// Copies `buffer` to a peer's region. It completes once the bytes are there.
    pub fn write(
        &mut self,
        peer: PeerId,
        place: Place,
        buffer: impl Into<Buffer>,
        token: Token,
    ) -> Result<(), Refused> {
        self.engine.access(peer, Verb::Write, place, buffer.into(), token).map_err(refused)
    }

    /// Updates an array of up to [`ATOMIC_LIMIT`](crate::ATOMIC_LIMIT) bytes in a peer's region, all at once.
    ///
    /// `buffer` holds an operand for each element and then, for a swap, a comparand for each. If the operation
    /// fetches, its completion's [`message`](flitwire_core::Completion::message) is the elements as they were before.
    pub fn atomic(
        &mut self,
        peer: PeerId,
        place: Place,
        atomic: Atomic,
        buffer: impl Into<Buffer>,
        token: Token,
    ) -> Result<(), Refused> {
        self.engine.access(peer, Verb::Atomic(atomic), place, buffer.into(), token).map_err(refused)
    }
}
