//! Opens the network device that the settings name.

use crate::settings::Settings;
use crate::{Error, Remote};
use flitwire_drivers::AnyDriver;
use flitwire_drivers::udp::Udp;
use std::io;
use std::net::SocketAddr;

/// How many places are tried for a run of free ports, when any place will do.
const ATTEMPTS: usize = 64;

/// One device for each of `count` contexts, on ports that follow each other; or none, if `remote` is off.
pub(crate) fn open_run(settings: &Settings, bind: SocketAddr, count: usize) -> Result<Vec<AnyDriver>, Error> {
    let open = |at| match settings.remote {
        Remote::Udp => Udp::bind(at, settings.offload, settings.huge_pages).map(AnyDriver::new),
        Remote::Off => unreachable!("no device is asked for"),
    };
    let count = if settings.remote == Remote::Off { 0 } else { count };
    let attempt = || {
        let (mut drivers, mut next) = (Vec::new(), Some(bind));
        while drivers.len() < count {
            let driver = open(next.ok_or(io::ErrorKind::AddrInUse)?)?;
            next = Some(SocketAddr::from(driver.locator().plus(1))).filter(|next| next.port() != 0);
            drivers.push(driver);
        }
        Ok(drivers)
    };
    let is_final = |outcome: &io::Result<_>| {
        bind.port() != 0 || !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    };
    let outcome = std::iter::repeat_with(attempt).take(ATTEMPTS).find(is_final);
    let action = if count == 1 {
        format!("open a UDP socket at {bind}")
    } else {
        format!("open {count} UDP sockets from {bind} on")
    };
    outcome.unwrap_or(Err(io::ErrorKind::AddrInUse.into())).map_err(Error::cannot(action))
}
