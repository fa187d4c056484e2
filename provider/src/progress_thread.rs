//! Automatic progress: a thread that polls a context while the program does not.

use crate::context::Context;
use crate::errno::Result;
use crate::waiting::Bell;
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
    let started = thread::Builder::new().name("flitwire".into()).spawn(move || while turn(&context, &bell).is_ok() {});
    mask.thread_set_mask().map_err(io::Error::from)?;
    Ok(started.map(drop)?)
}

fn turn(context: &Context, bell: &Arc<Bell>) -> Result {
    bell.clear();
    match context.stand_in(bell)? {
        None => thread::sleep(LOOK_EVERY),
        Some(true) => _ = bell.sleep(None),
        Some(false) => thread::yield_now(),
    }
    Ok(())
}
