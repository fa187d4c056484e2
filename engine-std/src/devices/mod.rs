//! Opens the network device that the settings name.

mod ports;
mod rdma;
mod xdp;

use crate::settings::Settings;
use crate::{Error, Remote};
use flitwire_drivers::AnyDriver;
use flitwire_drivers::udp::Udp;
use std::net::{Ipv4Addr, SocketAddr};

/// One device for each of `count` contexts, on queues that follow each other; or none, if `remote` is off.
pub(crate) fn open_run(settings: &Settings, bind: Option<SocketAddr>, count: usize) -> Result<Vec<AnyDriver>, Error> {
    match settings.remote {
        Remote::Off => Ok(Vec::new()),
        Remote::Udp => {
            let open = |at| Udp::bind(at, settings.offload, settings.huge_pages).map(AnyDriver::new);
            let bind = bind.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
            ports::open_run("a UDP socket", bind, count, open, |driver| driver.locator())
        }
        Remote::Tcp => Err(Error::invalid("remote", "tcp", "there is no such device yet")),
        Remote::Xdp => xdp::open_run(settings, bind, count),
        Remote::Verbs | Remote::Efa => rdma::open_run(settings, bind, count),
    }
}
