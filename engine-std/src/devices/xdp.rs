//! Opens AF_XDP sockets.

use crate::Error;
use crate::settings::Settings;
use flitwire_drivers::AnyDriver;
use std::net::SocketAddr;

pub(super) fn open_run(settings: &Settings, _bind: Option<SocketAddr>, _count: usize) -> Result<Vec<AnyDriver>, Error> {
    Err(Error::invalid("remote", settings.remote.name(), "there is no such device yet"))
}
