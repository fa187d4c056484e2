//! One of a contender's two processes. It sleeps until the conductor asks for a turn at one of the line's cells.

use crate::cell::{Interface, Line};
use crate::channel::Channel;
use crate::contender::Contender;
use crate::placement::{Placement, Probe};
use crate::rounds::Rounds;
use crate::via::{Api, Libfabric, Mpi, Setting, Thread, Tokio, Via};
use core_affinity::CoreId;
use serde::{Deserialize, Serialize};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Long enough to time, and short enough that the cores seldom move.
const TURN: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Args {
    /// 0 for the side that times. `mpirun` sets it.
    #[arg(long, env = "OMPI_COMM_WORLD_RANK")]
    side: usize,
    contender: Contender,
    #[arg(value_parser = Line::from_text)]
    line: Line,
    /// Where the two sides and the conductor meet.
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Turn {
    /// For each message or access.
    pub nanoseconds: f64,
    /// None if the cores moved.
    pub placement: Option<Placement>,
    /// What the cell's endpoints and buffers have added to the memory of both sides.
    pub resident_bytes: usize,
}

/// The cores of the two sides: the first two that were allowed before any pinning.
pub fn cores() -> [CoreId; 2] {
    static CORES: LazyLock<Vec<CoreId>> = LazyLock::new(|| core_affinity::get_core_ids().unwrap());
    *CORES.first_chunk().expect("the sweep needs two cores")
}

pub fn run(args: &Args, peers: &Path) {
    assert!(core_affinity::set_for_current(cores()[args.side]));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        match args.contender.interface(&args.line) {
            Interface::Api => serve::<Api>(args, peers).await,
            Interface::Thread => serve::<Thread>(args, peers).await,
            Interface::Tokio => serve::<Tokio>(args, peers).await,
            Interface::Provider => serve::<Libfabric>(args, peers).await,
            Interface::Mpi => serve::<Mpi>(args, peers).await,
        }
    });
}

fn resident_bytes() -> usize {
    memory_stats::memory_stats().unwrap().physical_mem
}

/// Gives the channels to the other side and to the conductor.
fn connect(Args { side, folder, .. }: &Args) -> (Channel, Channel) {
    let (sides, conductor) = (folder.join("sides"), folder.join(format!("conductor{side}")));
    let listener = (*side == 0).then(|| UnixListener::bind(&sides).unwrap());
    let mut conductor = Channel::new(UnixStream::connect(conductor).unwrap());
    conductor.hear::<()>().expect("the conductor says when both sides are there");
    let other = listener.map_or_else(|| UnixStream::connect(&sides), |listener| Ok(listener.accept()?.0));
    (Channel::new(other.unwrap()), conductor)
}

async fn serve<V: Via>(args: &Args, peers: &Path) {
    let (side, cells) = (args.side, args.line.cells());
    let (mut other, mut conductor) = connect(args);
    let mut probe = Probe::new(&args.folder.join("line"), side);
    let mut begun = Vec::new();
    while let Some(index) = conductor.hear::<usize>() {
        let cell = cells[index];
        if index == begun.len() {
            let before = resident_bytes();
            let mut rounds = Rounds::<V>::new(Setting { cell, side, peers }, &mut other);
            let count = rounds_in_a_turn(&mut rounds, cell.peers as u64, &mut other).await;
            let added = resident_bytes().saturating_sub(before);
            begun.push((rounds, count, added + other.swap(&added)));
        }
        let (rounds, count, resident_bytes) = &mut begun[index];
        // These wake the endpoints, and bring their buffers back to the cache.
        rounds.play((*count / 8).next_multiple_of(cell.peers as u64).max(1), &mut other).await;
        let before = probe.measure();
        let time = rounds.play(*count, &mut other).await;
        let placement = (probe.measure() == before).then_some(before);
        let nanoseconds = time.as_nanos() as f64 / (*count * cell.per_round() as u64) as f64;
        conductor.tell(&Turn { nanoseconds, placement, resident_bytes: *resident_bytes });
    }
}

/// Doubles `count` until that many rounds fill most of a turn.
async fn rounds_in_a_turn<V: Via>(rounds: &mut Rounds<'_, V>, mut count: u64, other: &mut Channel) -> u64 {
    // The first ones connect.
    rounds.play(count, other).await;
    loop {
        let start = Instant::now();
        rounds.play(count, other).await;
        let is_enough = start.elapsed() >= TURN * 2 / 3;
        if other.swap(&is_enough) && is_enough {
            return count;
        }
        count *= 2;
    }
}
