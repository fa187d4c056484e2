//! Memory regions on the largest pages available.
//!
//! | type | visible to | memory is taken |
//! |---|---|---|
//! | [`PrivateRegion`] | this process | at once |
//! | [`SendableRegion`] | this process, and the sockets that it is sent on | at once |
//! | [`SharedRegion`] | any process that is given its descriptor | at once |
//! | [`MappedRegion`] | the same, from the receiving side | by its creator |
//! | [`SparseRegion`] | this process, and any that opens its file | by whoever needs it |
//! | [`Reservation`] | this process | page by page, when first written |
//!
//! A [`Policy`] says how much huge pages matter, and [`Pages`] tells what a region really got.
//!
//! ```
//! use flitwire_hugepages::{Policy, PrivateRegion};
//!
//! let mut region = PrivateRegion::new(4 << 20, Policy::Prefer)?;
//! region[..5].copy_from_slice(b"hello");
//! println!("{} bytes on {}", region.len(), region.pages());
//! assert_eq!(region.len() % region.pages().size(), 0);
//! # Ok::<(), std::io::Error>(())
//! ```

#![expect(clippy::len_without_is_empty, reason = "no region is ever empty")]

mod backing;
mod host;
mod mapped;
mod mapping;
mod pages;
mod policy;
mod private;
mod reservation;
mod sendable;
mod shared;
mod sparse;
mod transparent;

pub use mapped::MappedRegion;
pub use pages::Pages;
pub use policy::{ParsePolicyError, Policy};
pub use private::PrivateRegion;
pub use reservation::Reservation;
pub use sendable::SendableRegion;
pub use shared::SharedRegion;
pub use sparse::SparseRegion;
