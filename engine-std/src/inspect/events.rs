//! Tells `tracing` of the rare things that happen to peers and devices.

use super::EndpointFigures;
use crate::Cause;
use flitwire_core::inspect::{Change, Incident};
use tracing::{debug, info, warn};

pub(crate) fn log_incident(incident: Incident) {
    let Incident { endpoint, peer, name, route, change, .. } = incident;
    match change {
        Change::Called => info!(%endpoint, peer, %name, ?route, "calling a peer"),
        Change::Joined => info!(%endpoint, peer, %name, ?route, "a peer joined"),
        Change::Lost(Cause::Left) => info!(%endpoint, peer, %name, ?route, "a peer left"),
        Change::Lost(Cause::Removed) => debug!(%endpoint, peer, %name, ?route, "a peer was removed"),
        Change::Lost(cause) => warn!(%endpoint, peer, %name, ?route, ?cause, "a peer failed: {cause}"),
        Change::Narrowed(frame_size) => {
            warn!(%endpoint, peer, %name, frame_size, "the path to a peer drops long frames; check its MTU");
        }
    }
}

/// Tells of a network device once as it stops working, and once as it works again.
#[derive(Default)]
pub(super) struct DeviceWatch {
    is_failing: bool,
}

impl DeviceWatch {
    pub fn watch(&mut self, figures: &EndpointFigures) {
        let EndpointFigures { name: endpoint, network, network_failure, .. } = figures;
        match (std::mem::replace(&mut self.is_failing, network_failure.is_some()), network_failure) {
            (false, Some(reason)) => warn!(%endpoint, %network, "the network device is not working: {reason}"),
            (true, None) => info!(%endpoint, %network, "the network device works again"),
            _ => {}
        }
    }
}
