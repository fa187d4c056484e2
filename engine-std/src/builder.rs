//! Chooses an endpoint's settings and opens it.

use crate::devices::Device;
use crate::placed::Placed;
use crate::settings::Settings;
use crate::{Address, CrossMemory, Endpoint, Error, HugePages, Local, Offload, PeerId, Remote, SendOptions, Service};
use crate::{Variable, devices, inspect, interface};
use flitwire_core::network::Options;
use flitwire_drivers::shm::{self, Shm};
use flitwire_drivers::{AnyDriver, Driver, udp};
use flitwire_pkt::{Instance, Secret};
use std::net::SocketAddr;
use std::time::Duration;

/// The settings for an [`Endpoint`].
///
/// Each but `service` and `defaults` has a variable that overrides it when the endpoint opens: its name in capitals after `FLITWIRE_`, such as
/// `FLITWIRE_LOCAL=off` or `FLITWIRE_UNEXPECTED_BYTES=1GiB`. A bad value is an error that names the setting.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    settings: Settings,
}

impl Builder {
    /// The most contexts that an endpoint can have.
    pub const MOST_CONTEXTS: usize = 256;

    /// How to reach peers on this host. The default is shared memory.
    pub fn local(mut self, local: Local) -> Self {
        self.settings.local = local;
        self
    }

    /// How to reach all other peers. The default is UDP.
    pub fn remote(mut self, remote: Remote) -> Self {
        self.settings.remote = remote;
        self
    }

    /// Where the network device listens: an IP address, an interface or a host name, with or without `:port`.
    /// The default is loopback, which peers on other hosts cannot reach.
    pub fn bind(mut self, place: &str) -> Self {
        self.settings.bind = Some(("bind".into(), place.into()));
        self
    }

    /// The RDMA device for `verbs` or `efa`, with or without `:port`. The default is the first that can be used, or the
    /// one that has the address of [`bind`](Self::bind).
    pub fn rdma_device(mut self, name: &str) -> Self {
        self.settings.rdma_device = Some(name.trim().into());
        self
    }

    /// The queue of the interface that `xdp` receives from; further contexts take those after it. The default is 0.
    pub fn xdp_queue(mut self, queue: u32) -> Self {
        self.settings.xdp_queue = queue;
        self
    }

    /// Whether rings and engine buffers go on huge pages. The default is to prefer them.
    pub fn huge_pages(mut self, policy: HugePages) -> Self {
        self.settings.huge_pages = policy;
        self
    }

    /// Whether the kernel may copy long messages between local processes. The default is on.
    pub fn cross_memory(mut self, cross_memory: CrossMemory) -> Self {
        self.settings.cross_memory = cross_memory;
        self
    }

    /// Whether the kernel segments and merges UDP datagrams. The default is on.
    pub fn offload(mut self, offload: Offload) -> Self {
        self.settings.offload = offload;
        self
    }

    /// The size of the peer table. The default is 4,096.
    pub fn max_peers(mut self, count: usize) -> Self {
        self.settings.limits.peers = count;
        self
    }

    /// How many operations may be pending, and regions open. The default is 1,048,576.
    pub fn max_operations(mut self, count: usize) -> Self {
        self.settings.limits.operations = count;
        self
    }

    /// How many messages may wait for a receive, beyond 64 for each peer, before their senders have to wait. The
    /// default is 2,097,152.
    pub fn unexpected_messages(mut self, count: usize) -> Self {
        self.settings.limits.unexpected_messages = count;
        self
    }

    /// How many bytes of such messages are stored, beyond 32 KiB for each peer, before the bytes of further ones stay
    /// at their senders. The default is 256 MiB.
    pub fn unexpected_bytes(mut self, bytes: usize) -> Self {
        self.settings.limits.unexpected_bytes = bytes;
        self
    }

    /// How long a network peer may leave this side unanswered, while this side polls, before it counts as lost. The
    /// default is 30 s.
    pub fn peer_timeout(mut self, timeout: Duration) -> Self {
        self.settings.peer_timeout = timeout;
        self
    }

    /// How long `connect` waits for the listener to appear. The default is 30 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// How long dropping the endpoint waits for what it has sent to be delivered. The default is 2 s.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = linger;
        self
    }

    /// How long a wait spins, with nothing moving, before it lets other threads have the core. The default is 50 µs.
    pub fn yield_after(mut self, time: Duration) -> Self {
        self.settings.yield_after = time;
        self
    }

    /// How long it goes on, with nothing moving, before it sleeps. The default is 500 µs; `Duration::MAX` is never.
    pub fn sleep_after(mut self, time: Duration) -> Self {
        self.settings.sleep_after = time;
        self
    }

    /// Whether the endpoint's messages are reliable, as they are by default, or datagrams.
    pub fn service(mut self, service: Service) -> Self {
        self.settings.service = service;
        self
    }

    /// The options of each [`send`](Endpoint::send). A write, and an atomic that fetches nothing, follow their
    /// [`silent`](SendOptions::silent) too.
    pub fn defaults(mut self, options: SendOptions) -> Self {
        self.settings.defaults = options;
        self
    }

    /// Applies variables from a source of your own now, in place of the environment's when the endpoint opens. `find`
    /// is asked for each setting by its name, such as `max_peers`.
    pub fn variables(self, find: impl Fn(&str) -> Option<Variable>) -> Result<Self, Error> {
        Ok(Self { settings: Settings { has_own_variables: true, ..self.settings.overridden(&find)? } })
    }

    /// The [`max_operations`](Self::max_operations) that it has so far.
    pub fn operation_limit(&self) -> usize {
        self.settings.limits.operations
    }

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
        self.open_run(count, secret_from(secret)?)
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
        open(&settings, interface::address_to_bind("the place to listen at", host_port)?, secret_from(secret)?)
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

/// Spaces round a secret are dropped, since one read from a file ends in a newline.
pub(crate) fn secret_from(phrase: &str) -> Result<Secret, Error> {
    match phrase.trim() {
        "" => Err(Error::invalid("the secret", phrase, "an empty one would let anyone in")),
        phrase => Ok(Secret::from_phrase(phrase)),
    }
}

pub(crate) fn random() -> Result<Secret, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::cannot("get random bytes")(error.into()))?;
    Ok(Secret(bytes))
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
