//! What a run consists of: the test, its sizes and its buffers, and what follows from them.

use std::fmt::{self, Display, Formatter};
use std::fs;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use flitwire::{Endpoint, Remote};
use serde::{Deserialize, Serialize};

/// The most messages that a stream has in flight.
pub const WINDOW: usize = 64;
/// The most bytes that a stream has in flight, unless one message is larger.
const WINDOW_BYTES: usize = 16 << 20;
/// Above this an engine buffer is worth handing over, since an inject would copy out of it.
const ENGINE_INJECT_LIMIT: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Test {
    /// Half a round trip, in ns
    Latency,
    /// The same, behind 1,000 receives that never match
    Deep,
    /// Windows of 64 sends with completions, in Mmsg/s
    Rate,
    /// Windows of 64 injects, in Mmsg/s
    InjectRate,
    /// Windows over distinct buffers with the ends of each message written and checked, in GB/s
    Bandwidth,
    /// The same, with every byte written and checked
    Touched,
    /// One read at a time of the other side's memory, in ns
    Read,
    /// One write at a time to it, in ns
    Write,
    /// One atomic addition at a time to 8 bytes of it, fetching the old value, in ns
    FetchAdd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Device {
    /// Shared memory
    Shm,
    /// UDP sockets, even within one host
    Udp,
    /// TCP
    Tcp,
    /// AF_XDP
    Xdp,
    /// InfiniBand or RoCE
    Verbs,
    /// AWS's Elastic Fabric Adapter
    Efa,
}

impl Device {
    /// The network device that it is, if it is one.
    pub fn remote(self) -> Option<Remote> {
        match self {
            Self::Shm => None,
            Self::Udp => Some(Remote::Udp),
            Self::Tcp => Some(Remote::Tcp),
            Self::Xdp => Some(Remote::Xdp),
            Self::Verbs => Some(Remote::Verbs),
            Self::Efa => Some(Remote::Efa),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Buffers {
    /// Ordinary vectors
    Heap,
    /// Allocated by the engine, so that a local peer can map them
    Engine,
}

macro_rules! display_as_typed {
    ($($choice:ty),*) => {$(
        impl Display for $choice {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
                formatter.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
            }
        }
    )*};
}
display_as_typed!(Test, Device, Buffers);

/// Which half of each round a process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Follower,
}

impl Test {
    /// The sizes that run when none is given.
    pub fn sweep(self) -> &'static [usize] {
        match self {
            Self::Rate | Self::InjectRate => &[8, 32, 64, 256, 1 << 10, 4 << 10],
            Self::FetchAdd => &[8],
            _ => &[8, 64, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20],
        }
    }

    pub fn is_ping_pong(self) -> bool {
        matches!(self, Self::Latency | Self::Deep)
    }

    pub fn is_one_sided(self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::FetchAdd)
    }

    /// The messages in one round, not counting a stream's ack. Each side holds as many buffers.
    pub fn messages_per_round(self, size: usize) -> usize {
        match self {
            Self::Latency | Self::Deep => 2,
            Self::Read | Self::Write | Self::FetchAdd => 1,
            _ => window(size),
        }
    }
}

/// How many messages of this size may be in flight.
pub fn window(size: usize) -> usize {
    (WINDOW_BYTES / size.max(1)).clamp(1, WINDOW)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub test: Test,
    pub sizes: Vec<usize>,
    pub buffers: Buffers,
    /// Messages a second, if they go by a schedule.
    pub rate: Option<u64>,
}

impl Plan {
    /// Whether messages of this size go by `inject` rather than `send`.
    pub fn injects(&self, size: usize) -> bool {
        let limit = match self.buffers {
            Buffers::Heap => Endpoint::INJECT_LIMIT,
            Buffers::Engine => ENGINE_INJECT_LIMIT,
        };
        self.test != Test::Rate && size <= limit
    }

    /// Refuses a size that the test cannot use, and buffers that would not fit `sides` times over.
    /// Overcommit would grant them, then kill some process.
    pub fn check_sizes(&self, sides: u64) -> Result<()> {
        ensure!(self.test != Test::FetchAdd || self.sizes == [8], "fetch-add works on 8 bytes; leave out --size");
        let Some(available) = available_memory() else { return Ok(()) };
        for &size in &self.sizes {
            let needed = (size as u64).saturating_mul(self.test.messages_per_round(size) as u64 * sides);
            ensure!(
                needed <= available,
                "messages of {size} bytes need {} MiB of buffers, but {} MiB of memory is available; lower --size",
                needed >> 20,
                available >> 20
            );
        }
        Ok(())
    }
}

fn available_memory() -> Option<u64> {
    let table = fs::read_to_string("/proc/meminfo").ok()?;
    let figure = table.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    parse_size::Config::new().with_binary().parse_size(figure.trim()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_is_capped_by_count_and_by_bytes() {
        for (size, messages) in [(0, 64), (8, 64), (256 << 10, 64), (1 << 20, 16), (16 << 20, 1), (1 << 30, 1)] {
            assert_eq!(Test::Bandwidth.messages_per_round(size), messages, "{size} bytes");
        }
    }

    #[test]
    fn injects_where_the_size_allows_except_in_rate() {
        let injects = |test, buffers, size| Plan { test, sizes: vec![size], buffers, rate: None }.injects(size);
        assert!(injects(Test::Latency, Buffers::Heap, Endpoint::INJECT_LIMIT));
        assert!(!injects(Test::Latency, Buffers::Heap, Endpoint::INJECT_LIMIT + 1));
        assert!(injects(Test::InjectRate, Buffers::Engine, 512));
        assert!(!injects(Test::InjectRate, Buffers::Engine, 513));
        assert!(!injects(Test::Rate, Buffers::Heap, 8));
    }

    #[test]
    fn buffers_must_fit_in_memory() {
        let plan = |size| Plan { test: Test::Latency, sizes: vec![size], buffers: Buffers::Heap, rate: None };
        assert!(plan(1 << 20).check_sizes(2).is_ok());
        assert!(plan(usize::MAX).check_sizes(2).is_err());
    }
}
