//! `healhost bench`. What it must measure and leave behind, but never how fast.

use crate::harness::{Host, Started, names_in, sample, vmm};
use serde_json::Value;
use std::fs;

const SHORT: [&str; 6] = ["bench", "--quick", "--samples", "1", "--concurrency", "2"];

fn p50(spread: &Value) -> f64 {
    spread["p50"].as_f64().unwrap()
}

#[test]
fn a_benchmark_times_every_start_and_leaves_no_record() {
    let host = Host::new();
    let ended = host.run(&SHORT).expect_status(0);
    let report = &ended.json;
    assert_eq!(report["vmm"], vmm());
    assert!(report["emulated"] == true || vmm() != "qemu");
    for name in ["cold_boot", "restore", "pooled", "floor_restore", "verify"] {
        let spread = &report[format!("{name}_ms")];
        assert!(spread["samples"] == 1 && spread["p95"].is_null(), "{name}");
        let phases: f64 = spread["phases"].as_array().unwrap().iter().map(p50).sum();
        assert!(phases > 0.0 && (phases - p50(spread)).abs() < 0.1, "{name}");
    }
    assert!((3000.0..p50(&report["verify_ms"])).contains(&p50(&report["check_ms"])));
    assert!(p50(&report["idle_vm_mib"]) > 0.0);
    let load = &report["sweep"][0];
    assert!(load["at_once"] == 2 && load["failed"] == 0, "{load}");
    assert!(load["per_hour"].as_f64() > Some(0.0) && load["vm_mib"].as_f64() > Some(0.0));
    assert_eq!(names_in(&host.state.join("run")), [""; 0]);
    assert!(!host.state.join("ledger.db").exists());

    fs::write(host.path("old.json"), &ended.stdout).unwrap();
    let again = ["bench", "--from", "old.json", "--compare", "old.json"];
    let compared = host.run(&again).expect_status(0).json;
    assert!(compared["restore_ms"] == report["restore_ms"] && compared["comparison"].is_object());
}

#[test]
fn a_real_workload_is_timed_on_a_served_host_and_its_failures_are_counted() {
    let (host, _sandbox) = Host::served();
    // With the patch in place, hardly two runs end alike.
    let check = "test -f healhost-bench-*.txt; exit $((SRANDOM % 100))";
    let workload = [
        "--repo",
        sample().name(),
        "--check",
        check,
        "--setup",
        "true",
    ];
    let ended = host.run(&[&SHORT[..4], &["--concurrency", "4"], &workload].concat());
    let report = ended.expect_status(0).json;
    assert_eq!(report["workload"]["check"], check);
    assert!(report["sweep"][0]["failed"].as_u64() > Some(0), "{report}");
    assert_eq!(names_in(&host.state), [""; 0]);

    // Its setup is in no ledger, so a heal runs its own.
    let healed = host
        .heal("true", &["--setup", "true"])
        .expect("already-green");
    assert_eq!(healed.each("vms", "role")[0], "prepare");
}

#[test]
fn a_benchmark_that_cannot_work_is_refused_before_it_measures() {
    let host = Host::new();
    fs::write(host.path("other.json"), "{}").unwrap();
    let refused = |arguments: &[&str], words| {
        host.run(&[&["bench"], arguments].concat())
            .expect_refusal(words);
    };
    refused(&["--compare", "missing.json"], "missing.json");
    refused(&["--compare", "other.json"], "other.json");
    refused(&["--repo", sample().name()], "give --check");
    refused(&["--repo", "nowhere", "--check", "true"], "nowhere");
    refused(&["--html"], "--html");
    let missing = host.run(&[
        "bench",
        "--repo",
        sample().name(),
        "--check",
        "no-such-tool",
    ]);
    assert!((missing.expect_status(2).stderr).contains("the check cannot be timed"));
    assert_eq!(names_in(&host.state.join("run")), [""; 0]);
}

#[test]
fn an_interrupted_benchmark_leaves_nothing() {
    let host = Host::new();
    let bench =
        Started::new(host.command(&["bench", "--repo", sample().name(), "--check", "sleep 900"]));
    let vms = || {
        names_in(&host.state.join("run"))
            .into_iter()
            .filter(|name| name.starts_with("vm-"))
    };
    crate::harness::wait_for("a VM in the pool", || (vms().count() > 0).then_some(()));
    bench.signal(rustix::process::Signal::INT);
    assert!(bench.wait().expect_status(3).stderr.contains("SIGINT"));
    assert_eq!(names_in(&host.state.join("run")), [""; 0]);
}
