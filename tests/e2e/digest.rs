//! `healhost digest`, which needs no VM, no root and no state.

use crate::harness::{HEALHOST, Host, Started};
use serde_json::json;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

const MIB: usize = 1 << 20;
const ERROR: &str = "src/cart.c:3:9: error: 'total' undeclared\n";

/// Pipes in an error, `mib` of `filler` and a last line. Both must come out, in under 64 MiB.
fn assert_streams(filler: impl Fn(usize) -> String, mib: usize) {
    let mut command = Command::new(HEALHOST);
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.args(["digest", "-"]).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(ERROR.as_bytes()).unwrap();
    let (mut fillers, mut block) = ((0..).map(filler), String::new());
    for _ in 0..mib {
        block.clear();
        while block.len() < MIB {
            block.extend(fillers.next());
        }
        input.write_all(block.as_bytes()).unwrap();
    }
    input.write_all(b"\nmake: *** [all] Error 1\n").unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let (_, peak) = status.split_once("VmHWM:").unwrap();
    let peak_kib: usize = peak.split_whitespace().next().unwrap().parse().unwrap();
    drop(input);
    let text = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(text.contains(ERROR) && text.contains("Error 1"), "{text}");
    assert!(text.chars().count() <= 4000);
    assert!(peak_kib < 64 << 10, "{peak_kib} KiB");
}

fn chatter(n: usize) -> String {
    let news = ["done", "done", "done", "failed, so it is queued"][n % 4];
    format!(
        "2026-01-02T03:04:05.0000000Z worker {n} took a parcel from the depot to the port: {news}\n"
    )
}

#[test]
fn a_digest_tells_of_the_step_the_tests_and_the_files() {
    let host = Host::bare();
    let log = "##[group]Run pytest\n##[endgroup]\n=== short test summary info ===\n\
               \x1b[31mFAILED\x1b[0m tests/test_a.py::test_b - KeyError: 'x'\n\
               === 1 failed in 0.1s ===\n##[error]Process completed with exit code 1.\n";
    fs::write(host.path("log"), log).unwrap();
    let ended = host.run(&["digest", "log"]).expect_status(0);
    assert!(ended.field("text").contains("FAILED tests/"));
    assert_eq!(ended.field("fingerprint").len(), 32);
    for (name, value) in [
        ("failed_step", json!("Run pytest")),
        ("failing_tests", json!(["tests/test_a.py::test_b"])),
        ("suspect_files", json!(["tests/test_a.py"])),
        ("class", json!("test")),
        ("environment", json!(null)),
    ] {
        assert_eq!(ended.json[name], value);
    }
    let short = host.run(&["digest", "log", "--max-chars", "90"]);
    assert!(short.field("text").chars().count() <= 90);
    assert!(!host.state.exists());
}

#[test]
fn a_fault_of_the_environment_has_a_kind() {
    let host = Host::bare();
    fs::write(host.path("log"), "curl: (6) Could not resolve host: x.test").unwrap();
    let ended = host.run(&["digest", "log"]).expect_status(0);
    assert_eq!(ended.field("class"), "environment");
    assert_eq!(ended.field("environment"), "network");
    assert!(ended.json["failed_step"].is_null());
}

#[test]
fn bad_input_to_digest_is_refused() {
    let host = Host::bare();
    host.run(&["digest", "absent"])
        .expect_refusal("cannot read absent");
    host.run(&["digest", "."]).expect_refusal("directory");
    for budget in ["0", "many", "1000001"] {
        let ended = Started::new(host.command(&["digest", "-", "--max-chars", budget])).wait();
        assert!(ended.expect_status(2).stderr.contains("--max-chars"));
    }
}

#[test]
fn an_error_outlasts_50_mb_of_noise() {
    assert_streams(chatter, 50);
}

#[test]
fn a_line_of_100_mb_takes_little_memory() {
    assert_streams(|_| "x".repeat(MIB), 100);
}

#[test]
#[ignore = "takes a minute"]
fn a_log_of_1_gib_takes_little_memory() {
    assert_streams(chatter, 1024);
}
