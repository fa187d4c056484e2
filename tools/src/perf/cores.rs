//! Chooses a core for each side and pins to it.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use core_affinity::CoreId;

use super::args::Side;
use super::plan::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cores {
    pub leader: usize,
    pub follower: usize,
}

impl Cores {
    /// The cores asked for, or else the first two allowed: a listener and a connector on one host then differ too.
    pub fn choose(asked: Option<Self>, side: Side<'_>) -> Result<Self> {
        let allowed: Vec<usize> = core_affinity::get_core_ids().into_iter().flatten().map(|core| core.id).collect();
        let &first = allowed.first().context("cannot tell which cores this process may use")?;
        let cores = asked.unwrap_or(Self { leader: first, follower: allowed.get(1).copied().unwrap_or(first) });
        let on_this_host: &[usize] = match side {
            Side::Parent => &[cores.leader, cores.follower],
            Side::Connect(_) => &[cores.leader],
            Side::Listen(_) => &[cores.follower],
            // A child inherits its parent's pinning, and the parent has checked for it.
            Side::Child => &[],
        };
        for core in on_this_host {
            ensure!(allowed.contains(core), "--cores names core {core}, but this process may use only {allowed:?}");
        }
        Ok(cores)
    }

    pub fn pin(self, role: Role) -> Result<()> {
        let id = match role {
            Role::Leader => self.leader,
            Role::Follower => self.follower,
        };
        ensure!(core_affinity::set_for_current(CoreId { id }), "cannot pin to core {id}; choose others with --cores");
        Ok(())
    }
}

impl FromStr for Cores {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |part: &str| part.trim().parse().ok();
        text.split_once(',')
            .and_then(|(leader, follower)| Some(Self { leader: number(leader)?, follower: number(follower)? }))
            .ok_or("expected two core numbers, such as 0,1")
    }
}

impl Display for Cores {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{},{}", self.leader, self.follower)
    }
}
