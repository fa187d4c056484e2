//! Finds a run of free ports for the contexts of an endpoint.

use crate::Error;
use flitwire_pkt::Locator;
use std::io;
use std::net::SocketAddr;

/// How many places are tried, when any place will do.
const ATTEMPTS: usize = 64;

/// Opens `count` devices on ports that follow each other from `bind` on. `what` names one of them in an error.
pub(super) fn open_run<D>(
    what: &str,
    bind: SocketAddr,
    count: usize,
    mut open: impl FnMut(SocketAddr) -> io::Result<D>,
    locator: impl Fn(&D) -> Locator,
) -> Result<Vec<D>, Error> {
    let attempt = || {
        let (mut devices, mut next) = (Vec::new(), Some(bind));
        while devices.len() < count {
            let device = open(next.ok_or(io::ErrorKind::AddrInUse)?)?;
            next = Some(SocketAddr::from(locator(&device).plus(1))).filter(|next| next.port() != 0);
            devices.push(device);
        }
        Ok(devices)
    };
    let is_final = |outcome: &io::Result<_>| {
        bind.port() != 0 || !outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    };
    let outcome = std::iter::repeat_with(attempt).take(ATTEMPTS).find(is_final);
    let others = if count == 1 { String::new() } else { format!(", and on the {} ports after it", count - 1) };
    outcome
        .unwrap_or(Err(io::ErrorKind::AddrInUse.into()))
        .map_err(Error::cannot(format_args!("open {what} at {bind}{others}")))
}
