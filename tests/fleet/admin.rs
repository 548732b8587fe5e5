//! Setting a fleet up and looking after it. These start no VM.

use crate::harness::{Ended, Host, Started};
use crate::network::CONTROLLER;
use crate::rig::{Fleet, Network};
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// The level of `doctor`'s finding on a subject, and its detail.
fn finding(doctor: &Ended, subject: &str) -> String {
    let mut findings = doctor.json.as_array().unwrap().iter();
    let finding = findings.find(|it| it["subject"] == subject);
    let finding = finding.unwrap_or_else(|| panic!("no {subject} in {}", doctor.stdout));
    format!(
        "{}: {}",
        finding["level"].as_str().unwrap(),
        finding["detail"].as_str().unwrap()
    )
}

#[test]
fn a_mistake_in_setting_up_is_named_and_changes_nothing() {
    let (_network, host) = (Network::enter(), Host::new());
    let fleet = |words: &[&str]| host.run(&[&["fleet"], words].concat());
    fleet(&["enrol", "a"]).expect_refusal("run `healhost fleet init`");
    host.run(&["bench", "--fleet"])
        .expect_refusal("there is no fleet");
    fleet(&["init", "https://a/b"]).expect_refusal("HOST:PORT");
    assert_eq!(host.run(&["status"]).json["fleet"], json!(null));
    fleet(&["init", CONTROLLER]).expect_status(0);
    fleet(&["init", CONTROLLER]).expect_refusal("there is a fleet already");
    fleet(&["enrol", "Rack 1"]).expect_refusal("lower-case letters");
    fleet(&["enrol", "a", "--label", "x.y"]).expect_refusal("the label \"x.y\"");
    fleet(&["enrol", "a", "--output", "config.toml"]).expect_refusal("File exists");
    fleet(&["drain", "a"]).expect_refusal("there is no worker \"a\"");

    // The broker is down, which only delays it.
    assert_eq!(
        fleet(&["enrol", "a"]).expect_status(0).json["reloaded"],
        false
    );
    fleet(&["enrol", "a", "--output", "b.json"]).expect_refusal("enrolled already");
    assert!(!host.path("b.json").exists());
    let mode = |path: &str| host.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        ["a.json", "state/fleet", "state/fleet/authority.json"].map(mode),
        [0o600, 0o700, 0o600]
    );
    let heal = host.start("true", &[]).wait().expect_status(3);
    assert!(
        heal.stderr
            .contains("cannot reach the broker at 10.77.0.1:4222"),
        "{}",
        heal.stderr
    );

    let text = fs::read_to_string(host.path("a.json")).unwrap();
    fs::write(host.path("cut.json"), &text[..text.len() - 20]).unwrap();
    host.run(&["worker", "cut.json"])
        .expect_refusal("copy it again");
    fs::write(
        host.path("windows.json"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    )
    .unwrap();
    Started::new(host.command(&["worker", "windows.json"]))
        .await_progress("cannot reach the broker");
    host.await_no_daemon();

    fleet(&["disband"]).expect_status(0);
    host.heal("true", &[]).expect("already-green");
    let events = host.query("SELECT detail FROM events WHERE kind = 'fleet'");
    assert!(
        events.len() == 3 && events[1].contains("enrolled a"),
        "{events:?}"
    );
    host.run(&["audit", "verify"]).expect_status(0);
}

#[test]
fn status_the_metrics_and_doctor_show_the_workers_and_a_broker_that_was_tampered_with() {
    let (network, host) = (Network::enter(), Host::new());
    let mut fleet = Fleet::new(network, &host);
    let own = Host::new();
    own.configure("[worker]\nvcpus = 5\nmemory_mib = 2048");
    fleet.add("a", own, &["--label", "eu"]);
    let future = fleet.enrol("b", &[]);
    let status = fleet.status_of("a");
    assert_eq!(
        [
            &status["labels"],
            &status["free_vcpus"],
            &status["memory_mib"]
        ],
        [&json!(["eu"]), &json!(5), &json!(2048)]
    );
    let metrics = host.run(&["metrics"]).stdout;
    assert!(metrics.contains("healhost_worker_free_vcpus"), "{metrics}");

    let doctor = host.run(&["doctor"]);
    assert!(finding(&doctor, "broker").starts_with("warning: nats-server 2.10."));
    assert!(finding(&doctor, "broker's sync").starts_with("ok"));
    assert!(
        finding(&doctor, "broker's rights").starts_with("ok"),
        "{}",
        doctor.stdout
    );
    assert_eq!(finding(&doctor, "worker b"), "warning: it is silent");

    host.run(&["fleet", "drain", "a"]).expect_status(0);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (client, _) = crate::trust::connect_as(&future).await;
        let report = json!({"version": "9.0.0/7", "vmm": "qemu", "a_later_field": []});
        client
            .publish("report", report.to_string().into())
            .await
            .unwrap();
        client.flush().await.unwrap();
    });
    host.start("true", &[])
        .wait()
        .expect_refusal("b has version 9.0.0/7, and the controller 0.");

    let file = fleet.broker_directory().join("nats.conf");
    let sound = fs::read_to_string(&file).unwrap();
    host.run(&["fleet", "revoke", "b"]).expect_status(0);
    fs::write(
        &file,
        sound
            .replace("\"always\"", "\"2m\"")
            .replace("\"result.*\"", "\">\""),
    )
    .unwrap();
    fleet.start_broker(&[]);
    let doctor = host.run(&["doctor"]).expect_status(1);
    assert!(finding(&doctor, "broker's sync").starts_with("warning"));
    let rights = finding(&doctor, "broker's rights");
    assert!(
        rights.starts_with("failure: it still has the account worker-b-"),
        "{rights}"
    );
    assert!(
        rights.ends_with("a has other rights than a worker's"),
        "{rights}"
    );

    // A broker that runs from a copy of its files does not learn of a change.
    fs::copy(&file, file.with_file_name("copy.conf")).unwrap();
    fleet.start_broker(&["-c", "copy.conf"]);
    let revoked = host.run(&["fleet", "revoke", "a"]).expect_status(0);
    assert_eq!(revoked.json["reloaded"], false);
    assert!(
        revoked.stderr.contains("an older copy"),
        "{}",
        revoked.stderr
    );

    fleet.stop_broker();
    let error = host.run(&["status"]).expect_status(0).json["fleet"]["error"].take();
    assert!(
        error
            .as_str()
            .unwrap()
            .starts_with("cannot reach the broker"),
        "{error}"
    );
}
