//! How far apart the two sides' cores are. A virtual machine's host may move them at any time.
#![allow(unsafe_code)]

use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use strum::Display;

/// A cache line crosses in less than this between cores that share a cache.
const NEAR: Duration = Duration::from_nanos(120);
const ROUND_TRIPS: u32 = 100;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Placement {
    Near,
    Far,
}

/// A cache line that both sides have mapped.
pub struct Probe {
    page: MmapRaw,
    /// The value that this side next waits for.
    turn: u64,
}

impl Probe {
    pub fn new(path: &Path, side: usize) -> Self {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path).unwrap();
        file.set_len(8).unwrap();
        Self { page: MmapRaw::map_raw(&file).unwrap(), turn: side as u64 }
    }

    /// Both sides call it together. The quickest of a few tries leaves out the wait for the other, and interrupts.
    pub fn measure(&mut self) -> Placement {
        // SAFETY: the page is mapped and aligned, and both sides use it only as this atomic.
        let line = unsafe { AtomicU64::from_ptr(self.page.as_mut_ptr().cast()) };
        let time = |_| {
            let start = Instant::now();
            for _ in 0..ROUND_TRIPS {
                while line.load(Relaxed) != self.turn {}
                line.store(self.turn + 1, Relaxed);
                self.turn += 2;
            }
            start.elapsed() / (2 * ROUND_TRIPS)
        };
        if (0..5).map(time).min() < Some(NEAR) { Placement::Near } else { Placement::Far }
    }
}
