//! A fault of the forge stays with the head that it is about.

use super::Site;
use super::fake_forge::Fault;
use crate::observe::Status;
use healhost_domain::watch::IncidentState;
use healhost_pipeline::capacity::slots_taken;
use std::time::Duration;

#[tokio::test]
async fn a_look_that_finds_no_heads_records_nothing_and_the_next_misses_nothing() {
    let site = Site::new();
    site.forge.fail_ci("main", &["test"]);
    for call in ["repository", "branch_head", "open_pulls"] {
        site.forge.fail_once(call, Fault::Down);
        assert!(site.look().await.is_err(), "{call}");
        assert_eq!(site.incident_states(), []);
    }
    site.look().await.unwrap();
    assert!(site.next().unwrap().failure.log.contains("2 + 2"));
}

#[tokio::test]
async fn a_head_that_cannot_be_read_waits_and_holds_up_no_other() {
    for fault in [Fault::Down, Fault::Hang] {
        let mut site = Site::new();
        site.config.watch.deadline = 2;
        site.forge.fail_ci("main", &["test"]);
        site.look().await.unwrap();
        site.forge.state().log = Some("error: another".into());
        for branch in ["topic", "b", "c", "d", "e"] {
            site.forge.open_red_pull(branch);
        }
        site.forge.fail_once("ci", fault);
        let why = site.look().await.unwrap_err().to_string();
        assert!(why.starts_with("on main: "), "{why}");
        assert_eq!(site.incident_states(), [IncidentState::Waiting; 6]);
        assert_eq!(site.next().unwrap().head.branch, "topic");
        site.look().await.unwrap();
        assert_eq!(site.next().unwrap().head.branch, "main");
    }
}

#[tokio::test]
async fn a_job_whose_log_is_withheld_is_an_incident_and_gains_the_log_later() {
    for fault in [Fault::Down, Fault::Refused] {
        let site = Site::new();
        site.forge.fail_ci("main", &["test"]);
        site.forge.fail_once("log", fault);
        site.look().await.unwrap();
        assert_eq!(site.next().unwrap().failure.fingerprint, None);
        let skips = site.repo_state().poll.skips;
        assert!(
            skips.keys().any(|it| it.starts_with("the log of")),
            "{skips:?}"
        );
        site.look().await.unwrap();
        assert!(site.next().unwrap().failure.log.contains("2 + 2"));
        assert_eq!(site.incident_states().len(), 1);
    }
}

#[tokio::test]
async fn a_rate_limit_costs_no_incident_its_log() {
    let site = Site::new();
    site.forge.fail_ci("main", &["test"]);
    site.forge.fail_once("log", Fault::RateLimited);
    assert!(site.look().await.is_err());
    assert_eq!(site.incident_states(), []);
}

#[tokio::test]
async fn a_stalled_fetch_holds_no_slot_and_shows_in_the_status() {
    let site = Site::new();
    site.forge.fail_ci("main", &["test"]);
    site.look().await.unwrap();
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = silent.local_addr().unwrap();
    site.forge.state().git_url = Some(format!("git://{address}/app.git"));
    let status = || Status::of(&site.config, &site.state, None).repos.remove(0);

    let watcher = site.watcher();
    let observe = async {
        let accepted = tokio::time::timeout(Duration::from_secs(20), silent.accept()).await;
        let _connection = accepted.unwrap().unwrap();
        assert_eq!(slots_taken(&site.config, &site.state.store).unwrap(), 0);
        assert!(status().fetching_since.is_some());
    };
    let (worked, ()) = tokio::join!(watcher.work(site.repo(), 1), observe);
    assert!(worked.is_err());
    let status = status();
    assert!(status.fetching_since.is_none() && status.fetch_error.is_some());
    assert_eq!(site.next().unwrap().starts, []);
}

#[tokio::test]
async fn a_commit_that_was_fetched_ahead_is_not_fetched_again() {
    let site = Site::new();
    let mirror = site.watcher().fetch_ahead(site.repo()).await.unwrap();
    let source = site.forge.remote.source().fetched_into(&mirror);
    site.forge.remote.sh("mv HEAD gone");
    let fetch = |revision| healhost_git::mirror::Mirror::fetch(site.home.path(), &source, revision);
    assert_eq!(fetch(&mirror.commit).await.unwrap().commit, mirror.commit);
    assert!(fetch("main").await.is_err());
}
