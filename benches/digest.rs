//! The digest of each `.log` file in `HEALHOST_BENCH_LOGS` or, without that, of generated logs.
#![allow(clippy::unwrap_used, reason = "benchmarks may panic")]

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use healhost_ci_logs::digest::Digest;
use std::hint::black_box;
use std::path::Path;
use std::{env, fs};

const GENERATED_BYTES: usize = 4 << 20;

fn digest(criterion: &mut Criterion) {
    let logs = match env::var_os("HEALHOST_BENCH_LOGS") {
        Some(directory) => logs_in(Path::new(&directory)),
        None => generated(),
    };
    let mut group = criterion.benchmark_group("digest");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    for (name, log) in logs {
        group.throughput(Throughput::Bytes(log.len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| Digest::of(black_box(&log), 4000));
        });
    }
    group.finish();
}

fn logs_in(directory: &Path) -> Vec<(String, Vec<u8>)> {
    let place = directory.display();
    let entries = fs::read_dir(directory)
        .unwrap_or_else(|why| panic!("cannot list HEALHOST_BENCH_LOGS, {place}: {why}"));
    let mut logs = Vec::new();
    for path in entries.map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "log") {
            let log = (fs::read(&path))
                .unwrap_or_else(|why| panic!("cannot read {}: {why}", path.display()));
            logs.push((path.file_stem().unwrap().display().to_string(), log));
        }
    }
    assert!(
        !logs.is_empty(),
        "HEALHOST_BENCH_LOGS, {place}, holds no .log file"
    );
    logs.sort();
    logs
}

/// From the cheapest sort of log to the dearest, in which every line is evidence.
fn generated() -> Vec<(String, Vec<u8>)> {
    let build = failed_job("cargo build", |name| {
        format!("\x1b[1m\x1b[32m   Compiling\x1b[0m shop-{name} v0.1.0 (/work/repo/crates/{name})")
    });
    let passes = failed_job("pytest -v", |name| {
        format!("tests/test_shop.py::test_{name}_is_charged_once PASSED [ 50%]")
    });
    let failures = failed_job("pytest", |name| {
        format!(
            "_____ test_{name} _____\n\n    def test_{name}():\n>       assert total({name}) == 3\n\
             E       AssertionError: assert 2 == 3\n\ntests/test_{name}.py:12: AssertionError"
        )
    });
    let logs = [("build", build), ("passes", passes), ("failures", failures)];
    (logs.map(|(name, log)| (format!("generated/{name}"), log))).into()
}

/// A GitHub Actions job of one step, which prints `entry` for name after name and then fails.
fn failed_job(command: &str, entry: fn(&str) -> String) -> Vec<u8> {
    let stamped = |text: &str| -> String {
        let lines = text.lines();
        (lines.flat_map(|line| ["2026-01-02T03:04:05.1234567Z ", line, "\n"])).collect()
    };
    let mut log = stamped(&format!(
        "##[group]Run {command}\n{command}\nshell: bash {{0}}\n##[endgroup]"
    ));
    if command.starts_with("pytest") {
        log += &stamped("=== test session starts ===");
    }
    let mut number = 0;
    while log.len() < GENERATED_BYTES {
        // In letters, since the digest takes lines that differ only in digits for repeats.
        let digits = format!("{number}").into_bytes().into_iter();
        let name: String = digits
            .map(|digit| char::from(digit - b'0' + b'a'))
            .collect();
        log += &stamped(&entry(&name));
        number += 1;
    }
    log += &stamped("error: it broke\n##[error]Process completed with exit code 1.");
    log.into_bytes()
}

criterion_group!(benches, digest);
criterion_main!(benches);
