//! Seeing inside an endpoint: its peers' figures, what it is waiting for, and its latest packets.
//!
//! [`Endpoint::report`](crate::Endpoint::report) is for its owner, and [`look`] for another process of the same user.
//! A report holds no payload, completion data, region key or secret.
//!
//! ```
//! use flitwire::{Buffer, Endpoint, Filter, Tag, Token};
//!
//! let mut endpoint = Endpoint::open()?;
//! endpoint.receive(Filter::tag(Tag(7)), Buffer::zeroed(8), Token(0))?;
//! let report = endpoint.report(10);
//! assert_eq!((report.endpoint.totals.posted, report.posted[0].tag), (1, Some(7)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod board;
mod events;
mod finding;
mod format;
mod publisher;
mod reader;
mod report;

pub(crate) use events::log_incident;
pub use finding::processes;
pub use flitwire_core::inspect::{Fallbacks, Flow, LinkFigures, MOST_ENTRIES, Name, PeerFigures, PeerState};
pub use flitwire_core::inspect::{Need, Packet, PacketKind, PostedReceive, Totals, Transfer, Unmatched, Way};
pub(crate) use publisher::Publisher;
pub use reader::{Sighting, last_known, look};
pub(crate) use report::Subject;
pub use report::{EndpointFigures, Report};
