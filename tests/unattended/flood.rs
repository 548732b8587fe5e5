//! The listener of a real `serve`, under load and bad input. Nothing is healed, so no VM starts.

use crate::harness::{Host, Repo, Started, names_in, shell, status_of, wait_for};
use crate::site::table;
use healhost_test_forges::{Forge, send};
use serde_json::{Value, json};
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SECRET: &str = "0123456789abcdef0123456789abcdef";
const DISPATCH: &str = "/v1/dispatch/self-heal-pr";
const ALERTS: &str = "/v1/webhooks/signals/alertmanager";
const GENERIC: &str = "/v1/webhooks/signals/generic";
const MAX_KEYS: u64 = 500;
const MIB: u64 = 1 << 20;

struct Listening {
    serve: Started,
    host: Host,
    _forge: Forge,
    repo: String,
    address: String,
}

impl Listening {
    fn new() -> Self {
        let (host, forge) = (Host::bare(), Forge::github_with_token());
        let repo = forge.create_repo(&Repo::sample(&host.path("work")).path);
        let address = format!("127.0.0.1:{}", crate::site::unused_port());
        shell(&host.path(""), &format!("umask 77; echo {SECRET} >secret"));
        let source =
            |name| format!("[[source]]\nname = '{name}'\ntoken_file = 'secret'\nrepo = '{repo}'\n");
        host.configure(&format!(
            "{}\n{}{}{}[signals]\nnew_keys_per_hour = 1000\nmost_keys = {MAX_KEYS}\n\
             [server]\nlisten = '{address}'\nwebhook_secret_file = 'secret'\n\
             dispatch_secret_file = 'secret'",
            forge.config(&host.path("")),
            table(&repo, "fixers = ['revert']\ndispatch = []"),
            source("alertmanager"),
            source("generic"),
        ));
        let serve = Started::new(host.command(&["serve"]));
        let probe = format!("http://{address}/healthz");
        wait_for("the listener", || {
            send("GET", &probe, &[], &Value::Null).ok()
        });
        // Its start takes more memory than it keeps, and that peak would hide a lower one.
        fs::write(format!("/proc/{}/clear_refs", serve.pid()), "5").unwrap();
        Self {
            serve,
            host,
            _forge: forge,
            repo,
            address,
        }
    }

    /// Sends the head of a POST with the sources' token and a wrong signature, and then `body`.
    fn begin(&self, path: &str, length: usize, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let request = format!(
            "POST {path} HTTP/1.1\r\nAuthorization: Bearer {SECRET}\r\n\
             X-FlareDispatch-Signature: sha256={SECRET}{SECRET}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        socket.write_all(request.as_bytes()).unwrap();
        socket
    }

    fn post(&self, path: &str, body: &str) -> (String, Value) {
        reply(self.begin(path, body.len(), body))
    }

    fn peak_memory(&self) -> u64 {
        let kib = status_of(self.serve.pid(), "VmHWM");
        kib.parse::<u64>().unwrap() << 10
    }

    /// Of a database in the state directory, with its log.
    fn size_of(&self, database: &str) -> u64 {
        let mut names = names_in(&self.host.state);
        names.retain(|name| name.starts_with(database));
        let size = |name| fs::metadata(self.host.state.join(name)).unwrap().len();
        names.iter().map(size).sum()
    }
}

/// The status, which is empty if the connection was closed without one, and the body.
fn reply(mut socket: TcpStream) -> (String, Value) {
    let mut text = String::new();
    let _ = socket.read_to_string(&mut text);
    let body = text.split_once("\r\n\r\n").unwrap_or_default().1;
    let status = text.get(9..12).unwrap_or_default().to_owned();
    (status, serde_json::from_str(body).unwrap_or_default())
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let (start, made) = (Instant::now(), work());
    (start.elapsed(), made)
}

/// What `work` gives for each number below `count`, from 16 clients at once.
fn together<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let share = |first| (first..count).step_by(16).map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..16).map(|n| scope.spawn(move || share(n))).collect();
        let results = clients.into_iter().map(|client| client.join().unwrap());
        results.flatten().collect()
    })
}

