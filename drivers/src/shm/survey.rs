//! What this machine offers local peers.

use super::{EAGER_LIMIT, host_id};
use crate::{Finding, machine};
use flitwire_hugepages::{Policy, SharedRegion};

/// The one finding for shared memory.
pub fn survey() -> Vec<Finding> {
    let limits = || {
        host_id().map_err(|error| format!("cannot identify this host: {error}; mount /proc"))?;
        SharedRegion::create(1, Policy::Off)
            .map_err(|error| format!("cannot make a memfd: {error}; allow memfd_create"))?;
        let descriptors = machine::descriptors();
        Ok(vec![
            ("longest message sent at once", EAGER_LIMIT.to_string()),
            ("descriptors, two for each peer", descriptors),
        ])
    };
    vec![Finding { name: String::new(), outcome: limits() }]
}
