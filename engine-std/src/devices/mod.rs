//! Opens the network device that the settings name.

mod ports;
mod rdma;
mod xdp;

use crate::settings::Settings;
use crate::{Error, Remote};
use flitwire_drivers::AnyDriver;
use flitwire_drivers::tcp::Listener;
use flitwire_drivers::udp::Udp;
use flitwire_pkt::{Locator, Medium};
use std::net::{Ipv4Addr, SocketAddr};

/// A place on a network. The link is made from it once the endpoint's address, which names that place, is known.
pub(crate) enum Device {
    Frames(AnyDriver),
    Streams(Listener),
}

impl Device {
    /// What peers are told of where it is.
    pub fn advertised(&self) -> Locator {
        match self {
            Self::Frames(driver) => driver.advertised(),
            Self::Streams(listener) => listener.advertised(),
        }
    }

    pub fn medium(&self) -> Medium {
        match self {
            Self::Frames(driver) => driver.medium(),
            Self::Streams(_) => Medium::Tcp,
        }
    }
}

/// One device for each of `count` contexts, on queues that follow each other; or none, if `remote` is off.
pub(crate) fn open_run(settings: &Settings, bind: Option<SocketAddr>, count: usize) -> Result<Vec<Device>, Error> {
    let first_port = bind.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    let drivers = match settings.remote {
        Remote::Off => Vec::new(),
        Remote::Udp => {
            let open = |at| Udp::bind(at, settings.offload, settings.huge_pages).map(AnyDriver::new);
            ports::open_run("a UDP socket", first_port, count, open, |driver| driver.locator())?
        }
        Remote::Tcp => {
            let listeners = ports::open_run("a TCP listener", first_port, count, Listener::bind, Listener::locator)?;
            return Ok(listeners.into_iter().map(Device::Streams).collect());
        }
        Remote::Xdp => xdp::open_run(settings, bind, count)?,
        Remote::Verbs | Remote::Efa => rdma::open_run(settings, bind, count)?,
    };
    Ok(drivers.into_iter().map(Device::Frames).collect())
}
