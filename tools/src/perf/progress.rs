//! The progress bar. It has no thread and is drawn only between sizes, so that it cannot disturb a measurement.

use std::io::{self, IsTerminal};

use anyhow::Result;
use flitwire_tools::size_label;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::report::Report;

/// It is wiped when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    /// It is on standard error if that is a terminal. Rows that went through a pipe would land in the middle of it.
    pub fn new(sizes: usize, report: &Report) -> Result<Self> {
        let is_wanted = matches!(report, Report::Table(_)) && io::stdout().is_terminal();
        let bar = if is_wanted { ProgressBar::new(sizes as u64) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("[{bar:32}] {pos}/{len}, timing {msg}")?.progress_chars("=> ");
        Ok(Self(bar.with_style(style).with_finish(ProgressFinish::AndClear)))
    }

    pub fn begin(&self, sizes_done: usize, size: usize) {
        self.0.set_message(size_label(size));
        self.0.set_position(sizes_done as u64);
        self.0.force_draw();
    }

    /// Takes the bar away while `print` writes.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}
