//! The `FI_FLITWIRE_*` variables.

use crate::abi::host;
use crate::errno::{Result, invalid};
use flitwire::{Builder, Endpoint, Local, Remote, Variable};
use std::time::Duration;

/// Each with its help, which `fi_info -e` shows.
pub const VARIABLES: [(&str, &str); 15] = [
    ("devices", "The devices to use: shm, one of udp, tcp, xdp, verbs and efa, or both. (default: shm,udp)"),
    ("bind", "The interface, IP address or host name to use, unless the program names one. (default: all are offered)"),
    ("secret", "A phrase that lets programs which both know it meet at a host and port. (default: they cannot)"),
    ("connect_timeout", "How long inserting a host and port waits for an answer. (default: 30s)"),
    ("rdma_device", "The RDMA device for verbs or efa, with or without :port. (default: all are offered)"),
    ("xdp_queue", "The queue of the interface that xdp receives from. (default: 0)"),
    ("huge_pages", "Whether rings go on huge pages: prefer, require or off. (default: prefer)"),
    ("cross_memory", "Whether the kernel may copy long messages between local processes: on or off. (default: on)"),
    ("offload", "Whether the kernel segments and merges UDP datagrams: on or off. (default: on)"),
    ("max_peers", "How many peers an endpoint can talk to. (default: 16k)"),
    ("max_operations", "How many operations may be pending, and regions open. (default: 1M)"),
    ("unexpected_messages", "How many messages may wait for a receive before their senders have to. (default: 2M)"),
    ("unexpected_bytes", "How many bytes of such messages are stored. (default: 256MiB)"),
    ("peer_timeout", "How long a network peer may leave data unanswered before it counts as lost. (default: never)"),
    ("linger", "How long closing an endpoint waits for what it has sent to be delivered. (default: 2s)"),
];

/// Above the engine's own default, as a rank may talk to every other. Only the peers that are used take memory.
const PEERS: usize = 16 << 10;

#[derive(Clone)]
pub struct Settings {
    pub local: Local,
    pub remote: Remote,
    pub bind: Option<Variable>,
    pub rdma_device: Option<String>,
    pub secret: Option<String>,
    /// With all the rest.
    pub builder: Builder,
}

impl Settings {
    pub fn read() -> Result<Self> {
        let (local, remote) =
            find("devices").map_or(Ok((Local::Shm, Remote::Udp)), |devices| parse_devices(&devices))?;
        // A rank computes for as long as it likes without polling, so silence shows nothing.
        let builder = Endpoint::builder().max_peers(PEERS).peer_timeout(Duration::MAX);
        let builder = builder.variables(|name| find(name).filter(|_| name != "bind"))?.local(local).remote(remote);
        let rdma_device = find("rdma_device").map(|device| device.value.trim().into());
        // libfabric would write it to the log.
        let secret = std::env::var("FI_FLITWIRE_SECRET").ok().filter(|secret| !secret.trim().is_empty());
        Ok(Self { local, remote, bind: find("bind"), rdma_device, secret, builder })
    }
}

fn find(name: &str) -> Option<Variable> {
    let value = host::variable(name).filter(|value| !value.trim().is_empty())?;
    Some(Variable { name: format!("FI_FLITWIRE_{}", name.to_uppercase()), value })
}

fn parse_devices(Variable { name, value }: &Variable) -> Result<(Local, Remote)> {
    let (mut local, mut remote) = (Local::Off, Remote::Off);
    let refuse = |reason| invalid(format_args!("{name} is {value:?}: {reason}"));
    for device in value.to_lowercase().split([',', ' ', '\t', '\r', '\n']).filter(|device| !device.is_empty()) {
        match Remote::ALL.into_iter().find(|remote| remote.name() == device && *remote != Remote::Off) {
            None if device == "shm" => local = Local::Shm,
            None => return Err(refuse(format!("{device:?} is not one of shm, udp, tcp, xdp, verbs and efa"))),
            Some(other) if remote != Remote::Off && other != remote => {
                return Err(refuse("an endpoint has one network device, beside shm".into()));
            }
            Some(network) => remote = network,
        }
    }
    if (local, remote) == (Local::Off, Remote::Off) {
        Err(refuse("it names no device".into()))
    } else {
        Ok((local, remote))
    }
}
