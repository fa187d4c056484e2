//! Runs the real `flitwire perf` and checks the shape of what it prints, never the speed.

use std::io::{BufRead, BufReader, Read};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const TESTS: [(&str, &str); 9] = [
    ("latency", "ns"),
    ("deep", "ns"),
    ("rate", "Mmsg/s"),
    ("inject-rate", "Mmsg/s"),
    ("bandwidth", "GB/s"),
    ("touched", "GB/s"),
    ("read", "ns"),
    ("write", "ns"),
    ("fetch-add", "ns"),
];
const DEVICES: [&str; 3] = ["shm", "udp", "tcp"];

/// Every run spins on the same two cores, so runs side by side would only slow each other.
fn take_cores() -> MutexGuard<'static, ()> {
    static CORES: Mutex<()> = Mutex::new(());
    CORES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

fn perf(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flitwire"));
    command.arg("perf").args(arguments.split_whitespace()).env_remove("FLITWIRE_SECRET");
    if !arguments.contains("--duration") {
        command.args(["--duration", "2ms"]);
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A process that a failing test does not leave behind.
struct Running(Child);

struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn start(arguments: &str) -> Running {
    Running(perf(arguments).spawn().unwrap())
}

fn run(arguments: &str) -> Ended {
    start(arguments).end()
}

impl Running {
    fn end(mut self) -> Ended {
        fn text(pipe: Option<impl Read>) -> String {
            pipe.map(|pipe| io::read_to_string(pipe).unwrap()).unwrap_or_default()
        }
        let code = eventually("the process exits", || self.0.try_wait().unwrap()).code();
        Ended { code, stdout: text(self.0.stdout.take()), stderr: text(self.0.stderr.take()) }
    }

    /// The heading is printed once the sides have met.
    fn await_heading(&mut self) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("p99.9")), "no heading");
    }

    fn child(&self) -> i32 {
        let processes =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut children = processes.filter(|&id| status(id, "PPid:") == Some(self.0.id().to_string()));
        children.next().expect("no child")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Ended {
    #[track_caller]
    fn succeeded(&self) -> &str {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    fn record(&self) -> Value {
        serde_json::from_str(self.succeeded()).unwrap()
    }

    #[track_caller]
    fn failed_with(&self, words: &str) {
        assert!(matches!(self.code, Some(1 | 2)), "exit code {:?}: {}", self.code, self.stderr);
        assert!(self.stderr.contains(words), "no {words:?} in: {}", self.stderr);
    }
}

fn status(process: i32, field: &str) -> Option<String> {
    let table = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    table.lines().find_map(|line| Some(line.strip_prefix(field)?.trim().to_owned()))
}

fn free_port() -> String {
    UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
fn every_test_gives_one_record_on_every_device() {
    let _cores = take_cores();
    for device in DEVICES {
        for (test, unit) in TESTS {
            for size in [8, 65536].into_iter().filter(|&size| size == 8 || test != "fetch-add") {
                let record = run(&format!("{test} --device {device} --size {size} --json")).record();
                for (key, expected) in [("test", test), ("unit", unit), ("device", device), ("buffers", "heap")] {
                    assert_eq!(record[key], expected, "{record}");
                }
                assert_eq!(record["size"], size);
                assert!(record["value"].as_f64().unwrap() > 0.0, "{record}");
                assert!(record["cycles_per_op"].as_f64().unwrap() > 0.0, "{record}");
                assert!(record["cycles_kind"].is_string(), "{record}");
                assert_eq!(record["ring_pages"].is_string(), device == "shm", "{record}");
            }
        }
    }
}

#[test]
fn engine_buffers_work_on_every_device() {
    let _cores = take_cores();
    for device in DEVICES {
        for work in ["latency --size 0", "latency --size 8", "latency --size 4k", "touched --size 100003"] {
            assert_eq!(run(&format!("{work} --device {device} --buffers engine --json")).record()["buffers"], "engine");
        }
    }
}

#[test]
fn sizes_need_not_be_whole_words() {
    let _cores = take_cores();
    for test in ["latency", "touched"] {
        for size in [0, 1, 13, 4097] {
            assert_eq!(run(&format!("{test} --size {size} --json")).record()["size"], size);
        }
    }
}

#[test]
fn a_sweep_prints_a_table_with_ordered_percentiles() {
    let _cores = take_cores();
    for test in ["deep", "rate"] {
        let ended = run(test);
        let (heading, table) = ended.succeeded().split_once("\n\n").unwrap();
        assert!(heading.starts_with(&format!("{test} over shm, heap buffers, rings on ")), "{heading}");
        let (titles, rows) = table.split_once('\n').unwrap();
        assert!(["p50", "p99", "p99.9", "max", "/op"].iter().all(|title| titles.contains(title)), "{titles}");
        assert!(rows.lines().count() > 1, "{rows}");
        for row in rows.lines() {
            let from_max_down = row.split_whitespace().rev().skip(1).take(4).map(|cell| cell.parse::<u64>().unwrap());
            assert!(from_max_down.is_sorted_by(|higher, lower| higher >= lower), "{row}");
        }
    }
}

#[test]
fn a_json_sweep_prints_one_record_a_line() {
    let _cores = take_cores();
    let ended = run("inject-rate --json");
    let size = |line| serde_json::from_str::<Value>(line).unwrap()["size"].as_u64().unwrap();
    let sizes: Vec<u64> = ended.succeeded().lines().map(size).collect();
    assert!(sizes.len() > 1 && sizes.is_sorted(), "{sizes:?}");
}

#[test]
fn one_core_is_enough() {
    let _cores = take_cores();
    let core = core_affinity::get_core_ids().unwrap()[0];
    // A process inherits the cores of the thread that starts it.
    let confined = thread::spawn(move || {
        assert!(core_affinity::set_for_current(core));
        run("latency --size 8 --json")
    });
    let ended = confined.join().unwrap();
    assert_eq!(ended.record()["cores"], serde_json::json!([core.id, core.id]));
    assert!(ended.stderr.contains("share core"), "{}", ended.stderr);
}

#[test]
fn the_sides_meet_in_either_order() {
    let _cores = take_cores();
    for (option, device) in [("", "shm"), ("--device udp", "udp"), ("--device tcp", "tcp")] {
        for listener_first in [true, false] {
            let port = free_port();
            // A listener has to be told of a network other than UDP, since its caller comes by that.
            let arguments = format!("rate --listen {port} {}", if device == "tcp" { option } else { "" });
            let listen = || Running(perf(&arguments).env("FLITWIRE_SECRET", "s3").spawn().unwrap());
            let connect = || start(&format!("rate --connect {port} --secret s3 --size 64 --json {option}"));
            let first = if listener_first { listen() } else { connect() };
            thread::sleep(Duration::from_millis(300));
            let (listener, connector) = if listener_first { (first, connect()) } else { (listen(), first) };
            assert_eq!(connector.end().record()["device"], device);
            assert_eq!(listener.end().succeeded(), "");
        }
    }
}

#[test]
fn both_sides_explain_a_mismatch() {
    let _cores = take_cores();
    for listening in ["rate", "latency --size 16", "latency --buffers engine"] {
        let port = free_port();
        let listener = start(&format!("{listening} --listen {port} --secret s3"));
        run(&format!("latency --size 8 --connect {port} --secret s3")).failed_with("but the listening side");
        listener.end().failed_with("but the listening side");
    }
}

#[test]
fn bad_arguments_are_named() {
    for (arguments, words) in [
        ("", "<TEST>"),
        ("speed", "inject-rate"),
        ("latency --device pigeon", "shm, udp"),
        ("latency --buffers stack", "heap, engine"),
        ("latency --size many", "--size"),
        ("latency --size -8", "--size"),
        ("latency --size 1EiB", "64 GiB"),
        ("latency --duration 0", "--duration"),
        ("latency --cores 0", "--cores"),
        ("latency --cores 99999,99999", "core 99999"),
        ("latency --listen 127.0.0.1:0", "--secret"),
        ("latency --listen 127.0.0.1:0 --secret=", "--secret"),
        ("latency --listen 127.0.0.1:port --secret s3", "cannot listen on 127.0.0.1:port"),
    ] {
        let ended = run(arguments);
        ended.failed_with(words);
        assert_eq!(ended.stdout, "", "{arguments}");
    }
}

#[test]
fn a_closed_output_ends_the_run_quietly() {
    let _cores = take_cores();
    for arguments in ["latency", "latency --json"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        Running(perf(arguments).stdout(writer).spawn().unwrap()).end().succeeded();
    }
}

#[test]
fn the_parent_reports_a_killed_child() {
    let _cores = take_cores();
    for device in DEVICES {
        for work in ["latency --size 8", "inject-rate --size 8", "bandwidth --size 1MiB"] {
            let mut parent = start(&format!("{work} --device {device} --duration 600"));
            parent.await_heading();
            thread::sleep(Duration::from_millis(50));
            kill_process(Pid::from_raw(parent.child()).unwrap(), Signal::KILL).unwrap();
            parent.end().failed_with("the other side");
        }
    }
}

#[test]
fn the_child_ends_with_a_killed_parent() {
    let _cores = take_cores();
    let mut parent = start("latency --size 8 --device udp --duration 600");
    parent.await_heading();
    let child = parent.child();
    drop(parent);
    eventually("the child ends", || status(child, "State:").is_none_or(|state| state.starts_with('Z')).then_some(()));
}

#[test]
fn a_lone_side_reports_that_the_other_was_killed() {
    let _cores = take_cores();
    for kill_listener in [true, false] {
        let port = free_port();
        let listener = start(&format!("latency --listen {port} --secret s3"));
        let mut connector = start(&format!("latency --size 8 --duration 600 --connect {port} --secret s3"));
        connector.await_heading();
        let (killed, survivor) = if kill_listener { (listener, connector) } else { (connector, listener) };
        drop(killed);
        survivor.end().failed_with("the other side");
    }
}
