//! Which heads become incidents, and when those end.

use super::fake_forge::{Fault, TOKEN};
use super::{REPO, Site};
use healhost_domain::watch::{IncidentState, OfferState};
use healhost_forge::Branch;

#[tokio::test]
async fn a_red_head_opens_one_incident_however_often_it_is_seen() {
    let site = Site::new();
    site.forge
        .fail_ci("main", &["test (a)", "test (b)", "lint"]);
    for _ in 0..2 {
        site.look().await.unwrap();
        assert_eq!(site.incident_states(), [IncidentState::Waiting]);
    }
    assert_eq!(site.forge.count("log"), 1);
    let failure = &site.repo_state().incidents[0].failure;
    assert_eq!(failure.jobs, ["test (a)", "test (b)"]);
    assert!(failure.log.contains("2 + 2") && !failure.log.contains(TOKEN));
    assert!(site.watcher().has_work(site.repo()).unwrap());
}

#[tokio::test]
async fn a_green_rerun_or_a_green_commit_ends_a_waiting_incident() {
    for change in [":", "commit main fixed fix"] {
        let site = Site::new();
        site.forge.fail_ci("main", &["test"]);
        site.look().await.unwrap();
        site.forge.remote.sh(change);
        site.forge.pass_ci("main");
        site.look().await.unwrap();
        assert_eq!(site.incident_states(), [IncidentState::Lapsed]);
        assert!(!site.watcher().has_work(site.repo()).unwrap());
    }
}

#[tokio::test]
async fn a_green_head_withdraws_the_patch_that_it_no_longer_needs() {
    let site = Site::with_approved_offer().await;
    site.forge.pass_ci("main");
    site.look().await.unwrap();
    site.work().await;
    assert_eq!(site.offer().state, OfferState::Superseded);
    assert_eq!(site.forge.count("push"), 0);
}

#[tokio::test]
async fn a_red_pull_request_counts_unless_it_is_a_draft_a_forks_or_named_like_a_heal() {
    let site = Site::new();
    for (repo, branch, is_draft) in [
        ("stranger/app", "fork", false),
        (REPO, "draft", true),
        (REPO, "healhost/other", false),
        (REPO, "topic", false),
    ] {
        let commit = format!("commit {branch} {branch} change");
        site.forge.remote.sh(&commit);
        site.forge.fail_ci(branch, &["test"]);
        site.forge.open_pull(Branch::new(repo, branch), is_draft);
    }
    site.look().await.unwrap();
    let incidents = site.repo_state().incidents;
    let branches: Vec<_> = incidents.iter().map(|it| &it.head.branch).collect();
    assert_eq!(branches, ["topic"]);
}

#[tokio::test]
async fn pull_requests_beyond_one_ticks_share_take_turns() {
    let mut site = Site::new();
    site.config.watch.pulls_per_tick = 2;
    for branch in ["a", "b", "c"] {
        let commit = format!("commit {branch} {branch} change");
        site.forge.remote.sh(&commit);
        site.forge.fail_ci(branch, &["test"]);
        site.forge.open_pull(Branch::new(REPO, branch), false);
    }
    for incidents in [2, 3] {
        site.look().await.unwrap();
        assert_eq!(site.incident_states().len(), incidents);
    }
}

#[tokio::test]
async fn a_look_that_the_forge_fails_records_nothing_and_the_next_misses_nothing() {
    let site = Site::new();
    site.forge.fail_ci("main", &["test"]);
    for call in ["repository", "branch_head", "open_pulls", "ci", "log"] {
        site.forge.fail_once(call, Fault::Down);
        assert!(site.look().await.is_err(), "{call}");
        assert_eq!(site.incident_states(), []);
    }
    site.look().await.unwrap();
    assert!(site.repo_state().incidents[0].failure.log.contains("2 + 2"));
}
