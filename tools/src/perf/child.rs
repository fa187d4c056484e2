//! The second process of a pair, which never outlives the first.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use flitwire::Address;
use rustix::process::{Signal, set_parent_process_death_signal};

const TIME_TO_EXIT: Duration = Duration::from_secs(30);

/// A second copy of this program, killed when dropped.
pub struct Child(process::Child);

impl Child {
    pub fn spawn(arguments: &[String]) -> Result<Self> {
        let program = env::current_exe().context("cannot find this program to start the other side")?;
        let spawned = Command::new(program).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        spawned.map(Self).context("cannot start the other side")
    }

    /// Pairs with [`trade_with_parent`].
    pub fn trade(&mut self, own: Address) -> Result<Address> {
        let (mut input, output) = self.0.stdin.take().zip(self.0.stdout.take()).context("the pipes are used up")?;
        let theirs = read_address(BufReader::new(output))?;
        writeln!(input, "{own}").context("the other side ended while starting")?;
        Ok(theirs)
    }

    pub fn check_running(&mut self) -> Result<()> {
        match self.0.try_wait()? {
            Some(status) => bail!("the other side is gone: {status}"),
            None => Ok(()),
        }
    }

    /// Waits for a child that has been told to stop.
    pub fn finish(mut self) -> Result<()> {
        let deadline = Instant::now() + TIME_TO_EXIT;
        while Instant::now() < deadline {
            if let Some(status) = self.0.try_wait()? {
                ensure!(status.success(), "the other side failed: {status}");
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
        bail!("the other side did not exit within {TIME_TO_EXIT:?}")
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Ties this process to its parent's life and swaps addresses with it. The parent answers only after reading ours, so
/// if it died too early for the signal, the read fails instead.
pub fn trade_with_parent(own: Address) -> Result<Address> {
    set_parent_process_death_signal(Some(Signal::KILL)).context("cannot ask to end with the parent")?;
    writeln!(io::stdout(), "{own}").context("the other side ended while starting")?;
    read_address(io::stdin().lock())
}

fn read_address(pipe: impl BufRead) -> Result<Address> {
    let line = pipe.lines().next().context("the other side ended while starting")??;
    line.parse().ok().context("the other side printed something that is not an address")
}
