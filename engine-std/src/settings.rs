//! An endpoint's settings, and how `FLITWIRE_*` variables override them.

use crate::{CrossMemory, Error, HugePages, Offload, SendOptions, Service};
use flitwire_core::Limits;
use std::time::Duration;

/// How an endpoint reaches peers on its own host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Local {
    /// Over shared memory.
    Shm,
    /// As it reaches any other peer.
    Off,
}

/// How an endpoint reaches all other peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remote {
    /// Over UDP sockets.
    Udp,
    /// Over TCP.
    Tcp,
    /// Over UDP that bypasses the kernel's stack, through AF_XDP. It reaches `Udp` endpoints too.
    Xdp,
    /// Over InfiniBand or RoCE.
    Verbs,
    /// Over AWS's Elastic Fabric Adapter.
    Efa,
    /// Not at all.
    Off,
}

impl Remote {
    /// Every choice.
    pub const ALL: [Self; 6] = [Self::Udp, Self::Tcp, Self::Xdp, Self::Verbs, Self::Efa, Self::Off];

    /// How it is written in `FLITWIRE_REMOTE`.
    pub fn name(self) -> &'static str {
        ["udp", "tcp", "xdp", "verbs", "efa", "off"][self as usize]
    }

    /// Whether endpoints on it can meet at a host and port.
    pub fn has_ports(self) -> bool {
        matches!(self, Self::Udp | Self::Tcp | Self::Xdp)
    }
}

/// A setting as someone has typed it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// What they call it, for an error's text.
    pub name: String,
    /// What they typed.
    pub value: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub local: Local,
    pub remote: Remote,
    /// The name of the setting that gave it, and the text.
    pub bind: Option<(String, String)>,
    pub rdma_device: Option<String>,
    pub xdp_queue: u32,
    pub huge_pages: HugePages,
    pub cross_memory: CrossMemory,
    pub offload: Offload,
    pub limits: Limits,
    pub peer_timeout: Duration,
    pub connect_timeout: Duration,
    pub linger: Duration,
    pub yield_after: Duration,
    pub sleep_after: Duration,
    pub service: Service,
    pub defaults: SendOptions,
    /// Variables have been applied from another source, so the environment is left alone.
    pub has_own_variables: bool,
    /// The program has given a device, so `remote` means nothing.
    pub has_own_device: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            local: Local::Shm,
            remote: Remote::Udp,
            bind: None,
            rdma_device: None,
            xdp_queue: 0,
            huge_pages: HugePages::default(),
            cross_memory: CrossMemory::On,
            offload: Offload::On,
            limits: Limits::default(),
            peer_timeout: Duration::from_secs(30),
            connect_timeout: Duration::from_secs(30),
            linger: Duration::from_secs(2),
            yield_after: Duration::from_micros(50),
            sleep_after: Duration::from_micros(500),
            service: Service::default(),
            defaults: SendOptions::default(),
            has_own_variables: false,
            has_own_device: false,
        }
    }
}

type Parsed<T> = Result<T, String>;

impl Settings {
    /// Applies the environment, then checks the result.
    pub fn resolved(self) -> Result<Self, Error> {
        let is_wanted = !self.has_own_variables;
        self.overridden(&|setting| {
            let name = format!("FLITWIRE_{}", setting.to_uppercase());
            let value = std::env::var_os(&name).filter(|_| is_wanted)?;
            Some(Variable { name, value: value.to_string_lossy().into() })
        })
    }

    /// Applies the variables that `find` has for the settings' names, then checks the result.
    pub fn overridden(mut self, find: &dyn Fn(&str) -> Option<Variable>) -> Result<Self, Error> {
        let limits = &mut self.limits;
        read(find("local"), &mut self.local, choice([("shm", Local::Shm), ("off", Local::Off)]))?;
        read(find("remote"), &mut self.remote, choice(Remote::ALL.map(|remote| (remote.name(), remote))))?;
        read(find("rdma_device"), &mut self.rdma_device, |text| Ok(Some(text.into())))?;
        read(find("xdp_queue"), &mut self.xdp_queue, |text| text.parse().map_err(|_| "use a number from 0 up".into()))?;
        if let Some(Variable { name, value }) = find("bind").filter(|bind| !bind.value.trim().is_empty()) {
            self.bind = Some((name, value.trim().into()));
        }
        read(find("huge_pages"), &mut self.huge_pages, |text| text.parse().map_err(|error| format!("{error}")))?;
        read(
            find("cross_memory"),
            &mut self.cross_memory,
            choice([("on", CrossMemory::On), ("off", CrossMemory::Off)]),
        )?;
        read(find("offload"), &mut self.offload, choice([("on", Offload::On), ("off", Offload::Off)]))?;
        for (name, limit, least, most) in [
            ("max_peers", &mut limits.peers, 1, Limits::MOST_PEERS),
            ("max_operations", &mut limits.operations, 1, Limits::MOST_ENTRIES),
            ("unexpected_messages", &mut limits.unexpected_messages, 0, Limits::MOST_ENTRIES),
            ("unexpected_bytes", &mut limits.unexpected_bytes, 0, Limits::MOST_BYTES),
        ] {
            let check =
                |value| (least..=most).contains(&value).then_some(value).ok_or(format!("use {least} to {most}"));
            read(find(name), limit, |text| size(text).and_then(check))?;
            check(*limit).map_err(|reason| Error::invalid(name, &limit.to_string(), reason))?;
        }
        for (name, duration, least) in [
            ("peer_timeout", &mut self.peer_timeout, Duration::from_millis(1)),
            ("connect_timeout", &mut self.connect_timeout, Duration::ZERO),
            ("linger", &mut self.linger, Duration::ZERO),
            ("yield_after", &mut self.yield_after, Duration::ZERO),
            ("sleep_after", &mut self.sleep_after, Duration::ZERO),
        ] {
            let check = |value| (value >= least).then_some(value).ok_or(format!("use at least {least:?}"));
            read(find(name), duration, |text| time(text).and_then(check))?;
            check(*duration).map_err(|reason| Error::invalid(name, &format!("{duration:?}"), reason))?;
        }
        Ok(self)
    }
}

/// Overrides `setting` if the variable is set and not blank.
fn read<T>(variable: Option<Variable>, setting: &mut T, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<(), Error> {
    if let Some(Variable { name, value }) = variable.filter(|variable| !variable.value.trim().is_empty()) {
        *setting = parse(value.trim()).map_err(|reason| Error::invalid(&name, &value, reason))?;
    }
    Ok(())
}

fn choice<T: Copy, const N: usize>(choices: [(&'static str, T); N]) -> impl FnOnce(&str) -> Parsed<T> {
    move |text| {
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| value).ok_or_else(|| format!("use {}", choices.map(|(name, _)| name).join(" or ")))
    }
}

fn size(text: &str) -> Parsed<usize> {
    let size = parse_size::Config::new().with_binary().parse_size(text).ok().and_then(|size| size.try_into().ok());
    size.ok_or_else(|| "use a number such as 4096, 4k or 256MiB".into())
}

fn time(text: &str) -> Parsed<Duration> {
    match text.to_lowercase().as_str() {
        "never" => Ok(Duration::MAX),
        text => humantime::parse_duration(text)
            .map_err(|_| "use a time with its unit, such as 500ms or 30s, or never".into()),
    }
}
