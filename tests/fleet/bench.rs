//! `bench --fleet`, and the two measurements that the manual quotes. Those print their figures.

use crate::harness::{Host, Repo, Started, wait_for};
use crate::rig::{Fleet, Network};
use crate::simulated::{Script, Simulation, patch_of};
use std::time::{Duration, Instant};

/// Starts `bench --fleet` on simulated workers of 8 slots, whose check takes `seconds`.
fn simulate<'a>(
    host: &'a Host,
    network: Network,
    workers: u32,
    seconds: u64,
) -> (Started, Simulation, Fleet<'a>) {
    let repo = Repo::sample(&host.path("repo"));
    let patch = patch_of(host, &repo, "echo new >docs/new.txt");
    let check = format!("sleep {seconds}");
    let script = Script {
        check: check.clone(),
        duration: Duration::from_secs(seconds),
        status_on_base: 0,
    };
    let mut fleet = Fleet::new(network, host);
    fleet.stop_broker();
    let names = Vec::from_iter((0..workers).map(|number| format!("w{number}")));
    let files = Vec::from_iter(names.iter().map(|name| fleet.enrol(name, &[])));
    fleet.start_broker(&[]);
    let simulation = Simulation::new(host, script);
    files.iter().for_each(|file| simulation.add(file, 8));
    wait_for("every worker", || {
        let status = host.run(&["status"]).json;
        let mut workers = status["fleet"]["workers"].as_array()?.iter();
        (workers.len() > 0 && workers.all(|it| it["state"] == "ready")).then_some(())
    });
    let flags = [
        "--samples",
        "2",
        "--repo",
        repo.name(),
        "--check",
        &check,
        "--patch",
        &patch,
    ];
    let bench = Started::new(host.command(&[&["bench", "--fleet"], &flags[..]].concat()));
    (bench, simulation, fleet)
}

#[test]
fn every_slot_of_every_worker_is_timed_and_none_is_overfilled() {
    let (network, host) = (Network::enter(), Host::new());
    let (bench, simulation, _fleet) = simulate(&host, network, 3, 2);
    wait_for("a busy fleet", || {
        let running = simulation.running_checks();
        assert!(running <= 24);
        (running > 16).then_some(())
    });
    let report = bench.wait().expect_status(0).json;
    let total = &report["total"];
    assert_eq!(
        [&total["slots"], &total["verify_ms"]["samples"]],
        [24, 48],
        "{report}"
    );
    assert!((1.0..=24.0 * 1800.0).contains(&total["verifies_per_hour"].as_f64().unwrap()));
    for name in ["w0", "w1", "w2"] {
        let worker = &report["workers"][name];
        assert!(
            worker["boot_ms"]["samples"] == 2 && worker["verifies_per_hour"].as_f64() > Some(0.0)
        );
    }
    assert_eq!(host.query("SELECT id FROM heals"), [""; 0]);
}

#[test]
#[ignore = "a benchmark"]
fn the_controller_keeps_1600_simulated_slots_busy() {
    let (network, host) = (Network::enter(), Host::new());
    let (bench, simulation, _fleet) = simulate(&host, network, 200, 60);
    let began = Instant::now();
    wait_for("the first check", || {
        (simulation.running_checks() > 0).then_some(())
    });
    eprintln!("200 layers took {:?}", began.elapsed());
    // One verify runs alone, and then the slots fill for a minute. The workers count the next two.
    let mut samples = Vec::new();
    for second in 0..245 {
        std::thread::sleep(Duration::from_secs(1));
        samples.extend((second >= 125).then(|| simulation.running_checks()));
    }
    let busy = samples.iter().sum::<u64>() as f64 / samples.len() as f64 / 1600.0;
    let ended = bench.wait().expect_status(0);
    let total = &ended.json["total"];
    eprintln!(
        "busy {busy:.3}; peak {} MiB; {} verifies an hour; phases {}",
        ended.peak_kib >> 10,
        total["verifies_per_hour"],
        total["verify_ms"]["phases"]
    );
    assert!(busy >= 0.9 && ended.peak_kib < 512 << 10);
}

#[test]
#[ignore = "a benchmark"]
fn a_remote_verify_takes_little_longer_than_a_local_one() {
    let (network, host) = (Network::enter(), Host::new());
    let flags = ["--samples", "100", "--concurrency", "1", "--quick"];
    let local = host
        .run(&[&["bench"], &flags[..]].concat())
        .expect_status(0)
        .json;
    let mut fleet = Fleet::new(network, &host);
    let own = Host::new();
    own.configure("[worker]\nvcpus = 1");
    fleet.add("a", own, &[]);
    let remote = host
        .run(&["bench", "--fleet", "--samples", "20"])
        .expect_status(0)
        .json;
    let times = [
        &remote["total"]["verify_ms"],
        &local["unpooled_verify_ms"],
        &local["verify_ms"],
    ];
    for (name, time) in ["remote", "local", "local, from the pool"]
        .iter()
        .zip(times)
    {
        eprintln!(
            "{name}: {} ms, of {} samples; phases {}",
            time["p50"], time["samples"], time["phases"]
        );
    }
    let [remote, local, _] = times.map(|time| time["p50"].as_f64().unwrap());
    assert!(remote / local <= 1.1, "{}", remote / local);
}
