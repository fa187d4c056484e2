//! Real engines on a simulated network, in virtual time.
//!
//! A [`World`] serves scripted scenarios. [`run`] fills one with the configuration, workload and faults that a seed
//! picks, and checks all that happens against a model.

mod copier;
mod fabric;
mod faults;
mod leaks;
mod ledger;
mod member;
mod memory;
mod parcel;
mod plan;
mod regions;
mod run;
mod script;
mod sleep;
mod world;
mod zero_copy;

pub use fabric::{Bottleneck, Datagram, Fabric, Hardware, Port, locator};
pub use faults::Faults;
pub use memory::{Bytes, Hosted};
pub use run::run;
pub use script::Script;
pub use world::{Node, Setup, World};

use flitwire_core::network::Nanos;

/// A microsecond of virtual time.
pub const MICROSECOND: Nanos = 1_000;
/// A millisecond of virtual time.
pub const MILLISECOND: Nanos = 1_000_000;
/// A second of virtual time.
pub const SECOND: Nanos = 1_000_000_000;
