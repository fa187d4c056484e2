//! Runs the real `flitwire perf` and checks the shape of what it prints, never the speed.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use rustix::pty::{self, OpenptFlags};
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
fn a_fixed_rate_sends_what_is_due_on_every_device() {
    let _cores = take_cores();
    for device in DEVICES {
        for work in ["latency --size 0", "deep --size 13", "latency --size 300k", "latency --size 4k --buffers engine"]
        {
            let record = run(&format!("{work} --device {device} --rate 2k --duration 50ms --json")).record();
            let number = |key: &str| record[key].as_f64().unwrap();
            assert_eq!((number("rate"), number("operations") + number("unsent")), (2000.0, 100.0), "{record}");
            assert!(number("seconds") >= 0.0495, "messages went before they were due: {record}");
            assert!(number("p50") > 0.0 && ["p50", "p99", "p99_9", "max"].map(number).is_sorted(), "{record}");
        }
    }
}

#[test]
fn a_rate_beyond_reach_ends_and_says_so() {
    let _cores = take_cores();
    let ended = run("latency --size 8 --rate 1G --duration 0.2 --json");
    let record = ended.record();
    assert_eq!(record["rate_held"], false);
    assert!(record["unsent"].as_u64().unwrap() > 0 && record["p50"].as_f64().unwrap() > 1e9, "{record}");
    assert!(ended.stderr.contains("1000000000 messages/s could not be held at 8 B"), "{}", ended.stderr);
    assert!(run("latency --size 8 --rate 1G").succeeded().trim_end().ends_with("not held"));
}

/// The other side is stopped for most of the run. Timed from its send, only a window of messages would show each stop.
#[test]
fn a_fixed_rate_shows_a_stopped_peer_in_the_median() {
    let _cores = take_cores();
    let mut parent = start("latency --size 8 --rate 5k --duration 1");
    parent.await_heading();
    let child = Pid::from_raw(parent.child()).unwrap();
    // By its descriptor, so that no signal can reach a process that gets its id later.
    let child = pidfd_open(child, PidfdFlags::empty()).unwrap();
    while pidfd_send_signal(&child, Signal::STOP).is_ok() {
        thread::sleep(Duration::from_millis(400));
        let _ = pidfd_send_signal(&child, Signal::CONT);
        thread::sleep(Duration::from_millis(20));
    }
    let ended = parent.end();
    let median: u64 = ended.succeeded().split_whitespace().nth(3).unwrap().parse().unwrap();
    assert!(median > 20_000_000, "{}", ended.stdout);
}

/// Runs with standard error, and perhaps standard output, on a terminal. Gives what that was sent.
fn on_terminal(arguments: &str, output: Option<Stdio>) -> String {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&screen).unwrap();
    let side =
        || pty::ioctl_tiocgptpeer(&screen, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    let output = output.unwrap_or_else(|| side().into());
    let running = Running(perf(arguments).env("TERM", "xterm").stdout(output).stderr(side()).spawn().unwrap());
    let mut shown = Vec::new();
    // The read ends with an error once the other end is closed.
    let _ = File::from(screen).read_to_end(&mut shown);
    running.end().succeeded();
    String::from_utf8(shown).unwrap()
}

#[test]
fn a_progress_bar_is_drawn_only_for_a_table_on_a_terminal() {
    let _cores = take_cores();
    let shown = on_terminal("inject-rate", None);
    assert!(shown.contains("0/6, timing 8 B") && shown.contains("5/6, timing 4 KiB"), "{shown:?}");
    assert!(shown.ends_with("\x1b[2K"), "it is not wiped: {shown:?}");

    let piped = run("inject-rate");
    let others = [on_terminal("inject-rate --json", None), on_terminal("inject-rate", Some(Stdio::piped()))];
    for text in others.into_iter().chain([piped.stdout, piped.stderr]) {
        assert!(!text.contains("timing") && !text.contains('\x1b'), "{text:?}");
    }
}

#[test]
fn a_plot_has_a_dot_for_each_figure_even_if_nobody_reads_the_rows() {
    let _cores = take_cores();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("é <a> & b.svg");
    for (arguments, title, lines, sizes) in [
        ("inject-rate --json", "inject-rate over shm, heap buffers", 1, 6),
        ("latency", "latency over shm, heap buffers", 3, 8),
        ("latency --size 0 --rate 1k", "latency over shm at 1000 messages/s, heap buffers", 5, 1),
    ] {
        let unread = io::pipe().unwrap().1;
        Running(perf(arguments).arg("--plot").arg(&path).stdout(unread).spawn().unwrap()).end().succeeded();
        let svg = fs::read_to_string(&path).unwrap();
        let document = roxmltree::Document::parse(&svg).unwrap();
        assert!(svg.contains(title), "{svg}");
        // The legend has a dot for each line too.
        assert_eq!(document.descendants().filter(|node| node.has_tag_name("circle")).count(), lines * (sizes + 1));
    }
}

#[test]
fn a_bad_plot_path_is_refused_before_the_run() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("folder.svg")).unwrap();
    for (name, words) in [("a.png", "end in .svg"), ("missing/a.svg", "No such file"), ("folder.svg", "not a file")] {
        let mut command = perf("latency --duration 600 --plot");
        let ended = Running(command.arg(folder.path().join(name)).spawn().unwrap()).end();
        ended.failed_with(words);
        assert!(ended.stderr.contains(name) && ended.stdout.is_empty(), "{}", ended.stderr);
    }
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
    for listening in ["rate", "latency --size 16", "latency --buffers engine", "latency --rate 5"] {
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
        ("latency --rate 0", "--rate"),
        ("latency --rate 1,000", "no comma"),
        ("bandwidth --rate 1k", "latency and deep"),
        ("latency --plot a.svg --listen 127.0.0.1:0 --secret s3", "--plot"),
        ("bandwidth --plot a.svg --size 0", "raise --size"),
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
        for work in ["latency --size 8", "latency --size 8 --rate 100", "inject-rate --size 8", "bandwidth --size 1MiB"]
        {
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
