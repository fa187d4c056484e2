//! Runs the real `flitwire info`.

use std::process::Command;

use serde_json::Value;

fn info(shell_prefix: &str, arguments: &str) -> String {
    let script = format!("{shell_prefix} exec \"$0\" info {arguments}");
    let output = Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_flitwire")]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_kind_of_device_has_its_limits_or_a_reason_in_both_forms() {
    let (text, json) = (info("", ""), serde_json::from_str::<Value>(&info("", "--json")).unwrap());
    let devices = json["devices"].as_array().unwrap();
    for kind in ["shm", "udp", "tcp", "xdp", "verbs", "efa"] {
        assert!(devices.iter().any(|device| device["kind"] == kind), "{kind} is missing");
        assert!(text.lines().any(|line| line.split(' ').next() == Some(kind)), "{kind} is missing:\n{text}");
    }
    for device in devices {
        match device["unusable"].as_str() {
            Some(reason) => assert!(!reason.is_empty() && text.contains(reason), "{device}"),
            None => assert!(!device["limits"].as_object().unwrap().is_empty(), "{device}"),
        }
    }
    let loopback = devices.iter().find(|device| device["kind"] == "udp" && device["name"] == "lo").unwrap();
    assert_eq!(loopback["limits"]["address"], "127.0.0.1");
    for fact in ["huge pages", "locked memory", "cross-memory attach", "clock"] {
        assert!(json["machine"][fact].is_string() && text.contains(&format!("\n{fact}: ")), "{fact} is missing");
    }
}

#[test]
fn a_limit_is_the_one_that_the_process_has() {
    assert!(info("ulimit -n 77;", "").contains("descriptors, two for each peer: 77\n"));
}
