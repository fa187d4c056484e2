//! Runs a part of a test in a child process, by starting the test binary again on the same test.

use super::traffic::PATIENCE;
use flitwire::{Endpoint, PeerId};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid};
use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::process::{self, Command, Stdio};
use std::{env, fs, io, thread};

const ROLE: &str = "TEST_CHILD_ROLE";

/// Lines of text between a test and its child.
pub struct Line(BufReader<UnixStream>);

impl Line {
    fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn say(&mut self, text: impl Display) {
        writeln!(self.0.get_mut(), "{text}").unwrap();
    }

    #[track_caller]
    pub fn hear(&mut self) -> String {
        let mut text = String::new();
        assert_ne!(self.0.read_line(&mut text).unwrap(), 0, "the other process has ended");
        text.trim_end().into()
    }

    /// Swaps printed addresses with the other process, and inserts its endpoint.
    pub fn meet(&mut self, endpoint: &mut Endpoint) -> PeerId {
        self.say(endpoint.address());
        endpoint.insert(&self.hear().parse().unwrap()).unwrap()
    }
}

/// In a child, runs `body` with the role that it was started in, and exits. In the test itself, does nothing.
pub fn in_child(body: impl FnOnce(&str, &mut Line)) {
    if let Ok(role) = env::var(ROLE) {
        let mut line = Line::new(io::stdin().as_fd().try_clone_to_owned().unwrap().into());
        body(&role, &mut line);
        line.say("finished");
        process::exit(0);
    }
}

/// Runs `body` in a process with no other test in it, for those that count or change what a process has.
pub fn alone(body: impl FnOnce()) {
    in_child(|_, _| body());
    Child::start("alone").finish();
}

/// Runs `body` in a forked child, which then exits. It is for a test that runs [`alone`].
#[allow(unsafe_code)]
pub fn fork(body: impl FnOnce()) -> Pid {
    // SAFETY: the C library keeps its allocator usable, and `body` takes no other lock that a thread might hold.
    match unsafe { nix::unistd::fork() }.unwrap() {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            // A child that hangs does not outlive its test.
            nix::unistd::alarm::set(2 * PATIENCE.as_secs() as u32);
            let has_failed = panic::catch_unwind(AssertUnwindSafe(body)).is_err();
            // SAFETY: it takes no pointer and does not return.
            unsafe { libc::_exit(has_failed.into()) }
        }
    }
}

/// The same, and waits until it has succeeded.
#[track_caller]
pub fn in_fork(body: impl FnOnce()) {
    let child = fork(body);
    assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
}

/// A child, which is killed when this is dropped.
pub struct Child {
    process: process::Child,
    pub line: Line,
}

impl Child {
    pub fn start(role: &str) -> Self {
        Self::with_variables(role, &[])
    }

    pub fn with_variables(role: &str, variables: &[(&str, &str)]) -> Self {
        let (near, far) = UnixStream::pair().unwrap();
        let process = Command::new(env::current_exe().unwrap())
            .args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"])
            .env(ROLE, role)
            .envs(variables.iter().copied())
            .stdin(OwnedFd::from(far))
            .stdout(Stdio::null())
            .spawn();
        Self { process: process.unwrap(), line: Line::new(near) }
    }

    #[track_caller]
    pub fn finish(mut self) {
        assert_eq!(self.line.hear(), "finished");
        assert!(self.process.wait().unwrap().success());
    }

    pub fn kill(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

/// This process's descriptors: the path of each, and what it is open on.
pub fn descriptors() -> Vec<(std::path::PathBuf, String)> {
    let paths = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    paths.filter_map(|path| Some((path.clone(), fs::read_link(path).ok()?.to_str()?.into()))).collect()
}

/// The fields of each row in a table of `/proc/net` that is about one of this process's sockets.
pub fn own_sockets(table: &str, inode_column: usize) -> Vec<Vec<String>> {
    let own = descriptors();
    let text = fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
    let rows = text.lines().map(|row| row.split_whitespace().map(String::from).collect::<Vec<_>>());
    rows.filter(|row| own.iter().any(|(_, file)| *file == format!("socket:[{}]", row[inode_column]))).collect()
}
