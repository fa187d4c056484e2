//! Who runs a line: Flitwire, and each peer that can do the same work.

use crate::cell::{Device, Interface, Line, Operation, Pattern};
use clap::ValueEnum;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use strum::Display;

#[derive(Clone, Copy, PartialEq, ValueEnum, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Contender {
    Flitwire,
    LibfabricShm,
    LibfabricTcp,
    /// Open MPI on UCX.
    Ucx,
    /// Open MPI on its own transports.
    OpenMpi,
}

impl Contender {
    /// Flitwire is the first.
    pub fn all_for(line: &Line) -> Vec<Self> {
        use Operation::*;
        let in_libfabric = !matches!(line.operation, Strided | Synchronous) && line.interface != Interface::Mpi;
        // MPI connects as it starts, never sleeps, and has one endpoint in each process.
        let in_mpi = matches!(line.operation, Tagged | Strided | Synchronous | Wildcard)
            && !matches!(line.pattern, Pattern::Wake | Pattern::Connect)
            && line.peers == [1]
            && line.device != Device::Xdp;
        // libfabric's `shm` spins where it is asked to sleep.
        let is_local = line.device == Device::Shm && line.pattern != Pattern::Wake;
        let has_peers = line.interface != Interface::Thread;
        [
            (Self::Flitwire, true),
            (if is_local { Self::LibfabricShm } else { Self::LibfabricTcp }, has_peers && in_libfabric),
            (Self::Ucx, has_peers && in_mpi),
            (Self::OpenMpi, has_peers && in_mpi),
        ]
        .into_iter()
        .filter_map(|(contender, can)| can.then_some(contender))
        .collect()
    }

    pub fn interface(self, line: &Line) -> Interface {
        match self {
            Self::Flitwire => line.interface,
            Self::LibfabricShm | Self::LibfabricTcp => Interface::Provider,
            Self::Ucx | Self::OpenMpi => Interface::Mpi,
        }
    }

    /// The commands that start both sides, given a side's own and the folder that the peers are installed in.
    pub fn commands(self, line: &Line, side: &[OsString], peers: &Path) -> Vec<Command> {
        let is_local = line.device == Device::Shm;
        let (provider, ucx_transports) = match self {
            Self::Flitwire => ("flitwire", "self"),
            Self::LibfabricShm => ("shm", "self"),
            _ => ("tcp,ofi_rxm", if is_local { "sm,self" } else { "tcp,self" }),
        };
        let launch = |launcher: &str| {
            let mut command = Command::new("timeout");
            command.args(["--kill-after", "2", "600"]).args(launcher.split_whitespace()).args(side);
            let path = [peers.join("bin").into_os_string(), std::env::var_os("PATH").unwrap_or_default()];
            command.env("PATH", path.join(":".as_ref())).env("FI_FLITWIRE_DEVICES", line.device.to_string());
            command.envs([("FI_PROVIDER", provider), ("UCX_TLS", ucx_transports)]);
            command.envs((!is_local).then_some(("UCX_NET_DEVICES", "lo")));
            command
        };
        if self.interface(line) == Interface::Mpi {
            let transport = match self {
                Self::Flitwire => "cm --mca mtl ofi",
                Self::Ucx => "ucx --mca pml_ucx_tls any --mca pml_ucx_devices any",
                _ if is_local => "ob1 --mca btl self,sm",
                _ => "ob1 --mca btl self,tcp --mca btl_tcp_if_include lo",
            };
            return vec![launch(&format!("mpirun --allow-run-as-root -np 2 --bind-to none --mca pml {transport}"))];
        }
        let one = |side: usize| {
            let namespace =
                if line.device == Device::Xdp { format!("ip netns exec side{side}") } else { String::new() };
            launch(&format!("{namespace} env OMPI_COMM_WORLD_RANK={side}"))
        };
        vec![one(0), one(1)]
    }
}
