//! What this machine offers UDP endpoints.

use super::{Offload, Udp};
use crate::{Finding, interfaces};
use flitwire_hugepages::Policy;

/// One finding for each interface that is up.
pub fn survey() -> Vec<Finding> {
    interfaces::survey("UDP", |address| {
        let window = Udp::bind(address, Offload::Off, Policy::Off)?.receive_window;
        Ok(vec![("address", address.ip().to_string()), ("receive window, from net.core.rmem_max", window.to_string())])
    })
}
