//! The counts that the engine and each link keep, and that add up to an endpoint's.

/// Counts of the unusual, since the endpoint opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Statistics {
    /// Datagrams, greetings and records that made no sense.
    pub malformed: u64,
    /// Datagrams and greetings for no known connection, or without proof of the secret.
    pub foreign: u64,
    /// Frames that were sent again.
    pub retransmitted: u64,
    /// Frames that arrived more than once.
    pub duplicates: u64,
    /// Frames that arrived ahead of an earlier one.
    pub reordered: u64,
    /// Bytes of received messages that were copied straight between two processes' buffers.
    pub direct_bytes: u64,
    /// Messages from datagram endpoints that found no receive, and no room to wait for one.
    pub dropped: u64,
}

impl core::ops::Add for Statistics {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            malformed: self.malformed + other.malformed,
            foreign: self.foreign + other.foreign,
            retransmitted: self.retransmitted + other.retransmitted,
            duplicates: self.duplicates + other.duplicates,
            reordered: self.reordered + other.reordered,
            direct_bytes: self.direct_bytes + other.direct_bytes,
            dropped: self.dropped + other.dropped,
        }
    }
}
