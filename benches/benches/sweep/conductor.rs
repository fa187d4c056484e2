//! Times a line: starts two sides for each contender, and gives them short turns in rotation, one at a time.

use crate::cell::{Cell, Line};
use crate::channel::Channel;
use crate::contender::Contender;
use crate::side::Turn;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;
use tempfile::TempDir;

/// For a first turn, which opens the cell and plays a few rounds, and for any later one.
const PATIENCE: Duration = Duration::from_secs(6);

/// A contender's turns at one cell. It has none if it failed, or ran out of patience.
pub struct Entry {
    pub contender: Contender,
    pub turns: Vec<Turn>,
}

struct Sides {
    channels: Vec<Channel>,
    processes: Vec<Child>,
    folder: TempDir,
}

impl Sides {
    fn start(contender: Contender, text: &str, line: &Line, peers: &Path) -> Self {
        // The probe's page must not be written back to a disk.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let listeners = [0, 1].map(|side| UnixListener::bind(folder.path().join(format!("conductor{side}"))).unwrap());
        let program = std::env::current_exe().unwrap().into();
        let side = [program, "side".into(), contender.to_string().into(), text.into(), folder.path().into()];
        let log = File::create(folder.path().join("log")).unwrap();
        let output = || log.try_clone().unwrap();
        let processes = (contender.commands(line, &side, peers).iter_mut())
            .map(|command| command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn().unwrap())
            .collect();
        let accept = |listener: &UnixListener| {
            set_socket_timeout(listener, Timeout::Recv, Some(PATIENCE)).unwrap();
            let (stream, _) = listener.accept().ok()?;
            stream.set_read_timeout(Some(PATIENCE)).unwrap();
            Some(Channel::new(stream))
        };
        let mut channels: Vec<_> = listeners.iter().map_while(accept).collect();
        channels.iter_mut().for_each(|channel| channel.tell(&()));
        Self { channels, processes, folder }
    }

    fn turn(&mut self, cell: usize) -> Option<Turn> {
        let [first, second] = &mut self.channels[..] else { return None };
        first.tell(&cell);
        second.tell(&cell);
        let turn = first.hear()?;
        second.hear::<Turn>().and(turn)
    }

    fn excuse(&self) -> String {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        if log.is_empty() {
            format!("no answer in {PATIENCE:?}")
        } else {
            log.lines().take(4).collect::<Vec<_>>().join(" ")
        }
    }
}

impl Drop for Sides {
    fn drop(&mut self) {
        for process in &self.processes {
            _ = kill_process(Pid::from_child(process), Signal::TERM);
        }
        self.processes.iter_mut().for_each(|process| _ = process.wait());
    }
}

/// Gives each cell with its entries, Flitwire's first.
pub fn time(text: &str, line: &Line, contenders: &[Contender], turns: usize, peers: &Path) -> Vec<(Cell, Vec<Entry>)> {
    let entries = || contenders.iter().map(|&contender| Entry { contender, turns: Vec::new() }).collect();
    let mut results: Vec<(Cell, Vec<Entry>)> = line.cells().into_iter().map(|cell| (cell, entries())).collect();
    let start = |contender| Sides::start(contender, text, line, peers);
    // A contender that fails is started again, for the cells before that one.
    let mut field: Vec<_> = contenders.iter().map(|&contender| (start(contender), results.len())).collect();
    for (_, (index, place)) in itertools::iproduct!(0..turns, itertools::iproduct!(0..results.len(), 0..field.len())) {
        let (sides, reach) = &mut field[place];
        if index >= *reach {
            continue;
        }
        if let Some(turn) = sides.turn(index) {
            results[index].1[place].turns.push(turn);
        } else {
            let (contender, cell) = (contenders[place], results[index].0);
            eprintln!("{contender} did not finish {}, {}: {}", line.name(), cell.detail(), sides.excuse());
            results[index..].iter_mut().for_each(|(_, entries)| entries[place].turns.clear());
            field[place] = (start(contender), index);
        }
    }
    results
}
