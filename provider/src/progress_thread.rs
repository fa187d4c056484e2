//! Automatic progress: a thread that polls a context while the program does not.

use crate::context::Context;
use crate::errno::{Errno, Result};
use crate::waiting::Bell;
use flitwire_fabric_sys::FI_EOPBADSTATE;
use nix::sys::signal::{SigSet, SigmaskHow};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

/// How often it looks whether a program that has been polling has stopped.
const LOOK_EVERY: Duration = Duration::from_millis(1);

/// The thread ends when the context closes.
pub fn start(context: &Arc<Context>) -> Result {
    let (context, bell) = (Arc::clone(context), Bell::new()?);
    // The thread inherits the mask, and so takes none of the program's signals.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(io::Error::from)?;
    let started = thread::Builder::new().name("flitwire".into()).spawn(move || while turn(&context, &bell) {});
    mask.thread_set_mask().map_err(io::Error::from)?;
    Ok(started.map(drop)?)
}

/// Gives false once the context has closed.
fn turn(context: &Context, bell: &Arc<Bell>) -> bool {
    bell.clear();
    match context.stand_in(bell) {
        Ok(Some(true)) => _ = bell.sleep(None),
        Ok(Some(false)) => thread::yield_now(),
        Err(Errno(FI_EOPBADSTATE)) => return false,
        // With no descriptor to sleep on, it still polls.
        Ok(None) | Err(_) => thread::sleep(LOOK_EVERY),
    }
    true
}
