//! Shows that the double's rules bite, and that it lets a correct program through.
#![allow(unsafe_code)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each is a call of the double, which checks what it is given")]

mod behaviour;
mod breaches;
mod station;

use std::process::{Command, Output};
use std::{env, thread};

/// Runs this test again in a process of its own, where this runs `body` and gives nothing.
fn in_own_process(settings: &str, body: impl FnOnce()) -> Option<Output> {
    if env::var_os("TEST_IN_OWN_PROCESS").is_some() {
        body();
        return None;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.env("TEST_IN_OWN_PROCESS", "1").env("EFA_DOUBLE", settings).env_remove("EFA_DOUBLE_BREACHES");
    Some(command.output().unwrap())
}

fn passes(settings: &str, body: impl FnOnce()) {
    if let Some(output) = in_own_process(settings, body) {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

fn breaks(settings: &str, rule: &str, body: impl FnOnce()) {
    if let Some(output) = in_own_process(settings, body) {
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains("broken rule") && said.contains(rule), "it said: {said}");
    }
}
