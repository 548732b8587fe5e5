//! What a worker that is no longer honest can and cannot do.

use crate::harness::{CHECK, Ended, Host, Repo, Started, wait_for};
use crate::network::CONTROLLER;
use crate::rig::{Fleet, Network, PORT};
use crate::simulated::{Script, Simulation, patch_of};
use async_nats::{Client, ConnectOptions, Event, HeaderMap};
use base64::Engine;
use futures_util::StreamExt;
use healhost_fleet::Credentials;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// It leaves the check red.
const BAD_FIX: &str = "sed -i 's/$1 - $2/$1 * $2/' src/calc.sh";

pub fn predicate_of(heal: &Ended) -> Value {
    let envelope: Value = serde_json::from_slice(&fs::read(heal.field("proof")).unwrap()).unwrap();
    let payload = base64::prelude::BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap());
    serde_json::from_slice::<Value>(&payload.unwrap()).unwrap()["predicate"].take()
}

/// Verifies a bad patch, with a liar that has more room than the honest worker, and so goes first.
fn verify_with_liar(status_on_base: i32, more: impl FnOnce(&mut Fleet, &dyn Fn() -> Ended)) {
    let (network, host) = (Network::enter(), Host::new());
    host.configure("[fleet]\nwait = 3");
    let repo = Repo::sample(&host.path("repo"));
    let patch = patch_of(&host, &repo, BAD_FIX);
    let script = Script {
        check: CHECK.into(),
        duration: Duration::ZERO,
        status_on_base,
    };
    let mut fleet = Fleet::of(network, &host, &["honest"]);
    let simulation = Simulation::new(&host, script);
    simulation.add(&fleet.enrol("liar", &[]), 64);
    fleet.await_state("liar", "ready");
    more(&mut fleet, &|| {
        host.run(&["verify", repo.name(), "--check", CHECK, "--patch", &patch])
    });
}

#[test]
fn promise_1_a_worker_that_always_answers_green_gets_nothing_healed() {
    verify_with_liar(0, |_, verify| {
        verify()
            .expect("flaky")
            .because("liar saw green, and honest saw red");
    });
}

#[test]
fn promise_1_a_patch_that_workers_disagree_on_or_that_only_one_has_seen_is_held() {
    verify_with_liar(1, |fleet, verify| {
        let held = verify().expect("needs-human");
        held.because("workers disagree: with the patch, the check passed on liar, but on honest");
        // It is the same when the honest one goes first, and the runs take turns.
        fleet
            .controller
            .configure("vms_per_heal = 1\n[fleet]\nwait = 3");
        fleet
            .worker("honest")
            .host
            .configure("[worker]\nvcpus = 128");
        fleet.worker("honest").start();
        wait_for("its new size", || {
            (fleet.status_of("honest")["vcpus"] == 128).then_some(())
        });
        let held = verify()
            .expect("needs-human")
            .because("passed on liar, but on honest");
        assert_eq!(held.workers("verify")[..2], ["honest", "liar"]);

        fleet.worker("honest").kill();
        fleet.await_state("honest", "silent");
        let held = verify().expect("needs-human");
        held.because("the check passed on liar, and no other worker could confirm that");
    });
}

/// Connects with a worker's file. Also returns what the broker complains of.
pub async fn connect_as(file: &Path) -> (Client, Arc<Mutex<String>>) {
    let credentials = Credentials::read(file).unwrap();
    let write = |suffix, pem: &str| {
        let path = file.with_extension(suffix);
        fs::write(&path, pem).unwrap();
        path
    };
    let complaints = Arc::<Mutex<String>>::default();
    let shared = complaints.clone();
    let options = ConnectOptions::new()
        .add_root_certificates(write("ca", &credentials.authority))
        .add_client_certificate(
            write("pem", &credentials.certificate),
            write("key", &credentials.key),
        )
        .tls_server_name("broker.healhost")
        .tls_first()
        .event_callback(move |event: Event| {
            *shared.lock().unwrap() += &format!("{event}\n");
            std::future::ready(())
        });
    (
        options
            .connect(format!("{CONTROLLER}:{PORT}"))
            .await
            .unwrap(),
        complaints,
    )
}

#[test]
fn a_worker_can_neither_read_nor_answer_anothers_job_nor_report_in_its_name() {
    let (network, host) = (Network::enter(), Host::new());
    let repo = Repo::sample(&host.path("repo"));
    let script = Script {
        check: CHECK.into(),
        duration: Duration::from_secs(8),
        status_on_base: 0,
    };
    let mut fleet = Fleet::new(network, &host);
    let (victim, rogue) = (fleet.enrol("victim", &[]), fleet.enrol("rogue", &[]));
    let trace = host.path("traffic");
    fleet.start_broker(&["--trace", "--log", trace.to_str().unwrap()]);
    let simulation = Simulation::new(&host, script);
    simulation.add(&victim, 1);
    fleet.await_state("victim", "ready");

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let (client, complaints) = connect_as(&rogue).await;
        let mut subscriptions = Vec::new();
        for subject in [">", "job.*", "result.*", "report.*", "_INBOX.>"] {
            subscriptions.push(client.subscribe(subject).await.unwrap());
        }
        let heal = Started::new(host.command(&["heal", repo.name(), "--check", CHECK]));
        wait_for("the check", || {
            (simulation.running_checks() == 1).then_some(())
        });
        let traffic = String::from_utf8_lossy(&fs::read(&trace).unwrap()).into_owned();
        let attempt = traffic
            .split("PUB job.")
            .nth(1)
            .unwrap()
            .split(' ')
            .next()
            .unwrap();

        // An empty message would end the attempt, and so would any with the wrong number.
        for subject in [format!("result.{attempt}"), format!("job.{attempt}")] {
            let mut headers = HeaderMap::new();
            headers.insert("Healhost-Number", "0");
            client
                .publish_with_headers(subject.clone(), headers, "forged".into())
                .await
                .unwrap();
            let request = "$JS.API.CONSUMER.INFO.JOBS.worker";
            client
                .publish_with_reply(request, subject, "".into())
                .await
                .unwrap();
        }
        let next = "$JS.API.CONSUMER.MSG.NEXT.JOBS.worker";
        client
            .publish_with_reply(next, "_INBOX.mine", "100".into())
            .await
            .unwrap();
        client
            .publish("$JS.API.STREAM.DELETE.JOBS", "".into())
            .await
            .unwrap();
        let report = json!({"version": "forged"}).to_string();
        client
            .publish("report.victim", report.clone().into())
            .await
            .unwrap();
        client.publish("report", report.into()).await.unwrap();
        client.flush().await.unwrap();
        assert_eq!(fleet.status_of("rogue")["state"], "other-version");
        assert_eq!(fleet.status_of("victim")["state"], "ready");

        let heal = heal.wait().expect("already-green");
        assert!(!heal.stdout.contains("given up"), "{}", heal.stdout);
        let heard = futures_util::stream::select_all(subscriptions)
            .take_until(tokio::time::sleep(Duration::from_secs(1)))
            .filter(|message| std::future::ready(!message.payload.is_empty()));
        let heard: Vec<_> = heard.collect().await;
        assert!(
            heard.iter().all(|it| it.subject.as_str() == "_INBOX.mine"),
            "{heard:?}"
        );
        let complaints = complaints.lock().unwrap();
        for subject in ["job.*", "report.victim", "$JS.API.STREAM.DELETE.JOBS"] {
            assert!(complaints.contains(subject), "{complaints}");
        }
    });
}
