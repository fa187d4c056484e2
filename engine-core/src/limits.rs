//! The sizes of an engine's tables.

/// The longest message that can be injected.
pub const INJECT_LIMIT: usize = 4096;

/// How much an [`Engine`](crate::Engine) can hold. The defaults suit a block of address space that is touched lazily.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Peers in the address table, at most [`MOST_PEERS`](Self::MOST_PEERS).
    pub peers: usize,
    /// Operations whose completions have not been taken. There can be as many regions.
    pub operations: usize,
    /// Messages that wait for a receive, beyond the 64 that each peer may always send.
    pub unexpected_messages: usize,
    /// Bytes of such messages, beyond the 32 KiB that each peer may always send.
    pub unexpected_bytes: usize,
}

impl Limits {
    /// The most peers that the wire format can tell apart.
    pub const MOST_PEERS: usize = flitwire_pkt::frame::ConnectionId::SLOTS as usize;
    /// The most operations, and the most unexpected messages, that the tables can index.
    pub const MOST_ENTRIES: usize = 1 << 30;
    /// The most unexpected bytes that the tables can index.
    pub const MOST_BYTES: usize = 1 << 38;

    pub(crate) fn check(&self) -> Result<(), crate::Error> {
        let fits = self.peers <= Self::MOST_PEERS
            && self.operations.max(self.unexpected_messages) <= Self::MOST_ENTRIES
            && self.unexpected_bytes <= Self::MOST_BYTES;
        fits.then_some(()).ok_or(crate::Error::InvalidLimits)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { peers: 4096, operations: 1 << 20, unexpected_messages: 1 << 21, unexpected_bytes: 256 << 20 }
    }
}
