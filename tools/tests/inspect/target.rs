//! The programs that the commands are pointed at. Each is this test binary, started again with a role.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use flitwire::poll_thread::{Core, PollThread};
use flitwire::tokio::AsyncEndpoint;
use flitwire::{Buffer, Endpoint, Filter, PeerId, Rights, SendOptions, Tag, Token};
use rustix::process::{Pid, Signal, kill_process};

const ROLE: &str = "INSPECTED_ROLE";
const READY: &str = "ready:";

pub const PAYLOAD: &[u8; 8] = b"c0nfid3n";
pub const DATA: u64 = 0x5eed_da7a_c0de_f00d;
/// A quote, a tab, a terminal's escape, a new line and a byte that is not UTF-8.
pub const ODD_NAME: &[u8] = b"a\"\t\x1b[31m\nb\xff";

pub struct Target {
    process: Child,
    pub pid: String,
    /// What it said once it was ready.
    pub words: Vec<String>,
}

impl Target {
    pub fn start(role: &str, variables: &[(&str, &str)]) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "target::plays_its_role", "--nocapture"]).env(ROLE, role);
        let mut process =
            command.envs(variables.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let words =
            lines.find_map(|line| Some(line.split_once(READY)?.1.split_whitespace().map(String::from).collect()));
        Self { pid: process.id().to_string(), words: words.expect("the target gets ready"), process }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

struct Pair {
    sender: Endpoint,
    receiver: Endpoint,
    peer: PeerId,
}

impl Pair {
    fn new() -> Self {
        let (mut sender, receiver) = (Endpoint::open().unwrap(), Endpoint::open().unwrap());
        let peer = sender.insert(&receiver.address()).unwrap();
        Self { sender, receiver, peer }
    }

    fn poll_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        while !is_done(self) {
            self.sender.poll(drop);
            self.receiver.poll(drop);
            thread::yield_now();
        }
    }

    /// Writes to a region, and then sends tags 8 and 9 to a receiver that waits for 7. Gives what has to stay hidden.
    fn mismatch(&mut self) -> String {
        let key = self.receiver.register(Buffer::zeroed(8), Rights::ReadWrite).unwrap();
        self.sender.write(self.peer, key.at(0), PAYLOAD, Token(0)).unwrap();
        self.poll_until(|pair| pair.sender.report(0).endpoint.accesses == 1);
        self.receiver.receive(Filter::tag(Tag(7)), PAYLOAD.repeat(8), Token(0x77)).unwrap();
        let options = SendOptions::default().data(DATA);
        self.sender.send_with(self.peer, Tag(8), PAYLOAD, Token(0x88), options).unwrap();
        self.sender.send(self.peer, Tag(9), PAYLOAD.repeat(1 << 17), Token(0x99)).unwrap();
        self.poll_until(|pair| pair.receiver.report(0).endpoint.totals.unmatched == 2);
        let name = |endpoint: &Endpoint| endpoint.report(0).endpoint.name;
        let secret = |endpoint: &Endpoint| u128::from_le_bytes(endpoint.address().secret.0);
        let Self { sender, receiver, .. } = self;
        format!("{} {} {} {} {}", name(sender), name(receiver), key.0, secret(sender), secret(receiver))
    }

    fn stream(mut self) {
        loop {
            self.receiver.receive(Filter::any_tag(), Buffer::zeroed(1000), Token(0)).unwrap();
            self.sender.send(self.peer, Tag(0), Buffer::zeroed(1000), Token(0)).unwrap();
            self.poll_until(|pair| pair.receiver.report(0).endpoint.totals.posted == 0);
        }
    }

    fn each(self, drive: fn(Endpoint)) {
        [self.sender, self.receiver].into_iter().for_each(|endpoint| _ = thread::spawn(move || drive(endpoint)));
    }
}

fn wait(mut endpoint: Endpoint) {
    while endpoint.wait(Duration::MAX).is_ok() {}
}

fn under_tokio(endpoint: Endpoint) {
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let _endpoint = AsyncEndpoint::new(endpoint).unwrap();
        std::future::pending::<()>().await;
    });
}

/// It does nothing unless it has been given a role.
#[test]
fn plays_its_role() {
    let Ok(role) = env::var(ROLE) else { return };
    let mut pair = Pair::new();
    let words = if role == "stream" { String::new() } else { pair.mismatch() };
    match role.as_str() {
        "wait" => pair.each(wait),
        "poll thread" => pair.each(|endpoint| std::mem::forget(PollThread::start(endpoint, Core::Any).unwrap())),
        "tokio" => pair.each(under_tokio),
        "stream" => _ = thread::spawn(|| pair.stream()),
        "compute" => {
            // So that the next poll writes a summary.
            thread::sleep(Duration::from_millis(50));
            pair.receiver.progress();
            std::mem::forget(pair);
        }
        "a million" => {
            (1..1_000_000).for_each(|n| pair.receiver.receive(Filter::tag(Tag(100 + n)), [], Token(n)).unwrap());
            // It passes them all over, and so has them hashed.
            pair.sender.send(pair.peer, Tag(10), [], Token(0)).unwrap();
            pair.poll_until(|pair| pair.receiver.report(0).endpoint.totals.unmatched == 3);
            pair.each(wait);
        }
        "odd name" => {
            fs::write("/proc/self/comm", ODD_NAME).unwrap();
            pair.each(wait);
        }
        _ => panic!("there is no role {role:?}"),
    }
    println!("{READY} {words}");
    // This ends if the test dies.
    _ = io::stdin().read(&mut [0]);
}
