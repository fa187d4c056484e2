//! Runs a part of a test in a child process, by starting the test binary again on the same test.

use super::traffic::{KIB, PATIENCE, until};
use flitwire::{Endpoint, PeerId};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{MsgFlags, recv};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid};
use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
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
        self.0.get_mut().write_all(format!("{text}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn hear(&mut self) -> String {
        self.hear_unless_ended().expect("the other process has ended")
    }

    pub fn hear_unless_ended(&mut self) -> Option<String> {
        let mut text = String::new();
        self.0.read_line(&mut text).unwrap();
        text.strip_suffix('\n').map(String::from)
    }

    /// Repeats `step` until a line comes.
    #[track_caller]
    pub fn hear_while(&mut self, mut step: impl FnMut()) -> String {
        until(|| {
            step();
            let flags = MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT;
            !self.0.buffer().is_empty() || recv(self.0.get_ref().as_raw_fd(), &mut [0], flags).is_ok()
        });
        self.hear()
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
        Self::with(role, |command| command.envs(variables.iter().copied()))
    }

    pub fn with(role: &str, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let (near, far) = UnixStream::pair().unwrap();
        // This path works for another user too, and where a mount hides the real one.
        let process = change(&mut Command::new("/proc/self/exe"))
            .args([thread::current().name().unwrap(), "--exact", "--nocapture", "--include-ignored"])
            .env(ROLE, role)
            .stdin(OwnedFd::from(far))
            .stdout(Stdio::null())
            .spawn();
        Self { process: process.unwrap(), line: Line::new(near) }
    }

    /// Whether it has ended, which only `SIGKILL` may have brought about.
    #[track_caller]
    pub fn is_killed(&mut self) -> bool {
        self.process.try_wait().unwrap().inspect(|status| assert_eq!(status.signal(), Some(libc::SIGKILL))).is_some()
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

/// How many descriptors are open, and how many shared regions are mapped.
pub fn holdings() -> (usize, usize) {
    (descriptors().len(), fs::read_to_string("/proc/self/maps").unwrap().matches("memfd:flitwire").count())
}

/// The sum of these rows of `/proc/self/status`, in bytes.
pub fn memory(names: &[&str]) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let rows = status.lines().filter_map(|row| row.split_once(':')).filter(|(name, _)| names.contains(name));
    rows.map(|(_, size)| size.split_whitespace().next().unwrap().parse::<usize>().unwrap() * KIB).sum()
}

/// Sets a soft limit, to at most the hard one.
pub fn limit(resource: Resource, soft: u64) {
    let (_, hard) = getrlimit(resource).unwrap();
    setrlimit(resource, soft.min(hard), hard).unwrap();
}

/// The fields of each row in a table of `/proc/net` that is about one of this process's sockets.
pub fn own_sockets(table: &str, inode_column: usize) -> Vec<Vec<String>> {
    let own = descriptors();
    let text = fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
    let rows = text.lines().map(|row| row.split_whitespace().map(String::from).collect::<Vec<_>>());
    rows.filter(|row| own.iter().any(|(_, file)| *file == format!("socket:[{}]", row[inode_column]))).collect()
}
