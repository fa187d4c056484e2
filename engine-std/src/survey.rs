//! What this machine offers an endpoint.

use crate::{Finding, Remote};
use flitwire_drivers::{machine, rdma, shm, tcp, udp, xdp};

/// What [`Survey::take`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// Each device, after the name of its kind in the settings.
    pub devices: Vec<(&'static str, Finding)>,
    /// Huge pages, locked memory, cross-memory attach and the clock, each after its name.
    pub machine: Vec<(&'static str, String)>,
}

impl Survey {
    /// Looks at every kind of device. It sends nothing, and leaves nothing open.
    pub fn take() -> Self {
        let kinds = [
            ("shm", shm::survey()),
            (Remote::Udp.name(), udp::survey()),
            (Remote::Tcp.name(), tcp::survey()),
            (Remote::Xdp.name(), xdp::survey()),
            (Remote::Verbs.name(), rdma::survey_verbs()),
            (Remote::Efa.name(), rdma::survey_efa()),
        ];
        let devices = kinds.into_iter().flat_map(|(kind, found)| found.into_iter().map(move |finding| (kind, finding)));
        Self { devices: devices.collect(), machine: machine::survey() }
    }
}
