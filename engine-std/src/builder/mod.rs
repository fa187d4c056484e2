//! Chooses an endpoint's settings.

mod opening;

use crate::settings::Settings;
use crate::{CrossMemory, Error, HugePages, Local, Offload, Remote, SendOptions, Service, Variable};
use std::time::Duration;

/// The settings for an [`Endpoint`](crate::Endpoint).
///
/// Each but `service` and `defaults` has a variable that overrides it when the endpoint opens: its name in capitals
/// after `FLITWIRE_`, such as `FLITWIRE_LOCAL=off` or `FLITWIRE_UNEXPECTED_BYTES=1GiB`. A bad value is an error that
/// names the setting.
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

    /// The options of each [`send`](crate::Endpoint::send). A write, and an atomic that fetches nothing, follow their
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
}
