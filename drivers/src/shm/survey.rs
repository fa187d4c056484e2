//! What this machine offers local peers.

use super::{EAGER_LIMIT, host_id};
use crate::Finding;
use flitwire_hugepages::{Policy, SharedRegion};
use rustix::process::{Resource, getrlimit};

/// The one finding for shared memory.
pub fn survey() -> Vec<Finding> {
    let limits = || {
        host_id().map_err(|error| format!("cannot identify this host: {error}; mount /proc"))?;
        SharedRegion::create(1, Policy::Off)
            .map_err(|error| format!("cannot make a memfd: {error}; allow memfd_create"))?;
        let descriptors = getrlimit(Resource::Nofile).current.map_or("unlimited".into(), |most| most.to_string());
        Ok(vec![
            ("longest message sent at once", EAGER_LIMIT.to_string()),
            ("descriptors, two for each peer", descriptors),
        ])
    };
    vec![Finding { name: String::new(), outcome: limits() }]
}
