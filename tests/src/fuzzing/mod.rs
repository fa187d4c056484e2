//! The bodies of the fuzz targets. Each takes any bytes, and panics if the product mishandles what they stand for.
//!
//! `cargo fuzz` calls them from `fuzz/`, and the `fuzz_targets` test calls them with seeded noise.

pub mod bench;
mod choices;
mod network;
mod parsers;
mod records;
mod ring;

pub use network::datagrams;
pub use parsers::{addresses, frames, handshakes};
pub use records::{conversation, records};
pub use ring::ring;

/// What the product made of an input. Inputs that all get the same verdict test little.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It found nothing wrong.
    Taken,
    /// It turned something away.
    Refused,
}

impl Verdict {
    fn refused_if(is_refused: bool) -> Self {
        if is_refused { Self::Refused } else { Self::Taken }
    }
}
