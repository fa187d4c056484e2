//! Opens verbs and EFA queue pairs.

use crate::settings::Settings;
use crate::{Error, Remote, Service};
use flitwire_drivers::AnyDriver;
use flitwire_drivers::rdma::{self, Options, Transport};
use std::net::SocketAddr;

pub(super) fn open_run(settings: &Settings, bind: Option<SocketAddr>, count: usize) -> Result<Vec<AnyDriver>, Error> {
    if let Some((name, text)) = settings.bind.as_ref().filter(|_| bind.is_some_and(|bind| bind.port() != 0)) {
        return Err(Error::invalid(name, text, "an RDMA device numbers its own queues, so leave the port out"));
    }
    let transport = match (settings.remote, settings.service) {
        (Remote::Efa, Service::Datagrams) => Transport::EfaDatagrams,
        (Remote::Efa, _) => Transport::Efa,
        _ => Transport::Verbs,
    };
    let (device, address) = (settings.rdma_device.as_deref(), bind.map(|bind| bind.ip()));
    let devices = rdma::open_run(&Options { transport, device, address, pages: settings.huge_pages }, count);
    let devices = devices.map_err(Error::cannot(format_args!("open the {} device", settings.remote.name())))?;
    Ok(devices.into_iter().map(AnyDriver::new).collect())
}