#[test]
fn ten_thousand_keys_are_answered_promptly_and_held_within_the_caps() {
    let site = Listening::new();
    let (memory, ledger) = (site.peak_memory(), site.size_of("ledger.db"));
    let alert = |key: usize| {
        let alert = json!({"labels": {"alertname": "Flood"}, "fingerprint": key,
            "annotations": {"description": "words ".repeat(400)}});
        timed(|| site.post(ALERTS, &json!({"alerts": [alert]}).to_string()))
    };
    let (total, mut answers) = timed(|| together(10_000, alert));
    assert!(answers.iter().all(|(_, (status, _))| status == "202"));
    let is_held = |reply: &Value| reply["skipped"] != "rate-limit";
    let held = answers.iter().filter(|(_, (_, reply))| is_held(reply));
    assert_eq!(held.count() as u64, MAX_KEYS);
    assert!(is_held(&site.post(GENERIC, r#"{"title": "quiet"}"#).1));

    let triage = site.host.run(&["triage"]).expect_status(0).json;
    let section = &triage["sections"][0];
    let entries = section["entries"].as_array().unwrap();
    assert_eq!(entries.len() as u64, MAX_KEYS + 1);
    let dropped = json!({"webhook:alertmanager": 10_000 - MAX_KEYS});
    assert_eq!(section["dropped"], dropped);

    answers.sort_by_key(|(time, _)| *time);
    let [median, slow, slowest] = [5000, 9900, 9999].map(|rank| answers[rank].0);
    let (peak, inbox) = (site.peak_memory(), site.size_of("inbox.db"));
    let growth = site.size_of("ledger.db").saturating_sub(ledger);
    println!(
        "{total:.1?} in all; median {median:.0?}, 99th percentile {slow:.0?}, slowest {slowest:.0?}; \
         peak memory {} MiB from {}; inbox {} KiB; ledger +{} KiB",
        peak / MIB,
        memory / MIB,
        inbox >> 10,
        growth >> 10
    );
    assert!(slow < Duration::from_secs(1));
    assert!(peak < memory + 48 * MIB && inbox < 12 * MIB && growth < MIB);
}

#[test]
fn bad_requests_and_slow_clients_are_refused_quickly_and_keep_no_sender_out() {
    let site = Listening::new();
    let (memory, filled) = (site.peak_memory(), |text: &str| {
        text.repeat(2_000_000 / text.len())
    });
    for (path, length, body, expected) in [
        (DISPATCH, 2_000_000, filled("["), "401"),
        (DISPATCH, 11 << 20, String::new(), "413"),
        (ALERTS, 3 << 20, String::new(), "413"),
        (ALERTS, 2_000_000, filled("["), "413"),
        (ALERTS, 40_000, "[".repeat(40_000), "400"),
    ] {
        let (time, (status, _)) = timed(|| reply(site.begin(path, length, &body)));
        println!("{status} in {time:.0?}");
        assert!(status == expected && time < Duration::from_secs(1));
    }

    // Small objects take the most memory for their text. These are just within the limit.
    let nest = format!("{}0{}", r#"{"":"#.repeat(49), "}".repeat(49));
    let costly = format!(
        r#"{{"title": "t", "body": "b", "x": [{}]}}"#,
        vec![nest; 990].join(",")
    );
    assert_eq!(together(16, |_| site.post(GENERIC, &costly).0), ["202"; 16]);
    let peak = site.peak_memory();
    println!("peak memory {} MiB from {}", peak / MIB, memory / MIB);
    assert!(peak < memory + 128 * MIB);

    let slow = |n| match n % 2 {
        0 => site.begin(DISPATCH, 100, "{"),
        _ => TcpStream::connect(&site.address).unwrap(),
    };
    let crowd: Vec<_> = (0..300).map(slow).collect();
    let (wait, (status, _)) = timed(|| site.post(GENERIC, r#"{"title": "honest"}"#));
    let (rest, statuses) = timed(|| Vec::from_iter(crowd.into_iter().map(|it| reply(it).0)));
    println!("{status} in {wait:.1?} behind 300 slow clients, which were gone {rest:.1?} later");
    assert!(status == "202" && wait < Duration::from_millis(3500));
    assert!(statuses.iter().all(|it| it.is_empty() || it == "408"));
    assert!(rest < Duration::from_secs(6));
}

#[test]
fn the_documented_step_dispatches_and_the_documented_request_reads_its_state() {
    let (site, page) = (
        Listening::new(),
        include_str!("../../docs/guides/dispatch.md"),
    );
    let block = |start| {
        page.split_once(start)
            .unwrap()
            .1
            .split_once("```")
            .unwrap()
            .0
    };
    let run = |script: String| {
        let script = format!(
            "set -o pipefail; export no_proxy=127.0.0.1 RUNNER_TEMP=. SECRET={SECRET} \
             URL=http://{} SHA={SECRET}01234567 COMMAND=tests GITHUB_REPOSITORY={} GITHUB_JOB=test\n{script}",
            site.address, site.repo
        );
        serde_json::from_str::<Value>(&shell(&site.host.path(""), &script)).unwrap()
    };
    let log = ["é".repeat(3000).as_bytes(), b"\xff\0\"$(false)'\\\nFAIL"].concat();
    fs::write(site.host.path("test.log"), log).unwrap();
    let taken = run(block("run: |\n").to_owned());
    assert_eq!(taken["skipped"], "not-healable", "{taken}");
    let id = &taken["executionId"];
    let state = run(format!("ID={id}\n{}", block("of the path.\n\n```sh\n")));
    assert_eq!((&state["id"], &state["state"]), (id, &json!("triage")));
}

#[test]
fn schemathesis_finds_no_server_error_and_no_reply_that_is_not_described() {
    let tools = Path::new(crate::harness::HEALHOST).ancestors().nth(2);
    let program = tools.unwrap().join("schemathesis/bin/schemathesis");
    assert!(
        program.exists(),
        "{program:?} is missing; run `make schemathesis`"
    );
    let (site, mut command) = (Listening::new(), Command::new(program));
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
        response_schema_conformance";
    command.args([
        "run",
        &format!("{ROOT}/docs/reference/openapi.json"),
        "--checks",
        checks,
    ]);
    command.args(["--url", &format!("http://{}", site.address)]);
    command.args([
        "--seed=1",
        "--max-examples=40",
        "--suppress-health-check=all",
    ]);
    command.arg("--phases=examples,coverage,fuzzing");
    command.current_dir(site.host.path("")).envs([
        ("SCHEMATHESIS_HOOKS", "signing"),
        ("PYTHONPATH", &format!("{ROOT}/tests/unattended/python")),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("HEALHOST_TEST_SECRET", SECRET),
        ("HEALHOST_TEST_REPO", &site.repo),
        ("no_proxy", "127.0.0.1"),
    ]);
    Started::new(command).wait().expect_status(0);
    let tally = shell(&site.host.path(""), "sort statuses | uniq -c");
    println!("{tally}");
    for reached in [
        "{run} 202",
        "{run} 400",
        "{id} 404",
        "{source} 202",
        "forge 202",
    ] {
        assert!(tally.contains(reached), "no {reached}");
    }
}
