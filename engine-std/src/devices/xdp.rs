//! Opens AF_XDP sockets.

use super::ports;
use crate::settings::Settings;
use crate::{Error, HugePages};
use flitwire_drivers::udp::Udp;
use flitwire_drivers::xdp::Xdp;
use flitwire_drivers::{AnyDriver, Driver};
use std::net::SocketAddr;

pub(super) fn open_run(settings: &Settings, bind: Option<SocketAddr>, count: usize) -> Result<Vec<AnyDriver>, Error> {
    let Some(bind) = bind.filter(|bind| !bind.ip().is_unspecified() && !bind.ip().is_loopback()) else {
        let reason = "it runs on one Ethernet interface; name that, or its address, with `bind` or FLITWIRE_BIND, \
            or as the place to listen at";
        return Err(Error::invalid("remote", settings.remote.name(), reason));
    };
    // These sockets carry too little to be worth a huge page each.
    let reserve = |at| Udp::bind(at, settings.offload, HugePages::Off);
    let ports = ports::open_run("a UDP socket", bind, count, reserve, Udp::locator)?;
    let open = |(context, port): (u32, Udp)| {
        let action = format!("open an AF_XDP socket at {}", SocketAddr::from(port.locator()));
        let queue = settings.xdp_queue.saturating_add(context);
        Xdp::open(port, queue, settings.huge_pages).map(AnyDriver::new).map_err(Error::cannot(action))
    };
    (0..).zip(ports).map(open).collect()
}
