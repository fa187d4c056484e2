//! Runs the real `flitwire stat` and `flitwire dump` against real processes.

mod target;

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use rustix::process::Signal;
use serde_json::{Value, json};
use target::{DATA, PAYLOAD, Target};

const PROGRAM: &str = env!("CARGO_BIN_EXE_flitwire");
/// For a target that will answer, however busy the machine is.
const PATIENT: &str = "--wait=60s";
const DEVICES: [(&str, &[(&str, &str)]); 4] = [
    ("shm", &[]),
    ("shm", &[("FLITWIRE_REMOTE", "off")]),
    ("udp", &[("FLITWIRE_LOCAL", "off")]),
    ("tcp", &[("FLITWIRE_LOCAL", "off"), ("FLITWIRE_REMOTE", "tcp")]),
];

fn text(arguments: &[&str]) -> String {
    let output = Command::new(PROGRAM).args(arguments).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn objects(arguments: &[&str]) -> Vec<Value> {
    text(&[arguments, &["--json"]].concat()).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_refused(output: Output, reason: &str) {
    let is_refused = !output.status.success() && output.stdout.is_empty();
    assert!(is_refused && String::from_utf8_lossy(&output.stderr).contains(reason), "{output:?}");
}

/// The sender's and the receiver's.
fn endpoints(target: &Target, process: &Value) -> [Value; 2] {
    let all = process["endpoints"].as_array().unwrap();
    assert_eq!(all.len(), 2);
    [0, 1].map(|side| all.iter().find(|endpoint| endpoint["name"] == target.words[side]).unwrap().clone())
}

fn dump(target: &Target) -> [Value; 2] {
    endpoints(target, &objects(&["dump", &target.pid, PATIENT])[0])
}

#[track_caller]
fn assert_has_row(text: &str, row: &str) {
    assert!(text.lines().any(|line| line.split_whitespace().eq(row.split(' '))), "no {row:?} in:\n{text}");
}

fn boards(target: &Target) -> Vec<PathBuf> {
    let links = fs::read_dir(format!("/proc/{}/fd", target.pid)).unwrap().map(|entry| entry.unwrap().path());
    let is_board =
        |link: &PathBuf| fs::read_link(link).is_ok_and(|to| to.to_string_lossy().contains("inspect-flitwire"));
    let boards: Vec<_> = links.filter(is_board).collect();
    assert_eq!(boards.len(), 2);
    boards
}

#[test]
fn a_dump_explains_a_mismatched_tag_on_each_device_however_the_program_waits() {
    for (device, variables) in DEVICES {
        for role in ["wait", "poll thread", "tokio"] {
            let target = Target::start(role, variables);
            let [sender, receiver] = dump(&target);
            let send = json!({"peer": 0, "operation": "send", "tag": 9, "length": 1 << 20, "token": 0x99, "waits_for": "match"});
            assert_eq!(sender["transfers"], json!([send]), "{device} {role}");
            assert_eq!(
                receiver["posted"],
                json!([{"peer": null, "tag": 7, "ignored": 0, "length": 64, "token": 0x77}])
            );
            let short = json!({"peer": 0, "tag": 8, "length": 8, "at_sender": false});
            let long = json!({"peer": 0, "tag": 9, "length": 1 << 20, "at_sender": true});
            assert_eq!(receiver["unmatched"], json!([short, long]));
            let offer = json!({"peer": 0, "way": "sent", "kind": "offer", "tag": 9, "length": null});
            assert!(sender["packets"].as_array().unwrap().contains(&offer), "{sender}");
            let peer = &receiver["peers"][0];
            assert_eq!(
                [&peer["device"], &peer["name"], &peer["unexpected_bytes"]],
                [&json!(device), &sender["name"], &json!(8)]
            );
        }
    }
}

#[test]
fn a_dump_reads_as_tables() {
    let target = Target::start("wait", &[]);
    let dump = text(&["dump", &target.pid, PATIENT]);
    let peer = format!("0 {} pid {} shm connected", target.words[0], target.pid);
    for row in
        ["0 send 0x9 1048576 0x99 match", "any 0x7 - 64 0x77", "0 0x8 8 here", "0 received message 0x8 8 1", &peer]
    {
        assert_has_row(&dump, row);
    }
}

#[test]
fn a_run_of_like_packets_is_one_row() {
    let target = Target::start("stream", &[]);
    while objects(&["dump", &target.pid, PATIENT])[0]["endpoints"][0]["peers"][0]["sent"]["messages"].as_u64() < Some(8)
    {
    }
    let dump = text(&["dump", &target.pid, PATIENT]);
    let rows = dump.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let mut runs = rows.filter(|row| matches!(row[..], [_, "sent", "message", _, "1000", _]));
    assert!(runs.any(|row| row[5] != "1"), "{dump}");
}

/// Each way in which these bytes could be shown, or encoded as a number.
fn disguises(bytes: [u8; 8]) -> Vec<Vec<u8>> {
    let forms = |number: u64| {
        let varint = (0..5).map(|group| (number >> (7 * group)) as u8 | 0x80).collect();
        [number.to_le_bytes().into(), number.to_string().into(), format!("{number:x}").into(), varint]
    };
    let list = bytes.map(|byte| byte.to_string()).join(",").into();
    [u64::from_le_bytes(bytes), u64::from_be_bytes(bytes)].into_iter().flat_map(forms).chain([list]).collect()
}

#[test]
fn no_secret_key_payload_or_completion_data_is_shown_or_even_on_the_board() {
    for (device, variables) in DEVICES {
        let target = Target::start("wait", variables);
        let (dump, stat) = (["dump", &target.pid, PATIENT], ["stat", &target.pid, PATIENT, "-c1", "-i1ms"]);
        let mut seen = vec![text(&stat), objects(&stat)[0].to_string(), text(&dump), objects(&dump)[0].to_string()];
        assert!(seen[2].contains("access"), "the record that carried the key is among the latest");
        let seen = seen.drain(..).map(Vec::from).chain(boards(&target).into_iter().map(|board| {
            let mut start = Vec::new();
            fs::File::open(board).unwrap().take(64 << 10).read_to_end(&mut start).unwrap();
            start
        }));
        let seen: Vec<u8> = seen.flatten().collect();
        let is_seen = |bytes| disguises(bytes).iter().any(|form| seen.windows(form.len()).any(|part| part == form));
        assert!(is_seen((1_u64 << 20).to_le_bytes()), "a length is found");

        let secrets = target.words[3..].iter().map(|secret| secret.parse::<u128>().unwrap());
        let numbers = secrets.flat_map(|secret| [secret as u64, (secret >> 64) as u64]);
        for hidden in numbers.chain([target.words[2].parse().unwrap(), DATA]).map(u64::to_le_bytes).chain([*PAYLOAD]) {
            assert!(!is_seen(hidden), "{hidden:x?} shows on {device}");
        }
    }
}

#[test]
fn stat_gives_as_many_samples_as_asked_with_rates_that_fit_the_counts() {
    for (device, variables) in DEVICES {
        let target = Target::start("stream", variables);
        let samples = objects(&["stat", &target.pid, PATIENT, "--count", "3", "--interval", "100ms"]);
        assert_eq!(samples.len(), 3);
        let [before, after] = [1, 2].map(|sample| &samples[sample]["endpoints"][0]);
        let growth = |path: &str| {
            after.pointer(path).unwrap().as_f64().unwrap() - before.pointer(path).unwrap().as_f64().unwrap()
        };
        for count in ["messages", "bytes"] {
            let rate = after["peers"][0]["rates"]["sent"][count].as_f64().unwrap();
            let counted = growth(&format!("/peers/0/sent/{count}"));
            assert!((rate * growth("/taken_at_ns") / 1e9 - counted).abs() <= counted / 1e3, "{before} {after}");
        }
        let sent = &after["peers"][0]["sent"];
        assert!(sent["messages"].as_u64() > Some(0) && after["polling"] == true, "{after}");
        assert_eq!(sent["bytes"], 1000 * sent["messages"].as_u64().unwrap());
        let link = &after["peers"][0]["link"];
        let known = ["page_size", "round_trip_ns"].map(|figure| link[figure].as_u64() > Some(0));
        assert_eq!(known, [device != "tcp", device != "shm"], "{link}");
        assert_eq!(link["resends"].is_u64(), device != "shm", "{link}");
        let table = text(&["stat", &target.pid, PATIENT, "-c", "1", "-i", "0.01"]);
        assert!(table.contains("BYTES/S") && table.contains(&format!(" {device} ")), "{table}");
    }
}

#[test]
fn a_target_that_computes_gives_its_last_figures_and_says_so() {
    let target = Target::start("compute", &[]);
    // With this interval, the test would not end if it waited for a second sample.
    let [_, receiver] = endpoints(&target, &objects(&["stat", &target.pid, "-c1", "-i1day", "--wait=10ms"])[0]);
    assert_eq!([&receiver["polling"], &receiver["totals"]["unmatched"]], [&json!(false), &json!(2)]);
    assert_eq!(
        [&receiver["peers"][0]["received"]["messages"], &receiver["peers"][0]["rates"]],
        [&json!(2), &json!(null)]
    );
    let dump = text(&["dump", &target.pid]);
    assert!(dump.contains("NOT POLLING") && dump.contains("--wait") && !dump.contains("Posted receives:"), "{dump}");
}

#[test]
fn a_stopped_target_shows_no_old_lists_and_answers_once_it_goes_on() {
    let target = Target::start("wait", &[]);
    dump(&target);
    target.signal(Signal::STOP);
    let look = || objects(&["dump", &target.pid, "--wait=10ms"]).remove(0);
    let is_silent = |process: &Value| endpoints(&target, process).iter().all(|endpoint| endpoint["polling"] == false);
    let stopped =
        std::iter::repeat_with(look).take(1000).find(|process| process["stopped"] == true && is_silent(process));
    let [_, receiver] = endpoints(&target, &stopped.unwrap());
    assert!(receiver.get("posted").is_none() && receiver["totals"]["posted"] == 1, "{receiver}");
    target.signal(Signal::CONT);
    assert_eq!(dump(&target)[1]["posted"][0]["tag"], 7);
}

#[test]
fn a_dump_of_a_million_receives_has_the_earliest_and_the_total() {
    let target = Target::start("a million", &[]);
    let [_, receiver] = endpoints(&target, &objects(&["dump", &target.pid, PATIENT, "--limit=1000"])[0]);
    let tags = receiver["posted"].as_array().unwrap().iter().map(|receive| receive["tag"].as_u64().unwrap());
    assert!(tags.eq([7].into_iter().chain(101..1100)));
    assert_has_row(&text(&["dump", &target.pid, PATIENT]), "Posted receives: 20 of 1000000");
}

#[test]
fn a_reader_that_is_stuck_or_killed_holds_up_neither_the_target_nor_another() {
    let target = Target::start("stream", &[]);
    let arguments = ["stat", &target.pid, "--json", "-i1ms", PATIENT];
    let mut reader = Command::new(PROGRAM).args(arguments).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(reader.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let sent = || {
        let process = objects(&["dump", &target.pid, PATIENT]).remove(0);
        assert!(process["endpoints"][0]["posted"].is_array());
        process["endpoints"][0]["peers"][0]["sent"]["messages"].as_u64().unwrap()
    };
    let assert_moves = || {
        let before = sent();
        assert!((0..1000).any(|_| sent() > before));
    };
    assert_moves();
    rustix::process::kill_process(rustix::process::Pid::from_child(&reader), Signal::STOP).unwrap();
    assert_moves();
    reader.kill().and_then(|()| reader.wait()).unwrap();
    assert_moves();
}

#[test]
fn nonsense_on_a_board_harms_neither_side() {
    let target = Target::start("wait", &[]);
    for byte in [0xff, 0xfe, 0x02, 0x00] {
        target.signal(Signal::STOP);
        for board in boards(&target) {
            fs::File::options().write(true).open(board).unwrap().write_all_at(&[byte; 16 << 10], 0).unwrap();
        }
        let status = Command::new(PROGRAM).args(["dump", &target.pid, "--wait=10ms"]).output().unwrap().status;
        assert!(matches!(status.code(), Some(0 | 1)), "{status}");
        target.signal(Signal::CONT);
        assert_eq!(dump(&target)[1]["posted"][0]["tag"], 7);
    }
}

#[test]
fn stat_ends_with_its_target() {
    let target = Target::start("wait", &[]);
    let mut command = Command::new(PROGRAM);
    let command = command.args(["stat", &target.pid, "-i10ms"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut reader = command.spawn().unwrap();
    reader.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    target.signal(Signal::KILL);
    let output = reader.wait_with_output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("has ended"), "{output:?}");
}

#[test]
fn a_name_stays_text() {
    let target = Target::start("odd name", &[]);
    assert_eq!(objects(&["dump", &target.pid])[0]["command"], *String::from_utf8_lossy(target::ODD_NAME));
    let dump = text(&["dump", &target.pid]);
    assert!(dump.starts_with(&format!("process {} (a\\\"\\t\\u{{1b}}[31m\\nb\u{fffd})\n", target.pid)), "{dump}");
}

#[test]
fn stray_spaces_and_capitals_work_and_mistakes_are_explained() {
    let target = Target::start("wait", &[]);
    let (pid, spaced) = (target.pid.as_str(), format!(" {} \n", target.pid));
    assert_eq!(objects(&["stat", &spaced, "-c", " 2 ", "-i", " 10 MS ", "--wait", " 60 "]).len(), 2);
    let own = std::process::id().to_string();
    for (arguments, reason) in [
        (&["dump", "4294967295"][..], "there is no such process"),
        (&["stat", "0"], "there is no such process"),
        (&["stat", &own], "has no Flitwire endpoint"),
        (&["dump", "seven"], "invalid digit"),
        (&["dump"], "<PID>"),
        (&["dump", pid, "--limit=1001"], "from 1 to 1000"),
        (&["stat", pid, "--count=0"], "zero"),
        (&["stat", pid, "--interval=0"], "above zero"),
        (&["stat", pid, "--interval=nan"], "above zero"),
    ] {
        assert_refused(Command::new(PROGRAM).args(arguments).output().unwrap(), reason);
    }
}

/// Runs the test of this name again as the first process of a PID namespace, and gives whether this is that run.
fn is_in_own_namespace(test: &str) -> bool {
    if std::process::id() != 1 {
        let mut command = Command::new("unshare");
        command.args(["--pid", "--fork", "--mount-proc"]).arg(env::current_exe().unwrap());
        assert!(command.args(["--exact", test, "--ignored"]).status().unwrap().success());
    }
    std::process::id() == 1
}

#[test]
#[ignore = "needs root: tests/run containers"]
fn a_user_finds_their_own_processes_and_nobody_elses() {
    if !is_in_own_namespace("a_user_finds_their_own_processes_and_nobody_elses") {
        return;
    }
    assert!(text(&["stat"]).starts_with("no process") && objects(&["stat"]).is_empty());
    let targets = [Target::start("odd name", &[]), Target::start("compute", DEVICES[2].1)];
    // One that has the boards open to read them is not listed.
    let mut reader = Command::new(PROGRAM).args(["dump", &targets[1].pid, PATIENT]).spawn().unwrap();
    let table = text(&["stat"]);
    assert!(table.lines().count() == 3 && table.contains("[31m") && !table.contains('\x1b'), "{table}");
    let listed = objects(&["stat"]).into_iter().map(|row| (row["pid"].to_string(), row["endpoints"].clone()));
    assert!(listed.eq(targets.iter().map(|target| (target.pid.clone(), json!(2)))));
    reader.kill().and_then(|()| reader.wait()).unwrap();

    // The other user may not be able to reach the program by its path.
    let program = fs::File::open(PROGRAM).unwrap();
    let as_nobody = |arguments: &[&str]| {
        let mut command = Command::new("/proc/self/fd/0");
        command.stdin(program.try_clone().unwrap()).uid(65534).gid(65534).args(arguments).output().unwrap()
    };
    assert!(as_nobody(&["stat"]).stdout.starts_with(b"no process"));
    assert_refused(as_nobody(&["dump", &targets[0].pid]), "another user's");
    assert_refused(as_nobody(&["stat", &targets[0].pid]), "another user's");
}
