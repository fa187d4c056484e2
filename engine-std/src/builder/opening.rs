//! Opens an endpoint, or the contexts of a scalable one, with the settings that have been chosen.

use super::Builder;
use crate::devices::{self, Device};
use crate::placed::Placed;
use crate::secrets::{self, random};
use crate::settings::Settings;
use crate::{Address, Endpoint, Error, Local, PeerId, inspect, interface};
use flitwire_core::network::Options;
use flitwire_drivers::shm::{self, Shm};
use flitwire_drivers::{AnyDriver, Driver, udp};
use flitwire_pkt::{Instance, Secret};
use std::net::SocketAddr;

/// Opening.
impl Builder {
    /// Opens an endpoint that only those who are given its [`address`](Endpoint::address) can reach.
    pub fn open(self) -> Result<Endpoint, Error> {
        self.open_contexts(1).map(|mut contexts| contexts.remove(0))
    }

    /// Opens a scalable endpoint: `count` contexts that share nothing, so each can have a thread of its own. A peer
    /// needs the address of any one, and finds the others with [`Address::of_context`]. They take a run of ports.
    pub fn open_contexts(self, count: usize) -> Result<Vec<Endpoint>, Error> {
        self.open_run(count, random()?)
    }

    /// The same, at the place of [`bind`](Self::bind), for anyone who knows `secret` to [`connect`](Self::connect) to.
    pub fn listen_with_contexts(self, count: usize, secret: &str) -> Result<Vec<Endpoint>, Error> {
        self.open_run(count, secrets::from_phrase(secret)?)
    }

    fn open_run(self, count: usize, secret: Secret) -> Result<Vec<Endpoint>, Error> {
        if !(1..=Self::MOST_CONTEXTS).contains(&count) {
            return Err(Error::invalid(
                "the number of contexts",
                &count.to_string(),
                format_args!("use 1 to {}", Self::MOST_CONTEXTS),
            ));
        }
        let settings = self.settings.resolved()?;
        let bind = named_bind(&settings)?;
        let (devices, identity) = (devices::open_run(&settings, bind, count)?, Identity::new(secret)?);
        let mut devices = devices.into_iter();
        (0..count as u16).map(|context| identity.open(&settings, context, devices.next())).collect()
    }

    /// Opens an endpoint on a network device of your own, in place of [`remote`](Self::remote).
    pub fn open_on(self, driver: impl Driver) -> Result<Endpoint, Error> {
        let settings = Settings { has_own_device: true, ..self.settings.resolved()? };
        Identity::new(random()?)?.open(&settings, 0, Some(Device::Frames(AnyDriver::new(driver))))
    }

    /// Opens an endpoint at `host_port` that anyone who knows `secret` can [`connect`](Self::connect) to. It learns
    /// of a caller from the `peer` of a completion. `host_port` takes the place of [`bind`](Self::bind).
    pub fn listen(self, host_port: &str, secret: &str) -> Result<Endpoint, Error> {
        let settings = with_network(self.settings)?;
        open(&settings, interface::address_to_bind("the place to listen at", host_port)?, secrets::from_phrase(secret)?)
    }

    /// Opens an endpoint and [connects](Endpoint::connect) it to a listener, which may start later. Unless
    /// [`bind`](Self::bind) says otherwise, it binds the interface that leads there.
    pub fn connect(self, host_port: &str, secret: &str) -> Result<(Endpoint, PeerId), Error> {
        let settings = with_network(self.settings)?;
        let bind = match named_bind(&settings)? {
            Some(bind) => bind,
            None => (interface::resolve("the listener", host_port)?.into_iter())
                .find_map(|listener| udp::source_for(listener).ok())
                .ok_or_else(|| Error::NoRoute(format!("this host has no route to {}", host_port.trim()).into()))?,
        };
        let mut endpoint = open(&settings, bind, random()?)?;
        let listener = endpoint.connect(host_port, secret)?;
        Ok((endpoint, listener))
    }
}

fn named_bind(settings: &Settings) -> Result<Option<SocketAddr>, Error> {
    settings.bind.as_ref().map(|(name, text)| interface::address_to_bind(name, text)).transpose()
}

fn with_network(settings: Settings) -> Result<Settings, Error> {
    let settings = settings.resolved()?;
    if !settings.remote.has_ports() {
        let reason = "meeting at a host and port needs udp, tcp or xdp; otherwise pass the `Address` itself";
        return Err(Error::invalid("remote", settings.remote.name(), reason));
    }
    Ok(settings)
}

fn open(settings: &Settings, bind: SocketAddr, secret: Secret) -> Result<Endpoint, Error> {
    Identity::new(secret)?.open(settings, 0, devices::open_run(settings, Some(bind), 1)?.pop())
}

/// What the contexts of an endpoint have in common.
struct Identity {
    instance: Instance,
    secret: Secret,
}

impl Identity {
    fn new(secret: Secret) -> Result<Self, Error> {
        Ok(Self { instance: Instance(random()?.derive("instance", &[])), secret })
    }

    fn open(&self, settings: &Settings, context: u16, device: Option<Device>) -> Result<Endpoint, Error> {
        let host = (settings.local == Local::Shm).then(shm::host_id);
        let address = Address {
            instance: self.instance,
            context,
            secret: self.secret,
            host: host
                .transpose()
                .map_err(Error::cannot("identify this host from /proc, which shared memory needs"))?,
            locator: device.as_ref().map(Device::advertised),
            medium: device.as_ref().map(Device::medium).unwrap_or_default(),
        };
        let shm = address.host.map(|_| Shm::open(&address, settings.huge_pages, settings.cross_memory));
        let shm = shm.transpose().map_err(Error::cannot("set up shared memory"))?;
        let peer_timeout = settings.peer_timeout.as_nanos().try_into().unwrap_or(u64::MAX);
        let options = Options { peer_timeout, ..Options::new(random()?) };
        let mut engine = Placed::new(&settings.limits, &address, shm, device, options)?;
        engine.own()?.configure(settings.service, settings.defaults);
        engine.own()?.set_witness(inspect::log_incident);
        Ok(Endpoint::new(engine, settings.clone()))
    }
}
