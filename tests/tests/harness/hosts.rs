//! Network namespaces that a test makes and joins by veth. They end with the test.

use nix::sched::{CloneFlags, setns, unshare};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{self, Command, Stdio};
use std::thread;

pub struct Host(File);

impl Host {
    pub fn new() -> Self {
        let make = || {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            Self(File::open("/proc/thread-self/ns/net").unwrap())
        };
        thread::spawn(make).join().unwrap()
    }

    /// Moves this thread into the namespace, with the threads and processes that it starts from now on.
    pub fn enter(&self) {
        setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
    }

    /// Runs `body` on a thread that is in the namespace.
    pub fn inside<T: Send>(&self, body: impl FnOnce() -> T + Send) -> T {
        let enter = || {
            self.enter();
            body()
        };
        thread::scope(|scope| scope.spawn(enter).join().unwrap())
    }

    /// Gives what the command prints.
    pub fn run(&self, command: &str) -> String {
        self.feed(command, "")
    }

    /// Runs `ip` commands, one to a line.
    pub fn ip(&self, commands: &str) -> String {
        self.feed("ip -batch -", commands)
    }

    fn feed(&self, command: &str, input: &str) -> String {
        let words: Vec<_> = command.split_whitespace().collect();
        let start = || Command::new(words[0]).args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = self.inside(start).unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{command} {input}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// How `ip` is told of it.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }

    /// One of the kernel's counters, such as `Udp` `InDatagrams`, for IPv4 and IPv6 together.
    pub fn count(&self, protocol: &str, counter: &str) -> u64 {
        let read = |table| self.inside(|| fs::read_to_string(format!("/proc/thread-self/net/{table}")).unwrap());
        let (v4, v6) = (read("snmp"), read("snmp6"));
        let mut rows =
            v4.lines().filter_map(|row| row.strip_prefix(&format!("{protocol}:"))).map(str::split_whitespace);
        let v4 = rows.next().unwrap().zip(rows.next().unwrap()).find(|(name, _)| *name == counter).unwrap().1;
        let v6 = v6.lines().find_map(|row| row.strip_prefix(&format!("{protocol}6{counter} "))).unwrap();
        v4.parse::<u64>().unwrap() + v6.trim().parse::<u64>().unwrap()
    }
}

/// Hosts 1 and 2. Each has the interface `wire`, with addresses that end in its number.
pub fn joined_hosts(mtus: [usize; 2]) -> [Host; 2] {
    joined_by(mtus, [1, 1])
}

/// The same with so many queues. A packet arrives on the queue with the number of the one that it was sent on.
pub fn joined_by(mtus: [usize; 2], queues: [u32; 2]) -> [Host; 2] {
    let hosts = [Host::new(), Host::new()];
    let most = queues[0].max(queues[1]);
    let [first, second] = queues.map(|count| format!("wire numtxqueues {count} numrxqueues {most}"));
    hosts[0].ip(&format!("link add {first} type veth peer name {second} netns {}", hosts[1].path()));
    for ((number, host), mtu) in (1..).zip(&hosts).zip(mtus) {
        host.ip(&format!(
            "link set lo up
            link set wire mtu {mtu} up
            address add 10.77.0.{number}/24 dev wire
            address add fd77::{number}/64 dev wire nodad
            address add fe80::{number}/64 dev wire nodad"
        ));
    }
    hosts
}
